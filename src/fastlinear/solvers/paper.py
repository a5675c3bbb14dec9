"""SDCA as Shalev-Shwartz and Zhang published it (JMLR 14, 2013): which rows, how many steps, which output.

A run starts from a = 0, and every gap in its history is that of one iterate, proved like any other fit's.
"""

import time
from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.errors import SettingsError
from fastlinear.solvers.bounds import prove
from fastlinear.solvers.choice import sdca_is_slower
from fastlinear.solvers.descent import Observer, Outcome, Round, limit_reached
from fastlinear.solvers.guarantee import slope_range
from fastlinear.solvers.iterate import Iterate
from fastlinear.solvers.job import Job
from fastlinear.solvers.settings import SDCA

NEVER = 2**63
STALLED = 'it has all but stopped gaining. Raise tol, strengthen the penalty, or use solver="auto"'


def run_variant(job: Job, variant: SDCA, tol: float, observe: Observer, began: float) -> Outcome:
    _require_suitable(job, variant)
    iterate, meter = Iterate(job), job.data.meter
    outcome = Outcome(job.null_weights(), negligible_gap=1e-3 * job.negligible_gap)
    name = "pegasos" if variant.sgd == "pegasos" else "sdca"
    gaps: list[float] = []
    for finished in _checkpoints(iterate, variant):
        cut_short = not finished and meter.exhausted()
        if (finished or cut_short) and iterate.averaged:
            iterate.become_average()
        outcome.weights = iterate.publish()
        outcome.primal, outcome.dual = prove(job, outcome.weights, job.penalty.free)
        proved, seconds = outcome.certificate(tol), time.perf_counter() - began
        now = Round(name, meter.passes, seconds, proved.primal, proved.dual, proved.gap, certified=True)
        outcome.history.append(now)
        gaps.append(now.gap)
        observe(now, lambda: outcome.weights)
        if finished:
            outcome.ending = f"it was asked for steps={variant.steps}. Raise that, or tol"
        elif cut_short:
            outcome.ending = limit_reached(job)
        elif variant.steps is None:
            if proved.converged:
                break
            goal = max(tol * proved.dual, outcome.negligible_gap, 1e-300)
            outcome.ending = STALLED if sdca_is_slower(iterate, gaps, goal, tol) else ""
        if outcome.ending:
            break
    outcome.work = meter.work
    return outcome


def _checkpoints(iterate: Iterate, variant: SDCA) -> Iterator[bool]:
    """Take steps, and pause wherever the gap is wanted to say whether the last step has been taken."""
    meter, n = iterate.data.meter, len(iterate.rows)
    # Streams of their own, so that one seed gives the same steps whatever is checked or returned.
    for_rows, for_checks, for_output = np.random.default_rng(iterate.job.seed(0)).spawn(3)
    last = variant.steps or NEVER
    if variant.output == "random":  # later steps could not change the answer
        last = int(for_output.integers(variant.window_start, last)) + 1
    averaged_from = variant.window_start if variant.output == "average" else NEVER
    for number, order in enumerate(_orders(variant, iterate.rows, for_rows)):
        first, end = number * n, (number + 1) * n
        check = first + int(for_checks.integers(n)) + 1 if variant.check == "random" else end
        if number == 1 and variant.sgd == "first_pass":
            iterate.leave_sgd()
        iterate.move_multiplier()
        stops = sorted({stop for stop in (first, check, last, averaged_from, end) if first <= stop <= end})
        for start, stop in pairwise(stops):
            rows = order[start - first : stop - first]
            if variant.sgd == "pegasos" or (variant.sgd == "first_pass" and number == 0):
                iterate.descend(rows, pegasos=variant.sgd == "pegasos")
            else:
                iterate.step(rows, averaging=start >= averaged_from)
            meter.passes = stop / n
            if stop in (check, last) or meter.exhausted():
                yield stop == last


def _orders(variant: SDCA, rows: Array, random: np.random.Generator) -> Iterator[Array]:
    """The rows of each pass. The modified SGD must meet each row once."""
    for number in count():
        if variant.order == "cyclic":
            yield rows
        elif variant.order == "permutation" or (variant.sgd == "first_pass" and number == 0):
            yield random.permutation(rows)
        else:
            yield random.choice(rows, len(rows))


def _require_suitable(job: Job, variant: SDCA) -> None:
    n, sgd = job.problem.n_weighted_rows, f"sgd={variant.sgd!r}"
    if not job.data.home.deals_rows:
        raise SettingsError(
            f"{variant!r} takes one step at a time on any row, so it needs all rows in this process's "
            'memory. Use solver="sdca" for rows on disk or on a cluster.'
        )
    if not job.penalty.strongly_convex:
        raise SettingsError('SDCA needs an L2 penalty on every column. Use solver="auto" for this penalty.')
    if variant.sgd != "never" and not job.penalty.plain:
        raise SettingsError(f"{sgd} is for an L2 penalty alone. Leave out l1, penalty_factor and positive.")
    if variant.sgd != "never" and job.softmax:
        raise SettingsError(f"{sgd} is for one score a row, which softmax is not. Choose a hinge loss.")
    if variant.sgd == "pegasos" and job.fit_intercept:
        raise SettingsError("Pegasos has no unpenalised intercept. Pass fit_intercept=False.")
    if variant.sgd == "pegasos" and slope_range(job.form) is None:
        raise SettingsError(
            f"Pegasos's first steps are so long that it needs a loss of bounded slope, which "
            f"{job.problem.loss.name} loss is not. Choose another, such as hinge, logistic or huber."
        )
    if variant.sgd == "first_pass" and variant.output == "average" and variant.window_start < n:
        raise SettingsError(
            f"With {sgd}, the average starts after that pass. Pass a burn_in of at least {n:,}."
        )
