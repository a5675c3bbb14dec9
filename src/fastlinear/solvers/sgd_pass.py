"""Steps of stochastic gradient descent with the rate 1 / (l2 t), in the variables of SDCA.

After rows of total weight `seen`, the weights are u / seen, where u = sum_t p_t a_t x_t / l2.

Pegasos       a_t is minus the loss's slope, which is w <- (1 - 1/t) w - slope x / (l2 t)
Modified SGD  a_t is the dual step from 0, as if only the rows seen so far existed
"""

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.matrix import Matrix
from fastlinear.kernels.rows import axpy, dot, sq_norm
from fastlinear.problem.calculus import dual_step, slope
from fastlinear.problem.losses import Form
from fastlinear.solvers.sdca_pass import DUAL, TARGET, WEIGHT, Pace


@kernel
def sgd_sweep(
    X: Matrix,
    form: Form,
    pace: Pace,
    pegasos: bool,
    order: Array,
    records: Floats,
    offset: Floats,
    visits: Floats,
    u: Floats,
    intercept: float,
    seen: float,
    imbalance: float,
) -> tuple[float, float]:
    """Step once for each row in `order`, in place, and return the new `seen` and `imbalance`.

    A row's dual variable is the mean of its a_t, which lies in the domain because each of them does.
    """
    for t in range(order.size):
        i = np.int64(order[t])
        y, p = records[i, TARGET], records[i, WEIGHT]
        z = intercept + offset[i] if offset.size else intercept
        if seen > 0.0:
            z += (dot(X, i, u) + pace.intercept_gain * imbalance) / seen
        seen += p
        if pegasos:
            a = -slope(form, y, z)
        else:
            a = dual_step(form, y, z, 0.0, p * (pace.gain * sq_norm(X, i) + pace.intercept_gain) / seen)
        visits[i] += 1.0
        records[i, DUAL] += (a - records[i, DUAL]) / visits[i]
        if a != 0.0:
            axpy(X, i, pace.gain * p * a, u)
            imbalance += p * a
    return seen, imbalance
