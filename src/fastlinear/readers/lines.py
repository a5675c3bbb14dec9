"""Text files and pipes as chunks of whole lines."""

import io
import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple
lazy import fcntl
lazy import zlib
lazy from compression import bz2, gzip, lzma, zstd

from fastlinear.base.errors import DataError

CHUNK_BYTES = 2**20
LONGEST_LINE = 2**26
PADDING = bytes(16)  # follows every chunk, so that parsers can load eight bytes at a time
STANDARD_INPUT = "-"


class ByteRange(NamedTuple):
    """The lines of an uncompressed file that begin at or after byte `start` and before byte `stop`."""

    path: str | os.PathLike[str]
    start: int
    stop: int


type Source = str | os.PathLike[str] | ByteRange


class LineTooLongError(DataError):
    """Raised without a place: only the chunks' consumer knows how many lines came before."""


def name_of(source: Source) -> str:
    path = source.path if isinstance(source, ByteRange) else source
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def lines_before(source: Source) -> int:
    """Count the lines of a file that precede a range of it. Only messages need this."""
    if not isinstance(source, ByteRange) or not source.start:
        return 0
    return sum(chunk.count(b"\n") for chunk in chunks(ByteRange(source.path, 0, source.start)))


def byte_ranges(path: str | os.PathLike[str], count: int) -> list[Source]:
    """Split a file into `count` sources that hold each line once. A compressed file stays whole."""
    with opened(path) as file:
        if not isinstance(file, io.BufferedReader) or not file.seekable():
            return [path]
        size = file.seek(0, os.SEEK_END)
    return [ByteRange(path, size * part // count, size * (part + 1) // count) for part in range(count)]


def chunks(source: Source) -> Generator[bytes]:
    """Yield whole lines and then PADDING, about CHUNK_BYTES at a time, or as they arrive on a pipe."""
    unfinished: list[bytes | memoryview] = []
    length = 0
    for piece in _pieces(source):
        # A last carriage return may be the first half of a line ending.
        cut = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        if length + (len(piece[:cut].splitlines()[0]) if _near_limit(length) and cut else 0) > LONGEST_LINE:
            raise LineTooLongError
        if cut:
            yield b"".join([*unfinished, memoryview(piece)[:cut], PADDING])
            unfinished, length = [], 0
        unfinished.append(piece[cut:])
        length += len(piece) - cut
    if length > LONGEST_LINE:
        raise LineTooLongError
    if length:
        yield b"".join([*unfinished, b"\n", PADDING])


def _near_limit(length: int) -> bool:
    return length + CHUNK_BYTES > LONGEST_LINE


def _pieces(source: Source) -> Iterator[bytes]:
    if not isinstance(source, ByteRange):
        with opened(source) as file:
            read = file.read1 if isinstance(file, io.BufferedReader) else file.read
            while piece := read(CHUNK_BYTES):
                yield piece
        return
    with opened(source.path) as file:
        if source.start:
            file.seek(source.start - 1)
            file.readline(LONGEST_LINE + 2)
        while (left := source.stop - file.tell()) > 0 and (piece := file.read(min(left, CHUNK_BYTES))):
            yield piece
            if len(piece) == left and not piece.endswith(b"\n"):
                yield file.readline(LONGEST_LINE + 2)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Yield the bytes of a file or of standard input, unpacked, and word what goes wrong in reading them."""
    try:
        with ExitStack() as stack:
            if path == STANDARD_INPUT:
                # Python aborts at exit if a thread is still waiting inside its own buffer of standard input.
                raw: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
                file = io.BufferedReader(raw)
                stack.callback(file.detach)
                _widen_pipe(file)
            else:
                file = stack.enter_context(io.BufferedReader(io.FileIO(path)))
            codec = _codec(file.peek(10))
            yield stack.enter_context(codec.open(file)) if codec else file
    except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, lzma.LZMAError) as error:
        raise DataError(
            f"{name_of(path)} is damaged or cut short ({error}). Copy or compress it again."
        ) from None
    except OSError as error:
        raise DataError(f"Cannot read {name_of(path)}: {error.strerror or error}. Check the path.") from None


def _codec(head: bytes) -> Any:
    if head.startswith(b"\x1f\x8b"):
        return gzip
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        return zstd
    if head.startswith(b"\xfd7zXZ"):
        return lzma
    return bz2 if head.startswith(b"BZh") and head[4:10] == b"1AY&SY" else None


def _widen_pipe(file: Any) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # not a pipe
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
