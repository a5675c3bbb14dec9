"""Vowpal Wabbit's text format: `[label [weight [initial prediction]]] ['tag]|namespace[:scale] name[:value]`.

A feature's hash is the MurmurHash3 of its name, seeded with that of its namespace (0 for none). A name that
is a whole number is added to the seed instead. Stored models depend on this.
"""

import math

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.kernels.compile import inline, kernel
from fastlinear.kernels.hashing import LOW_BITS, hash_pair, murmur3
from fastlinear.readers.machine import eight_bytes, trailing_zeros, wrapping_add
from fastlinear.readers.numbers import byte, digits, number, whole_number
from fastlinear.readers.parsing import (
    BAR,
    COLON,
    FINE,
    HASH,
    HEAD,
    IGNORED,
    LABEL,
    NAME,
    NO_BAR,
    OFFSET,
    PADDING_BYTES,
    QUOTE,
    SPACE,
    TOUCHING,
    VALUE,
    WEIGHT,
    Output,
    ends_line,
    first_field,
    is_blank,
    next_line,
    past_blanks,
)

ONES = 0x0101010101010101
HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


@inline
def _ends_field(character: int) -> bool:
    return is_blank(character) or ends_line(character) or character == BAR


@inline
def _name_end(data: Array, at: int) -> int:
    """Find the next colon, bar, space or control character, eight bytes at a time."""
    while True:
        word = eight_bytes(data, at)
        # Each subtraction borrows at a byte that matches. Bytes above the first match do not matter.
        found = wrapping_add(word, -ONES * (SPACE + 1))
        found |= wrapping_add(word ^ ONES * COLON, -ONES) | wrapping_add(word ^ ONES * BAR, -ONES)
        count = trailing_zeros(found & ~word & HIGH_BITS) >> 3
        at += count
        if count < 8:
            return at


@kernel(exact=True)
def parse_vw(data: Array, line: int, row: int, labels: int, out: Output) -> tuple[int, ...]:
    """Parse lines as `parsing` describes. Indices are whole 32-bit hashes."""
    lines = 0
    while line < data.size - PADDING_BYTES:
        at = first = first_field(data, line)
        if not ends_line(byte(data, at)) and byte(data, at) != HASH:
            bar = at
            while byte(data, bar) != BAR:
                if ends_line(byte(data, bar)):
                    return NO_BAR, first, line, row, lines
                bar += 1
            out.y[row], out.weight[row], out.offset[row], out.starts[row] = math.nan, 1.0, 0.0, line
            place = 0
            while at < bar and byte(data, at) != QUOTE:
                field = at
                value, stop = number(data, field)
                while not _ends_field(byte(data, at)):
                    at += 1
                good = stop == at and math.isfinite(value)
                if at == bar:  # a tag
                    if good and field == line and labels != IGNORED:
                        return TOUCHING, field, line, row, lines
                elif place == 0:
                    if not good and labels != IGNORED:
                        return LABEL, field, line, row, lines
                    out.y[row] = value if good else math.nan
                elif place > 2 or not good or (place == 1 and value < 0):
                    return WEIGHT if place == 1 else OFFSET if place == 2 else HEAD, field, line, row, lines
                elif place == 1:
                    out.weight[row] = value
                else:
                    out.offset[row] = value
                place += 1
                at = past_blanks(data, at)

            at, entry = bar, out.indptr[row]
            seed, scale, space = 0, 1.0, SPACE
            while not ends_line(byte(data, at)):
                opens = byte(data, at) == BAR
                if opens:
                    seed, scale, space = 0, 1.0, SPACE
                    at += 1
                field = at
                at = _name_end(data, field)
                code, count = digits(data, field)
                if count == 8 and at - field <= 15:
                    code, stop = whole_number(data, field)
                    count = stop - field
                code = code + seed & LOW_BITS if field + count == at else murmur3(data, field, at, seed)
                value = scale
                if at == field and not opens:
                    return NAME, field, line, row, lines
                named = at > field
                if byte(data, at) != SPACE:
                    if byte(data, at) == COLON:
                        value, at = number(data, at + 1)
                        value *= scale
                        if not (math.isfinite(value) and _ends_field(byte(data, at))):
                            return VALUE, field, line, row, lines
                    elif not _ends_field(byte(data, at)):
                        return NAME, field, line, row, lines
                if opens:
                    seed, scale, space = code, value, byte(data, field) if named else SPACE
                else:
                    out.indices[np.uint64(entry)], out.values[np.uint64(entry)] = code, value
                    out.spaces[np.uint64(entry)] = space
                    entry += 1
                at = past_blanks(data, at)
            row += 1
            out.indptr[row] = entry
        line = next_line(data, at)
        lines += 1
    return FINE, line, line, row, lines


def tag_of(line: bytes) -> str:
    """Return the tag of a line that has been parsed, or nothing."""
    head = b" " + line.partition(b"|")[0].replace(b"\t", b" ")
    _, quote, tag = head.partition(b" '")
    return (tag.strip() if quote else head.rpartition(b" ")[2]).decode("utf-8-sig", errors="replace")


def crossed_spaces(crosses: tuple[str, ...]) -> Array:
    """Return which first bytes of namespaces are crossed with which. A colon stands for any."""
    table = np.zeros((256, 256), np.bool_)
    for cross in crosses:
        left, right = (slice(None) if letter == ":" else letter.encode()[0] for letter in cross)
        table[left, right] = table[right, left] = True
    return table


@kernel(exact=True)
def cross(out: Output, n_rows: int, table: Array, indptr: Array, indices: Array, values: Floats) -> None:
    """Copy rows with the product of each pair of features in crossed namespaces. With no room, only count."""
    size = 0
    for row in range(n_rows):
        first, last = out.indptr[row], out.indptr[row + 1]
        for entry in range(first, last):
            if indices.size:
                indices[size], values[size] = out.indices[entry], out.values[entry]
            size += 1
        while first < last:
            end = _run_end(out.spaces, first, last)
            other = first
            while other < last:
                other_end = _run_end(out.spaces, other, last)
                for left in range(first, end if table[out.spaces[first], out.spaces[other]] else first):
                    if not indices.size:
                        size += other_end - max(left, other)
                        continue
                    for right in range(max(left, other), other_end):
                        a, b = np.int64(out.indices[left]), np.int64(out.indices[right])
                        indices[size] = hash_pair(min(a, b), max(a, b))  # the same in any order
                        values[size] = out.values[left] * out.values[right]
                        size += 1
                other = other_end
            first = end
        indptr[row + 1] = size


@inline
def _run_end(spaces: Array, first: int, last: int) -> int:
    end = first + 1
    while end < last and spaces[end] == spaces[first]:
        end += 1
    return end
