"""Two ways from a model of the Hessian to a step. `pull` is minus the objective's gradient."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastlinear.base.arrays import Floats

type Operator = Callable[[Floats], Floats]
type Pairs = Sequence[tuple[Floats, Floats]]  # past steps, each with the change that it made in the gradient


def quasi_newton(pull: Floats, solve: Operator, pairs: Pairs) -> Floats:
    """L-BFGS: correct the model by what past steps have shown."""
    pull, shares = pull.copy(), []
    for step, change in reversed(pairs):
        shares.append(np.vdot(step, pull) / np.vdot(step, change))
        pull -= shares[-1] * change
    direction = solve(pull)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction


def conjugate_gradients(
    pull: Floats, multiply: Operator, solve: Operator
) -> Iterator[tuple[Floats, Floats, float]]:
    """Solve with the true Hessian, preconditioned by the model, for as long as the caller asks.

    Yields the step, the residual, and the residual's size in the model's norm as a share of the first.
    """
    step, residual = np.zeros_like(pull), pull.copy()
    direction = solve(residual)
    first = size = float(np.vdot(residual, direction))
    while size > 0:
        product = multiply(direction)
        if not (curvature := float(np.vdot(direction, product))) > 1e-14 * size:
            break
        step += size / curvature * direction
        residual -= size / curvature * product
        solved = solve(residual)
        last, size = size, float(np.vdot(residual, solved))
        yield step, residual, (max(size, 0) / first) ** 0.5
        direction *= size / last
        direction += solved
    yield step if step.any() else direction, residual, 0.0
