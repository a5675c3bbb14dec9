"""Rounds that measure the columns under some weighting of the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.blocks.seam import Lane, Part
from fastlinear.kernels.columns import places_of
from fastlinear.kernels.gram import (
    NARROW,
    add_gram_by_pairs,
    add_gram_by_tiles,
    add_moments,
    centred,
    scaled_sq_norms,
)
from fastlinear.kernels.sampling import sample_by_size
from fastlinear.solvers.data import DENSE_ENTRY_WORK, FLOP_WORK, Data


class Weighting(NamedTuple):
    """Row weights: a named state or, for softmax, the diagonal of the Hessian at those probabilities."""

    source: str
    classes: int = 1
    chosen: int | None = None  # one class, or -1 for the mean of all

    def of(self, part: Part) -> Floats:
        if self.classes == 1:
            return part.array(self.source)[part.rows, None]
        pi = part.array(self.source, self.classes)[part.rows]
        if self.chosen is not None and self.chosen >= 0:
            pi = pi[:, self.chosen, None]
        h = pi * (1 - pi)
        if self.chosen == -1:
            h = h @ np.full((self.classes, 1), 1 / self.classes)
        return h * part.array("p")[part.rows, None]


class Moments(NamedTuple):
    mass: Floats  # for each output
    mean: Floats  # columns x outputs
    spread: Floats  # the weighted sums of squares about the means


def moments(data: Data, weighting: Weighting, shift: Floats) -> Moments:
    outputs = weighting.classes if weighting.chosen is None else 1
    work = 1.5 * data.product_work * outputs / data.outputs
    mass, sums = data.run(
        _moments, weighting, outputs, shift, work=work, result_size=2 * len(shift) * outputs
    )
    data.charge(10 * len(shift) * outputs)
    mean = sums[:, 0] / np.maximum(mass, 1e-300)
    spread = np.maximum(sums[:, 1] - mean * sums[:, 0], 0)
    return Moments(mass, mean + shift[:, None], spread)


def _moments(lane: Lane, weighting: Weighting, outputs: int, shift: Floats) -> tuple[Floats, Floats]:
    mass, sums = np.zeros(outputs), np.zeros((len(shift), 2, outputs))
    for part in lane:
        h = weighting.of(part)
        mass += h.sum(axis=0)
        add_moments(part.block.X, part.start, part.stop, h, shift, sums)
    return mass, sums


def total_weight(data: Data, weighting: Weighting, levered: bool) -> float:
    return data.run_rows(_total_weight, weighting, levered)


def _total_weight(lane: Lane, weighting: Weighting, levered: bool) -> float:
    total = 0.0
    for part in lane:
        h = weighting.of(part).reshape(-1)
        total += float(h @ part.array("leverage")[part.rows] if levered else h.sum())
    return total


@dataclass(frozen=True)
class Columns:
    """Each column's mean and variance under p. They centre and scale the solver, never the problem."""

    mean: Floats
    variance: Floats
    shift: Floats  # the mean where it dwarfs the spread, which only a full column's can; else 0

    @classmethod
    def of(cls, data: Data) -> Columns:
        shift = np.zeros(data.n_columns)
        _, mean, variance = map(np.ndarray.flatten, moments(data, Weighting("p"), shift))
        if (lost := variance < 1e-10 * mean**2).any():
            shift[lost] = mean[lost]
            _, mean, variance = map(np.ndarray.flatten, moments(data, Weighting("p"), shift))
            variance[variance < 1e-30 * mean**2] = 0
        return cls(mean, variance, shift)

    @cached_property
    def scale(self) -> Floats:
        return self.sq_size**-0.5

    @cached_property
    def places(self) -> Array:
        return np.arange(len(self.mean), dtype=np.int32)

    @cached_property
    def shifted(self) -> bool:
        return bool(self.shift.any())

    @cached_property
    def sq_size(self) -> Floats:
        """The variance or, for a constant column, something positive of its size."""
        return np.where(self.variance > 0, self.variance, np.where(self.mean == 0, 1, self.mean**2))


def store_leverage(data: Data, columns: Columns) -> None:
    """Give each row its squared length in the columns' own units: a sample must not miss the long ones."""
    centre = columns.mean if data.home.dense else columns.shift
    scale = (columns.sq_size + (columns.mean - centre) ** 2) ** -0.5
    data.run(_store_leverage, centre, scale, work=data.product_work / data.outputs**0.5)


def _store_leverage(lane: Lane, centre: Floats, scale: Floats) -> None:
    for part in lane:
        leverage = part.array("leverage")
        scaled_sq_norms(part.block.X, part.start, part.stop, centre, scale, leverage)
        leverage[part.rows] += 1 + len(scale) / 8  # so that no row stands for very many


class Sample(NamedTuple):
    """Rows are taken by their weight, times their leverage if `levered`; surely from `threshold` up."""

    threshold: float
    levered: bool
    seed: int


class GramPlan(NamedTuple):
    width: int
    rows: float
    by_pairs: bool
    precise: bool
    work: float

    @classmethod
    def of(cls, data: Data, width: int, rows: float, precise: bool) -> GramPlan:
        entries = data.n_entries / data.home.n_rows
        precise = precise or width < NARROW
        per_pair = FLOP_WORK if precise and width >= NARROW else FLOP_WORK / 2
        by_tiles = width * (2 * DENSE_ENTRY_WORK + width * per_pair) + 15 + 2 * entries * (width != entries)
        by_pairs = np.inf if data.home.dense else 2 * entries + min(entries + 1, width) ** 2 * 0.6 + 10
        work = rows * min(by_tiles, by_pairs) + 4 * data.home.n_rows
        return cls(width, rows, by_pairs < by_tiles, precise or by_pairs < by_tiles, work)


def gram(
    data: Data, weighting: Weighting, columns: Columns, block: Array, plan: GramPlan, sample: Sample
) -> tuple[float, Floats, Floats]:
    """Return the mass, the block's means, and its Gram matrix about them."""
    shift, scale, places = columns.shift if plan.by_pairs else columns.mean, columns.scale, columns.places
    if len(block) < data.n_columns:
        shift, scale, places = shift[block], scale[block], places_of(block, data.n_columns)
    frame = places, shift, scale
    sums = data.run(_gram, weighting, plan, frame, sample, work=plan.work, result_size=len(block) ** 2)
    data.charge(3 * len(block) ** 2)
    mass, mean, matrix = centred(sums, plan.by_pairs, scale)
    return mass, shift + mean, matrix


def _gram(
    lane: Lane, weighting: Weighting, plan: GramPlan, frame: tuple[Array, ...], sample: Sample
) -> Array:
    sums = np.zeros((plan.width + 1, plan.width + 1), np.float64 if plan.precise else np.float32)
    for part in lane:
        h = weighting.of(part).reshape(-1)
        rows, weights = np.empty(len(h) + 1, np.int64), np.empty(len(h) + 1)
        leverage = part.array("leverage")[part.rows] if sample.levered else h[:0]
        seed = sample.seed + part.block.first_row
        count = sample_by_size(h, leverage, part.start, sample.threshold, seed, rows, weights)
        add = add_gram_by_pairs if plan.by_pairs else add_gram_by_tiles
        add(part.block.X, rows[:count], weights[:count], frame[0], frame[1], frame[2], sums)
    return sums
