"""One run of an online learner over files that a cluster's workers read, each a part of its own."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.cluster import connected
from fastlinear.blocks.seam import Block
from fastlinear.model.inputs import files_named
from fastlinear.online.cluster import Streams
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.parts import file_shares, shared_files, text_parts, unchanged
from fastlinear.training.online import OnlineRun, Place
from fastlinear.training.streams import Stream, TextStream
lazy from fastlinear.readers.tables import open_table


@dataclass(frozen=True)
class _Feed:
    blank: Any  # a stream that is not open
    inputs: Any
    parts: list[Any]

    def __call__(self) -> Iterator[Block]:
        for part in self.parts:
            stream = replace(self.blank)
            if isinstance(stream, TextStream):
                part[0].check_here()
                stream.open([part[1]], self.inputs, (), 1, {})
            else:
                stream.open(part.opened(), self.inputs, (), 1, {})
            with closing(stream.pieces(lambda: None)) as pieces:
                for piece in pieces:
                    yield piece.block


@dataclass
class ClusterRun(OnlineRun):
    client: Any = None

    def run(self) -> None:
        if self.predictions or self.skip_bad_lines or self.skip_rows is not None:
            raise SettingsError(
                "--predictions, --skip-bad-lines and --skip-rows follow one stream in order, and a cluster "
                "has several. Leave them out."
            )
        files = files_named(list(self.data))
        stamps = list(map(list, shared_files(files)))
        with connected(self.client, self.options.get("n_workers", self.n_jobs)) as cluster:
            if not self.resume:
                self.options = {"n_workers": len(cluster.workers())} | dict(self.options)
            before = self._open(files).get("place", {})
            self.streams = Streams(cluster, self.learner, self._feeds(files), on_step=self._stepped)
            self.streams.undisturbed = self.undisturbed
            cut_short = before.get("streams") and not before["finished"]
            if cut_short and before["streams"]["files"] == stamps:
                self.tell("Going on from where each worker stood in these files.")
                self.streams.positions = before["streams"]["positions"]
            elif before and not before["finished"]:
                self.tell("Every row is taken as new: the last run had other files, or was not on a cluster.")
            self.place, self.saved_at = Place(streams={"files": stamps}), time.monotonic()
            self.writer, self.whole, self.n_before = None, True, sum(self.streams.positions)
            try:
                with unchanged(files):
                    self.streams.run()
            except KeyboardInterrupt:
                self._save_if_new()
                raise
            if not self.learner.n_rows and not self.resume:
                raise DataError(f"There are no labelled rows in {', '.join(files)}. Check the input.")
            self.place.finished = True
            self._save()

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"latency": self.streams.latency, "batch_size": self.streams.batch_size}

    def _feeds(self, files: list[str]) -> list[_Feed]:
        stream: Stream = self.stream
        count, inputs = self.learner.settings.n_workers, stream.inputs(self.learner.n_columns)
        parts: list[Any]
        if isinstance(stream, TextStream):
            with closing(stream.pieces(lambda: None)) as pieces:
                while stream.classes_are_open and next(pieces, None):  # all must agree on 0 or -1
                    pass
            parts = text_parts(files, count)
        else:
            reading = {name: value for name, value in self.options.items() if name in vars(ReadOptions())}
            expect = [*self.stream.featuriser.inputs, self.stream.featuriser.target.column]
            parts = file_shares(open_table(files, ReadOptions(**reading), expect=expect), files, count)
        blank = type(stream)(stream.loss, False, stream.classes)
        return [_Feed(blank, inputs, parts[first::count]) for first in range(count)]

    def _stepped(self) -> None:
        self.n_new = sum(self.streams.positions) - self.n_before
        self._tick()

    def _save(self) -> None:
        self.place.rows = sum(self.streams.positions)
        self.place.streams["positions"] = self.streams.positions
        super()._save()
