"""A fit that leaves its weights in a folder as it goes, and starts from those that it finds there.

Weights are all that is kept. They imply dual variables, and the certificate is worked out afresh from the
data, so a checkpoint can save time but never change what is proved.
"""

import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fastlinear.base.archive import FilePath, read_archive, reporting_damage, write_archive
from fastlinear.base.arrays import Floats
from fastlinear.base.errors import SettingsError
from fastlinear.blocks.seam import Home, Lane
from fastlinear.kernels.checks import check_rows
from fastlinear.kernels.products import matmul
from fastlinear.solvers.descent import Round
from fastlinear.solvers.fit import Coefficients, Solution, fit
from fastlinear.solvers.settings import Settings

KIND, NAME = "checkpoint", "fastlinear.checkpoint"
MAY_CHANGE = "tol", "solver", "max_passes", "max_time", "n_jobs", "random_state", "verbose"
LEAST_SECONDS, RESTS = 0.5, 20  # between saves; the second counts in times that a save takes


def made_folder(name: FilePath) -> Path:
    (folder := Path(name).expanduser()).mkdir(0o700, parents=True, exist_ok=True)
    return folder


def fit_with_checkpoints(home: Home, settings: Settings, n_classes: int, folder: FilePath) -> Solution:
    with home.workspace() as workspace:
        sketch = workspace.run(_sketch, home.n_columns)
    problem = {name: _plain(value) for name, value in vars(settings).items() if name not in MAY_CHANGE}
    identity = {"settings": problem, "shape": [home.n_rows, home.n_columns, n_classes], "sketch": sketch}
    saver = _Saver(made_folder(folder) / NAME, identity)
    try:
        solution = fit(home, settings, n_classes, start=_start(saver.path, identity), on_round=saver.see)
    except KeyboardInterrupt as interrupt:
        saver.save()
        if saver.path.exists():
            interrupt.add_note(f"The fit so far is in {folder}. Run the same again to go on from there.")
        raise
    saver.latest = lambda: (solution.coef, solution.intercept)
    saver.save()
    return solution


def _plain(setting: Any) -> Any:
    if np.ndim(setting):
        return f"list {zlib.crc32(np.asarray(setting, np.float64).tobytes()):08x}"
    return setting.item() if isinstance(setting, np.generic) else setting


def _sketch(lane: Lane, n_columns: int) -> Floats:
    """Sums that any change to a row moves, but not the rows' order or their home. Stored files hold them."""
    direction, sums = np.cos(np.arange(1.0, n_columns + 2) ** 1.5)[:, None], np.zeros(2)
    for part in lane:
        block, z = part.block, np.empty((part.stop - part.start, 1))
        check_rows(block.X, part.start, part.stop, part.array("sq_norm"), block.first_row)
        matmul(block.X, part.start, part.stop, direction, z)
        angle = np.arcsinh(z[:, 0])
        for factor, column, usual in (1.3, block.y, 0.0), (1.7, block.weight, 1.0), (2.3, block.offset, 0.0):
            angle += factor * np.arcsinh(usual if column is None else column[part.rows])
        sums += np.cos(angle).sum(), np.sin(angle).sum()
    return sums


def _start(path: Path, identity: dict[str, Any]) -> Coefficients | None:
    if not path.exists():
        return None
    stored, cure = read_archive(path, KIND), "Name another folder, or delete that file to start afresh."
    with reporting_damage(path, KIND):
        then, now = stored["settings"], identity["settings"]
        differing = [name for name in then.keys() & now.keys() if then[name] != now[name]]
        same_data = stored["shape"] == identity["shape"] and np.allclose(
            stored["sketch"], identity["sketch"], rtol=0, atol=1e-12 * identity["shape"][0]
        )
        start = stored["coef"], stored["intercept"]
    for name in sorted(differing):
        raise SettingsError(
            f"The checkpoint {path} is of a fit with {name}={then[name]!r}, not {now[name]!r}. {cure}"
        )
    if not same_data:
        raise SettingsError(f"The checkpoint {path} is of other data, or of other features of it. {cure}")
    return start


class _Saver:
    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.identity, self.due = path, identity, 0.0
        self.latest: Callable[[], Coefficients] | None = None
        self.lock = threading.Lock()  # classes that are fitted apart report from several threads

    def see(self, now: Round, coefficients: Callable[[], Coefficients]) -> None:
        self.latest = coefficients
        with self.lock:
            if (began := time.monotonic()) >= self.due:
                self.save()
                self.due = began + max(LEAST_SECONDS, RESTS * (time.monotonic() - began))

    def save(self) -> None:
        if self.latest is None:
            return
        coef, intercept = self.latest()
        if np.isfinite(coef).all() and np.isfinite(intercept).all():
            write_archive(self.path, KIND, self.identity | {"coef": coef, "intercept": intercept})
