"""Newton's step on wide data: conjugate gradients, stopped as soon as the step would certify the fit."""

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.solvers.directions import Operator, conjugate_gradients
from fastlinear.solvers.hessian import Hessian
from fastlinear.solvers.job import Job
from fastlinear.solvers.passes import Sums, hessian_product


def conjugate_step(
    job: Job,
    hessian: Hessian,
    sums: Sums,
    pull: Floats,
    objective: float,
    goal: float,
    forcing: float,
    most: float,
) -> Floats:
    """Stop when the residual shrinks to the share `forcing` or the gap to `goal`, or at `most` passes."""
    data, penalty = job.data, job.penalty
    products = 2 * max(sums.curved_rows / data.home.n_rows, 0.1)

    def multiply(direction: Floats) -> Floats:
        source = "dual" if job.softmax else "curvature"
        product = data.run_pass(hessian_product, source, direction, products=products)
        product += hessian.ridge * direction
        product[-1] *= job.fit_intercept
        data.charge(20 * data.size)
        return product

    # The gap follows the residual's length, which conjugate gradients leave ragged. Their residuals are
    # orthogonal, so the blend of iterates that weighs each by 1 / size^2 has a shorter one.
    blend, blended_residual, weight_sum = np.zeros_like(pull), pull.copy(), 1.0
    sq_length = 2 * penalty.l2 * goal / objective * (0.95 if job.quadratic else 0.65)
    tail_share = 0.5
    for count, (step, residual, share) in enumerate(conjugate_gradients(pull, multiply, hessian.solve), 1):
        if penalty.plain and share > 1e-100:
            weight_sum += share**-2
            blend += (step - blend) * (share**-2 / weight_sum)
            blended_residual += (residual - blended_residual) * (share**-2 / weight_sum)
            enough = sq_length * (objective - float(np.vdot(pull, blend)) / 2)
            whole, tail = _sq_lengths(hessian, blended_residual)
            if whole < enough or tail < tail_share * enough:
                if (finished := _finished(hessian, multiply, blend, blended_residual, enough)) is not None:
                    return finished
                tail_share /= 4
        if share <= forcing or count >= most or data.meter.exhausted():
            break
    return step


def _sq_lengths(hessian: Hessian, residual: Floats) -> tuple[float, float]:
    """Of the centred residual, and of its part outside the block."""
    centred = residual[:-1] - hessian.mean * residual[-1]
    whole = float(np.vdot(centred, centred))
    return whole, whole - float(np.vdot(inside := centred[hessian.block], inside))


def _finished(
    hessian: Hessian, multiply: Operator, step: Floats, residual: Floats, enough: float
) -> Floats | None:
    """Most of the gap comes from the block's columns, and a step or two on those alone remove it."""
    for attempt in range(3):
        whole, tail = _sq_lengths(hessian, residual)
        if whole < enough:
            step[-1] += residual[-1] / hessian.damped_mass
            return step
        if tail > enough or attempt == 2:
            break
        on_block = np.vstack([hessian.mean * residual[-1], residual[-1]])
        on_block[hessian.block] = residual[hessian.block]
        correction = hessian.solve(on_block)
        step, residual = step + correction, residual - multiply(correction)
    return None
