"""A linear model that predicts each row of a stream and then learns from it, on one worker or several.

    scheme              sets of weights    sets of sums
    serial              1                  1
    mini-batch (DMB)    1                  one for each worker, added up at each step
    no communication    one for each worker

Which worker takes a row depends only on the row's place in the stream, so neither the cuts between calls
nor a pause changes a bit of the result. Workers in other processes each hold a copy of one `Learner`: they
`gather` from their own rows, exchange what `take_gradient` returns, and all `apply` the same list.
"""

import math
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, DataWarning, SettingsError
from fastlinear.base.threads import in_parallel, stop_if_cancelled, thread_count
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import Matrix, dense, frozen
from fastlinear.kernels.products import scores as fixed_scores
from fastlinear.online import state
from fastlinear.online.adaptive import CLASSES, IDENTITY_LINK, LOG_LINK, Adaptive
from fastlinear.online.ball import Ball
from fastlinear.online.loop import Plan, add_weights, advance
from fastlinear.online.settings import BallRule, DualAveraging, OnlineSettings
from fastlinear.online.state import (
    LAG,
    LOSS,
    MASS,
    PRIOR_ROWS,
    ROWS,
    SIZE,
    STEPS,
    WEIGHT,
    Gradient,
    Memory,
    Sums,
)
from fastlinear.problem.losses import named_loss

SHARE_ROWS, SHARE_ENTRIES = 512, 2**17  # a worker's least share of a batch that repays the hand-off
STRIPE = 64  # consecutive rows of a batch that go to one worker
CALL_ENTRIES = 2**22  # keeps a kernel call short enough for Ctrl-C to be heard
THREAD_ENTRIES = 2**13  # fewer are done before another thread has woken
MOST_SLOTS = 2**31

_NO_NUMBERS = frozen(np.empty(0))


class StepOverflowError(DataError):
    """`scores` holds those of the rows before `row`, at least."""

    def __init__(self, row: int, scores: Floats) -> None:
        super().__init__(row, scores)
        self.row, self.scores = row, scores

    def __str__(self) -> str:
        return f"Row {self.row} (counting from 0): {OVERFLOW}"


OVERFLOW = (
    "the gradient overflows, so the row was not learnt. Check its label, weight and offset or, with a rule "
    "other than the adaptive one, raise L or scale the columns."
)


class _Rows(NamedTuple):
    X: Matrix
    y: Floats
    importance: Floats
    scores: Floats


class Learner:
    """Blocks must hold finite values, no column twice in a row, and labels that suit the loss or are NaN."""

    def __init__(self, settings: OnlineSettings, n_columns: int, n_classes: int = 0) -> None:
        self.settings, self.n_columns, self.n_classes = settings, n_columns, n_classes
        self.loss = named_loss(settings.loss, **settings.loss_parameters)
        self.outputs = n_classes if n_classes > 2 else 1
        kind = CLASSES if self.loss.classifies else LOG_LINK if self.loss.log_link else IDENTITY_LINK
        grows, rule = settings.batch_size == "auto", settings.rule
        softmax = settings.loss == "logistic" if self.outputs > 1 else None
        robust = kind == IDENTITY_LINK and settings.loss != "squared"
        averages = bool(settings.average) or None
        self._plan = Plan(kind, softmax, bool(settings.fit_intercept), averages, grows, robust)
        penalised = bool(settings.l1 or settings.l2) or None
        self._rule: Any = Adaptive(float(settings.l2), float(settings.l1), kind, penalised)
        if isinstance(rule, BallRule):
            constants = settings.l2, rule.L, rule.sigma / rule.D, rule.radius or math.inf
            self._rule = Ball(*map(float, constants), isinstance(rule, DualAveraging))  # type: ignore[call-arg, arg-type]

        self._size = 1 if grows else int(settings.batch_size)
        apart, n_slots = settings.sync == "none", self._slots(n_columns)
        share = self._size // settings.n_workers
        # In a wide model a share's sums are as long as its rows, so adding them up undoes the saving.
        repays = share >= max(SHARE_ROWS, n_columns) and share * n_slots >= SHARE_ENTRIES
        n_sums = settings.n_workers if apart or repays else 1
        self.memory = Memory(n_slots, n_sums if apart else 1, n_sums)
        for sums in self.memory.sums:
            sums.tally[SIZE], sums.tally[LAG] = self._size, settings.latency

    @property
    def n_rows(self) -> int:
        """The labelled rows seen."""
        return int(self._total(ROWS))

    @property
    def mass(self) -> float:
        """The sum of their importance weights."""
        return self._total(MASS)

    @property
    def total_loss(self) -> float:
        return self._total(LOSS)

    @property
    def progressive_loss(self) -> float:
        """The mean loss of the predictions made before each row was learnt."""
        return self.total_loss / self.mass if self.mass else math.nan

    def warn_if_untaught(self) -> None:
        """Call at the end of a stream."""
        if self.n_rows > 1 and not any(weights.clock[STEPS] for weights in self.memory.weights):
            warnings.warn(
                f"No batch has filled in {self.n_rows:,} rows, so the weights have not moved. Lower the "
                "batch size.",
                DataWarning,
                stacklevel=3,
            )

    def learn(self, block: Block) -> Floats:
        """Return each row's scores from before it was learnt, as rows x outputs."""
        rows = self._prepared(block)
        if len(self.memory.sums) == 1:
            self._advance(0, rows, np.arange(rows.y.size))
            return rows.scores
        live = ~np.isnan(rows.y) if block.weight is None else ~np.isnan(rows.y) & (block.weight > 0)
        before = np.cumsum(live) - live
        if len(self.memory.weights) > 1:
            self._deal(rows, 0, (self.n_rows + before) % len(self.memory.sums))
        else:
            self._share_batches(rows, before)
        return rows.scores

    def score(self, X: Matrix, offset: Floats | None = None) -> Floats:
        """Score with `coefficients`. Unless those are averages, the cost does not depend on the width."""
        if self.settings.average or len(self.memory.weights) > 1:
            found = fixed_scores(X, *self.coefficients())
            return found if offset is None else found + offset.reshape(len(found), -1)
        rows = self._prepared(Block(X, np.full(X.shape[0], np.nan), None, offset))
        self._advance(0, rows, np.arange(rows.y.size))
        return rows.scores

    def coefficients(self, n_columns: int | None = None) -> tuple[Floats, Floats]:
        """Return outputs x columns and the intercepts, averaged over workers that never communicate."""
        both = np.zeros((self.outputs, 1 + (self.n_columns if n_columns is None else n_columns)))
        for weights in self.memory.weights:
            add_weights(self._rule, weights, bool(self._plan.averages), both)
        both /= len(self.memory.weights)
        return np.ascontiguousarray(both[:, 1:]), both[:, 0].copy()

    def start_from(self, coef: Floats, intercept: Floats, n_rows: int) -> None:
        """Begin at a model trained on `n_rows` rows. The more they were, the gentler the first steps."""
        if isinstance(self._rule, Ball):
            raise SettingsError("Only the adaptive rule can go on from a batch model.")
        values = np.vstack([intercept, coef.T]).ravel()
        self.memory = self.memory.refilled(self.snapshot(), self.memory.n_slots, has_start=True)
        for weights in self.memory.weights:
            weights.table[: values.size, WEIGHT] = weights.start[: values.size, 0] = values
            weights.clock[PRIOR_ROWS] = max(n_rows, 1)

    def widen(self, n_columns: int) -> None:
        if (n_slots := self._slots(n_columns)) > self.memory.n_slots:
            roomy = min(n_slots + self.memory.n_slots // 2, MOST_SLOTS)
            self.memory = self.memory.refilled(self.snapshot(), roomy)
        self.n_columns = max(self.n_columns, n_columns)

    def gather(self, block: Block, learns: bool = True) -> Floats:
        """Predict rows and count their loss without a step. Unless it `learns`, their gradient is dropped."""
        rows = self._prepared(block)
        _hold_open(self.memory.sums[0], learns)
        self._advance(0, rows, np.arange(rows.y.size))
        return rows.scores

    def take_gradient(self) -> Gradient:
        return state.take_gradient(self.memory.sums[0])

    def apply(self, gradients: Iterable[Gradient]) -> None:
        """Step with the sum of these and of whatever has been gathered here and not taken."""
        self._apply(gradients, self._prepared(Block(dense(np.empty((0, self.n_columns))), _NO_NUMBERS)))

    def arguments(
        self, worker: int, X: Matrix, y: Floats, importance: Floats, scores: Floats
    ) -> tuple[Any, ...]:
        """Return all arguments of `advance` for a worker but the last, which says which rows to take."""
        weights, sums = self.memory.weights[worker % len(self.memory.weights)], self.memory.sums[worker]
        scratch = np.empty((2, self.outputs))
        return self._rule, self.loss.form, self._plan, weights, sums, X, y, importance, scores, scratch

    def snapshot(self) -> dict[str, Array]:
        """Return all that has been learnt, without the slots that were never used."""
        return self.memory.packed()

    def restore(self, arrays: dict[str, Array]) -> Learner:
        """Make a new learner of the same settings and shape carry on exactly from a snapshot."""
        self.memory = self.memory.refilled(arrays, self.memory.n_slots)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Learner, (self.settings, self.n_columns, self.n_classes), self.snapshot()

    __setstate__ = restore

    def _slots(self, n_columns: int) -> int:
        if (n_columns + 1) * self.outputs > MOST_SLOTS:
            raise DataError(
                f"{n_columns:,} columns times {self.outputs:,} classes is past the limit of {MOST_SLOTS:,} "
                "weights. Hash the features to fewer columns."
            )
        return (n_columns + 1) * self.outputs

    def _total(self, place: int) -> float:
        finished = sum(weights.clock[place] for weights in self.memory.weights)
        return float(finished + sum(sums.tally[place] for sums in self.memory.sums))

    def _prepared(self, block: Block) -> _Rows:
        n_rows, n_columns = block.X.shape
        if n_columns > self.n_columns:
            self.widen(n_columns)
        scores = np.zeros((n_rows, self.outputs))
        if block.offset is not None:
            scores += block.offset.reshape(n_rows, -1)
        importance = _NO_NUMBERS if block.weight is None else frozen(block.weight, np.float64)
        return _Rows(block.X, frozen(block.y, np.float64), importance, scores)

    def _advance(self, worker: int, rows: _Rows, chosen: Array) -> None:
        X, y = rows[:2]
        arguments = self.arguments(worker, *rows)
        step = 1 + CALL_ENTRIES * y.size // ((X.values.size + 8 * y.size + 1) * self.outputs)
        for start in range(0, chosen.size or 1, step):
            if start:
                stop_if_cancelled()
            if (row := advance(*arguments, chosen[start : start + step])) >= 0:
                raise StepOverflowError(row, rows.scores)

    def _deal(self, rows: _Rows, start: int, owners: Array) -> None:
        """Run each row from `start` on its worker. Workers take turns on the threads worth waking."""
        order = start + np.argsort(owners.astype(np.uint16), kind="stable")
        ends = np.cumulative_sum(np.bincount(owners), include_initial=True).tolist()
        busy = [worker for worker in range(len(ends) - 1) if ends[worker] < ends[worker + 1]]
        entries = owners.size * rows.X.values.size // max(1, rows.y.size)
        n_threads = max(1, min(len(busy), thread_count(None), entries // THREAD_ENTRIES))

        def run(thread: int) -> None:
            for worker in busy[thread::n_threads]:
                self._advance(worker, rows, order[ends[worker] : ends[worker + 1]])

        in_parallel(run, n_threads)

    def _share_batches(self, rows: _Rows, before: Array) -> None:
        """`before` counts, for each row, the earlier rows of the block that have a label and a weight."""
        whole, start = self._size + self.settings.latency, 0
        while start < before.size:
            seen = self._gathered()
            learns = seen < self._size
            stop = int(np.searchsorted(before, before[start] + (self._size if learns else whole) - seen))
            for sums in self.memory.sums:
                _hold_open(sums, learns)
            self._deal(
                rows, start, (before[start:stop] + (seen - before[start])) // STRIPE % len(self.memory.sums)
            )
            if self._gathered() == whole:
                self._apply(map(state.take_gradient, self.memory.sums[1:]), rows)
            start = stop

    def _gathered(self) -> int:
        return int(sum(sums.tally[ROWS] for sums in self.memory.sums))

    def _apply(self, gradients: Iterable[Gradient], rows: _Rows) -> None:
        for gradient in gradients:
            if gradient.slots.size:
                self.widen(int(gradient.slots.max()) // self.outputs)
            state.add_gradient(self.memory.sums[0], gradient)
        tally = self.memory.sums[0].tally
        tally[SIZE], tally[LAG] = max(tally[ROWS], 1), 0
        self._advance(0, rows, np.arange(0))
        if not self._plan.grows:
            tally[SIZE] = self._size
        tally[LAG] = self.settings.latency


def _hold_open(sums: Sums, learns: bool) -> None:
    sums.tally[SIZE], sums.tally[LAG] = math.inf if learns else 0, math.inf
