"""Which solver to start with, and when to hand over. Both are decided from counted work."""

from math import inf, log

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import SettingsError
from fastlinear.problem.piecewise import Piecewise
from fastlinear.solvers.hessian import Plan
from fastlinear.solvers.job import Job
from fastlinear.solvers.newton import Newton, T, started_on_a_sample
from fastlinear.solvers.sdca import STEP_WORK, Sdca
from fastlinear.solvers.solver import Limits, Solver
from fastlinear.solvers.working_set import FIRST_SIZE, WorkingSet

SMALL_PASS = 150_000  # below this, Python's overhead is the cost, and the fewest rounds win


def stiffness(job: Job) -> float:
    """How much of its own error a row's dual step leaves to the other rows: q times the loss's curvature.

    SDCA needs about 1 + stiffness passes for each factor e. Rows that outnumber the columns overlap and
    undo each other's steps; where columns outnumber rows they hardly meet.
    """
    problem, form = job.problem, job.form
    if isinstance(form, Piecewise):
        curvature = 1 / max(form.ridge, job.smoothing / 2) * (1.0 if job.quadratic else 0.5)
    elif problem.loss.log_link:
        curvature = problem.typical_target ** getattr(form, "rise", 1.0)
    else:
        curvature = 0.6 * float(problem.class_shares @ (1 - problem.class_shares)) / (2 if not job.softmax else 4)
    least_factor = 1.0 if job.penalty.factor is None else float(job.penalty.factor.min())
    q = problem.mean_sq_norm / (job.penalty.l2 * least_factor * problem.n_weighted_rows)
    overlap = 1 / (1 + 2 * job.data.n_columns / problem.n_weighted_rows)
    return q * curvature * overlap


def sdca_plan(job: Job, tol: float) -> tuple[float, int]:
    """The work that SDCA should need, and on how many lanes. More lanes make each one's steps shorter."""
    data, stiff = job.data, stiffness(job)
    work = 2 * data.product_work + STEP_WORK * data.home.n_rows * data.outputs**0.5

    def total(lanes: int) -> float:
        passes = log(1 / max(tol, 1e-16)) * 0.5 * (1 + stiff * (1 + lanes) / 2 + 0.25 * log(lanes))
        return passes * (data.cost(work + 2 * data.size * lanes, data.size / 2, lanes) + data.cost(0.0) + 2 * data.size)

    most = data.home.n_lanes
    options = {min(2**power, most) for power in range(most.bit_length() + 1)} if data.home.deals_rows else {most}
    if T("LANES", 0): options = {int(T("LANES", 0))}
    return min((total(lanes), lanes) for lanes in options)


def newton_work(job: Job, tol: float) -> float:
    data = job.data
    plan = Plan.within(data, data.pass_cost, data.home.n_rows, False, False)
    digits = log(1 / max(tol, 1e-16)) / log(1e4)
    if plan.gram.width == data.n_columns:
        work = (5 + 2 * digits) * data.pass_cost + 2 * plan.cost
    else:
        work = (10 + 12 * digits) * (data.pass_cost + 25 * data.size) * (1 + stiffness(job)) ** 0.25
    return work * (5 if job.smoothing else 2 if job.softmax else 1)


def newton(job: Job, limits: Limits, start: Floats | None, q: float | None = None) -> Solver:
    sparse_solution = job.penalty.l1 > 0 and job.data.n_columns > 2 * FIRST_SIZE
    if start is not None or sparse_solution:
        solver = Newton(job, job.null_weights() if start is None else start, limits, q).begin()
    else:
        solver = started_on_a_sample(job, limits)
    return WorkingSet(solver) if sparse_solution else solver


def wants_sdca(job: Job, limits: Limits) -> bool:
    asked = job.problem.settings.solver
    if asked not in ("auto", "newton") and not job.penalty.strongly_convex:
        raise SettingsError('SDCA needs an L2 penalty on every column. Use solver="auto" for this penalty.')
    if asked != "auto" or not job.penalty.strongly_convex:
        return asked not in ("auto", "newton")
    small = job.data.pass_cost < SMALL_PASS
    return not small and sdca_plan(job, limits.tol)[0] < newton_work(job, limits.tol)


def first_solver(job: Job, limits: Limits, start: Floats | None) -> Solver:
    if not wants_sdca(job, limits):
        return newton(job, limits, start)
    lanes = sdca_plan(job, limits.tol)[1]
    if start is not None:
        # Weights imply dual variables, which are a better start than zeros only near the optimum.
        implied = Newton(job, start, limits, q=0.0).begin()
        if implied.estimate().gap < implied.objective:
            return Sdca(job, limits, lanes, start, implied.sums.v)
    return Sdca(job, limits, lanes)


def sdca_is_slower(solver: Sdca, gaps: list[float], goal: float) -> bool:
    """Judge from the gap's fall over the later half of SDCA's passes whether Newton would finish sooner."""
    job, half = solver.job, len(gaps) // 2
    automatic = job.problem.settings.solver == "auto"
    if len(gaps) < (6 if automatic else 2000):
        return False
    rate = log(max(min(gaps[:half]), 1e-300) / max(min(gaps[half:]), 1e-300)) / (len(gaps) - half)
    passes_left = log(max(gaps[-1], goal) / goal) / rate if rate > 0 else inf
    if not automatic:  # asked for by name, it is relieved only when it has all but stopped
        return passes_left > 100 * len(gaps)
    pass_cost = job.data.cost(solver.pass_work, job.data.size, solver.lanes) + job.data.cost(0.0) + 4 * job.data.size
    return passes_left * pass_cost > 1.5 * newton_work(job, solver.limits.tol)
