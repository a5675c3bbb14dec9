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

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.threads import in_parallel
from fastlinear.blocks.seam import Lane
from fastlinear.kernels.cholesky import factorised, solve_in_place
from fastlinear.solvers.data import FLOP_WORK, ROUND_WORK, Data
from fastlinear.solvers.moments import Columns, GramPlan, Moments, Weighting, gram, moments

ROWS_PER_COLUMN = 8  # the least sample whose Gram matrix resembles the whole's
SPARE_BYTES = 60e6  # for blocks, beyond a share of the data's own size


def factor_work(width: int) -> float:
    return width**2 * (width * FLOP_WORK / 2 + 10)


@dataclass(frozen=True)
class Plan:
    gram: GramPlan
    shared: bool  # one block serves all classes
    cost: float

    @classmethod
    def within(cls, data: Data, allowance: float, curved_rows: int, precise: bool, shared: bool) -> Plan:
        """The widest block, and then the largest sample, that the allowance and the memory buy."""
        spare = SPARE_BYTES + 1.5 * data.home.n_entries * data.home.deals_rows

        def plan(width: int, rows: float, shared: bool) -> Plan:
            blocks = 1 if shared else data.outputs
            one = GramPlan.of(data, width, min(rows, curved_rows), precise)
            cost = data.cost(one.work, 2 * width**2) + factor_work(width) / min(blocks, data.home.n_lanes)
            fits = 8 * width**2 * (2 * blocks + 3) <= spare
            return cls(one, shared, blocks * cost if fits else np.inf)

        width, shared = data.n_columns, shared or data.outputs == 1
        # A whole block needs no conjugate gradients, so it is worth more than a part of one.
        for share_block in shared, True:
            if (best := plan(width, ROWS_PER_COLUMN * width, share_block)).cost <= 8 * allowance:
                break
        else:
            width = min(width // 2, 4096)
            while width > 8 and plan(width, ROWS_PER_COLUMN * width, shared).cost > allowance:
                width = width * 3 // 4
            best = plan(width, ROWS_PER_COLUMN * width, shared)
        if (whole := plan(width, curved_rows, best.shared)).cost <= 1.5 * max(allowance, best.cost):
            return whole
        affordable = np.interp(allowance, [best.cost, whole.cost], [best.gram.rows, curved_rows])
        return plan(width, affordable, best.shared)


class Hessian:
    def __init__(
        self,
        data: Data,
        columns: Columns,
        source: str,
        plan: Plan,
        curvature: float,
        curved_rows: int,
        ridge: Floats,
        seed: int,
        diagonal: Moments | None = None,
    ) -> None:
        """Measure the data. `diagonal` spares a round where the columns' moments are known already."""
        self.data, self.columns, self.plan = data, columns, plan
        width, outputs = plan.gram.width, data.outputs
        self.complete = width == data.n_columns
        self.sampled = plan.gram.rows < curved_rows
        if self.complete:
            self.block = np.arange(width)
            self.mass, self.mean, self.spread = np.zeros(outputs), *np.zeros((2, width, outputs))
        else:
            self.mass, self.mean, self.spread = diagonal or moments(data, Weighting(source, outputs), columns.shift)
            stiffness = self.spread.sum(axis=1) / (ridge[:-1, 0] + 1e-12 * curvature * columns.sq_size + 1e-300)
            stiffness[ridge[:-1, 0] == 0] = self.spread.sum(axis=1)[ridge[:-1, 0] == 0] * 1e12
            self.block = np.sort(np.argpartition(-stiffness, width)[:width])
            data.charge(20 * data.n_columns)
        self.scale = columns.sq_size[self.block] ** -0.5
        self.grams: list[Floats] = []
        for k in [-1] if plan.shared else range(outputs):
            weighting = Weighting(source, outputs, k)
            total = curvature if outputs == 1 else data.run_rows(_total, weighting)
            threshold = total / plan.gram.rows if self.sampled else 0.0
            mass, mean, centred = gram(data, weighting, columns, self.block, plan.gram, threshold, seed)
            if self.sampled:
                # The sample can miss a rare column altogether, and the step along it would be huge.
                typical = total * columns.variance[self.block] if self.complete else self.spread[self.block].mean(axis=1) if k < 0 else self.spread[self.block, k]
                np.fill_diagonal(centred, np.maximum(centred.diagonal(), (0.05 if self.complete else 0.5) * typical * self.scale**2))
            if self.complete:
                chosen = slice(None) if k < 0 else slice(k, k + 1)
                self.mass[chosen], self.mean[:, chosen] = mass, (mean if mass else columns.mean)[:, None]
            self.grams.append(centred)

    @property
    def exact(self) -> bool:
        return self.complete and not self.sampled and self.data.outputs == 1

    def factorise(self, ridge: Floats, least_mass: float, intercept: bool, moving: Array | None = None) -> None:
        """Prepare to solve with `ridge` added, for the weights flagged `moving` or for all."""
        self.intercept, self.moving = intercept, moving
        self.damped_mass = np.maximum(self.mass, least_mass)
        # Rounding in the centring, and columns that are constant, leave nothing below this.
        floor = self.damped_mass.max() * np.where(self.columns.variance > 0, 1e-13, 1e-8) * self.columns.sq_size
        added = np.maximum(ridge[:-1, 0], floor * (ridge[:-1, 0] == 0))
        if not self.complete:
            self.inverse_diagonal = (1.0 if moving is None else moving[:-1]) / (self.spread + added[:, None])
        added = added[self.block] * self.scale**2
        jitter = 1e-14 if self.plan.gram.precise else 1e-6
        count = len(self.grams) if moving is None else self.data.outputs
        self.subsets = [None if moving is None else np.flatnonzero(moving[self.block, k]) for k in range(count)]
        self.factors: list[Floats] = [np.empty(0)] * count

        def factorise_share(share: int) -> None:
            for k in range(share, count, threads):
                centred, subset = self.grams[k % len(self.grams)], self.subsets[k]
                if subset is None:
                    self.factors[k] = factorised(centred, added, jitter)
                else:
                    self.factors[k] = factorised(centred[subset][:, subset].copy(), added[subset], jitter)

        work = factor_work(len(self.block))
        threads = min(count, self.data.home.n_lanes) if work > 10 * ROUND_WORK and self.data.home.deals_rows else 1
        in_parallel(factorise_share, threads)
        self.data.charge(work * -(-count // threads) + 10 * self.data.size)
        if not intercept:
            self.solved_mean = self._solve_centred(self.mean)
            self.mean_gain = self.damped_mass / (1 + self.damped_mass * np.vecdot(self.mean, self.solved_mean, axis=0))

    def _solve_centred(self, pull: Floats) -> Floats:
        solution = np.zeros_like(pull) if self.complete else pull * self.inverse_diagonal
        scaled = np.ascontiguousarray(pull[self.block].T * self.scale)
        for k, x in enumerate(scaled):
            factor, subset = self.factors[k % len(self.factors)], self.subsets[k % len(self.factors)]
            if subset is None:
                solve_in_place(factor, x)
            else:
                solve_in_place(factor, part := x[subset])
                x[:] = 0
                x[subset] = part
        solution[self.block] = (scaled * self.scale).T
        self.data.charge((len(self.block) ** 2 / 2 + 6 * len(pull)) * pull.shape[1])
        return solution

    def solve(self, pull: Floats) -> Floats:
        """Return the model's inverse times `pull`."""
        step = np.zeros_like(pull)
        if self.intercept:
            step[:-1] = self._solve_centred(pull[:-1] - self.mean * pull[-1])
            step[-1] = pull[-1] / self.damped_mass - np.vecdot(self.mean, step[:-1], axis=0)
        else:  # Sherman and Morrison put the means back
            centred = self._solve_centred(pull[:-1])
            step[:-1] = centred - self.solved_mean * (self.mean_gain * np.vecdot(self.mean, centred, axis=0))
        return step


def _total(lane: Lane, weighting: Weighting) -> float:
    return sum(float(weighting.of(part).sum()) for part in lane)
