"""Chart distance from the optimum against time, for fastlinear and each case's two fastest peers.

    python gap_chart.py OUT.svg [CASE...]

Every point is a whole fit at one stopping setting, timed and judged as in the race.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import entrants
from cases import Case
from datasets import Dataset
from entrants import TARGET, Entrant
from matplotlib.figure import Figure
from measuring import from_peer, header, loaded_cases, row

CHARTED = ["reviews-logistic", "protein-logistic"]
OURS = Entrant(entrants.fastlinear, [10.0**-digits for digits in range(1, 9)])
FLOOR = 1e-8  # the recorded optima are good to about 1e-10
BUDGET_S = 3.0  # for one line


def line(case: Case, data: Dataset, entrant: Entrant) -> list[tuple[float, float]]:
    """Return the seconds and relative excess of ever tighter fits, leaving out any beaten on both."""
    for setting in entrant.ladder[0], entrant.ladder[-1 if entrant is OURS else 0]:  # imports and compiles
        entrant.fit(case, data, setting)
    points: list[tuple[float, float]] = []
    for setting in entrant.ladder:
        fresh, start = (data[0].copy(), data[1].copy()), time.perf_counter()
        fit = entrant.fit(case, fresh, setting)
        seconds = time.perf_counter() - start
        points.append((seconds, max(FLOOR, case.objective(data, fit) / case.optimum - 1)))
        if points[-1][1] == FLOOR or sum(seconds for seconds, _ in points) > BUDGET_S:
            break
    return sorted(p for p in points if not any(q[0] < p[0] and q[1] <= p[1] for q in points))


def main(out: str, *words: str) -> None:
    tuned = {}
    for name in "tuned.json", "more_tuned.json":
        tuned |= json.loads(Path(__file__).with_name(name).read_text())
    cases = list(loaded_cases(words or CHARTED))
    figure = Figure((9, 3.2 * ((len(cases) + 1) // 2)), layout="constrained")
    header("Case", "Entrant", "Seconds", "Above the optimum by then")
    for place, (case, data) in enumerate(cases, 1):
        axes = figure.add_subplot((len(cases) + 1) // 2, 2, place, title=case.name, yscale="log")
        lines = {"fastlinear": line(case, data, OURS)} | {
            n: from_peer(case.name, n) for n in tuned[case.name]
        }
        for name, points in lines.items():
            axes.plot(*zip(*points, strict=True), "o-", label=name, markersize=4)
            row(case.name, name, f"{points[-1][0]:.3f}", f"{points[-1][1]:.0e}")
        axes.axhline(TARGET, color="grey", linestyle=":", linewidth=1)
        axes.set(xlabel="seconds", ylabel="relative gap to the optimum", xlim=(0, None))
        axes.legend(frameon=False)
    figure.savefig(out)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        warnings.simplefilter("ignore")
        case, data = next(loaded_cases(sys.argv[2:3]))
        print(json.dumps(line(case, data, entrants.peers(case, data[0].shape[1])[sys.argv[3]])))
    else:
        main(*sys.argv[1:] or ["gap.svg"])
