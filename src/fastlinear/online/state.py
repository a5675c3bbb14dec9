"""The arrays in which a learner lives. They are plain, so that kernels, checkpoints and workers share them.

Every weight has a *slot*: with K outputs, slots 0 to K - 1 are the intercepts, and the weight of column j
for output k is in slot (j + 1) K + k. A model therefore widens by appending.
"""

from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.compile import kernel

# Places in a tally. Those before SIZE are sums over the rows of the batch so far.
(
    ROWS,  # labelled rows predicted
    LEARNT,  # those of them whose gradient is kept
    MASS,  # the importance weights of the rows predicted
    LOSS,
    LEARNT_MASS,
    NORM,  # squared lengths of rows, with each column scaled to at most 1
    TARGET,  # labels, for regression
    FITTED,  # predicted means, for a log link
    SPREAD,  # distances of labels from their mean
    PULL,  # absolute slopes
    SIZE,  # rows to learn from in this batch
    LAG,  # rows to predict after those, while the sum is on its way
    TOUCHED,  # slots in use
) = range(13)

# A clock starts with the same sums over all finished batches, and goes on with:
(
    SCALE,  # by which every stored weight is multiplied
    SQ_NORM,  # of the stored weights
    AREA,  # the sum of SCALE over the rows of finished batches
    RATE,  # the adaptive rule's step in score
    FIRST_MASS,  # of the batch that gave only the labels' mean
    PRIOR_ROWS,  # that a starting model was trained on
) = range(SIZE, SIZE + 6)

GRADIENT, PEAK = range(2)
AVERAGE, SINCE = range(2)


class Weights(NamedTuple):
    """What a step changes. Between steps any number of workers may read it."""

    table: Floats  # slots x four fields for the rule, of which the first is the stored weight
    past: Floats  # slots x (AVERAGE, SINCE): sums of the weights over rows; empty unless they are averaged
    start: Floats  # slots x 1: the model that learning went on from; empty if there was none
    clock: Floats


class Sums(NamedTuple):
    """What one worker has gathered from its rows of the current batch."""

    table: Floats  # slots x (GRADIENT, PEAK), the latter being the largest absolute value seen
    touched: Array  # the slots whose PEAK is not 0
    tally: Floats


class Gradient(NamedTuple):
    """The compact form of `Sums`, which is all that workers need to send each other."""

    slots: Array
    table: Floats
    tally: Floats


def new_weights(n_slots: int, average: bool) -> Weights:
    clock = np.zeros(PRIOR_ROWS + 1)
    clock[SCALE] = 1.0
    return Weights(np.zeros((n_slots, 4)), np.zeros((n_slots * average, 2)), np.zeros((0, 1)), clock)


def new_sums(n_slots: int) -> Sums:
    return Sums(np.zeros((n_slots, 2)), np.zeros(n_slots + 1, np.uint32), np.zeros(TOUCHED + 1))


def _lengthened(array: Array, length: int) -> Array:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    used = _used(array.reshape(len(array), -1))  # pages that were never written stay uncommitted
    longer[used] = array[used]
    return longer


def _used(table: Array) -> Array:
    used = table[:, 0] != 0
    for field in range(1, table.shape[1]):
        used |= table[:, field] != 0
    return np.flatnonzero(used)


def widened_weights(weights: Weights, n_slots: int) -> Weights:
    table, past, start = (_lengthened(array, n_slots) if array.size else array for array in weights[:3])
    return Weights(table, past, start, weights.clock)


def widened_sums(sums: Sums, n_slots: int) -> Sums:
    return Sums(_lengthened(sums.table, n_slots), _lengthened(sums.touched, n_slots + 1), sums.tally)


def packed(all_weights: list[Weights], all_sums: list[Sums]) -> dict[str, Array]:
    """Name the parts of a learner for a checkpoint. Stored files depend on these names and layouts."""
    arrays = {}
    for worker, (table, past, start, clock) in enumerate(all_weights):
        for name, array in ("weights", table), ("past", past), ("start", start):
            slots = arrays[f"{name}_slots{worker}"] = _used(array).astype(np.uint32)
            arrays[f"{name}{worker}"] = array.take(slots, axis=0)
        arrays[f"clock{worker}"] = clock.copy()
    for worker, sums in enumerate(all_sums):
        arrays[f"sums_slots{worker}"], arrays[f"sums{worker}"], _ = gradient_of(sums)
        arrays[f"tally{worker}"] = sums.tally[:TOUCHED].copy()
    return arrays


def unpack(arrays: dict[str, Array], all_weights: list[Weights], all_sums: list[Sums]) -> None:
    """Fill new arrays from `packed`. NumPy checks every slot, so no file can lead a kernel out of bounds."""
    for worker, (table, past, start, clock) in enumerate(all_weights):
        for name, array in ("weights", table), ("past", past), ("start", start):
            array[arrays[f"{name}_slots{worker}"]] = arrays[f"{name}{worker}"]
        clock[:] = arrays[f"clock{worker}"]
    for worker, sums in enumerate(all_sums):
        sums.table[arrays[f"sums_slots{worker}"].astype(np.uint32)] = arrays[f"sums{worker}"]
        slots = arrays[f"sums_slots{worker}"]
        if np.count_nonzero(sums.table[slots, PEAK] > 0) != slots.size or np.unique(slots).size < slots.size:
            raise ValueError("a pending gradient is malformed")
        sums.touched[: slots.size] = slots
        sums.tally[:] = *arrays[f"tally{worker}"], slots.size


def gradient_of(sums: Sums) -> Gradient:
    slots = sums.touched[: int(sums.tally[TOUCHED])].copy()
    return Gradient(slots, sums.table.take(slots, axis=0), sums.tally[:SIZE].copy())


def take_gradient(sums: Sums) -> Gradient:
    """Return what has been gathered, and leave the sums empty."""
    gradient = gradient_of(sums)
    sums.table.view(np.complex128).put(gradient.slots, 0)  # both fields at once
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
