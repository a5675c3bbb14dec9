"""Far from the optimum, a sample of the rows points the same way as all of them, at a share of the cost."""

from dataclasses import replace

from fastlinear.solvers.hessian import Plan, whole_block_worth
from fastlinear.solvers.job import Job
from fastlinear.solvers.modelling import LEAST_ALLOWANCE
from fastlinear.solvers.newton import Newton

MOST_STRIDE = 16
ROWS_PER_WEIGHT = 10  # a smaller sample is fitted too well to say much about the rest


def started_on_a_sample(job: Job) -> Newton:
    stride = _stride(job)
    if stride == 1:
        return Newton(job, job.null_weights()).begin()
    penalty = replace(job.penalty, l2=job.penalty.l2 / stride, l1=job.penalty.l1 / stride)
    rough = Newton(replace(job, penalty=penalty), job.null_weights(), stride=stride).begin()
    sampling_error = job.data.size * stride / job.data.home.n_rows
    for _ in range(20):
        rough.advance(sampling_error)
        left = rough.last_gain + rough.sums.shortfall
        if (
            left < sampling_error * rough.objective and rough.last_length > 0.4
        ) or job.data.meter.exhausted():
            break
    solver = Newton(job, rough.weights)
    solver.q, solver.modeller.columns, solver.modeller.levered = (
        rough.q,
        rough.modeller.columns,
        rough.modeller.levered,
    )
    if not solver.begin().objective < job.null_objective:
        solver.weights, solver.q = job.null_weights(), job.smoothing
        solver.begin()
    return solver


def _stride(job: Job) -> int:
    data, problem = job.data, job.problem
    # Where one class is rare, only as many rows as it has tell the classes apart.
    informative = problem.n_weighted_rows * (min(1.0, 4 * (1 - problem.class_shares.max())) or 1.0)
    stride = int(min(MOST_STRIDE, informative // (ROWS_PER_WEIGHT * data.size + 2000)))
    stride = min(stride, int(data.pass_cost // (2 * LEAST_ALLOWANCE)))
    if stride < 4 or job.quadratic or not data.home.deals_rows or data.meter.most_passes < 3:
        return 1
    plan = Plan.within(
        data,
        data.pass_cost / stride,
        whole_block_worth(data) / stride,
        data.home.n_rows // stride,
        precise=False,
        shared=True,
    )
    return stride if plan.gram.width == data.n_columns else 1
