"""Random choices of rows. Each is a function of a seed and the row's number, so lanes share no generator."""

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.compile import inline, kernel

_MIXERS = tuple(np.uint64(odd) for odd in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@inline
def scrambled(seed: int, counter: int) -> np.uint64:
    """SplitMix64's output at this place in the stream."""
    bits = np.uint64(seed) + np.uint64(counter) * _MIXERS[0]
    bits = (bits ^ (bits >> np.uint64(30))) * _MIXERS[1]
    bits = (bits ^ (bits >> np.uint64(27))) * _MIXERS[2]
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(seed: int, counter: int) -> float:
    return np.int32(scrambled(seed, counter) >> np.uint64(33)) * 2.0**-31


@kernel
def sample_by_size(
    h: Floats, leverage: Floats, first: int, threshold: float, seed: int, rows: Array, weights: Floats
) -> int:
    """Take rows with probability h * leverage / threshold, or surely if that is over 1; return how many.

    Their numbers count from `first`, and their weights make sums of h unbiased. `leverage` may be empty.
    """
    count = np.uint64(0)
    for i in range(h.size):
        least = threshold / leverage[i] if leverage.size else threshold
        rows[count], weights[count] = first + i, max(h[i], least)
        count += np.uint64(h[i] > least * uniform(seed, first + i))
    return int(count)


def shuffled(n: int, start: int, stop: int, seed: int, skipped: Array, run_bits: int = 0) -> Array:
    """Return the share `start` to `stop` of one random order of range(n), less the rows flagged `skipped`.

    The order is a keyed bijection on the next power of two, so a share costs only its own length.
    Runs of 2**run_bits neighbouring rows stay together, in an order that varies.
    """
    bits = max(2, (n - 1).bit_length() - run_bits)
    first, last = (start << bits) // n, (stop << bits) // n
    runs, order = np.empty(last - first, np.uint32), np.empty(((last - first) << run_bits) + 1, np.uint32)
    return order[: _shuffle(n, bits, run_bits, first, seed, skipped, runs, order)]


@kernel
def _shuffle(
    n: int, bits: int, run_bits: int, first: int, seed: int, skipped: Array, runs: Array, order: Array
) -> int:
    mask, half = np.uint64((1 << bits) - 1), np.uint64((bits + 1) // 2)
    keys = scrambled(seed, 1), scrambled(seed, 2), scrambled(seed, 3)
    for t in range(runs.size):
        run = np.uint64(first + t)
        for key in keys:
            run = ((run + (key >> np.uint64(32))) * (key | np.uint64(1))) & mask
            run ^= run >> half
        runs[t] = run
    count, last_row = np.uint64(0), np.uint64(n - 1)
    for t in range(runs.size):
        twist = np.int64(scrambled(seed, first + t) >> np.uint64(40)) & ((1 << run_bits) - 1)
        for within in range(1 << run_bits):
            row = np.uint64((np.int64(runs[t]) << run_bits) + (within ^ twist))
            order[count] = row
            count += np.uint64((row <= last_row) & (skipped[min(row, last_row)] == 0))
    return int(count)
