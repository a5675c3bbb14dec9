"""The first read of the data: is it fit to train on, and what are its sizes?"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.blocks.seam import Block, Home, Lane, Part
from fastlinear.kernels.checks import LARGEST_VALUE, check_rows, without_repeats
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.elementary import bits_of
from fastlinear.kernels.matrix import frozen
from fastlinear.problem.losses import Loss
from fastlinear.solvers.data import Data, Meter

NOTHING = frozen(np.empty(0))  # stands for absent weights or offsets, so that kernels have one signature


def weights_of(part: Part) -> Floats:
    return NOTHING if part.block.weight is None else frozen(part.block.weight[part.rows], np.float64)


def labels_of(part: Part) -> Floats:
    return frozen(part.block.y[part.rows], np.float64)


class _Tally(NamedTuple):
    by_class: Floats  # weight, weight times squared norm, weight times y
    rows: int  # that have any weight
    exposure: float  # weight times the offset, or its exponential
    repeats: int


@dataclass(frozen=True)
class Survey:
    home: Home  # the one surveyed, or a view of it in which no row lists a column twice
    class_totals: Floats  # of the sample weights; regression has one class
    class_sq_norms: Floats  # weighted sums
    n_weighted_rows: int
    mean_target: float
    mean_offset: float  # for a log link, the logarithm of the mean of exp(offset)
    work: float


def survey(home: Home, loss: Loss, n_classes: int) -> Survey:
    if not home.n_rows:
        raise DataError("There are no rows to train on.")
    with home.workspace() as workspace:
        data = Data.of(home, workspace)
        tally = data.run(_tally, loss, n_classes, work=0.5 * data.product_work)
    totals, sq_norms, targets = tally.by_class
    if not (total := totals.sum()) > 0:
        raise DataError("Every sample weight is zero. At least one row needs a positive weight.")
    if n_classes and np.count_nonzero(totals) < 2:
        raise DataError("The rows that carry weight hold only one class. A classifier needs at least two.")
    mean_offset = tally.exposure / total
    if loss.log_link:
        if not targets.sum() > 0:
            raise DataError(
                f"Every target is 0, so {loss.name} loss has no optimum. It needs a positive one."
            )
        mean_offset = float(np.log(mean_offset)) if mean_offset else 0.0
    home = home.view(_without_repeats) if tally.repeats else home
    return Survey(home, totals, sq_norms, tally.rows, targets.sum() / total, mean_offset, data.meter.work)


def _without_repeats(block: Block) -> Block:
    return block._replace(X=without_repeats(block.X))


def _tally(lane: Lane, loss: Loss, n_classes: int) -> _Tally:
    by_class, rows, exposure, repeats = np.zeros((3, max(1, n_classes))), 0, 0.0, 0
    least = 0.0 if loss.log_link or n_classes else -LARGEST_VALUE
    least = 1 / LARGEST_VALUE if loss.needs_positive_target else least
    most = n_classes - 1.0 if n_classes else LARGEST_VALUE
    for part in lane:
        block, y, weight, sq_norms = part.block, labels_of(part), weights_of(part), part.array("sq_norm")
        repeats += check_rows(block.X, part.start, part.stop, sq_norms, block.first_row)
        counted, bad = _add_up(y, weight, sq_norms[part.rows], least, most, by_class)
        if bad >= 0:
            raise _bad_row(block.first_row + part.start + bad, y[bad], weight[bad:][:1], loss)
        rows += counted
        if block.offset is not None:
            if n_classes > 2 and loss.name == "logistic" and block.offset.ndim == 1:
                raise DataError("One offset a row cancels out among three or more classes. Leave it out.")
            offset = block.offset[part.rows].reshape(len(y), -1)
            if not (sound := (np.abs(offset) <= (700 if loss.log_link else LARGEST_VALUE)).all(axis=1)).all():
                bad = int(np.argmin(sound))
                cure = "a log link takes the logarithm of an exposure" if loss.log_link else "correct it"
                raise DataError(
                    f"The offset of row {block.first_row + part.start + bad} (counting from 0) is "
                    f"{offset[bad].squeeze()}. It cannot be NaN, infinity or too large: {cure}."
                )
            effect = np.exp(offset[:, 0]) if loss.log_link else offset[:, 0]
            exposure += float(weight @ effect if weight.size else effect.sum())
    return _Tally(by_class, rows, exposure, repeats)


def _bad_row(row: int, y: float, weight: Floats, loss: Loss) -> DataError:
    where = f"of row {row} (counting from 0)"
    if weight.size and not 0 <= weight[0] <= LARGEST_VALUE:
        cause = "is negative" if weight[0] < 0 else "is NaN, infinity or too large"
        return DataError(
            f"The sample weight {where} {cause}: {weight[0]:g}. Weights are finite and at least 0."
        )
    if not abs(y) <= LARGEST_VALUE:
        cause = "NaN" if np.isnan(y) else "infinity" if np.isinf(y) else f"{y:g}, which is too large"
        return DataError(f"The target y {where} is {cause}. Correct it, or drop the row.")
    if loss.classifies:
        return DataError(f"The label {where} is {y:g}, which is not the number of a class.")
    needed = "positive targets" if loss.needs_positive_target else "targets that are not negative"
    return DataError(
        f"The target {where} is {y:g}, but {loss.name} loss needs {needed}. Choose another loss."
    )


@kernel
def _add_up(
    y: Floats, weight: Floats, sq_norms: Floats, least: float, most: float, by_class: Floats
) -> tuple[int, int]:
    counted, classes = 0, by_class.shape[1]
    for i in range(y.size):
        w = weight[i] if weight.size else 1.0
        if not ((least <= y[i] <= most) & (0.0 <= w <= LARGEST_VALUE)):
            return 0, i
        k = np.uint64(y[i] if classes > 1 else 0.0)
        by_class[0, k] += w
        by_class[1, k] += w * sq_norms[i]
        by_class[2, k] += w * y[i]
        counted += w > 0.0
    return counted, -1


_DIGIT = 11  # bits of a float's key that one round settles


def target_quantiles(home: Home, levels: Floats, meter: Meter) -> tuple[Floats, float]:
    """Return weighted quantiles of y - offset, and its mean distance from the last of them.

    They are exact, so they depend neither on the rows' order nor on whether a row is weighted or repeated.
    """
    with home.workspace() as workspace:
        data = Data.of(home, workspace)
        prefixes, below, total = np.zeros(len(levels), np.uint64), np.zeros(len(levels)), 0.0
        for settled in range(0, 64, _DIGIT):
            bits = min(_DIGIT, 64 - settled)
            counts = data.run_rows(_digit_counts, prefixes, settled, bits)
            total = total or counts[0].sum()
            for level, bins in enumerate(counts):
                filled = np.flatnonzero(bins)
                running = below[level] + np.cumsum(bins[filled])
                place = min(
                    int(np.searchsorted(running, levels[level] * total * (1 - 1e-12))), len(filled) - 1
                )
                below[level] = running[place] - bins[filled[place]]
                prefixes[level] = int(prefixes[level]) << bits | int(filled[place])
        sign = np.uint64(1 << 63)
        quantiles = np.where(prefixes & sign, prefixes ^ sign, ~prefixes).view(np.float64)
        distance = data.run_rows(_distance, quantiles[-1]) / total
    meter.work += data.meter.work
    return quantiles, distance


def _residuals(part: Part) -> Floats:
    y, offset = labels_of(part), part.block.offset
    return y if offset is None else frozen(y - offset[part.rows])


def _distance(lane: Lane, centre: float) -> float:
    total = 0.0
    for part in lane:
        distances, weight = np.abs(_residuals(part) - centre), weights_of(part)
        total += float(weight @ distances if weight.size else distances.sum())
    return total


def _digit_counts(lane: Lane, prefixes: Array, settled: int, bits: int) -> Floats:
    counts = np.zeros((len(prefixes), 1 << bits))
    for part in lane:
        _count_digits(_residuals(part), weights_of(part), prefixes, 64 - settled - bits, bits, counts)
    return counts


@kernel
def _count_digits(y: Floats, weight: Floats, prefixes: Array, shift: int, bits: int, counts: Floats) -> None:
    for i in range(y.size):
        raw = bits_of(y[i])
        key = np.uint64(raw ^ ((raw >> 63) | -(2**63))) >> np.uint64(shift)  # ordered as the floats are
        for level in range(prefixes.size):
            if key >> np.uint64(bits) == prefixes[level]:
                counts[level, key & np.uint64((1 << bits) - 1)] += weight[i] if weight.size else 1.0
