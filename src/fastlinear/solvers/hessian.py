"""A model of the Hessian that is cheap to solve with.

With m the columns' curvature-weighted means and s the total curvature, the Hessian in (w, b) is

    [A + s m m'   s m]      A = the Gram matrix of the centred columns, plus the L2 penalty.
    [s m'         s  ]

Centring is exact, so a column's mean and size cost nothing. A is kept whole on a *block* of the most
curved columns, from a sample of rows, and as a diagonal elsewhere. The block is as wide, and the sample as
large, as an allowance of work buys: for narrow data, that is all of the Hessian. Softmax has a model for
each class, and leaves out the terms between classes.
"""

from dataclasses import dataclass
from math import inf

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.threads import in_parallel
from fastlinear.kernels.cholesky import factorised, solve_in_place
from fastlinear.solvers.data import FLOP_WORK, LANE_WORK, Data
from fastlinear.solvers.moments import (
    Columns,
    GramPlan,
    Moments,
    Sample,
    Weighting,
    gram,
    moments,
    total_weight,
)

ROWS_PER_COLUMN = 8  # the least sample whose Gram matrix resembles the whole's
# Steps outside the block are shortened. What both could explain then goes to the block, whose residual
# weighs most in the gap.
TAIL_TRUST = 0.5
SPARE_BYTES = 60e6  # for blocks, beyond a share of the data's own size


def factor_work(width: int) -> float:
    return width**2 * (width * FLOP_WORK / 2 + 10)


def whole_block_worth(data: Data) -> float:
    """About the work that conjugate gradients would add. Dense columns tend to be the more correlated."""
    return (20 if data.home.dense else 6) * data.pass_cost


@dataclass(frozen=True)
class Plan:
    gram: GramPlan
    shared: bool  # one block serves all classes
    cost: float

    @classmethod
    def within(
        cls, data: Data, allowance: float, for_whole: float, curved_rows: int, precise: bool, shared: bool
    ) -> Plan:
        """The widest block, and then the largest sample, that the allowance and the memory buy.

        A block of all columns needs no conjugate gradients, and may cost up to `for_whole`.
        """
        spare = (
            SPARE_BYTES
            + (1.5 * data.home.n_entries + 40 * data.home.n_rows * (data.outputs - 1)) * data.home.deals_rows
        )

        def plan(width: int, shared: bool, rows: float = 0) -> Plan:
            blocks = 1 if shared else data.outputs
            one = GramPlan.of(data, width, min(rows or ROWS_PER_COLUMN * width, curved_rows), precise)
            cost = data.cost(one.work, width**2) + factor_work(width) / min(blocks, data.home.n_lanes)
            fits = 8 * width**2 * (2 * blocks + 3) <= spare
            return cls(one, shared, blocks * cost if fits else inf)

        width, shared = data.n_columns, shared or data.outputs == 1
        for share_block in shared, True:
            if (least := plan(width, share_block)).cost <= (1 if share_block else 2) * for_whole:
                break
        else:
            width = min(width // 2, int((2 * allowance / FLOP_WORK) ** (1 / 3)), 4096)
            while (least := plan(width, shared)).cost > allowance and width > 8:
                width = width * 3 // 4
        # A sample has costs of its own, so it must save much to be worth taking.
        if (most := plan(width, least.shared, curved_rows)).cost <= 1.3 * max(allowance, least.cost):
            return most
        share = max(allowance - least.cost, 0) / (most.cost - least.cost)
        return plan(width, least.shared, least.gram.rows + share * (curved_rows - least.gram.rows))


@dataclass(frozen=True)
class Curvature:
    """The rows' curvatures: the state that holds them, their weighted sum, and how many are not zero."""

    source: str
    total: float
    rows: int
    uniform: bool = False  # the same on every row, so that the columns' plain moments serve


class Hessian:
    def __init__(
        self, data: Data, columns: Columns, curvature: Curvature, plan: Plan, ridge: Floats, seed: int
    ) -> None:
        self.data, self.columns, self.plan = data, columns, plan
        width, outputs = plan.gram.width, data.outputs
        self.complete, self.sampled = width == data.n_columns, plan.gram.rows < curvature.rows
        self.jitter = 1e-14 if plan.gram.precise else 1e-6
        if self.complete or curvature.uniform:
            mass = np.array([curvature.total] * outputs)
            found = Moments(mass, columns.mean[:, None].repeat(outputs, 1), columns.variance[:, None] * mass)
        else:
            found = moments(data, Weighting(curvature.source, outputs), columns.shift)
        self.mass, self.mean, self.spread = found
        self.block = np.arange(width)
        if not self.complete:
            stiffness = self.spread.sum(axis=1) / (ridge[:-1, 0] + 1e-12 * ridge.max() + 1e-100)
            self.block = np.sort(np.argpartition(-stiffness, width)[:width])
            data.charge(20 * data.n_columns)
        self.grams = [self._measure(curvature, k, seed) for k in ([-1] if plan.shared else range(outputs))]

    def _measure(self, curvature: Curvature, k: int, seed: int) -> Floats:
        weighting = Weighting(curvature.source, self.data.outputs, k)
        chosen, levered = slice(None) if k < 0 else slice(k, k + 1), self.sampled and self.complete
        threshold = total_weight(self.data, weighting, levered) / self.plan.gram.rows if self.sampled else 0.0
        sample = Sample(threshold, levered, seed)
        mass, mean, centred = gram(self.data, weighting, self.columns, self.block, self.plan.gram, sample)
        if self.sampled and not levered:
            # The sample can miss a rare column, and the step along it would be huge.
            least = 0.7 * self.spread[self.block, chosen].mean(axis=1)
            np.fill_diagonal(centred, np.maximum(centred.diagonal(), least))
        if self.complete and mass > 0 and not curvature.uniform:
            self.mass[chosen], self.mean[:, chosen] = mass, mean[:, None]
            self.spread[:, chosen] = centred.diagonal()[:, None]
        return centred

    @property
    def exact(self) -> bool:
        return self.complete and not self.sampled and self.data.outputs == 1

    def mean_score(self, coefficients: Floats) -> Floats:
        """For each output."""
        return np.vecdot(self.mean.T, coefficients.T)

    def penalise(self, ridge: Floats, least_mass: float, intercept: bool) -> None:
        """Add `ridge` to the diagonal, and whatever keeps the model positive definite."""
        self.intercept, self.damped_mass = intercept, np.maximum(self.mass, least_mass)
        self.ridge, self.added = ridge, ridge[:-1, 0]
        if not self.added.all():
            floor = np.where(self.columns.variance > 0, 1e-13, 1e-8) * self.columns.sq_size
            floor += 1e-18 * self.columns.mean**2  # of collinear columns, the coarsest takes the rounding
            self.added = np.where(self.added > 0, self.added, self.damped_mass.max() * floor)
        if not intercept:  # or putting the means back would cancel every digit
            self.added = np.maximum(self.added, 1e-14 * self.damped_mass.max() * self.columns.mean**2)

    def factorise(self, moving: Array | None = None) -> None:
        """Prepare to solve, for the weights flagged `moving` or for all."""
        self.moving, added = moving, self.added[self.block]
        if not self.complete:
            self.inverse_diagonal = TAIL_TRUST / (self.spread + self.added[:, None])
        count = len(self.grams) if moving is None else self.data.outputs
        self.subsets = [
            None if moving is None else np.flatnonzero(moving[self.block, k]) for k in range(count)
        ]
        self.factors: list[Floats] = [np.empty(0)] * count

        def factorise_share(share: int) -> None:
            for k in range(share, count, threads):
                centred, subset = self.grams[k % len(self.grams)], self.subsets[k]
                if subset is None:
                    self.factors[k] = factorised(centred, added, self.jitter)
                else:
                    self.factors[k] = factorised(centred[subset].take(subset, 1), added[subset], self.jitter)

        work = factor_work(len(self.block))
        threads = min(count, self.data.home.n_lanes) if work > 4 * LANE_WORK else 1
        in_parallel(factorise_share, threads)
        self.data.charge(work * -(-count // threads) + 10 * self.data.size)
        if not self.intercept:
            self.solved_mean = self._solve_centred(self.mean)
            self.mean_gain = self.damped_mass / (1 + self.damped_mass * self.mean_score(self.solved_mean))

    def _solve_centred(self, pull: Floats) -> Floats:
        parts = (pull if self.complete else pull[self.block]).T.copy()
        for k, x in enumerate(parts):
            factor, subset = self.factors[k % len(self.factors)], self.subsets[k % len(self.factors)]
            if subset is None:
                solve_in_place(factor, x)
            else:
                solve_in_place(factor, part := x[subset])
                x[:] = 0
                x[subset] = part
        self.data.charge((len(self.block) ** 2 / 2 + 6 * len(pull)) * pull.shape[1])
        if self.complete:
            return parts.T
        solution = pull * self.inverse_diagonal
        solution[self.block] = parts.T
        return solution

    def solve(self, pull: Floats) -> Floats:
        """Return the model's inverse times `pull`."""
        if pull.shape[1] == 1 or self.moving is not None:
            return self._solve_each(pull)
        # Adding one number to all classes' scores changes no loss. The classes' models do not know that.
        mean = np.full((pull.shape[1], 1), 1 / pull.shape[1])
        step = self._solve_each(pull - pull @ mean)
        return step - step @ mean

    def _solve_each(self, pull: Floats) -> Floats:
        step = np.zeros(pull.shape)
        if self.intercept:
            step[:-1] = self._solve_centred(pull[:-1] - self.mean * pull[-1])
            step[-1] = pull[-1] / self.damped_mass - self.mean_score(step[:-1])
            return step
        centred = self._solve_centred(pull[:-1])  # Sherman and Morrison put the means back
        step[:-1] = centred - self.solved_mean * (self.mean_gain * self.mean_score(centred))
        return step
