"""Fit on just the columns that hold something. A small hashed file leaves nearly all of them empty."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.errors import DataError
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block, Home
from fastlinear.kernels.columns import places_of
from fastlinear.kernels.matrix import MOST_WEIGHTS, Csr, csr
from fastlinear.solvers.fit import Solution, fit
from fastlinear.solvers.settings import Settings

MOST_ENTRIES_A_COLUMN = 8  # beyond this the entries are most of a fit's work, whatever the width


def _narrowed(block: Block) -> tuple[Array, Block] | None:
    """Return the used columns and the block of those, if they are few."""
    X = block.X
    if not isinstance(X, Csr) or not 0 < X.indices.size <= MOST_ENTRIES_A_COLUMN * X.n_columns:
        return None
    if X.indices.max() >= X.n_columns:  # corrupt, as the fit will say
        return None
    is_used = np.zeros(X.n_columns, np.bool_)
    is_used[X.indices] = True
    if 2 * (used := np.flatnonzero(is_used)).size > X.n_columns:
        return None
    return used, block._replace(X=csr(X.values, places_of(used, X.n_columns)[X.indices], X.indptr, used.size))


def fit_used_columns(home: Home, settings: Settings, n_classes: int) -> Solution:
    """An empty column's best coefficient is 0, so the certificate holds for the whole problem."""
    by_column = settings.penalty_factor is not None or not isinstance(settings.positive, bool | None)
    allowed = not by_column and n_classes * home.n_columns <= MOST_WEIGHTS
    if allowed and isinstance(home, MemoryHome) and (narrowed := _narrowed(home.block)):
        used, block = narrowed
        with suppress(DataError):  # the whole matrix will raise it again, with the user's column numbers
            solution = fit(MemoryHome(block, home.n_lanes), settings, n_classes)
            coef = np.zeros((len(solution.coef), home.n_columns))
            coef[:, used] = solution.coef
            return replace(solution, coef=coef)
    return fit(home, settings, n_classes)
