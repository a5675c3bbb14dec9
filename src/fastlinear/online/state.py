"""The arrays in which a learner lives. They are plain, so that kernels, checkpoints and workers share them.

Every weight has a *slot*: with K outputs, slots 0 to K - 1 are the intercepts, and the weight of column j
for output k is in slot (j + 1) K + k. A model therefore widens by appending.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.memory import available_bytes
from fastlinear.kernels.compile import Function, by_type, kernel
from fastlinear.kernels.matrix import Csr, Dense
from fastlinear.kernels.rows import for_storage
from fastlinear.kernels.simd import prefetch

# Places in a tally. Those before SIZE are sums over the rows of the batch so far.
(
    ROWS,  # labelled rows predicted
    LEARNT,  # those of them whose gradient is kept
    MASS,  # the importance weights of the rows predicted
    LOSS,
    LEARNT_MASS,
    NORM,  # squared lengths of some rows, with each column scaled to at most 1
    NORM_MASS,  # of those rows
    TARGET,  # labels, for regression
    FITTED,  # predicted means, for a log link
    SPREAD,  # distances of labels from their mean
    PULL,  # absolute slopes
    SIZE,  # rows to learn from in this batch
    LAG,  # rows to predict after those, while the sum is on its way
    TOUCHED,  # slots in use
) = range(14)

# A clock starts with the same sums over all finished batches, and goes on with:
(
    STEPS,
    SCALE,  # by which every stored weight is multiplied
    SQ_NORM,  # of the stored weights
    AREA,  # the sum of SCALE over the rows of finished batches
    RATE,  # the adaptive rule's step in score
    FIRST_MASS,  # of the batch that gave only the labels' mean
    PRIOR_ROWS,  # that a starting model was trained on
) = range(SIZE, SIZE + 7)

# The fields of a slot fill one cache line. A rule has WEIGHT and the three after it.
GRADIENT, PEAK, AVERAGE, SINCE, WEIGHT = range(5)
FIELDS = 8
SURELY_FITS = 2**28  # bytes
SLOTS_AHEAD = np.uint64(64)  # entries


class Weights(NamedTuple):
    """What a step changes. Between steps any number of workers may read it.

    AVERAGE is a weight's sum over the rows until AREA was SINCE, if averages are kept.
    """

    table: Floats  # slots x FIELDS
    start: Floats  # slots x 1: the model that learning went on from; empty if there was none
    clock: Floats


class Sums(NamedTuple):
    """What one worker has gathered from its rows of the current batch.

    A worker that has its weights to itself uses their table, so that a feature costs one cache miss.
    """

    table: Floats  # has GRADIENT, and PEAK, the largest absolute value seen
    touched: Array  # the slots whose PEAK is not 0
    tally: Floats


class Gradient(NamedTuple):
    """The compact form of `Sums`, which is all that workers need to send each other."""

    slots: Array
    table: Floats
    tally: Floats


@by_type
def prefetch_slot(X: Any, place: Any, table: Any, first: Any, outputs: Any) -> Function:
    """Fetch the slot of a later entry. One at a time beats a row's at once, which wait for each other."""

    def dense(X: Dense, place: Any, table: Floats, first: Any, outputs: Any) -> None:
        pass

    def sparse(X: Csr, place: Any, table: Floats, first: Any, outputs: Any) -> None:
        later = place + SLOTS_AHEAD
        if later < np.uint64(X.indices.size):
            prefetch(table, np.int64(first + np.uint64(X.indices[later]) * outputs) * FIELDS)

    return for_storage(X, dense, sparse)


def _table(n_slots: int, n_fields: int) -> Floats:
    """Return zeros that start on a cache line."""
    zeros = np.zeros(n_slots * n_fields + FIELDS)
    first = -zeros.ctypes.data % (FIELDS * zeros.itemsize) // zeros.itemsize
    return zeros[first : first + n_slots * n_fields].reshape(n_slots, n_fields)


class Memory:
    """The weights and sums of all workers. They share one set of weights, or have one each."""

    def __init__(self, n_slots: int, n_weights: int, n_sums: int, has_start: bool = False) -> None:
        self.n_slots, size = n_slots, 8 * FIELDS * n_slots * n_weights
        with suppress(MemoryError):
            # Pages are committed as they are used, so without this look the process would be killed later.
            if size <= SURELY_FITS or size <= available_bytes():
                self._allocate(n_weights, n_sums, has_start)
                return
        raise MemoryError(
            f"Learning {n_slots * n_weights:,} weights online takes {size / 1e9:.1f} GB. Use fewer columns "
            "(check the highest index, or lower the bits), or fewer workers that never communicate."
        )

    def _allocate(self, n_weights: int, n_sums: int, has_start: bool) -> None:
        n_slots = self.n_slots
        self.weights = [
            Weights(_table(n_slots, FIELDS), _table(n_slots * has_start, 1), np.zeros(PRIOR_ROWS + 1))
            for _ in range(n_weights)
        ]
        for weights in self.weights:
            weights.clock[SCALE] = 1.0
        self.sums = [
            Sums(
                self.weights[worker].table if n_sums == n_weights else _table(n_slots, 2),
                np.zeros(n_slots + 1, np.uint32),
                np.zeros(TOUCHED + 1),
            )
            for worker in range(n_sums)
        ]

    def packed(self) -> dict[str, Array]:
        """Name the parts in use, for a checkpoint. Stored files depend on these names and layouts."""
        arrays = {}
        for worker, (table, start, clock) in enumerate(self.weights):
            for name, array in _parts(table, start):
                slots = arrays[f"{name}_slots{worker}"] = _used(array)
                arrays[f"{name}{worker}"] = array[slots]
            arrays[f"clock{worker}"] = clock.copy()
        for worker, sums in enumerate(self.sums):
            arrays[f"sums_slots{worker}"], arrays[f"sums{worker}"], _ = gradient_of(sums)
            arrays[f"tally{worker}"] = sums.tally[:TOUCHED].copy()
        return arrays

    def refilled(self, arrays: dict[str, Array], n_slots: int, has_start: bool = False) -> Memory:
        """Return a memory like this one that holds `arrays`. No file can lead a kernel out of bounds."""
        n_sums = sum(name.startswith("tally") for name in arrays)  # sharing a batch is decided only once
        if not n_sums or len(self.weights) not in (1, n_sums):
            raise ValueError("a worker's sums are missing")
        memory = Memory(n_slots, len(self.weights), n_sums, has_start or arrays["start0"].size > 0)
        for worker, (table, start, clock) in enumerate(memory.weights):
            for name, array in _parts(table, start):
                array[arrays[f"{name}_slots{worker}"]] = arrays[f"{name}{worker}"]
            clock[:] = arrays[f"clock{worker}"]
        for worker, sums in enumerate(memory.sums):
            slots = arrays[f"sums_slots{worker}"].astype(np.uint32)
            sums.table[slots, :2] = arrays[f"sums{worker}"]
            if not (sums.table[slots, PEAK] > 0).all() or np.unique(slots).size < slots.size:
                raise ValueError("a pending gradient is malformed")
            sums.touched[: slots.size] = slots
            sums.tally[:] = *arrays[f"tally{worker}"], slots.size
        return memory


def _parts(table: Floats, start: Floats) -> list[tuple[str, Floats]]:
    return [("weights", table[:, WEIGHT:]), ("past", table[:, AVERAGE:WEIGHT]), ("start", start)]


def _used(table: Floats) -> Array:
    used = np.zeros(len(table), np.bool_)
    for first in range(0, len(table), 2**12):  # a run at a time, so that all its fields come from the cache
        for column in table[first : first + 2**12].T:
            used[first : first + 2**12] |= column != 0
    return np.flatnonzero(used).astype(np.uint32)


def gradient_of(sums: Sums) -> Gradient:
    slots = sums.touched[: int(sums.tally[TOUCHED])].copy()
    return Gradient(slots, sums.table[slots, :2], sums.tally[:SIZE].copy())


def take_gradient(sums: Sums) -> Gradient:
    """Return what has been gathered, and leave the sums empty."""
    gradient = gradient_of(sums)
    sums.table[gradient.slots, :2] = 0
    sums.tally[:SIZE] = sums.tally[TOUCHED] = 0
    return gradient


@kernel(exact=True)
def add_gradient(sums: Sums, gradient: Gradient) -> None:
    count = int(sums.tally[TOUCHED])
    for place in range(gradient.slots.size):
        slot = gradient.slots[place]
        sums.touched[count] = slot
        count += sums.table[slot, PEAK] == 0.0
        sums.table[slot, GRADIENT] += gradient.table[place, GRADIENT]
        sums.table[slot, PEAK] = max(sums.table[slot, PEAK], gradient.table[place, PEAK])
    sums.tally[TOUCHED] = count
    for place in range(SIZE):
        sums.tally[place] += gradient.tally[place]
