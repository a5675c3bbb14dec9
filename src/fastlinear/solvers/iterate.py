"""SDCA's variables, moved by single steps in a given order: on one lane, and with no row left asleep.

The mean of the iterates after steps T0 + 1 to T needs no sum over them. A change made at step t is missing
from the first t - T0 - 1, so the mean is the last iterate less sum_t (t - T0 - 1) change_t / (T - T0).
That sum is kept for each row, as its "lag".
"""

from collections.abc import Iterator
from math import inf

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.blocks.seam import Lane, Part
from fastlinear.kernels.products import rmatmul, tiles
from fastlinear.problem.losses import Form
from fastlinear.solvers.job import Job, offsets_of
from fastlinear.solvers.sdca import Sdca
from fastlinear.solvers.sdca_pass import DUAL, RECORD, Elastic, Pace, Plain, sweep, sweep_classes
from fastlinear.solvers.sgd_pass import sgd_sweep


class Iterate(Sdca):
    def __init__(self, job: Job) -> None:
        super().__init__(job, tol=0.0, lanes=1)
        self.rows = self.data.run(_begin, self.data.outputs, work=0.0, lanes=1)  # those that carry weight
        self.pace = Pace(1 / job.penalty.l2, self.rho, 1.0, inf, gap_stride=2**30)
        self.seen = 0.0  # the weight of the rows that SGD has taken; 0 once SDCA has taken over
        self.averaged = 0
        self.intercept_lag = np.zeros(self.data.outputs)

    def _work(self, order: Array) -> float:
        return 2 * self.data.product_work * len(order) / len(self.rows)

    def step(self, order: Array, averaging: bool) -> None:
        """Take a dual step on each of at most as many rows as there are."""
        age = self.averaged if averaging else None
        arguments = self.job.form, self.link, self.pace, order, age, self.u, self.intercept
        self.u, self.intercept, moved = self.data.run(_step, *arguments, work=self._work(order), lanes=1)
        self.imbalance += moved
        self.averaged += len(order) * averaging

    def descend(self, order: Array, pegasos: bool) -> None:
        """The same with steps of SGD."""
        sums = self.u, float(self.intercept[0]), self.seen, float(self.imbalance[0])
        arguments = self.job.form, self.pace, pegasos, order, *sums
        self.u, self.seen, self.imbalance[0] = self.data.run(
            _descend, *arguments, work=self._work(order), lanes=1
        )

    def leave_sgd(self) -> None:
        """Once SGD has taken every row, its variables are SDCA's."""
        self.intercept += self.rho * self.imbalance
        self.seen = 0.0

    def move_multiplier(self) -> None:
        """The augmented Lagrangian's step on the intercept, which is due between passes."""
        self.intercept += self.rho * self.imbalance
        self.intercept_lag += self.averaged * self.rho * self.imbalance

    def become_average(self) -> None:
        """No step may follow this."""
        data = self.data
        lag = data.run(_average, data.n_columns, data.outputs, self.averaged, work=data.product_work, lanes=1)
        self.u -= lag[:-1] / self.job.penalty.ridge[:-1]
        self.intercept -= self.rho * lag[-1] + self.intercept_lag / self.averaged

    def publish(self) -> Floats:
        if self.data.outputs == 1:
            self.data.run_rows(_show_duals)
        weights = super().publish()
        if self.seen:
            weights[:-1] /= self.seen
            weights[-1] += self.rho * self.imbalance / self.seen
        return weights


def _begin(lane: Lane, classes: int) -> Array:
    rows = []
    for part in lane:
        part.array("lag", classes)[part.rows] = part.array("visits")[part.rows] = 0.0
        rows.append(part.start + np.flatnonzero(part.array("p")[part.rows]))
    return np.concatenate(rows).astype(np.uint32)


def _duals(part: Part, classes: int) -> Floats:
    """Rows x outputs. Softmax keeps probabilities, which fall as its dual variables rise."""
    return part.array("dual", classes) if classes > 1 else part.array("records", RECORD)[:, DUAL, None]


def _show_duals(lane: Lane) -> None:
    for part in lane:
        part.array("dual")[part.rows] = _duals(part, 1)[part.rows, 0]


def _without_repeats(order: Array) -> Iterator[Array]:
    """Cut an order into the longest runs that hold no row twice, so that each step's change can be read."""
    by_row = np.argsort(order, kind="stable")
    again = order[by_row[1:]] == order[by_row[:-1]]
    next_visit = np.full(len(order), len(order))
    next_visit[by_row[:-1][again]] = by_row[1:][again]
    first_repeat, start = np.minimum.accumulate(next_visit[::-1])[::-1], 0
    while start < len(order):
        yield order[start : first_repeat[start]]
        start = first_repeat[start]


def _step(
    lane: Lane,
    form: Form,
    link: Plain | Elastic,
    pace: Pace,
    order: Array,
    age: int | None,
    u: Floats,
    intercept: Floats,
) -> tuple[Floats, Floats, Floats]:
    classes = u.shape[1]
    imbalance, scratch = np.zeros(classes), np.empty((4, classes))
    for part in lane:  # all of one block, so a part stands for its places in the order
        X, duals, lag = part.block.X, _duals(part, classes), part.array("lag", classes)
        rows = part.array("records", RECORD), offsets_of(part, classes).reshape(-1)
        asleep = part.array("asleep", dtype=np.uint8)
        for run in [order[part.rows]] if age is None else _without_repeats(order[part.rows]):
            before = duals[run]
            if classes == 1:
                imbalance += sweep(X, form, link, pace, run, *rows, asleep, u.reshape(-1), intercept)[0]
            else:
                sweep_classes(X, link, pace, run, *rows, duals, u, intercept, imbalance, scratch)
            if age is not None:
                lag[run] += np.arange(age, age + len(run))[:, None] * (duals[run] - before)
                age += len(run)
    return u, intercept, imbalance


def _descend(
    lane: Lane,
    form: Form,
    pace: Pace,
    pegasos: bool,
    order: Array,
    u: Floats,
    intercept: float,
    seen: float,
    imbalance: float,
) -> tuple[Floats, float, float]:
    for part in lane:
        rows = order[part.rows], part.array("records", RECORD), offsets_of(part), part.array("visits")
        sums = u.reshape(-1), intercept, seen, imbalance
        seen, imbalance = sgd_sweep(part.block.X, form, pace, pegasos, *rows, *sums)
    return u, seen, imbalance


def _average(lane: Lane, n_columns: int, classes: int, steps: int) -> Floats:
    """Move the dual variables back to their means, and return how far X'(p a) moves back with them."""
    v = np.zeros((n_columns + 1, classes))
    for part in lane:
        X, duals = part.block.X, _duals(part, classes)
        for start, stop in tiles(X, part.start, part.stop, classes):
            lag, p = part.array("lag", classes)[start:stop] / steps, part.array("p")[start:stop, None]
            duals[start:stop] -= lag
            if classes > 1:
                np.maximum(duals[start:stop], 0.0, out=duals[start:stop])  # against rounding
            rmatmul(X, start, stop, (p if classes == 1 else -p) * lag, v)
    return v
