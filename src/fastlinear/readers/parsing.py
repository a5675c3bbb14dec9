"""What the LIBSVM and Vowpal Wabbit parsers share: their output, their faults and the shape of a line.

A parser is a kernel, parse(data, at, row, labels, out), that fills `out` from row `row` with the
lines from byte `at`. It returns (fault, where the fault is, start of the next line unread, rows, lines
read), and Python words the message or skips the line. A line ends with LF, CRLF or CR.
"""

from typing import NamedTuple

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.compile import inline, kernel
from fastlinear.kernels.matrix import MOST_COLUMNS
from fastlinear.readers.lines import PADDING
from fastlinear.readers.machine import eight_bytes
from fastlinear.readers.numbers import byte

TAB, LINE_FEED, RETURN, SPACE, HASH, QUOTE, COLON, BAR = b"\t\n\r #':|"
BYTE_ORDER_MARK = 0xBFBBEF
PADDING_BYTES = len(PADDING)

NEEDED, OPTIONAL, IGNORED = range(3)  # what is made of labels

FINE, LABEL, NO_LABEL, PAIR, INDEX, VALUE, WEIGHT, OFFSET, HEAD, NO_BAR, TOUCHING, NAME = range(12)
FAULTS = {
    LABEL: "is not a label. A line starts with one finite number. If the file is a table, name its target "
    "column (--target)",
    NO_LABEL: "stands where the label should be. Start the line with its label",
    PAIR: "is not a feature. Write index:value, with a whole number from 0 as the index",
    INDEX: f"has an index above the limit of {MOST_COLUMNS - 1:,}. Renumber or hash the features",
    VALUE: "does not have a finite number after its colon. Correct it, or leave the feature out",
    WEIGHT: "is not an importance weight. Write a finite number, 0 or more, and start a tag with '",
    OFFSET: "is not an initial prediction. Write a finite number, and start a tag with '",
    HEAD: "is one field too many. Before the first bar come only: label, weight, initial prediction, tag",
    NO_BAR: "starts a line that has no bar. Put | before the features",
    TOUCHING: "touches the bar, which makes it a tag. Put a space after a label, or ' before a tag",
    NAME: "is not a feature. Write name or name:value, without control characters",
}


class Output(NamedTuple):
    y: Floats  # NaN where there is no label
    weight: Floats
    offset: Floats
    starts: Array  # of each row's line in the text
    indptr: Array
    indices: Array
    values: Floats
    spaces: Array  # the first byte of each entry's namespace


def output_for(n_bytes: int) -> Output:
    """Make room for any text of this size: a row or an entry takes two bytes at least."""
    size = n_bytes // 2 + 1
    kinds = np.float64, np.float64, np.float64, np.int64, np.int64, np.uint32, np.float64, np.uint8
    return Output._make(np.zeros(size, kind) for kind in kinds)


@inline
def is_blank(character: int) -> bool:
    return (character == SPACE) | (character == TAB)


@inline
def ends_line(character: int) -> bool:
    return (character == LINE_FEED) | (character == RETURN)


@inline
def past_blanks(data: Array, at: int) -> int:
    while is_blank(byte(data, at)):
        at += 1
    return at


@inline
def first_field(data: Array, at: int) -> int:
    """Skip blanks, and a byte order mark on any line, since files get joined."""
    return past_blanks(data, at + 3 if eight_bytes(data, at) & 0xFFFFFF == BYTE_ORDER_MARK else at)


@inline
def next_line(data: Array, at: int) -> int:
    while not ends_line(byte(data, at)):
        at += 1
    return at + 2 if byte(data, at) == RETURN and byte(data, at + 1) == LINE_FEED else at + 1


@kernel(exact=True)
def merge_repeats(indptr: Array, indices: Array, values: Floats, slots: Array) -> None:
    """Add up each row's entries that share a column, in place.

    `slots` is a hash table of positions, which starts at -1. Its size is a power of two, and at least twice
    the longest row. Positions before the row's first count as empty, so it is never cleared.
    """
    mask = slots.size - 1
    kept = start = 0
    for row in range(1, indptr.size):
        first, stop = kept, indptr[row]
        for entry in range(start, stop):
            column, value = indices[np.uint64(entry)], values[np.uint64(entry)]
            slot = np.int64(column) * 0x2545F4914F6CDD1D >> 32 & mask
            seen = slots[np.uint64(slot)]
            while seen >= first and indices[np.uint64(seen)] != column:
                slot = slot + 1 & mask
                seen = slots[np.uint64(slot)]
            if seen >= first:
                values[np.uint64(seen)] += value
            else:
                slots[np.uint64(slot)] = kept
                indices[np.uint64(kept)], values[np.uint64(kept)] = column, value
                kept += 1
        start, indptr[row] = stop, kept


def without_repeats(indptr: Array, indices: Array, values: Floats) -> tuple[Array, Floats]:
    """Merge repeated columns, changing the arrays in place, and return what is left of the last two."""
    indices, values = indices[: indptr[-1]], values[: indptr[-1]]
    rising = indices[1:] > indices[:-1]
    rising[indptr[(indptr > 0) & (indptr < indices.size)] - 1] = True
    if not rising.all():
        size = max(2**12, 2 << int(np.diff(indptr).max()).bit_length())
        merge_repeats(indptr, indices, values, np.full(size, -1, np.int32))
    return indices[: indptr[-1]], values[: indptr[-1]]
