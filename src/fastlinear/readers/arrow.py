"""Arrow arrays to NumPy and back, through their buffers.

pyarrow's own conversions import pandas, which takes longer than a small fit.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pyarrow as pa

from fastlinear.base.arrays import Array

type Cells = Any  # a pyarrow.Array


def is_string(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _bits(buffer: Any, cells: Cells) -> Array:
    first, skipped = divmod(cells.offset, 8)
    packed = np.frombuffer(buffer, np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(cells), bitorder="little")[skipped:].view(np.bool_)


def present(cells: Cells) -> Array:
    """Return which cells are not null."""
    if cells.null_count in (0, len(cells)):
        return np.full(len(cells), cells.null_count == 0)
    return _bits(cells.buffers()[0], cells)


def flags(cells: Cells) -> Array:
    """Return an array of booleans, with nulls as False."""
    return _bits(cells.buffers()[1], cells) & present(cells) if len(cells) else present(cells)


def values(cells: Cells, dtype: Any) -> Array:
    """View an array of fixed-width numbers. What a null holds is undefined."""
    return np.frombuffer(cells.buffers()[1] or b"", dtype, cells.offset + len(cells))[cells.offset :]


def string_buffers(cells: Cells) -> tuple[Array, Array]:
    """Return the bytes and offsets of strings: cell i is data[offsets[i]:offsets[i + 1]]."""
    _, offsets, data = cells.buffers()
    width = np.int64 if pa.types.is_large_string(cells.type) else np.int32
    edges = np.frombuffer(offsets, width, cells.offset + len(cells) + 1)[cells.offset :]
    octets = np.frombuffer(data or b"", np.uint8)
    octets.flags.writeable = False
    return octets, edges.astype(np.int64)


def from_numpy(numbers: Array) -> Cells:
    numbers = np.ascontiguousarray(numbers)
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(numbers.dtype), numbers.size, [None, pa.py_buffer(numbers)]
    )


def from_strings(strings: Sequence[str]) -> Cells:
    joined = "".join(strings)
    sizes = map(len, strings if joined.isascii() else map(str.encode, strings))
    offsets = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(sizes, np.int64, len(strings)), out=offsets[1:])
    return from_spans(np.frombuffer(joined.encode(), np.uint8), offsets)


def from_spans(data: Array, offsets: Array) -> Cells:
    """Return the strings data[offsets[i]:offsets[i + 1]]."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), offsets.size - 1, buffers)
