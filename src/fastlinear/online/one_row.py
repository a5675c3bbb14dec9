"""A short cut for calls with one row, whose cost would otherwise be nearly all in checks and dispatch."""

import math
from typing import Any

import numba
import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.checks import LARGEST_VALUE
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import csr, dense, frozen
from fastlinear.online.learner import Learner, StepOverflowError
from fastlinear.online.loop import advance

MOST_ENTRIES = 2**12  # the arithmetic of a longer row hides the usual overhead
_NUMBERS = frozenset(map(np.dtype, [np.float64, np.float32, np.int64]))


class OneRow:
    """Copies a row into arrays that are already bound to the learner's loop. The learner must not widen."""

    def __init__(self, learner: Learner, sparse_types: tuple[type, ...]) -> None:
        self.learner, self.sparse_types, self.shape = learner, sparse_types, (1, learner.n_columns)
        self.suits = len(learner.memory.sums) == 1 and learner.n_columns > 0
        self.values, self.indices = np.zeros(MOST_ENTRIES), np.zeros(MOST_ENTRIES, np.uint32)
        self.indptr, self.y = np.zeros(2, np.int64), np.zeros(1)
        self.scores = np.zeros((1, learner.outputs))
        self.calls: dict[bool, tuple[Any, tuple[Any, ...]]] = {}

    def __call__(self, X: Any, label: float = math.nan) -> Floats | None:
        """Return the scores and learn the label. Return None for anything but one plain, sound row."""
        is_dense = type(X) is np.ndarray
        if not (self.suits and (is_dense or type(X) in self.sparse_types) and X.shape == self.shape):
            return None
        if is_dense:
            if X.dtype not in _NUMBERS or not _copy_dense(X, self.values):
                return None
        elif X.data.dtype not in _NUMBERS or not _copy_sparse(
            X.data, X.indices, X.indptr, self.shape[1], self.values, self.indices, self.indptr
        ):
            return None
        self.y[0] = label
        self.scores.fill(0.0)
        call, arguments = self.calls.get(is_dense) or self._bound(is_dense)
        if call(*arguments) >= 0:
            raise StepOverflowError(0, self.scores[:0])
        return self.scores.copy()

    def _bound(self, is_dense: bool) -> tuple[Any, tuple[Any, ...]]:
        width = self.shape[1]
        X = (
            dense(self.values[None, :width])
            if is_dense
            else csr(self.values, self.indices, self.indptr, width)
        )
        arguments = self.learner.arguments(0, X, frozen(self.y), frozen(np.empty(0)), self.scores)
        arguments = *arguments, np.arange(1)
        # numba takes longer to work out these arguments' types than to learn the row, so do that once.
        self.calls[is_dense] = advance.compile(tuple(map(numba.typeof, arguments))), arguments
        return self.calls[is_dense]


@kernel(exact=True)
def _copy_dense(row: Array, values: Floats) -> bool:
    sound = row.size <= values.size
    for place in range(row.size if sound else 0):
        values[place] = row[0, place]
        sound &= abs(values[place]) <= LARGEST_VALUE
    return sound


@kernel(exact=True)
def _copy_sparse(
    data: Array, columns: Array, ends: Array, width: int, values: Floats, indices: Array, indptr: Array
) -> bool:
    sound = (
        ends.size == 2 and ends[0] == 0 and ends[1] == data.size == columns.size and data.size <= values.size
    )
    last = -1
    for place in range(data.size if sound else 0):
        values[place], indices[place] = data[place], columns[place]
        sound &= abs(values[place]) <= LARGEST_VALUE and last < columns[place] < width
        last = columns[place]
    indptr[1] = data.size
    return sound
