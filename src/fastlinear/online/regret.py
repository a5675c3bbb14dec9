"""Regret: how much more a learner lost than the best fixed model in hindsight.

For independent rows, a loss whose gradient is L-Lipschitz with variance at most sigma^2, and m rows,

    psi(sigma^2, m) = F(w_1) - F(w*) + D^2 L + 2 D sigma sqrt(m)

bounds the expected regret of projected gradient and of dual averaging. With batches of b and latency mu the
bound is (b + mu) psi(sigma^2 / b, m / (b + mu)), and workers that never communicate each pay their own.

Source: Dekel and others, Optimal distributed online prediction using mini-batches, 2012.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.extras import require_extra
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.products import scores
from fastlinear.online.learner import Learner
from fastlinear.online.settings import BallRule, OnlineSettings
from fastlinear.problem.certificate import Certificate
from fastlinear.problem.objective import row_losses
from fastlinear.solvers.fit import fit
from fastlinear.solvers.settings import Settings

CURVE_POINTS = 500
SLACK = 0.01  # the most, in summed loss, by which the best model may miss its optimum


@dataclass(frozen=True)
class Regret:
    """What `fastlinear.regret` returns. Losses are means over the rows, and regrets are sums."""

    regret: float
    bound: float | None  # on the expected regret; None for the adaptive rule or a growing batch
    progressive_loss: float
    best_loss: float
    certificate: Certificate  # of the best fixed model
    rows: Array = field(repr=False)  # at which the two curves are taken
    curve: Floats = field(repr=False)
    bound_curve: Floats | None = field(repr=False)

    def plot(self, axes: Any = None, *, label: str = "regret", bound: bool = True) -> Any:
        """Draw regret against rows, with its bound dashed, and return the matplotlib Figure."""
        if axes is None:
            require_extra("plot")
            axes = Figure((6.4, 4.4), layout="constrained").subplots()
        (line,) = axes.plot(self.rows, self.curve, label=label)
        if bound and self.bound_curve is not None:
            axes.plot(self.rows, self.bound_curve, "--", color=line.get_color(), label=f"bound on {label}")
        axes.set(xlabel="rows", ylabel="loss beyond the best fixed model's")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
        return axes.figure


def regret_bound(settings: OnlineSettings, rows: Any, first_excess: float) -> Any:
    """Bound the expected regret after `rows` rows, given F(w_1) - F(w*). None where no bound is known."""
    rule, size = settings.rule, settings.batch_size
    if not isinstance(rule, BallRule) or isinstance(size, str):
        return None
    period = (size + settings.latency) * (settings.n_workers if settings.sync == "none" else 1)
    noise = 2 * rule.D * rule.sigma * np.sqrt(np.ceil(rows / period) / size)
    return period * (first_excess + rule.D**2 * rule.L + noise)


def measure_regret(settings: OnlineSettings, block: Block, n_classes: int, l2: float | str) -> Regret:
    """Run a new learner over the rows, and compare it with the batch optimum at the penalty `l2`."""
    learner, n_rows = Learner(settings, block.X.shape[1], n_classes), block.y.size
    weight = np.ones(n_rows) if block.weight is None else block.weight
    offset = np.zeros((n_rows, learner.outputs))
    if block.offset is not None:
        offset += block.offset.reshape(n_rows, -1)

    def losses(found: Floats) -> Floats:
        return weight * row_losses(learner.loss, block.y, found)

    ours = losses(learner.learn(block))
    tol = min(max(SLACK / max(ours.sum(), 1.0), 1e-8), 1e-4)
    batch = Settings(
        settings.loss,
        l2,
        settings.l1,
        fit_intercept=settings.fit_intercept,
        tol=tol,
        **settings.loss_parameters,
    )
    best = fit(MemoryHome(block), batch, n_classes)
    theirs = losses(scores(block.X, best.coef, best.intercept) + offset)

    rows = np.unique(np.linspace(1, n_rows, CURVE_POINTS).round().astype(np.int64))
    curve, best_loss = np.cumsum(ours - theirs)[rows - 1], float(theirs.sum() / weight.sum())
    bounds = regret_bound(settings, rows, losses(offset).sum() / weight.sum() - best_loss)
    bound = None if bounds is None else float(bounds[-1])
    return Regret(
        float(curve[-1]), bound, learner.progressive_loss, best_loss, best.certificate, rows, curve, bounds
    )
