"""A file of arrays that are mapped into memory only while they are used."""

import errno
import mmap
import os
import pickle
import tempfile
import threading
import weakref
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastlinear.base.arrays import Array

ALIGNMENT = 64
READ_AHEAD_BYTES = 2**20  # Linux ignores the rest of a longer request
LARGE_FILES = "/var/tmp"  # /tmp is often held in memory


def scratch_folder() -> str:
    chosen = "TMPDIR" in os.environ or not os.access(LARGE_FILES, os.W_OK)
    return tempfile.gettempdir() if chosen else LARGE_FILES


class Extent(NamedTuple):
    spool: Spool
    start: int
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def n_bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def mapped(self, writable: bool = False) -> Array:
        """The array. A page is read when it is touched, and counts as memory until the array is dropped."""
        if not self.n_bytes:
            return np.frombuffer(bytearray() if writable else b"", self.dtype).reshape(self.shape)
        lead = self.start % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(
            self.spool.file.fileno(),
            lead + self.n_bytes,
            access=mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ,
            offset=self.start - lead,
            trackfd=False,
        )
        return np.ndarray(self.shape, self.dtype, pages, lead)

    def read_ahead(self) -> None:
        """Have the system start to fetch the array, without waiting for it."""
        if hasattr(os, "posix_fadvise"):
            for start in range(self.start, self.start + self.n_bytes, READ_AHEAD_BYTES):
                os.posix_fadvise(self.spool.file.fileno(), start, READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)


class Pickled(NamedTuple):
    """An object whose arrays come back mapped. It never outlives the process that wrote it."""

    head: Extent
    buffers: list[Extent]

    def load(self) -> Any:
        return pickle.loads(self.head.mapped(), buffers=[buffer.mapped() for buffer in self.buffers])


class Spool:
    """Unless it is given one, its file has no name: no other user can open it, and no crash leaves it."""

    def __init__(self, folder: Path | None = None, file: BinaryIO | None = None) -> None:
        self.folder, self.setting = str(folder or scratch_folder()), "cache" if folder else "TMPDIR"
        self.file = file or tempfile.TemporaryFile(buffering=0, prefix="fastlinear-", dir=self.folder)  # noqa: SIM115
        self.size, self.lock = 0, threading.Lock()
        weakref.finalize(self, self.file.close)

    def write(self, array: Array) -> Extent:
        octets = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with self.lock:
            start = self.file.seek(self.size + -self.size % ALIGNMENT)
            self.size = start + len(octets)
            try:
                while octets:
                    octets = octets[self.file.write(octets) :]
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                raise OSError(
                    error.errno,
                    f"{self.folder} has no room for the cache of blocks ({error.strerror}, after "
                    f"{start / 1e6:,.0f} MB). Free some space, or set {self.setting} to a larger disk.",
                ) from None
        return Extent(self, start, array.dtype, array.shape)

    def pickle(self, value: Any) -> Pickled:
        buffers: list[Extent] = []

        def set_aside(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < mmap.PAGESIZE):
                buffers.append(self.write(np.frombuffer(buffer.raw(), np.uint8)))
            return small

        head = pickle.dumps(value, 5, buffer_callback=set_aside)
        return Pickled(self.write(np.frombuffer(head, np.uint8)), buffers)
