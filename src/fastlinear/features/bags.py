"""Count, weigh and name the terms of each row. A slot is the low bits of a term's hash."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastlinear.base.arrays import Array, Floats
from fastlinear.features.kind import Entries
from fastlinear.features.tokens import Terms
from fastlinear.kernels.compile import inline, kernel
from fastlinear.kernels.hashing import final_mix

NAME_BYTES = 32
CHARACTERS = 1  # the first byte of the name of a run of characters
NORMS = None, "l1", "l2", "max"


class Bag(NamedTuple):
    """Row i has the distinct slots slots[ends[i]:ends[i + 1]], each `repeats` times."""

    slots: Array
    repeats: Array
    ends: Array


@kernel
def _gather(hashes: Array, ends: Array, mask: int, places: Array, bag: Bag) -> None:
    """`places` is a hash table of positions in the bag. Those of earlier rows count as empty."""
    slots, repeats, bag_ends = bag
    count = bag_ends[0] = 0
    for row in range(ends.size - 1):
        first = count
        for term in range(ends[row], ends[row + 1]):
            slot = hashes[np.uint64(term)] & mask
            probe = slot * 0x9E3779B1 >> 12 & (places.size - 1)
            place = places[np.uint64(probe)]
            while place >= first and slots[np.uint64(place)] != slot:
                probe = (probe + 1) & (places.size - 1)
                place = places[np.uint64(probe)]
            new = place < first
            place = count if new else place
            places[np.uint64(probe)] = place
            slots[np.uint64(count)], repeats[np.uint64(count)] = slot, 0
            repeats[np.uint64(place)] += 1
            count += new
        bag_ends[row + 1] = count


def gather(hashes: Array, ends: Array, bits: int) -> Bag:
    longest = int(np.diff(ends).max())
    places = np.full(max(2**13, 2 << longest.bit_length()), -1, np.int32)
    bag = Bag(np.empty(hashes.size, np.int32), np.empty(hashes.size, np.int32), np.empty_like(ends))
    _gather(hashes, ends, 2**bits - 1, places, bag)
    return Bag(bag.slots[: bag.ends[-1]].copy(), bag.repeats[: bag.ends[-1]].copy(), bag.ends)


@kernel
def add_rows(slots: Array, rows: Array) -> None:
    for slot in slots:
        rows[np.uint32(slot)] += 1


def slot_index(slots: Array, bits: int) -> Array:
    """Pack, for each 32 slots, how many before them are kept, and a bit for each that is.

    This fits in the cache, where a column number for each slot would not.
    """
    kept = np.zeros(max(32, 2**bits), np.bool_)
    kept[slots] = True
    words = np.packbits(kept, bitorder="little").view("<u4")
    return np.cumulative_sum(np.bitwise_count(words), dtype=np.int64, include_initial=True)[:-1] << 32 | words


@inline
def _find(index: Array, slot: int) -> tuple[int, int]:
    """Return 1 if the slot is kept, else 0, and the number of kept slots before it."""
    entry = index[np.uint64(slot >> 5)]
    below = entry & ((1 << (slot & 31)) - 1)
    below -= below >> 1 & 0x55555555
    below = (below & 0x33333333) + (below >> 2 & 0x33333333)
    ones = ((below + (below >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24 & 255
    return entry >> (slot & 31) & 1, (entry >> 32) + ones


@kernel(exact=True)  # a row gets the same values wherever it lies in a batch
def _weigh(
    bag: Bag, index: Array, tf: Floats, idf: Array, norm: int, length: float, out: Entries, count: int
) -> int:
    slots, repeats, ends = bag
    counts, columns, values = out
    for row in range(ends.size - 1):
        first = count
        for term in range(ends[row], ends[row + 1]):
            kept, column = _find(index, np.int64(slots[np.uint64(term)]))
            columns[np.uint64(count)] = column
            values[np.uint64(count)] = tf[np.uint64(repeats[np.uint64(term)])]
            count += kept
        size = 0.0
        for entry in range(np.uint64(first), np.uint64(count)):
            value = values[entry] = values[entry] * idf[np.uint64(columns[entry])]
            size = size + value * value if norm == 2 else size + value if norm == 1 else max(size, value)
        factor = length / (size**0.5 if norm == 2 else size) if norm and size else length
        for entry in range(np.uint64(first), np.uint64(count)):
            values[entry] *= factor
        counts[row] = count - first
    return count


def weigh(bags: list[Bag], index: Array, tf: str, idf: Array, norm: str | None, length: float) -> Entries:
    """Return tf * idf for the kept slots, with each row scaled to `length` in this norm."""
    most, rows = sum(bag.slots.size for bag in bags), sum(bag.ends.size - 1 for bag in bags)
    out = Entries(np.empty(rows, np.int32), np.empty(most, np.int32), np.empty(most))
    repeats = np.arange(1.0 + max(bag.repeats.max(initial=1) for bag in bags)).clip(1)
    weights = 1 + np.log(repeats) if tf == "log" else repeats if tf == "count" else np.ones_like(repeats)
    count = row = 0
    for bag in bags:
        rest = out._replace(counts=out.counts[row:])
        count = _weigh(bag, index, weights, idf, NORMS.index(norm), float(length), rest, count)
        row += bag.ends.size - 1
    return Entries(out.counts, out.columns[:count], out.values[:count])


@kernel
def _draw(terms: Terms, index: Array, mask: int, tickets: Array, names: Array) -> None:
    text, starts, stops, hashes, ends = terms
    for row in range(ends.size - 1):
        salt = 0
        for term in range(ends[row], ends[row + 1]):
            salt += hashes[np.uint64(term)]
        for term in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            kept, column = _find(index, hashes[term] & mask)
            ticket = kept * final_mix(hashes[term] + salt, 0)
            if ticket > tickets[np.uint64(column)]:
                tickets[column] = ticket
                start, lead = np.int64(starts[term]), 0
                if start < 0:
                    start, lead, names[column, 0] = ~start, 1, CHARACTERS
                size = stops[term] - start
                for place in range(NAME_BYTES - lead):
                    names[column, lead + place] = text[np.uint64(start + place)] if place < size else 0


@dataclass
class Lottery:
    """Names each column by one occurrence of its terms, drawn by hash, so nearly always by the commonest.

    Unlike a count of each term, it needs little room and does not depend on the order of the rows.
    """

    tickets: Array
    names: Array

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.zeros(width + 1, np.uint32), np.zeros((width + 1, NAME_BYTES), np.uint8))

    def enter(self, terms: Terms, index: Array, bits: int) -> None:
        _draw(terms, index, 2**bits - 1, self.tickets, self.names)

    def merge(self, later: Self) -> Self:
        whole = f"V{NAME_BYTES}"
        np.copyto(
            self.names.view(whole)[:, 0], later.names.view(whole)[:, 0], where=later.tickets > self.tickets
        )
        np.maximum(self.tickets, later.tickets, out=self.tickets)
        return self

    def winners(self) -> Array:
        """Return the names in UTF-8, each followed by a zero."""
        names = self.names[:-1]
        names[:, -1] = 0
        kept = names != 0
        kept[:, -1] = True
        return names[kept]
