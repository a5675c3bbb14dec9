"""Solving with a symmetric matrix that rounding may have left short of positive definite."""

from contextlib import suppress

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.rows import run_axpy, run_dot

SMALL = 160  # up to here, LAPACK spends more on copying than on factoring


def factorised(matrix: Floats, added: Floats, jitter: float) -> Floats:
    """Return the lower Cholesky factor of matrix + diag(added), its diagonal raised by a share `jitter`.

    The share grows until the factor exists. What lies above the factor's diagonal means nothing.
    """
    diagonal = abs(matrix.diagonal()) + added
    while jitter < 100 * len(matrix):
        lower = matrix.copy()
        lower.reshape(-1)[:: len(matrix) + 1] = diagonal * (1 + jitter)
        if len(matrix) > SMALL:
            with suppress(np.linalg.LinAlgError):
                return np.linalg.cholesky(lower)
        elif _factorise_in_place(lower):
            return lower
        jitter *= 100
    return np.diag(np.sqrt(diagonal))


@kernel
def _factorise_in_place(lower: Floats) -> bool:
    m = len(lower)
    for j in range(m):
        pivot = lower[j, j] - run_dot(lower, j * m, lower, j * m, j, 0)
        if not pivot > 0.0:
            return False
        lower[j, j] = np.sqrt(pivot)
        for i in range(j + 1, m):
            lower[i, j] = (lower[i, j] - run_dot(lower, i * m, lower, j * m, j, 0)) / lower[j, j]
    return True


@kernel
def solve_in_place(lower: Floats, x: Floats) -> None:
    """Replace x by the solution of (lower lower') y = x."""
    m = x.size
    for i in range(m):
        x[i] = (x[i] - run_dot(lower, i * m, x, 0, i, 0)) / lower[i, i]
    for i in range(m - 1, -1, -1):
        x[i] /= lower[i, i]
        run_axpy(-x[i], lower, i * m, x, 0, i)
