"""Checks on where a result is to go, made before the work that would be lost."""

import os
from pathlib import Path
from typing import Any

from fastlinear.base.archive import FilePath
from fastlinear.base.errors import SettingsError
from fastlinear.model.inputs import are_paths, files_named


def check_destination(path: FilePath, *inputs: Any, stream: bool = False) -> None:
    """Refuse a path that cannot be written or that is, under any name, one of the files in `inputs`.

    A `stream` may go to "-", which is standard output.
    """
    name, target = os.fspath(path), Path(path).expanduser()
    if name == "-" and stream:
        return
    if name == "-":
        raise SettingsError("This cannot be written to standard output. Name a file to write.")
    if target.is_dir() or name.endswith(os.sep):
        raise SettingsError(f"{name or repr(name)} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():
        return
    if not (folder := target.resolve().parent).is_dir():
        raise SettingsError(f"Cannot write {name}: there is no folder {target.parent}. Create it first.")
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise SettingsError(f"Cannot write {name}: permission is denied. Choose another place.")
    if target.exists():
        for source in (source for data in inputs if are_paths(data) for source in files_named(data)):
            if _is_standard_input(target) if source == "-" else target.samefile(source):
                raise SettingsError(
                    f"{name} is also an input, and would be overwritten. Choose another name."
                )


def check_distinct(first: FilePath, second: FilePath) -> None:
    if Path(first).resolve() == Path(second).resolve():
        raise SettingsError(f"Two results cannot both be written to {os.fspath(first)}. Choose another name.")


def _is_standard_input(target: Path) -> bool:
    return os.path.samestat(target.stat(), os.fstat(0))
