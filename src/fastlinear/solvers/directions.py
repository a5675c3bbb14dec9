"""Three ways from a model of the Hessian to a step. `pull` is minus the objective's gradient."""

from collections.abc import Callable, Sequence

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.cholesky import factorised, solve_in_place
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.rows import run_axpy
from fastlinear.solvers.hessian import factor_work

type Operator = Callable[[Floats], Floats]


def quasi_newton(pull: Floats, solve: Operator, pairs: Sequence[tuple[Floats, Floats]]) -> Floats:
    """L-BFGS: correct the model by pairs of a past step and the change that it made in the gradient."""
    pull, shares = pull.copy(), []
    for step, change in reversed(pairs):
        shares.append(np.vdot(step, pull) / np.vdot(step, change))
        pull -= shares[-1] * change
    direction = solve(pull)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction


def conjugate_gradients(
    pull: Floats, multiply: Operator, solve: Operator, enough: Callable[[Floats, float], bool]
) -> Floats:
    """Solve with the true Hessian, preconditioned by the model.

    `enough` is given the residual, and its size in the model's norm as a share of the first.
    """
    step, residual = np.zeros_like(pull), pull.copy()
    direction = solve(residual)
    first = size = float(np.vdot(residual, direction))
    while size > 0:
        product = multiply(direction)
        if not (curvature := float(np.vdot(direction, product))) > 1e-14 * size:
            return step if step.any() else direction
        step += size / curvature * direction
        residual -= size / curvature * product
        solved = solve(residual)
        last, size = size, float(np.vdot(residual, solved))
        if enough(residual, np.sqrt(max(size, 0) / first)):
            break
        direction *= size / last
        direction += solved
    return step


def coordinate_descent(
    hessian: Floats, pull: Floats, w: Floats, lasso: Floats, bounded: Array, accuracy: float
) -> tuple[Floats, float]:
    """Minimise (x - w)' hessian (x - w) / 2 - pull.(x - w) + lasso.|x|, and return x and the work.

    Coordinate steps find the support, and an exact solve on it does what would take them many sweeps.
    """
    x, pull, m = w.copy(), pull.copy(), len(w)
    goal, work = accuracy**2 * _sweep(hessian, pull.copy(), x.copy(), lasso, bounded, 0.0, 1)[0], 0.0
    for _ in range(20):
        unsolved, moves = _sweep(hessian, pull, x, lasso, bounded, goal, 8 + m // 40)
        work += moves * (m / 2 + 20)
        if unsolved <= goal:
            break
        support = np.flatnonzero(x)
        held = (lasso[support] > 0) | bounded[support]
        sign, inner = np.sign(x[support]), hessian[support][:, support].copy()
        slope = pull[support] - lasso[support] * sign
        solve_in_place(factorised(inner, np.zeros(len(support)), 1e-13), step := slope.copy())
        work += factor_work(len(support))
        crossing = held & (step * sign < -np.abs(x[support]))
        first_zero = (-x[support] / step)[crossing].min(initial=1.0) if crossing.any() else 1.0
        length = 1.0
        while True:  # stop at zero the weights that would pass it, for as long a step as gains
            move = length * step
            move = np.where(held & (move * sign <= -np.abs(x[support]) * (1 - 1e-12)), -x[support], move)
            if length == first_zero or move @ (slope - inner @ move / 2) > 0:
                break
            length = max(length / 3, first_zero)
        x[support] += move
        pull -= move @ hessian[support]
    return x, work


@kernel
def _sweep(
    hessian: Floats, pull: Floats, x: Floats, lasso: Floats, bounded: Array, goal: float, sweeps: int
) -> tuple[float, int]:
    m, moves, gain = x.size, 0, 0.0
    for _ in range(sweeps):
        gain = 0.0
        for j in range(m):
            wanted = x[j] * hessian[j, j] + pull[j]
            wanted -= min(max(wanted, -np.inf if bounded[j] else -lasso[j]), lasso[j])
            move = wanted / hessian[j, j] - x[j]
            if move != 0.0:
                x[j] = wanted / hessian[j, j]
                run_axpy(-move, hessian, j * m, pull, 0, m)
                gain += hessian[j, j] * move * move
                moves += 1
        if gain <= goal:
            break
    return gain, moves
