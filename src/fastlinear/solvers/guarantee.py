"""What the theorems of Shalev-Shwartz and Zhang (JMLR 14, 2013) promise of SDCA on given rows.

They assume |x_i| <= 1, loss_i >= 0 and loss_i(0) <= 1. Dividing X by R and the objective by c gives the same
problem with l2 / (c R^2), and that is how the formulas below come to hold R and c. The expected gap is at
most eps after T steps on rows drawn with replacement, if

Lipschitz  T0 >= n log(2 l2 n c / G)+ + 4 G / (l2 eps),  T >= T0 + n + G / (l2 eps)
           G = (R times the width of the loss's range of slopes)^2
Smooth     T >= N log(N c / eps), or T0 >= N log(N c / ((T - T0) eps)),  N = n + R^2 / (l2 gamma)

The modified SGD's pass leaves D* - D <= 2 (L R)^2 log(e n) / (l2 n), which then stands in for c.
"""

from dataclasses import dataclass
from math import ceil, inf, log

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import SettingsError
from fastlinear.blocks.seam import Home, Lane
from fastlinear.kernels.checks import check_rows
from fastlinear.problem.losses import Form, Logistic, Loss
from fastlinear.problem.objective import row_losses
from fastlinear.problem.piecewise import Piecewise
from fastlinear.problem.repair import conjugate_sum
from fastlinear.solvers.job import offsets_of, open_job
from fastlinear.solvers.posing import Problem, pose
from fastlinear.solvers.settings import SDCA, Settings, require_choice, require_number
from fastlinear.solvers.survey import labels_of

ROUNDING = 1e-6  # rows that were normalised in single precision are this far from length 1


@dataclass(frozen=True)
class Guarantee:
    """`solver` leaves an expected duality gap of at most `gap`, on the data as it is, with no intercept."""

    theorem: str  # "lipschitz" or "smooth"
    gap: float
    steps: int
    solver: SDCA
    l2: float
    failed: tuple[str, ...]  # the assumptions that do not hold
    largest_norm: float
    largest_loss_at_zero: float
    row_scale: float  # X is divided by this,
    loss_scale: float  # and the objective by this,
    rescaled_l2: float  # to give the same problem with this l2
    first_pass_shortfall: float | None  # the most that the modified SGD leaves of D* - D, in expectation


def slope_range(form: Form) -> tuple[float, float] | None:
    """The ends of an interval that holds a row's slopes, up to their sign; None if they are unbounded."""
    if isinstance(form, Logistic):
        return 0.0, 1.0
    return (form.low, form.high) if isinstance(form, Piecewise) and form.high < inf else None


def _gamma(form: Form) -> float:
    """One over the loss's greatest curvature."""
    return 4.0 if isinstance(form, Logistic) else form.ridge if isinstance(form, Piecewise) else 0.0


def guarantee(
    home: Home, settings: Settings, n_classes: int, gap: float, theorem: str, output: str, sgd: str
) -> Guarantee:
    require_number("gap", gap, 0, ends="()")
    require_choice("sgd", sgd, ["never", "first_pass"])
    problem = pose(home, settings, n_classes)
    theorem = _theorem(problem, theorem, sgd)
    outputs = ["average", "random"] if theorem == "lipschitz" else ["last", "average", "random"]
    require_choice(f"output, under the {theorem} theorem,", output, ["auto", *outputs])
    output = outputs[0] if output == "auto" else output

    n, l2, form = problem.n_weighted_rows, problem.penalty.l2, problem.loss.form
    with open_job(
        problem,
    ) as job:
        found = job.data.run(_measure, problem.loss, n, theorem, work=job.data.product_work, combine=_joined)
    sq_norm, at_zero, heaviest, mean_at_zero, mean_least = found.tolist()
    if sgd == "first_pass" and heaviest > 1 + ROUNDING:
        raise SettingsError("The theorem on the modified SGD is for rows of equal weight. Leave weights out.")
    sq_scale, loss_scale = max(sq_norm, 1.0), max(mean_at_zero, 1.0)
    holds = {
        "every row's norm is at most 1": sq_norm <= 1 + ROUNDING,
        "the loss is never negative": mean_least >= -ROUNDING,
        "every row's loss at 0 is at most 1": at_zero <= 1 + ROUNDING,
    }

    shortfall = None
    if theorem == "smooth":
        N = n + sq_scale / (l2 * _gamma(form))
        window = 0 if output == "last" else _whole(N)
        burn_in = _whole(N * log(N * loss_scale / (max(window, 1) * gap)))
    else:
        low, high = slope_range(form) or (-inf, inf)
        G = (high - low) ** 2 * sq_scale
        if sgd == "first_pass":
            shortfall = 2 * max(-low, high) ** 2 * sq_scale * (1 + log(n)) / (l2 * n)
        opening = _whole(n * log(2 * l2 * n * (shortfall or loss_scale) / G)) + (n if shortfall else 0)
        burn_in, window = opening + _whole(4 * G / (l2 * gap)), n + _whole(G / (l2 * gap))
    steps = max(burn_in + window, 1)
    solver = SDCA("uniform", output, steps, None if output == "last" else burn_in, sgd=sgd)
    failed = tuple(assumption for assumption, true in holds.items() if not true)
    scales = sq_scale**0.5, loss_scale, l2 / (sq_scale * loss_scale)
    return Guarantee(theorem, gap, steps, solver, l2, failed, sq_norm**0.5, at_zero, *scales, shortfall)


def _whole(steps: float) -> int:
    if not steps < 2**62:
        raise SettingsError("The theorem promises this gap only after over 2^62 steps. Raise gap or l2.")
    return max(0, ceil(steps * (1 - 1e-14)))


def _theorem(problem: Problem, asked: str, sgd: str) -> str:
    require_choice("theorem", asked, ["auto", "smooth", "lipschitz"])
    if not problem.penalty.plain or problem.settings.fit_intercept or problem.outputs > 1:
        raise SettingsError(
            "The theorems are for two classes or a number, with a positive l2 and no intercept, l1, "
            "penalty_factor or positive. State such a problem."
        )
    form = problem.loss.form
    applies = {"smooth": _gamma(form) > 0 and sgd == "never", "lipschitz": slope_range(form) is not None}
    for theorem in applies if asked == "auto" else [asked]:
        if applies[theorem]:
            return theorem
    raise SettingsError(
        f"No theorem covers {problem.loss.name} loss with theorem={asked!r} and sgd={sgd!r}. The smooth one "
        "needs a loss of bounded curvature and no SGD, and the Lipschitz one a loss of bounded slope."
    )


def _joined(left: Floats, right: Floats) -> Floats:
    return np.concatenate([np.maximum(left[:3], right[:3]), left[3:] + right[3:]])


def _measure(lane: Lane, loss: Loss, n: int, theorem: str) -> Floats:
    """The greatest squared norm, loss at 0 and weight; then the mean loss at 0, and the mean least loss.

    A weight multiplies a row's loss, and so its curvature once and its squared slope twice.
    """
    found = np.zeros(5)
    for part in lane:
        block, p, sq_norms = part.block, part.array("p")[part.rows], part.array("sq_norm")
        check_rows(block.X, part.start, part.stop, sq_norms, block.first_row)
        weight, zeros = n * p, np.zeros(len(p))
        z = zeros if block.offset is None else offsets_of(part)[part.rows]
        at_zero = weight * row_losses(loss, labels_of(part), z[:, None])
        weighted_norms = sq_norms[part.rows] * weight ** (1 if theorem == "smooth" else 2)
        least = -conjugate_sum(loss.form, part.array("target")[part.rows], p, zeros, 1.0, zeros)
        here = weighted_norms.max(), at_zero.max(), weight.max(), at_zero.sum() / n, least
        found = _joined(found, np.array(here))
    return found
