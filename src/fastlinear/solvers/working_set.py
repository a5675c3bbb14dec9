"""Newton's method for an L1 penalty on many columns, most of whose weights stay at zero.

Each round solves on the columns in use and those that most want to enter, then looks at all columns again.
"""

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.blocks.seam import Lane
from fastlinear.kernels.columns import count_entries, places_of
from fastlinear.solvers.job import Job
from fastlinear.solvers.newton import Newton
from fastlinear.solvers.solver import Estimate

LEAST_SIZE = 100
SPARE_ENTRIES = 5e6  # that may be copied, beyond a share of the matrix


class WorkingSet:
    name = "newton"

    def __init__(self, whole: Newton) -> None:
        self.whole = whole
        self.inner: Newton | None = None
        self.chosen = np.empty(0, np.intp)

    def retarget(self, job: Job) -> None:
        self.whole.retarget(job)
        if self.inner is not None:
            self.inner.q = 0.0  # the smoothing is the whole's to change
            self.inner.retarget(job.narrowed(self.chosen, self.inner.data))

    def publish(self) -> Floats:
        return self.whole.weights

    def reconsider(self) -> None:
        pass

    def advance(self, tol: float) -> Estimate:
        whole = self.whole
        entered, left_out = self._choose()
        if (inner := self.inner) is None:
            return whole.advance(tol)
        rows = np.append(self.chosen, -1)
        inner.weights, inner.slot, inner.q = whole.weights[rows], whole.slot, whole.q
        inner.sums = whole.sums._replace(v=whole.sums.v[rows])
        # While the set is still changing, precision on it is wasted.
        start, gained = inner.estimate(), False
        share = 0.3 if left_out else 0.1 if entered > 0.01 * len(rows) else 0.0
        goal = max(share * start.gap, 0.9 * tol * start.primal)
        for _ in range(2 if left_out else 30):
            estimate = inner.advance(tol)
            gained |= estimate.gained
            if estimate.gap <= goal or not estimate.gained or whole.data.meter.exhausted():
                break
        whole.weights = np.zeros_like(whole.weights)
        whole.weights[rows], whole.slot, whole.q, whole.last_gain = (
            inner.weights,
            inner.slot,
            inner.q,
            inner.last_gain,
        )
        whole.rescore()
        return self._estimate(estimate)._replace(gained=gained)

    def _estimate(self, inner: Estimate) -> Estimate:
        """If no column outside the set wants in, the set's gap is the whole's."""
        return self.whole.estimate() if self._outsiders(self._urges()).any() else inner

    def _urges(self) -> Floats:
        """How hard each column is pulled from zero, over what would move it."""
        penalty, v = self.whole.job.penalty, self.whole.sums.v
        self.whole.data.charge(4 * v.size)
        reach = penalty.reach(v)[:-1]
        reach = reach[:, 0] if v.shape[1] == 1 else reach.max(axis=1)
        return reach / (penalty.l1 if penalty.factor is None else np.maximum(penalty.lasso[:-1, 0], 1e-300))

    def _outsiders(self, urges: Floats) -> Array:
        outside = urges > 1
        outside[self.chosen] = False
        return outside

    def _choose(self) -> tuple[int, bool]:
        """Choose afresh if columns outside the set want in. Return how many entered, and if any could not."""
        whole, job, data = self.whole, self.whole.job, self.whole.data
        urges = self._urges()
        outsiders = self._outsiders(urges)
        if self.inner is not None and not outsiders.any():
            return 0, False
        in_use = np.union1d(np.flatnonzero(whole.weights[:-1] != 0) // data.outputs, job.penalty.free)
        urges[in_use] = np.inf
        size = max(
            LEAST_SIZE, int(2.5 * len(in_use)), int((8 if data.home.dense else 20) * data.home.n_rows**0.5)
        )
        # Columns near the threshold come along, so that small changes need no new copy.
        near = np.flatnonzero(urges > 0.7)
        chosen = near if len(near) <= size else np.sort(near[np.argpartition(-urges[near], size)[:size]])
        if not len(chosen):
            chosen = np.array([urges.argmax()])
        self.inner, self.chosen = None, chosen
        entries = len(chosen) * data.home.n_rows
        if not data.home.dense:
            entries = data.run(_count, places_of(chosen, data.n_columns), work=data.product_work / 2)
        if entries <= SPARE_ENTRIES + 0.4 * data.n_entries and len(chosen) < data.n_columns:
            data.charge(data.cost(1.5 * data.product_work))
            narrow = job.narrowed(chosen, data.narrowed(chosen, entries))
            self.inner = Newton(narrow, whole.weights[np.append(chosen, -1)], whole.q)
        return int(np.count_nonzero(outsiders[chosen])), int(np.count_nonzero(urges[near] > 1)) > size


def _count(lane: Lane, places: Array) -> int:
    return sum(count_entries(part.block.X, part.start, part.stop, places) for part in lane)
