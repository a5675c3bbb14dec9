"""Stand a few rows in for many, under the squared loss.

The mean squared loss of any model depends on the rows only through their mean and covariance. So a fold is
read once, and its whole path of penalties is then solved and scored on two rows for each column.
"""

from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.threads import single_threaded_blas
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block, Home, Lane
from fastlinear.kernels.matrix import Dense, dense
from fastlinear.selection.held_out import run_stateless
from fastlinear.solvers.settings import Settings

MOST_COLUMNS = 256  # the covariance costs its square for each row, and a pass only its first power
LEAST_ROWS_A_COLUMN = 20
TILE_VALUES = 2**17


class _Moments(NamedTuple):
    """Of the columns and then the target."""

    weight: float
    mean: Floats
    covariance: Floats


def _merged(first: _Moments | None, second: _Moments | None) -> _Moments | None:
    if first is None or second is None:
        return first or second
    share, step = second.weight / (first.weight + second.weight), second.mean - first.mean
    covariance = (1 - share) * (first.covariance + share * np.outer(step, step)) + share * second.covariance
    return _Moments(first.weight + second.weight, first.mean + share * step, covariance)


def _tile_moments(block: Block, start: int, stop: int) -> _Moments | None:
    assert isinstance(block.X, Dense)
    weight = np.ones(stop - start) if block.weight is None else block.weight[start:stop]
    if not (kept := np.flatnonzero(weight > 0)).size:
        return None
    weight, rows = weight[kept], start + kept
    columns = np.empty((block.X.shape[1] + 1, rows.size))
    columns[:-1], columns[-1] = block.X.values.take(rows, axis=0).T, block.y[rows]
    if block.offset is not None:
        columns[-1] -= block.offset.reshape(-1)[rows]
    origin, shares = columns[:, 0].copy(), weight / weight.sum()
    columns -= origin[:, None]  # so that a constant column has no variance at all
    shift = columns @ shares
    columns -= shift[:, None]
    columns *= np.sqrt(shares)
    return _Moments(float(weight.sum()), origin + shift, columns @ columns.T)


def _lane_moments(lane: Lane) -> _Moments | None:
    moments = None
    for part in lane:
        step = TILE_VALUES // (part.block.X.shape[1] + 1)
        for start in range(part.start, part.stop, step):
            moments = _merged(moments, _tile_moments(part.block, start, min(start + step, part.stop)))
    return moments


def can_condense(home: Home, settings: Settings) -> bool:
    narrow = home.n_columns <= min(MOST_COLUMNS, home.n_rows // LEAST_ROWS_A_COLUMN)
    # Without an intercept, columns far from 0 are nearly alike, and fits on few rows stall sooner.
    usual = settings.fit_intercept and settings.solver == "auto"
    return settings.loss == "squared" and usual and home.dense and narrow


def condensed(home: Home) -> Home:
    """Return a small home on which every model has the same mean squared loss. Some row must have weight."""
    with single_threaded_blas():
        lanes = 1 + home.n_entries // TILE_VALUES
        moments = run_stateless(home, _lane_moments, combine=_merged, lanes=lanes)
        assert moments is not None
        spread = np.sqrt(moments.covariance.diagonal())
        unit = np.where(spread > 0, spread, 1.0)
        variances, axes = np.linalg.eigh(moments.covariance / unit / unit[:, None])
    variances[variances < np.finfo(float).eps * variances.size * variances[-1]] = 0.0  # rounding alone
    arms = (axes * np.sqrt(variances * variances.size)).T * spread
    rows = moments.mean + np.concatenate([arms, -arms])
    return MemoryHome(Block(dense(rows[:, :-1]), rows[:, -1].copy()), 1)
