"""Count, weigh and name the terms of each row. A slot is the low bits of a term's hash."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
lazy import pyarrow as pa

from fastlinear.base.arrays import Array, Floats
from fastlinear.features.kind import Entries
from fastlinear.features.tokens import Terms
from fastlinear.kernels.compile import inline, kernel
from fastlinear.readers import arrow

NAME_BYTES = 48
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
def _spell_new(terms: Terms, mask: int, met: Array, slots: Array, offsets: Array, names: Array) -> int:
    text, starts, stops, hashes, _ = terms
    count = 0
    for term in range(hashes.size):
        slot = hashes[term] & mask
        byte = met[np.uint64(slot >> 3)]
        met[np.uint64(slot >> 3)] = byte | 1 << (slot & 7)
        slots[np.uint64(count)] = term
        count += 1 - (byte >> (slot & 7) & 1)
    size = offsets[0] = 0
    for new in range(count):
        term = slots[new]
        slots[new], start = hashes[term] & mask, np.int64(starts[term])
        if start < 0:
            start, names[size] = ~start, CHARACTERS
            size += 1
        for at in range(np.uint64(start), np.uint64(min(stops[term], start + NAME_BYTES))):
            names[np.uint64(size)] = text[at]
            size += 1
        names[size] = 0
        size = offsets[new + 1] = size + 1
    return count


@dataclass
class FirstTerms:
    """The first term met in each slot. Where terms share one, that is nearly always the commonest."""

    bits: int
    met: Array  # a bit for each slot
    slots: list[Array] = field(default_factory=list)
    names: list[arrow.Cells] = field(default_factory=list)  # each ends with a zero

    @classmethod
    def empty(cls, bits: int) -> Self:
        return cls(bits, np.zeros(max(1, 2**bits // 8), np.uint8))

    def add(self, terms: Terms) -> None:
        size = terms.hashes.size
        slots, offsets = np.empty(size, np.int32), np.empty(size + 1, np.int64)
        names = np.empty(2 * size + np.minimum(terms.stops - terms.starts, NAME_BYTES).sum(), np.uint8)
        if count := _spell_new(terms, 2**self.bits - 1, self.met, slots, offsets, names):
            self.slots.append(slots[:count].copy())
            self.names.append(arrow.from_spans(names[: offsets[count]].copy(), offsets[: count + 1].copy()))

    def merge(self, later: Self) -> Self:
        for slots, names in zip(later.slots, later.names, strict=True):
            new = np.flatnonzero(self.met[slots >> 3] >> (slots & 7) & 1 == 0)
            self.slots.append(slots[new])
            self.names.append(names.take(arrow.from_numpy(new)))
        self.met |= later.met
        return self

    def of(self, wanted: Array) -> Array:
        """Return the names of the slots that a mask picks, in UTF-8, each followed by a zero."""
        slots, names = [np.empty(0, np.int32)], [arrow.from_strings([])]
        for some_slots, some_names in zip(self.slots, self.names, strict=True):
            places = np.flatnonzero(wanted[some_slots])
            slots.append(some_slots[places])
            names.append(some_names.take(arrow.from_numpy(places)))
        order = arrow.from_numpy(np.argsort(np.concatenate(slots)))
        data, offsets = arrow.string_buffers(pa.concat_arrays(names).take(order))
        return data[: offsets[-1]].copy()
