"""Which solver to start with, and when to hand over. Both are decided from counted work."""

from math import inf, log

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import SettingsError
from fastlinear.problem.piecewise import Piecewise
from fastlinear.solvers import passes
from fastlinear.solvers.head_start import started_on_a_sample
from fastlinear.solvers.hessian import Plan, whole_block_worth
from fastlinear.solvers.job import Job
from fastlinear.solvers.newton import Newton
from fastlinear.solvers.sdca import Sdca, boldness, pass_cost
from fastlinear.solvers.solver import Estimate, Solver
from fastlinear.solvers.working_set import LEAST_SIZE, WorkingSet

SMALL_PASS = 150_000  # below this, Python's overhead is the cost, and the fewest rounds win


def _stiffness(job: Job) -> float:
    """SDCA needs about 1 + stiffness passes for each factor e^2.

    Rows that outnumber the columns overlap, and undo each other's steps. Where columns outnumber rows,
    they hardly meet.
    """
    return job.own_weight / (1 + 2 * job.data.n_columns / job.problem.n_weighted_rows)


def sdca_plan(job: Job, tol: float) -> tuple[float, int]:
    """The work that SDCA should need, and on how many lanes. More lanes make each one's steps shorter."""
    own, alone = job.own_weight, 0.5 * log(1 / max(tol, 1e-16)) * (1 + _stiffness(job))

    def total(lanes: int) -> float:
        shortening = (1 + own * lanes / boldness(lanes)) / (1 + own) * (1 + 0.1 * log(lanes))
        return alone * shortening * pass_cost(job, lanes)

    most = job.data.home.n_lanes
    options = (
        {min(2**power, most) for power in range(most.bit_length() + 1)}
        if job.data.home.deals_rows
        else {most}
    )
    return min((total(lanes), lanes) for lanes in options)


def newton_work(job: Job, tol: float) -> float:
    data = job.data
    plan = Plan.within(
        data, 0.35 * data.pass_cost, whole_block_worth(data), data.home.n_rows, precise=False, shared=False
    )
    digits = log(1 / max(tol, 1e-16)) / log(1e4)
    if plan.gram.width == data.n_columns:
        work = (5 + 2 * digits) * data.pass_cost + 2 * plan.cost
    else:
        work = (3 + digits * (4 + 20 * _stiffness(job) ** 0.35)) * (data.pass_cost + 30 * data.size)
    return work * (2.5 if job.smoothing else 2 if job.softmax else 1)


def _wants_working_set(job: Job) -> bool:
    return job.penalty.l1 > 0 and job.data.n_columns > 2 * LEAST_SIZE


def _newton(job: Job, start: Floats | None, q: float | None = None) -> Solver:
    solver = None if start is None else Newton(job, start, q).begin()
    # From weights that are worse than none, every row may be so far off that the loss has no curvature.
    if solver is None or not solver.estimate().primal <= job.null_objective:
        solver = (
            Newton(job, job.null_weights()).begin() if _wants_working_set(job) else started_on_a_sample(job)
        )
    return WorkingSet(solver) if _wants_working_set(job) else solver


def _wants_sdca(job: Job, tol: float) -> bool:
    asked = job.problem.settings.solver
    if asked not in ("auto", "newton") and not job.penalty.strongly_convex:
        raise SettingsError('SDCA needs an L2 penalty on every column. Use solver="auto" for this penalty.')
    if asked != "auto" or not job.penalty.strongly_convex:
        return asked not in ("auto", "newton")
    return job.data.pass_cost >= SMALL_PASS and sdca_plan(job, tol)[0] < newton_work(job, tol)


def first_solver(job: Job, tol: float, start: Floats | None) -> Solver:
    if not _wants_sdca(job, tol):
        return _newton(job, start)
    lanes = sdca_plan(job, tol)[1]
    if start is not None:
        # Weights imply dual variables, which are a better start than zeros only near the optimum.
        implied = Newton(job, start, q=0.0).begin()
        if implied.estimate().gap < implied.objective:
            return Sdca(job, tol, lanes, start, implied.sums.v)
    return Sdca(job, tol, lanes)


def can_go_on(solver: Solver, job: Job) -> bool:
    """Whether the solver of a path's last penalty suits the next."""
    if isinstance(solver, Sdca):
        return job.penalty.strongly_convex
    return isinstance(solver, WorkingSet) == _wants_working_set(job)


def handed_over(sdca: Sdca) -> Solver:
    """Newton from SDCA's weights, with its dual variables as multipliers."""
    job, weights = sdca.job, sdca.publish()
    if job.smoothing:
        job.data.run_rows(passes.recentre, 1.0)
    sdca.release()
    return _newton(job, weights, job.smoothing / 4)


def newton_flounders(job: Job, rounds: int, estimate: Estimate) -> bool:
    """Wide, weakly penalised data puts all rows at the edge of the curved band, where Newton's model fails.

    Such rows hardly overlap, which suits SDCA.
    """
    if rounds < 20 or estimate.gap < 0.01 * estimate.primal or job.problem.settings.solver != "auto":
        return False
    bends = isinstance(job.form, Piecewise) and not job.quadratic
    wide = job.data.n_columns > job.problem.n_weighted_rows and job.data.home.deals_rows
    return bends and wide and job.penalty.strongly_convex and job.own_weight > 1000


def sdca_is_slower(solver: Sdca, gaps: list[float], goal: float, tol: float, patient: bool = False) -> bool:
    """Judge from the gap's fall over the later half of SDCA's passes whether Newton would finish sooner."""
    job, half = solver.job, len(gaps) // 2
    automatic = job.problem.settings.solver == "auto" and not patient
    if not gaps[-1] < inf:
        return True
    if len(gaps) < (6 if automatic else 2000):
        return False
    rate = log(max(min(gaps[:half]), 1e-300) / max(min(gaps[half:]), 1e-300)) / (len(gaps) - half)
    passes_left = log(max(min(gaps[half:]), 3 * goal) / goal) / rate if rate > 0 else inf
    if not automatic:  # asked for by name, it is relieved only when it has all but stopped
        return passes_left > 100 * len(gaps)
    return max(passes_left, len(gaps) / 3) * pass_cost(job, solver.lanes, solver.visited) > 1.2 * newton_work(
        job, tol
    )


def lanes_disagree(job: Job, reckoned_gap: float, proved_gap: float) -> bool:
    """Lanes that keep their rows each settle on weights of their own, and judge their gaps by those.

    Further passes hardly bring them together, but the weights are by then a very good start.
    """
    automatic = job.problem.settings.solver == "auto"
    return automatic and not job.data.home.deals_rows and proved_gap > 3 * reckoned_gap


def reseated(sdca: Sdca, tol: float) -> Sdca:
    """SDCA from the dual variables that its weights imply, which all lanes then have in common."""
    job, weights = sdca.job, sdca.publish()
    return Sdca(job, tol, sdca.lanes, weights, Newton(job, weights, q=0.0).begin().sums.v)
