"""Newton's method for an L1 penalty on many columns, most of whose weights stay at zero.

Each round solves on the columns in use and those that most want to enter, then looks at all columns again.
"""

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.blocks.seam import Lane
from fastlinear.kernels.columns import count_entries, places_of
from fastlinear.solvers.job import Job
from fastlinear.solvers.newton import Newton, T
from fastlinear.solvers.solver import Estimate, Limits

FIRST_SIZE = 100
SPARE_ENTRIES = 4e6  # that may be copied, beyond a share of the matrix


class WorkingSet:
    name = "newton"

    def __init__(self, whole: Newton) -> None:
        self.whole = whole
        self.inner: Newton | None = None
        self.chosen = np.empty(0, np.intp)
        self.gap = np.inf

    @property
    def limits(self) -> Limits:
        return self.whole.limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        self.whole.limits = limits

    def retarget(self, job: Job) -> None:
        self.whole.retarget(job)
        self.gap = np.inf
        if self.inner is not None:
            self.inner.retarget(job.narrowed(self.chosen, self.inner.data))

    def publish(self) -> Floats:
        return self.whole.weights

    def advance(self) -> Estimate:
        whole = self.whole
        entering, complete = self._choose()
        if (inner := self.inner) is None:
            return whole.advance()
        rows = np.append(self.chosen, -1)
        inner.weights, inner.slot, inner.q, inner.limits = whole.weights[rows], whole.slot, whole.q, whole.limits
        inner.sums = whole.sums._replace(v=whole.sums.v[rows])
        # While columns are still left out that want in, precision on these ones is wasted.
        start = inner.estimate()
        goal = max(start.gap * (T("WS1", 0.3) if not complete else T("WS2", 0.03) if entering else 0.0), 0.9 * whole.limits.tol * start.primal)
        for _ in range(int(T("WSN", 2)) if not complete else int(T("WSM", 20))):
            if inner.advance().gap <= goal or whole.limits.reached():
                break
        whole.weights = np.zeros_like(whole.weights)
        whole.weights[rows], whole.slot, whole.q, whole.last_gain = inner.weights, inner.slot, inner.q, inner.last_gain
        whole.rescore()
        return whole.estimate()

    def _choose(self) -> tuple[int, bool]:
        """Widen the set if columns outside it want in. Return how many entered, and whether that was all."""
        whole, job = self.whole, self.whole.job
        penalty, data = job.penalty, job.data
        data.charge(10 * data.size)
        urge = penalty.reach(whole.sums.v)[:-1].max(axis=1) / np.maximum(penalty.lasso[:-1, 0], 1e-300)
        in_use = whole.weights[:-1].any(axis=1)
        in_use[penalty.free] = True
        urge[in_use] = np.inf
        outside = urge > 1
        outside[self.chosen] = False
        if self.inner is not None and not outside.any():
            return 0, True
        size = min(max(FIRST_SIZE, int(T("GROW", 2) * np.count_nonzero(in_use)), int(data.home.n_rows ** 0.5 * T("FS", 3))), data.n_columns)
        # Columns near the threshold come along, so that small changes need no new copy.
        near = np.flatnonzero(urge > T("NEAR", 0.8))
        chosen = near if len(near) <= size else np.sort(near[np.argpartition(-urge[near], size)[:size]])
        if not len(chosen):
            chosen = np.array([urge.argmax()])
        entries = len(chosen) * data.home.n_rows
        if not data.home.dense:
            entries = data.run(_count, places_of(chosen, data.n_columns), work=data.product_work / 2)
        self.inner, self.chosen = None, chosen
        if entries <= SPARE_ENTRIES + 0.4 * data.n_entries and len(chosen) < data.n_columns:
            narrow = data.narrowed(chosen, entries)
            data.charge(data.cost(1.5 * data.product_work))
            self.inner = Newton(job.narrowed(chosen, narrow), whole.weights[np.append(chosen, -1)], whole.limits, whole.q)
        return int(np.count_nonzero(outside[chosen])), np.count_nonzero(urge > 1) <= size


def _count(lane: Lane, places: Array) -> int:
    return sum(count_entries(part.block.X, part.start, part.stop, places) for part in lane)
