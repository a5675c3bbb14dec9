"""Redraw the findings of Shalev-Shwartz and Zhang (JMLR 14, 2013) on real data, for docs/sdca.md.

    python sdca_paper.py [FOLDER]

As in the paper, rows have length 1 and there is no intercept. They are shuffled once, so that the cyclic
order is not handicapped by how they were stored. No figure here is a timing.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from datasets import Dataset, news_computers
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from measuring import header, row
from more_datasets import SHARED
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import normalize

from fastlinear import SDCA, FastLinearClassifier, sdca_guarantee
from fastlinear.base.errors import NotCertifiedWarning

PASSES, SEEDS, FLOOR = 50, 3, 1e-12
SMOOTH = {"loss": "smoothed_hinge", "smoothing": 1.0}


def a9a() -> Dataset:
    """Census incomes on 123 binary columns (Becker and Kohavi 1996; binarised by Platt)."""
    return load_svmlight_file(SHARED / "a9a.gz")


class Study:
    """Each method draws one panel, and returns its finding in figures."""

    def __init__(self, data: Dataset) -> None:
        order = np.random.default_rng(0).permutation(len(data[1]))
        self.X, self.y, self.n = normalize(data[0][order]), data[1][order], len(order)

    def fit(self, solver: SDCA | str, l2: float, **settings: object) -> FastLinearClassifier:
        usual = {"loss": "hinge", "fit_intercept": False, "tol": FLOOR, "n_jobs": 1}
        return FastLinearClassifier(solver=solver, l2=l2, **usual | settings).fit(self.X, self.y)

    def mean(self, bound: str, solver: SDCA, l2: float, **settings: object) -> float:
        fits = (self.fit(solver, l2, random_state=seed, **settings) for seed in range(SEEDS))
        return float(np.mean([getattr(fit.certificate_, bound) for fit in fits]))

    def optimum(self, l2: float) -> float:
        return self.fit("auto", l2, tol=1e-9).certificate_.primal

    def curve(self, axes: Axes, label: str, order: str, l2: float, **settings: object) -> str:
        history = self.fit(SDCA(order, check="pass"), l2, max_passes=PASSES, **settings).history_
        axes.plot([now.passes for now in history], [max(now.gap, FLOOR / 10) for now in history], label=label)
        return f"{label}: {history[-1].gap:.0e} at pass {history[-1].passes:.0f}"

    def smoothness(self, axes: Axes) -> list[str]:
        axes.set(title="Smoothing the hinge, l2 = 1e-4", xlabel="passes", ylabel="gap")
        return [
            self.curve(axes, f"smoothing {width:g}", "uniform", 1e-4, loss="smoothed_hinge", smoothing=width)
            for width in (0, 0.01, 0.1, 1)
        ]

    def orders(self, axes: Axes) -> list[str]:
        axes.set(title="Order, smoothed hinge, l2 = 1e-5", xlabel="passes", ylabel="gap")
        return [self.curve(axes, name, name, 1e-5, **SMOOTH) for name in ("uniform", "permutation", "cyclic")]

    def sgd(self, axes: Axes) -> list[str]:
        axes.set(title="SGD, hinge, l2 = 1e-2", xlabel="passes", ylabel="primal - optimum", xscale="log")
        passes, best, found = 2.0 ** np.arange(-4, 5), self.optimum(1e-2), []
        for label, sgd in (
            ("SDCA", "never"),
            ("modified SGD, then SDCA", "first_pass"),
            ("Pegasos", "pegasos"),
        ):
            solvers = [SDCA("uniform", steps=int(share * self.n), sgd=sgd) for share in passes]
            excess = [self.mean("primal", solver, 1e-2) - best for solver in solvers]
            axes.plot(passes, np.maximum(excess, 1e-9), ".-", label=label)
            found.append(f"{label}: {excess[2]:.0e} at pass 1/4, {excess[-1]:.0e} at 16")
        return found

    def outputs(self, axes: Axes) -> list[str]:
        axes.set(title="Output, hinge, l2 = 1e-5", xlabel="passes", ylabel="gap", xscale="log")
        passes, found = [1, 2, 4, 8, 16, 32], []
        for output in "last", "average", "random":
            gaps = [self.mean("gap", SDCA("uniform", output, count * self.n), 1e-5) for count in passes]
            axes.plot(passes, gaps, ".-", label=output)
            found.append(f"{output}: {gaps[-1]:.0e} at pass 32")
        return found

    def theorems(self, axes: Axes) -> list[str]:
        axes.set(title="Promised (dashed) and measured, l2 = 1e-3", xlabel="passes", ylabel="gap")
        found = []
        for label, gaps, asked, loss in (
            ("Theorem 1, hinge", [0.3, 0.05, 0.015], {}, {"loss": "hinge"}),
            ("Theorem 2, smoothed", [0.3, 1e-2, 1e-4], {}, SMOOTH),
            ("Theorem 4, SGD first", [0.3, 0.05, 0.015], {"sgd": "first_pass"}, {"loss": "hinge"}),
        ):
            promises = [sdca_guarantee(self.X, self.y, gap, l2=1e-3, **asked, **loss) for gap in gaps]
            measured = np.array([self.mean("gap", promise.solver, 1e-3, **loss) for promise in promises])
            passes = [promise.steps / self.n for promise in promises]
            (line,) = axes.plot(passes, measured, ".-", label=label)
            axes.plot(passes, gaps, ".--", color=line.get_color())
            found.append(f"{label}: at most {max(measured / gaps):.0e} of the bound")
        return found

    def first_pass(self, axes: Axes) -> list[str]:
        axes.set(title="After one pass, hinge", xlabel="l2", ylabel="optimum - dual", xscale="log")
        penalties = [1e-4, 1e-3, 1e-2, 1e-1]
        best, left = np.array([self.optimum(l2) for l2 in penalties]), {}
        for label, sgd in ("SDCA", "never"), ("modified SGD", "first_pass"):
            solver = SDCA("uniform", steps=self.n, sgd=sgd)
            left[sgd] = best - [self.mean("dual", solver, l2) for l2 in penalties]
            (line,) = axes.plot(penalties, left[sgd], ".-", label=label)
        promises = (sdca_guarantee(self.X, self.y, loss="hinge", l2=l2, sgd="first_pass") for l2 in penalties)
        bounds = [promise.first_pass_shortfall for promise in promises]
        axes.plot(penalties, bounds, ".--", color=line.get_color(), label="Theorem 3")
        return [f"Theorem 3: at most {max(left['first_pass'] / bounds):.0e} of the bound"]


def main(folder: str = ".") -> None:
    warnings.simplefilter("ignore", NotCertifiedWarning)  # most runs are stopped short on purpose
    header("Data", "Panel", "Found")
    for name, data in ("a9a", a9a), ("news", news_computers):
        try:
            study = Study(data())
        except FileNotFoundError:
            row(name, "skipped", "its file is absent")
            continue
        figure = Figure((12, 6.6), layout="constrained")
        panels = study.smoothness, study.orders, study.sgd, study.outputs, study.theorems, study.first_pass
        for axes, panel in zip(figure.subplots(2, 3).flat, panels, strict=True):
            axes.set_yscale("log")
            row(name, panel.__name__, "; ".join(panel(axes)))
            axes.legend(frameon=False, fontsize=9)
        figure.savefig(Path(folder) / f"sdca-{name}.png", dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
