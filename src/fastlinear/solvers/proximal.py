"""Newton's step where the penalty has an L1 part or bounds: coordinate descent on the model of the Hessian.

The model is a dense block and a diagonal for each output, corrected by past steps as in BFGS. Minimising it
reads no rows, and leaves exact zeros.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.cholesky import factorised, solve_in_place
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.rows import run_axpy, run_dot
from fastlinear.problem.penalty import Penalty
from fastlinear.solvers.directions import Pairs
from fastlinear.solvers.hessian import Hessian, factor_work

MOST_FOLDED = 1000  # weights, of all classes together


class _Model(NamedTuple):
    """Its variables are outputs x places: the block's columns, the others, then the centred intercept."""

    blocks: Floats  # one for each output, or one for all
    diagonal: Floats  # past the block's places
    means: Floats  # without an intercept, each output's model gains the square of its row
    updates: Floats  # outputs x places x rank; the model gains updates diag(signs) updates'
    signs: Floats

    def times(self, x: Floats) -> Floats:
        width = self.blocks.shape[1]
        product = self.diagonal * x
        product[:, :width] = (self.blocks @ x[:, :width, None])[:, :, 0]
        product += self.means * np.vecdot(self.means, x)[:, None]
        flat = self.updates.reshape(x.size, -1)
        return product + (flat @ (self.signs * (x.reshape(-1) @ flat))).reshape(x.shape)


def proximal_step(
    hessian: Hessian,
    pairs: Pairs,
    penalty: Penalty,
    weights: Floats,
    pull: Floats,
    accuracy: float,
    allowance: float,
) -> tuple[Floats, float]:
    """Return the step and its work. `pull` is minus the gradient of the loss and the L2 penalty."""
    tail = np.ones(len(weights), bool)
    tail[hessian.block] = False
    order = np.concatenate([hessian.block, np.flatnonzero(tail)])[: len(weights) - (not hessian.intercept)]

    def arranged(step: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        if hessian.intercept:
            step, gradient = step.copy(), gradient.copy()
            step[-1] += hessian.mean_score(step[:-1])
            gradient[:-1] -= hessian.mean * gradient[-1]
        return step[order].T.copy(), gradient[order].T.copy()

    model = _first_model(hessian, order, 2 * len(pairs))
    for place, pair in enumerate(pairs):
        step, change = arranged(*pair)
        modelled = model.times(step)
        if (bend := float(np.vdot(step, modelled))) > 0:
            model.updates[:, :, 2 * place] = change / np.vdot(step, change) ** 0.5
            model.updates[:, :, 2 * place + 1] = modelled / bend**0.5
    start, pull = arranged(weights, pull)
    lasso, bounded = penalty.lasso[order, 0], penalty.bounded[order, 0]
    if hessian.complete and (len(start) == 1 or start.size <= MOST_FOLDED):
        flat_pull, flat_start = pull.reshape(1, -1), start.reshape(1, -1)
        lasso, bounded = np.tile(lasso, len(start)), np.tile(bounded, len(start))
        found, work = _minimise(_folded(model), flat_pull, flat_start, lasso, bounded, accuracy, inf)
        found = found.reshape(start.shape)
    else:
        found, work = _minimise(model, pull, start, lasso, bounded, accuracy, allowance)
    step = np.zeros_like(weights)
    step[order] = (found - start).T
    if hessian.intercept:
        step[-1] -= hessian.mean_score(step[:-1])
    return step, work + len(pairs) * (model.updates.size + model.blocks.size) / 3 + 4 * model.blocks.size


def _first_model(hessian: Hessian, order: Array, rank: int) -> _Model:
    width, outputs = len(hessian.block), len(hessian.mass)
    blocks = np.array(hessian.grams)
    diagonal = np.vstack([hessian.spread + hessian.added[:, None], hessian.damped_mass])
    if not hessian.complete:  # it leaves out how columns overlap, so its steps would be too long
        diagonal[:-1] *= 1.5
        blocks *= 1.4
    means = np.zeros((outputs, len(order)))
    if not hessian.intercept:
        means[:] = (hessian.mean * hessian.mass**0.5)[order].T
    for block in blocks:
        np.fill_diagonal(
            block, np.abs(block.diagonal()) * (1 + hessian.jitter) + hessian.added[hessian.block]
        )
    diagonal = diagonal[order].T.copy()
    diagonal[:, :width] = blocks.diagonal(axis1=1, axis2=2)
    return _Model(
        blocks, diagonal, means, np.zeros((outputs, len(order), rank)), np.resize([1.0, -1.0], rank)
    )


def _folded(model: _Model) -> _Model:
    """The same model as a single block, which can be solved exactly."""
    (outputs, places), width = model.diagonal.shape, model.blocks.shape[1]
    size = outputs * places
    updates = model.updates.reshape(size, -1)
    whole = (updates * model.signs) @ updates.T if updates.size else np.zeros((size, size))
    for k, means in enumerate(model.means):
        own = whole[k * places : (k + 1) * places, k * places : (k + 1) * places]
        own[:width, :width] += model.blocks[k % len(model.blocks)]
        own[width:, width:] += model.diagonal[k, width:]
        if means.any():
            own += np.multiply.outer(means, means)
    return _Model(
        whole[None], whole.diagonal()[None].copy(), np.zeros((1, size)), np.zeros((1, size, 0)), np.zeros(0)
    )


def _minimise(
    model: _Model,
    pull: Floats,
    start: Floats,
    lasso: Floats,
    bounded: Array,
    accuracy: float,
    allowance: float,
) -> tuple[Floats, float]:
    x, width, rank = start.copy(), model.blocks.shape[1], len(model.signs)
    bends = np.maximum(
        model.diagonal + model.means**2 + model.updates**2 @ model.signs, 1e-6 * model.diagonal
    )
    moved, goal, work = np.zeros(rank + len(x)), 0.0, 0.0
    solvable = x.size == width and not rank
    for attempt in range(21):
        sweeps = 1 if not attempt else 8 + width // 40 if solvable else 3
        gain, moves, visits = _sweep(*model, bends, lasso, bounded, goal, sweeps, pull, x, moved)
        work += visits * (10 + rank / 2) + moves * (20 + rank + width**2 / x.shape[1] / 2)
        goal = goal or accuracy**2 * gain
        if gain <= goal or work > allowance:
            break
        if attempt and solvable:
            # Sweeps can undo a solve's removal of a column, so the thorough way removes all first.
            for _ in range(1 if accuracy else 30):
                work += factor_work(int(np.count_nonzero(x)))
                if _solve_on_support(model.blocks[0], pull[0], x[0], lasso, bounded):
                    break
            if not accuracy and attempt >= 3:
                break
    return x, work


def _solve_on_support(matrix: Floats, pull: Floats, x: Floats, lasso: Floats, bounded: Array) -> bool:
    """Do at once, in place, what would take correlated columns many sweeps. Say if no sign changed."""
    support = np.flatnonzero(x)
    held, sign, size = (lasso[support] > 0) | bounded[support], np.sign(x[support]), np.abs(x[support])
    inner, slope = matrix[support].take(support, axis=1), pull[support] - lasso[support] * sign
    solve_in_place(factorised(inner, np.zeros(len(support)), 1e-13), step := slope.copy())
    first_zero = (-x[support] / step)[held & (step * sign < -size)].min(initial=1.0)
    length = 1.0
    while True:  # stop at zero the weights that would pass it, for as long a step as gains
        move = np.where(held & (length * step * sign <= -size * (1 - 1e-12)), -x[support], length * step)
        if not length > first_zero or move @ (slope - inner @ move / 2) > 0:
            break
        length = max(length / 3, first_zero)
    x[support] += move
    pull -= move @ matrix[support]
    return bool(first_zero == 1)


@kernel
def _sweep(
    blocks: Floats,
    diagonal: Floats,
    means: Floats,
    updates: Floats,
    signs: Floats,
    bends: Floats,
    lasso: Floats,
    bounded: Array,
    goal: float,
    sweeps: int,
    pull: Floats,
    x: Floats,
    moved: Floats,
) -> tuple[float, int, int]:
    """`pull` follows the blocks and the diagonal, and `moved` the updates and the means."""
    (outputs, places), width, rank = x.shape, blocks.shape[1], signs.size
    gain, moves, visits = 0.0, 0, 0
    for _ in range(sweeps):
        gain = 0.0
        for k in range(outputs):
            block = k if len(blocks) > 1 else 0
            for j in range(places):
                wanted = (
                    x[k, j] * bends[k, j]
                    + pull[k, j]
                    - run_dot(updates, (k * places + j) * rank, moved, 0, rank)
                )
                wanted -= means[k, j] * moved[rank + k]
                wanted -= min(max(wanted, -np.inf if bounded[j] else -lasso[j]), lasso[j])
                move = wanted / bends[k, j] - x[k, j]
                if move == 0.0:
                    continue
                x[k, j] = wanted / bends[k, j]
                if j < width:
                    run_axpy(-move, blocks, (block * width + j) * width, pull, k * places, width)
                else:
                    pull[k, j] -= diagonal[k, j] * move
                for r in range(rank):
                    moved[r] += move * signs[r] * updates[k, j, r]
                moved[rank + k] += move * means[k, j]
                gain += bends[k, j] * move * move
                moves += 1
        visits += x.size
        if gain <= goal:
            break
    return gain, moves, visits
