"""Solving with a symmetric matrix that rounding may have left short of positive definite."""

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.rows import run_axpy, run_dot


def factorised(matrix: Floats, added: Floats, jitter: float) -> Floats:
    """Return the lower Cholesky factor of matrix + diag(added), its diagonal raised by a share `jitter`.

    The share grows until the factor exists. `added` is positive.
    """
    diagonal = matrix.diagonal().copy()
    raised = np.abs(diagonal) + added
    try:
        while jitter < len(matrix) * 100:
            np.fill_diagonal(matrix, raised * (1 + jitter))
            try:
                return np.linalg.cholesky(matrix)
            except np.linalg.LinAlgError:
                jitter *= 100
        return np.diag(np.sqrt(raised))
    finally:
        np.fill_diagonal(matrix, diagonal)


@kernel
def solve_in_place(lower: Floats, x: Floats) -> None:
    """Replace x by the solution of (lower lower') y = x."""
    m = x.size
    for i in range(m):
        x[i] = (x[i] - run_dot(lower, i * m, x, 0, i)) / lower[i, i]
    for i in range(m - 1, -1, -1):
        x[i] /= lower[i, i]
        run_axpy(-x[i], lower, i * m, x, 0, i)
