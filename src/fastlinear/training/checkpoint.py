"""A fit that leaves its weights in a folder as it goes, and starts from those that it finds there.

Weights imply dual variables, and the certificate is worked out afresh from the data, so a checkpoint can save
time but never change what is proved. Cross-validation also keeps the held-out losses that it has found.
"""

import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fastlinear.base.archive import FilePath, read_archive, reporting_damage, write_archive
from fastlinear.base.arrays import Floats
from fastlinear.base.errors import SettingsError
from fastlinear.blocks.seam import Home, Lane
from fastlinear.kernels.checks import check_rows
from fastlinear.kernels.products import matmul
from fastlinear.selection.grid import Penalty
from fastlinear.solvers.descent import Round
from fastlinear.solvers.fit import Coefficients, Solution, fit
from fastlinear.solvers.settings import Settings

KIND, NAME = "checkpoint", "fastlinear.checkpoint"
MAY_CHANGE = "tol", "solver", "max_passes", "max_time", "n_jobs", "random_state", "verbose"
LEAST_SECONDS, RESTS = 0.5, 20  # between saves; the second counts in times that a save takes


def made_folder(name: FilePath) -> Path:
    (folder := Path(name).expanduser()).mkdir(0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def checkpointed(
    home: Home, settings: Settings, n_classes: int, folder: FilePath, search: Mapping[str, Any]
) -> Iterator[Checkpoint]:
    """`search` has `cv`, and with it the candidate penalties."""
    checkpoint = Checkpoint(home, settings, n_classes, made_folder(folder) / NAME, search)
    try:
        yield checkpoint
    except KeyboardInterrupt as interrupt:
        checkpoint.save()
        if checkpoint.path.exists():
            interrupt.add_note(f"The fit so far is in {folder}. Run the same again to go on from there.")
        raise


def _plain(setting: Any) -> Any:
    if np.ndim(setting):
        return f"list {zlib.crc32(np.asarray(setting, np.float64).tobytes()):08x}"
    return setting.item() if isinstance(setting, np.generic) else setting


def _sketch(lane: Lane, n_columns: int) -> Floats:
    """Sums that any change to a row moves, but not the rows' order or their home. Stored files hold them.

    The last two are also moved by the rows' folds.
    """
    direction, sums = np.cos(np.arange(1.0, n_columns + 2) ** 1.5)[:, None], np.zeros(4)
    for part in lane:
        block, z = part.block, np.empty((part.stop - part.start, 1))
        check_rows(block.X, part.start, part.stop, part.array("sq_norm"), block.first_row)
        matmul(block.X, part.start, part.stop, direction, z)
        angle = np.arcsinh(z[:, 0])
        for factor, column, usual in (1.3, block.y, 0.0), (1.7, block.weight, 1.0), (2.3, block.offset, 0.0):
            angle += factor * np.arcsinh(usual if column is None else column[part.rows])
        dealt = angle if block.fold is None else angle + block.fold[part.rows]
        sums += np.cos(angle).sum(), np.sin(angle).sum(), np.cos(dealt).sum(), np.sin(dealt).sum()
    return sums


def _key(penalty: Penalty, fold: int) -> str:
    return f"{penalty[0]:.9g} {penalty[1]:.9g} {fold}"  # a grid's last digits depend on the order of a sum


class Checkpoint:
    def __init__(
        self, home: Home, settings: Settings, n_classes: int, path: Path, search: Mapping[str, Any]
    ) -> None:
        self.home, self.n_classes, self.path, self.due = home, n_classes, path, 0.0
        with home.workspace() as workspace:
            sums = workspace.run(_sketch, home.n_columns)
        chosen = vars(settings) | dict(search)
        self.identity: dict[str, Any] = {
            "settings": {name: _plain(value) for name, value in chosen.items() if name not in MAY_CHANGE},
            "shape": [home.n_rows, home.n_columns, n_classes],
            "sketch": sums[:2],
            "folds": sums[2:],
            "tol": settings.tol,
        }
        self.losses: dict[str, float] = {}  # held out, in cross-validation
        self.latest: Callable[[], Coefficients] | None = None
        self.lock = threading.Lock()  # classes that are fitted apart report from several threads
        if path.exists():
            self._resume(read_archive(path, KIND))

    def _resume(self, stored: dict[str, Any]) -> None:
        def alike(sums: str) -> bool:
            return np.allclose(stored[sums], self.identity[sums], rtol=0, atol=1e-12 * self.home.n_rows)

        path, cure = self.path, "Name another folder, or delete that file to start afresh."
        with reporting_damage(path, KIND, but=SettingsError):
            then, now = stored["settings"], self.identity["settings"]
            for name in sorted(then.keys() & now.keys()):
                if then[name] != now[name]:
                    raise SettingsError(
                        f"The checkpoint {path} is of a fit with {name}={then[name]!r}, not {now[name]!r}. "
                        + cure
                    )
            if stored["shape"] != self.identity["shape"] or not alike("sketch"):
                raise SettingsError(
                    f"The checkpoint {path} is of other data, or of other features of it. {cure}"
                )
            if stored["coef"] is not None:
                start = stored["coef"], stored["intercept"]
                self.latest = lambda: start
            if alike("folds") and stored["tol"] <= self.identity["tol"]:
                self.losses = {key: float(loss) for key, loss in stored["losses"].items()}

    def recall(self, penalty: Penalty, fold: int) -> float | None:
        return self.losses.get(_key(penalty, fold))

    def record(self, penalty: Penalty, losses: dict[int, float]) -> None:
        self.losses |= {_key(penalty, fold): loss for fold, loss in losses.items()}
        self._save_if_due()

    def fit(self, settings: Settings, start: Coefficients | None = None) -> Solution:
        """Fit all rows, from `start` if there are no saved weights."""
        start = self.latest() if self.latest else start
        solution = fit(self.home, settings, self.n_classes, start=start, on_round=self._see)
        self.latest = lambda: (solution.coef, solution.intercept)
        self.save()
        return solution

    def _see(self, now: Round, coefficients: Callable[[], Coefficients]) -> None:
        self.latest = coefficients
        self._save_if_due()

    def _save_if_due(self) -> None:
        with self.lock:
            if (began := time.monotonic()) >= self.due:
                self.save()
                self.due = began + max(LEAST_SECONDS, RESTS * (time.monotonic() - began))

    def save(self) -> None:
        weights = self.latest() if self.latest else ()
        if (weights or self.losses) and all(np.isfinite(array).all() for array in weights):
            coef, intercept = weights or (None, None)
            progress = {"coef": coef, "intercept": intercept, "losses": self.losses}
            write_archive(self.path, KIND, self.identity | progress, private=True)
