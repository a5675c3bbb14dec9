"""The LIBSVM format: `label [qid:n] index:value ... [# comment]`."""

import math

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import inline, kernel
from fastlinear.kernels.matrix import MOST_COLUMNS
from fastlinear.readers.machine import eight_bytes
from fastlinear.readers.numbers import byte, number, whole_number
from fastlinear.readers.parsing import (
    COLON,
    FINE,
    HASH,
    IGNORED,
    INDEX,
    LABEL,
    NEEDED,
    NO_LABEL,
    PADDING_BYTES,
    PAIR,
    VALUE,
    Output,
    ends_line,
    first_field,
    is_blank,
    next_line,
    past_blanks,
)

QID = int.from_bytes(b"qid:", "little")


@inline
def _ends_row(character: int) -> bool:
    return ends_line(character) or character == HASH


@inline
def _ends_field(character: int) -> bool:
    return is_blank(character) or _ends_row(character)


@kernel(exact=True)
def parse_libsvm(data: Array, line: int, row: int, labels: int, out: Output) -> tuple[int, ...]:
    """Parse lines as `parsing` describes. Indices are stored as written."""
    lines = 0
    while line < data.size - PADDING_BYTES:
        at = first = first_field(data, line)
        entry = out.indptr[row]
        label = math.nan
        while not _ends_row(byte(data, at)):
            field = at
            index, at = whole_number(data, field)
            is_pair = at > field and byte(data, at) == COLON
            if is_pair or (field == first and labels != IGNORED):
                value, at = number(data, at + 1 if is_pair else field)
                if not (math.isfinite(value) and _ends_field(byte(data, at))):
                    return VALUE if is_pair else LABEL, field, line, row, lines
                if not is_pair:
                    label = value
                elif index >= MOST_COLUMNS:
                    return INDEX, field, line, row, lines
                else:
                    out.indices[np.uint64(entry)], out.values[np.uint64(entry)] = index, value
                    entry += 1
            elif field == first or eight_bytes(data, field) & 0xFFFFFFFF == QID:
                while not _ends_field(byte(data, at)):
                    at += 1
            else:
                return PAIR, field, line, row, lines
            at = past_blanks(data, at)
        if at > first:
            if labels == NEEDED and math.isnan(label):
                return NO_LABEL, first, line, row, lines
            out.y[row], out.starts[row] = label, line
            row += 1
            out.indptr[row] = entry
        line = next_line(data, at)
        lines += 1
    return FINE, line, line, row, lines
