"""Race fastlinear against its peers: seconds of `fit` to come within 1e-4 of the optimum.

fastlinear runs with default settings and must stop on its own certificate. Each peer runs at the
loosest setting that happens to reach the target, which `--retune` finds and `tuned.json` records.
Peers run in the interpreter that `install-peers` makes; fastlinear runs in this one.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import entrants
from cases import CASES, Case
from datasets import PEER_PYTHON
from entrants import TARGET

OURS = "fastlinear"
PATIENCE_S = 90.0
START_UP_S = 12.0
MOST_CREDIT = 10.0  # one lopsided case must not carry the mean


@dataclass(frozen=True)
class Result:
    seconds: float
    setting: float = 0.0
    failure: str = ""

    def __str__(self) -> str:
        return f"{self.failure}" if self.failure else f"{self.seconds:.4f} s"


def climb(case: Case, pipe: Connection, name: str, loosest: float, patience: float) -> Result:
    """Tighten an entrant's setting until the target is met, sending None after each fit."""
    warnings.simplefilter("ignore")
    data = case.load()
    entrant = entrants.OURS if name == OURS else entrants.peers(case, data[0].shape[1])[name]

    def timed(setting: float) -> tuple[float, float]:
        fresh = data[0].copy(), data[1].copy()
        start = time.perf_counter()
        fit = entrant.fit(case, fresh, setting)
        seconds = time.perf_counter() - start
        pipe.send(None)
        return seconds, case.objective(data, fit) / case.optimum - 1

    for rung, setting in enumerate(entrant.ladder[entrant.ladder.index(loosest) if loosest else 0 :]):
        seconds, excess = timed(setting)
        if excess < -1e-8:
            return Result(seconds, failure=f"{-excess:.0e} below the recorded optimum: the data has changed")
        if excess <= TARGET:
            # The first fit of a process also pays for imports and compilation.
            repeats = 5 if seconds < 1 else 3 if seconds < 10 else 1
            return Result(statistics.median(timed(setting)[0] for _ in range(repeats)), setting)
        if rung and seconds > patience:
            break
    return Result(seconds, failure=f"{excess:.0e} off after {seconds:.1f} s")


def enter(cases: Sequence[Case], pipe: Connection) -> None:
    """Serve the one request that `run` sends to this process."""
    case_name, *request = pipe.recv()
    try:
        pipe.send(climb(next(case for case in cases if case.name == case_name), pipe, *request))
    except Exception as error:
        pipe.send(Result(0.0, failure=f"{type(error).__name__}: {error}"[:160]))


def run(case: Case, name: str, loosest: float = 0.0, patience: float = PATIENCE_S) -> Result:
    """Time one entrant in a process of its own, which is ended if one fit outlasts `patience`."""
    ours, theirs = Pipe()
    command = [sys.executable if name == OURS else PEER_PYTHON, sys.argv[0], f"--enter={theirs.fileno()}"]
    with subprocess.Popen(command, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL) as child:
        theirs.close()
        try:
            ours.send((case.name, name, loosest, patience))
            while ours.poll(patience + START_UP_S):
                if (result := ours.recv()) is not None:
                    return result
            return Result(patience, failure=f"unfinished after {patience:.1f} s")
        except (EOFError, ConnectionError):
            return Result(0.0, failure="crashed")
        finally:
            child.kill()


def retune(case: Case, names: Iterable[str], patience: float) -> dict[str, float]:
    """Return the settings of the two fastest peers that reach the target."""
    finishers: dict[str, Result] = {}
    for name in names:
        fastest = min((result.seconds for result in finishers.values()), default=patience)
        result = run(case, name, patience=min(patience, 1.5 * fastest))
        print(f"  {case.name:24}{name:30}{result}", flush=True)
        if not result.failure:
            finishers[name] = result
    podium = sorted(finishers, key=lambda name: finishers[name].seconds)[:2]
    return {name: finishers[name].setting for name in podium}


def fastest_peer(case: Case, tuned: dict[str, float]) -> tuple[str, float]:
    times = {} if tuned else {"none within patience": PATIENCE_S}
    for name, loosest in tuned.items():
        if (result := run(case, name, loosest)).failure:
            raise SystemExit(f"{name} no longer finishes {case.name} ({result}): repair it, or --retune")
        times[name] = result.seconds
    return min(times.items(), key=lambda item: item[1])


def main(cases: Sequence[Case], tuned_file: Path, mean: float = 3.0, least: float = 2.0) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="race only cases whose name holds one of these")
    parser.add_argument("--retune", action="store_true", help="search all peers' settings, and stop")
    parser.add_argument("--patience", type=float, default=PATIENCE_S, help="longest fit in that search")
    parser.add_argument("--mean", type=float, default=mean, help="geometric mean speed-up to reach")
    parser.add_argument("--least", type=float, default=least, help="speed-up to reach on every case")
    parser.add_argument("--enter", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.enter:
        enter(cases, Connection(options.enter))
        return 0
    tuned = json.loads(tuned_file.read_text()) if tuned_file.exists() else {}
    ratios = []
    for case in cases:
        if options.words and not any(word in case.name for word in options.words):
            continue
        try:
            width = case.load()[0].shape[1]  # builds the data, so that no entrant waits for it
        except FileNotFoundError as error:
            print(f"{case.name:24}skipped: {error}", flush=True)
            continue
        if options.retune:
            tuned[case.name] = retune(case, entrants.peers(case, width), options.patience)
            tuned_file.write_text(json.dumps(tuned, indent=2) + "\n")
            continue
        ours = run(case, OURS)
        if ours.failure:
            print(f"{case.name:24}fastlinear failed: {ours}", flush=True)
            ratios.append(0.0)
            continue
        peer, seconds = fastest_peer(case, tuned[case.name])
        ratios.append(seconds / ours.seconds)
        print(f"{case.name:24}{ours!s:>10}  {peer:30}{seconds:8.4f} s {ratios[-1]:6.1f}x", flush=True)
    if options.retune:
        return 0
    if not ratios:
        raise SystemExit("No case was raced.")
    mean = statistics.geometric_mean(min(r, MOST_CREDIT) for r in ratios) if all(ratios) else 0.0
    print(f"speed-up on {len(ratios)} cases: geometric mean {mean:.2f}x, least {min(ratios):.2f}x")
    return int(mean < options.mean or min(ratios) < options.least)


if __name__ == "__main__":
    sys.exit(main(CASES, Path(__file__).with_name("tuned.json")))
