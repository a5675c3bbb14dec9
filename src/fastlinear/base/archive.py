"""Files that are replaced whole or not at all, and the zip that models and checkpoints are kept in.

An archive holds `document.json` and a `.npy` file for each array, each with zip's CRC-32. It holds no
pickle, so reading one never runs code. docs/model-format.md gives the layout.
"""

import io
import json
import math
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.base.errors import ModelFileError

FORMAT_VERSION = 1
DOCUMENT = "document.json"
# We never compress, but another tool may have repacked the file. These stop a zip bomb.
MOST_INFLATION, INFLATION_ALLOWANCE = 100, 2**26
MOST_DOCUMENT_BYTES = 2**28

type FilePath = str | os.PathLike[str]
type Place = tuple[str | int, ...]  # the keys and positions that lead to a value in a document


class _Stream(io.FileIO):
    """A pipe or device. Some, such as /dev/null, only pretend to have a position."""

    def tell(self) -> int:
        raise io.UnsupportedOperation("a stream has no position")


@contextmanager
def atomic_write(path: FilePath, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block ends without an error.

    A link is followed, and an earlier file's permissions are kept. A pipe or device is written directly.
    """
    if (given := Path(path).expanduser()).exists() and not given.is_file():
        with _blaming(path, given), io.BufferedWriter(_Stream(given, "w")) as file:
            yield file
        return
    target = given.resolve()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    with _blaming(path, draft):
        try:
            with draft.open("xb") as file:
                with suppress(OSError):
                    shutil.copymode(target, draft)
                if private:
                    draft.chmod(0o600)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def _blaming(path: FilePath, written: Path) -> Iterator[None]:
    """Make a failed write name the file that the user asked for, not our draft."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, written, str(written)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def write_archive(path: FilePath, kind: str, content: Mapping[str, Any], private: bool = False) -> None:
    """Save `content`, a tree of JSON values with NumPy arrays anywhere in it. Tuples come back as lists.

    `kind` is what the file is, such as "model" or "checkpoint".
    """
    arrays: dict[Place, Array] = {}
    plain = _without_arrays(content, (), arrays)
    places = {"/".join(quote(str(step), safe="") for step in place) + ".npy": place for place in arrays}
    document = {"format": f"fastlinear {kind}", "format_version": FORMAT_VERSION, "arrays": places}
    text = json.dumps(document | {"content": plain}, allow_nan=False).encode()
    if len(text) > MOST_DOCUMENT_BYTES:
        raise ModelFileError(f"The {kind}'s names take over 256 MB, too much to save. Use fewer features.")
    with atomic_write(path, private) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for name, place in places.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, arrays[place], (1, 0), allow_pickle=False)


def _without_arrays(value: Any, place: Place, arrays: dict[Place, Array]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray) or (isinstance(value, float) and not math.isfinite(value)):
        arrays[place] = np.asarray(value, order="C")  # JSON has no infinity, so that goes here too
        return None
    if isinstance(value, Mapping):
        return {str(key): _without_arrays(item, (*place, str(key)), arrays) for key, item in value.items()}
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {str, int}:
        return [_without_arrays(item, (*place, index), arrays) for index, item in enumerate(value)]
    return value


def read_archive(path: FilePath, kind: str) -> dict[str, Any]:
    """Return what `write_archive` was given. A foreign, damaged or newer file raises ModelFileError."""
    foreign = ModelFileError(f"{os.fspath(path)} is not a fastlinear {kind}. Check the file's name.")
    with Path(path).expanduser().open("rb") as file:
        if not b"PK".startswith(file.read(2)):
            raise foreign
        with reporting_damage(path, kind), zipfile.ZipFile(file) as archive:
            if DOCUMENT not in archive.namelist():
                raise foreign
            _check_sizes(archive, os.fstat(file.fileno()).st_size)
            document = json.loads(archive.read(DOCUMENT))
            if document["format"] != f"fastlinear {kind}":
                raise foreign
            if (version := document["format_version"]) > FORMAT_VERSION:
                raise ModelFileError(
                    f"{os.fspath(path)} was written by a newer fastlinear, in format {version}; "
                    f"this release reads up to format {FORMAT_VERSION}. Upgrade fastlinear."
                )
            for name, (*steps, last) in document["arrays"].items():
                holder = document["content"]
                for step in steps:
                    holder = holder[step]
                array = _read_array(archive, name)
                holder[last] = array if array.ndim else array.item()
            return dict(document["content"])


@contextmanager
def reporting_damage(path: FilePath, kind: str, but: type[Exception] = ModelFileError) -> Iterator[None]:
    """Turn any failure to make sense of a file's contents into one plain error."""
    try:
        yield
    except ModelFileError, MemoryError, ImportError, but:
        raise
    except Exception as error:
        cause = "it is cut short" if "not a zip" in str(error) else f"{type(error).__name__}: {error}"
        raise ModelFileError(
            f"{os.fspath(path)} is damaged ({cause}). Restore the {kind} from a copy, or train again."
        ) from error


def _check_sizes(archive: zipfile.ZipFile, file_bytes: int) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    too_large = unpacked > MOST_INFLATION * file_bytes + INFLATION_ALLOWANCE
    if too_large or archive.getinfo(DOCUMENT).file_size > MOST_DOCUMENT_BYTES:
        raise ValueError(f"{file_bytes:,} bytes claim to unpack to {unpacked:,}")
    if any(
        member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        for member in archive.infolist()
    ):
        raise ValueError("it is packed by an unknown method")


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # An exact match also makes the read reach the member's end, where its checksum is tested.
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - member.tell():
            raise ValueError(f"{name} does not hold the {shape} values that it declares")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
