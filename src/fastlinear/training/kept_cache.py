"""A cache of blocks that is kept for the next run, which uses it if the files and their reading are alike."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastlinear.base.archive import read_archive, reporting_damage, write_archive
from fastlinear.base.errors import ModelFileError, SettingsError
from fastlinear.base.release import VERSION
from fastlinear.blocks.cache import Stored, store
from fastlinear.blocks.disk import Budget, DiskHome
from fastlinear.blocks.spool import Extent, Spool
from fastlinear.model.inputs import PlainInputs, are_paths, files_named
from fastlinear.readers.parts import Stamp, unchanged
from fastlinear.training import on_disk
from fastlinear.training.loading import TrainingRows
from fastlinear.training.recipe import Recipe
lazy from fastlinear.model.table_inputs import TableInputs

KIND, INDEX, BLOCKS = "cache", "fastlinear.index", "fastlinear.blocks"
BLOCK_LEEWAY = 1.25  # without a budget, blocks follow the memory available, which is never twice the same


def load_rows(data: Any, recipe: Recipe, budget: Budget, folder: Path) -> TrainingRows:
    files = files_named(data) if are_paths(data) else []
    stamps = list(map(Stamp.of, files))
    if not stamps or any(stamp.size < 0 for stamp in stamps):
        raise SettingsError("Only files can be known again by the next run, so only they can keep a cache.")
    splitting = recipe.splitting.divides and {**vars(recipe.splitting), "cv": None}
    reading = recipe.target, recipe.task, recipe.features, recipe.reading, splitting
    # A file that is moved or unpacked over another can have its size and date, but not its time of change.
    changes = [Path(name).stat().st_ctime_ns for name in files]
    origin = json.dumps([VERSION, stamps, changes, reading], default=_spelt_out)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileNotFoundError, ModelFileError):  # it can always be made again
        index = read_archive(folder / INDEX, KIND)
        with reporting_damage(folder / INDEX, KIND):
            if index["origin"] == origin and index["block_bytes"] <= BLOCK_LEEWAY * budget.block_bytes:
                return _opened(index, folder, budget)
    with unchanged(files):
        rows = on_disk.load_rows(data, recipe, budget)
    _keep(rows, origin, folder)
    return rows  # not what is in the folder by now, which another run may have put there


def _spelt_out(option: Any) -> Any:
    """The repr of an array, or of a frame's columns, leaves out the middle."""
    if is_dataclass(option):
        return [type(option).__name__, vars(option)]
    if isinstance(option, Mapping):
        return list(option.items())
    return option.tolist() if hasattr(option, "tolist") else repr(option)


def _keep(rows: TrainingRows, origin: str, folder: Path) -> None:
    """The index comes last. So the blocks need no draft, which a killed run would leave for ever."""
    assert isinstance(rows.home, DiskHome)
    for name in INDEX, BLOCKS:
        (folder / name).unlink(missing_ok=True)
    with open(folder / BLOCKS, "xb", buffering=0, opener=partial(os.open, mode=0o600)) as file:
        try:
            spool = Spool(folder, file)
            spool.write(token := np.frombuffer(os.urandom(16), np.uint8))  # ties the two files together
            blocks = [store(spool, stored.mapped()) for stored in rows.home.blocks]
            os.fsync(file.fileno())
        except BaseException:
            (folder / BLOCKS).unlink(missing_ok=True)
            raise

    def described(extents: list[Any]) -> list[Any]:
        return [extent and [extent.start, extent.dtype.str, extent.shape] for extent in extents]

    content = {
        "origin": origin,
        "block_bytes": rows.home.budget.block_bytes,
        "token": token,
        "size": spool.size,
        "blocks": [[described(matrix), described(columns), *rest] for matrix, columns, *rest in blocks],
        "kind": rows.inputs.kind,
        "inputs": rows.inputs.document(),
        "classes": None if rows.classes is None else rows.classes.tolist(),
        **{name: getattr(rows, name) for name in ("held", "keys", "notes")},
    }
    write_archive(folder / INDEX, KIND, content, private=True)


def _opened(index: dict[str, Any], folder: Path, budget: Budget) -> TrainingRows:
    spool = Spool(folder, file := (folder / BLOCKS).open("rb", buffering=0))
    if file.read(16) != index["token"].tobytes() or file.seek(0, os.SEEK_END) != index["size"]:
        raise ValueError("its blocks are not those of its index")

    def extents(described: list[Any]) -> list[Any]:
        return [item and Extent(spool, item[0], _numeric(item[1]), tuple(item[2])) for item in described]

    blocks = [
        Stored(extents(X), extents(rest), tuple(shape), first) for X, rest, shape, first in index["blocks"]
    ]
    inputs = (TableInputs if index["kind"] == "table" else PlainInputs).from_document(index["inputs"])
    classes = (labels := index["classes"]) and np.array(
        labels, object if isinstance(labels[0], str) else None
    )
    return TrainingRows(
        inputs, classes, DiskHome(blocks, budget), index["held"], index["keys"], index["notes"]
    )


def _numeric(code: str) -> np.dtype:
    if (dtype := np.dtype(code)).kind not in "fiu":
        raise ValueError(f"{code} is no type of number")
    return dtype
