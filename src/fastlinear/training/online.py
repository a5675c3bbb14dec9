"""One run of an online learner over files or a pipe: where it starts, what it saves, and how it resumes."""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field, fields
from itertools import chain
from pathlib import Path
from typing import Any

from fastlinear.base.archive import reporting_damage
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.base.wording import counted
from fastlinear.blocks.rows import rows_of
from fastlinear.kernels.matrix import Csr
from fastlinear.model import file
from fastlinear.model.inputs import files_named
from fastlinear.model.model import Model
from fastlinear.online.labels import OrderWatch
from fastlinear.online.learner import OVERFLOW, Learner, StepOverflowError
from fastlinear.online.settings import LOSS_PARAMETERS, OnlineSettings
from fastlinear.problem.losses import named_loss
from fastlinear.problem.objective import mean_response
from fastlinear.training.live_predictions import LivePredictions
from fastlinear.training.streams import Piece, TextStream
lazy from fastlinear.training.table_stream import TableStream

SETTINGS = frozenset(setting.name for setting in fields(OnlineSettings))
OPENING_ROWS = 1000  # by which the input of an unfinished run is known again


@dataclass
class Place:
    """How far a run has come in its input."""

    rows: int = 0
    opening: int = 0  # a checksum of the first OPENING_ROWS of those
    finished: bool = False
    streams: Any = None  # on a cluster: the files, and the rows that each worker has taken

    def advance(self, piece: Piece) -> None:
        for row in range(min(piece.block.y.size, OPENING_ROWS - self.rows)):
            X = piece.block.X
            entries = slice(X.indptr[row], X.indptr[row + 1]) if isinstance(X, Csr) else row
            for part in (
                piece.block.y[row],
                X.values[entries],
                *([X.indices[entries]] if isinstance(X, Csr) else []),
            ):
                self.opening = zlib.crc32(part.tobytes(), self.opening)
        self.rows += piece.block.y.size


def _spelt(labels: Any) -> set[Any]:
    """Make labels that were typed comparable with a model's."""
    try:
        return {float(str(label)) for label in labels}
    except ValueError:
        return {str(label).casefold() for label in labels}


@dataclass
class OnlineRun:
    """Learns from `data` and saves to `output`: at the end, now and then, and whenever it has to stop.

    `options` holds only what the user gave: settings, and how to read the data. `undisturbed` holds back
    interrupts while the learner changes.
    """

    data: Sequence[str]
    output: str
    options: Mapping[str, Any]
    resume: str | None = None
    predictions: str | None = None
    classes: Sequence[str] = ()
    skip_bad_lines: bool = False
    skip_rows: int | None = None
    checkpoint_seconds: float = 60.0
    n_jobs: int | None = None
    tell: Callable[[str], None] = print
    on_progress: Callable[[Learner], None] = lambda learner: None
    undisturbed: Callable[[], AbstractContextManager[Any]] = nullcontext
    n_new: int = field(default=0, init=False)  # rows predicted in this run
    n_saved: int = field(default=0, init=False)  # of those

    def run(self) -> None:
        files = files_named(list(self.data))
        self.repeatable = all(name != "-" and Path(name).is_file() for name in files)
        earlier = self._open(files)
        self.place, self.saved_at, self.whole = Place(), time.monotonic(), True
        with ExitStack() as stack:
            pieces: Iterator[Piece] = stack.enter_context(closing(self.stream.pieces(self._tick)))
            pieces, n_done = self._rows_done(pieces, earlier)
            self.writer = None
            if self.predictions:
                writer = LivePredictions(self.predictions, earlier.get("predictions") if n_done else None)
                self.writer = stack.enter_context(closing(writer))
            stack.callback(self._save_if_new)
            for piece in pieces:
                self._take(piece, n_done)
                self._tick()
            if not self.place.rows:
                raise DataError(f"There are no rows in {', '.join(files)}. Check the input.")
            if self.place.rows < n_done:
                raise DataError(
                    f"The input has {counted(self.place.rows, 'row')}, but {n_done:,} were to be skipped. "
                    "Check the input, or say how many with --skip-rows."
                )
            if not self.learner.n_rows and not self.resume:
                raise DataError("No row has a label and a weight, so nothing was learnt. Check the input.")
            self.learner.warn_if_untaught()
            self.place.finished = True
            self._save()

    def summary(self) -> dict[str, Any]:
        return {
            "rows": self.learner.n_rows,
            "progressive_loss": self.learner.progressive_loss,
            "loss": self.learner.loss.name,
            "new_rows": self.n_new,
            "skipped": self.stream.skipped()[0],
        }

    def _open(self, files: list[str]) -> dict[str, Any]:
        """Make the stream and the learner, and return what an earlier online run left."""
        model = file.load(self.resume) if self.resume else None
        earlier = (model and model.learner_state) or {}
        settings = self._settings(model, earlier)
        loss = named_loss(settings.loss, **settings.loss_parameters)
        if self.classes and not loss.classifies:
            raise SettingsError(f"The {loss.name} loss predicts numbers. Leave out --classes.")
        if model and self.classes and _spelt(self.classes) != _spelt(model.classes):
            raise SettingsError(f"{self.resume} has other classes. Leave out --classes.")
        reading = {name: value for name, value in self.options.items() if name not in SETTINGS}
        is_table = model.inputs.kind == "table" if model else "target" in reading
        self.stream: Any = (TableStream if is_table else TextStream)(
            loss,
            self.skip_bad_lines,
            model.classes if model else None,
            earlier.get("classes_are_open", False),
        )
        known: Any = model and model.inputs
        self.stream.open(files, known, self.classes, self.n_jobs, reading)
        n_classes = 0 if self.stream.classes is None else len(self.stream.classes)
        self.learner = Learner(
            settings, (model.inputs if model else self.stream.inputs(0)).n_features, n_classes
        )
        self.order = OrderWatch(n_classes)
        if model and earlier:
            with reporting_damage(str(self.resume), file.KIND):
                self.learner.restore(earlier["arrays"])
        elif model:
            self.learner.start_from(model.coef, model.intercept, model.rows)
        self.prior_rows = model.rows - self.learner.n_rows if model else 0
        return earlier

    def _settings(self, model: Model | None, earlier: dict[str, Any]) -> OnlineSettings:
        given = {name: value for name, value in self.options.items() if name in SETTINGS}
        if model is None:
            return OnlineSettings(**given)
        fixed: dict[str, Any] = {"loss": model.loss}
        fixed |= {name: value for name, value in model.loss_parameters.items() if name in LOSS_PARAMETERS}
        with reporting_damage(str(self.resume), file.KIND):
            if earlier:
                fixed = vars(OnlineSettings.from_document(earlier["settings"]))
        for name, value in given.items():
            if fixed.get(name, value) != value:
                raise SettingsError(
                    f"{self.resume} has {name}={fixed[name]!r}, which cannot change to {value!r} when it is "
                    "resumed. Leave the option out."
                )
        return OnlineSettings(**{"fit_intercept": model.settings.get("fit_intercept", True)} | given | fixed)

    def _rows_done(self, pieces: Iterator[Piece], earlier: dict[str, Any]) -> tuple[Iterator[Piece], int]:
        """Return the pieces, and how many of their rows a run that was cut short has already taken."""
        if self.skip_rows is not None or not earlier:
            return pieces, self.skip_rows or 0
        with reporting_damage(str(self.resume), file.KIND):
            before = Place(**earlier["place"])
        if before.finished:
            return pieces, 0
        if before.streams:  # its workers took rows from all over the files, so there are none to skip
            raise SettingsError(
                f"{self.resume} stopped partway through its files on a cluster. Go on with --cluster, "
                "or pass --skip-rows 0 to take every row as new."
            )
        seen, head, wanted = Place(), [], min(before.rows, OPENING_ROWS)
        while self.repeatable and seen.rows < wanted and (piece := next(pieces, None)):
            head.append(piece)
            count = min(piece.block.y.size, wanted - seen.rows)
            seen.advance(piece._replace(block=rows_of(piece.block, 0, count)))
        if (seen.rows, seen.opening) == (wanted, before.opening):
            self.tell(
                f"Going on after the {counted(before.rows, 'row')} that the last run took from this input."
            )
            return chain(head, pieces), before.rows
        self.tell(
            f"Every row is taken as new. If the last run's input is replayed, pass --skip-rows {before.rows}."
        )
        return chain(head, pieces), 0

    def _take(self, piece: Piece, n_done: int) -> None:
        stop = piece.block.y.size
        start = min(max(n_done - self.place.rows, 0), stop)
        if start == stop:
            self.place.advance(piece)
            return
        block = rows_of(piece.block, start, stop) if start else piece.block
        with self.undisturbed():
            self.learner.widen(block.X.shape[1])  # if memory runs out here, what was learnt is still whole
            self.whole = False
            complaint = ""
            try:
                scores = self.learner.learn(block)
            except StepOverflowError as error:
                stop, scores = start + error.row, error.scores[: error.row]
                complaint = f"{piece.place(stop)}: {OVERFLOW}"
                # Other workers may have gone further, and then no row is the place to go on from.
                if len(self.learner.memory.sums) > 1:
                    raise DataError(complaint) from None
            self.place.advance(piece._replace(block=rows_of(piece.block, 0, stop)) if complaint else piece)
            # A model that is ahead of its predictions file would leave a gap in it when it is resumed.
            self.n_new, self.whole = self.n_new + stop - start, self.predictions in (None, "-")
            if self.writer:
                tags = piece.tags()[start:stop] if piece.tags else []
                self.writer.write(mean_response(self.learner.loss, scores), tags)
            self.whole = True
        if complaint:
            raise DataError(complaint)
        self.order.see(block.y)

    def _tick(self) -> None:
        self.on_progress(self.learner)
        if time.monotonic() - self.saved_at >= self.checkpoint_seconds:
            self._save_if_new()

    def _save_if_new(self) -> None:
        if self.n_new > self.n_saved and self.whole and self.learner.n_rows:
            self._save()

    def _save(self) -> None:
        learner = self.learner
        with self.undisturbed():
            settings = learner.settings.document()
            state = {
                "settings": settings,
                "arrays": learner.snapshot(),
                "classes_are_open": self.stream.classes_are_open,
                "place": vars(self.place),
                "predictions": self.writer and self.writer.position(),
            }
            Model(
                self.stream.inputs(learner.n_columns),
                *learner.coefficients(),
                learner.loss.name,
                learner.loss.parameters,
                self.stream.classes,
                self.prior_rows + learner.n_rows,
                settings,
                learner_state=state,
            ).save(self.output)
            self.n_saved, self.saved_at = self.n_new, time.monotonic()
