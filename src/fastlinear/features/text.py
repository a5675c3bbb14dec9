"""Text: runs of words, and of characters on request, weighted by TF-IDF."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Literal, Self

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from fastlinear.base.arrays import Array
from fastlinear.features import cells
from fastlinear.features.categories import HASH_BITS, are_slots
from fastlinear.features.kind import Entries, Feature, Tally
from fastlinear.readers import arrow
from fastlinear.readers.batch import Batch
lazy from fastlinear.features import bags, tokens

# A dataclass reads its annotations, which would load numba if they named these modules.
type Listed = tuple[tokens.Terms, Array]
type Counted = tuple[Array, bags.FirstTerms]


@dataclass(eq=False)
class _Text(Feature):
    shortest: int = 1  # words in a term
    longest: int = 2  # 0 for no terms of words
    characters: int = 0  # in a term of characters, or 0 for none
    fewest_characters: int = 0  # unless 0, terms of characters come in every length from this on
    case: Literal["lower", "upper", "keep"] = "lower"
    punctuation: Literal["split", "keep", "drop"] = "split"  # unless "split", only spaces end a word
    keep_digits: bool = True
    keep_accents: bool = True
    stop_words: list[str] = field(default_factory=list)  # as they are after folding
    seed: int = 0
    tf: Literal["log", "count", "binary"] = "log"  # "log" is 1 + ln(count)
    idf: Literal["smooth", "plain"] | None = (
        "smooth"  # 1 + ln((1 + rows) / (1 + rows with it)), or ln of the ratio
    )
    norm: Literal["l1", "l2", "max"] | None = "l2"
    length: float = math.sqrt(10)  # of a row: the default penalty then acts as C=10 does on rows of length 1
    weights: Array | None = None  # each column's idf

    def _is_filled(self, batch: Batch) -> Array:
        def find() -> Array:
            texts, markers = cells.strings(batch, self.column), cells.markers(batch.options)
            markers |= {"NA"} if batch.options.missing is None else set()
            filled = arrow.present(texts).copy()
            short = np.flatnonzero(np.diff(arrow.string_buffers(texts)[1]) <= max(map(len, markers)) + 2)
            trimmed = pc.ascii_trim_whitespace(texts.take(arrow.from_numpy(short))).cast("large_string")
            filled[short] &= ~arrow.flags(pc.is_in(trimmed, value_set=arrow.from_strings(list(markers))))
            return filled

        return batch.remember(("filled", self.column), find)

    def _terms(self, batch: Batch) -> Iterator[tokens.Terms]:
        spelling = tokens.Spelling(self.case, self.punctuation, self.keep_digits, self.keep_accents)
        for words in tokens.split_words(cells.strings(batch, self.column), self._is_filled(batch), spelling):
            words = words.without(self.stop_words) if self.stop_words else words
            yield tokens.find_terms(
                words, self.shortest, self.longest, self.characters, self.seed, self.fewest_characters
            )

    def _idf(self, rows: int, rows_with: Array) -> Array | None:
        if self.idf is None:
            return None
        smooth = self.idf == "smooth"
        return (smooth + np.log((rows + smooth) / np.maximum(rows_with + float(smooth), 1))).astype(
            np.float32
        )

    @cached_property
    def _weights(self) -> Array:
        return np.ones(self.width, np.float32) if self.weights is None else self.weights.copy()

    def _weigh(self, found: list[bags.Bag], index: Array, batch: Batch, tally: Tally) -> Entries:
        tally.missing[self.label] += len(batch) - int(self._is_filled(batch).sum())
        return bags.weigh(found, index, self.tf, self._weights, self.norm, self.length)

    def _name(self, term: str) -> str:
        return f"{self.column}: [{term[1:]}]" if term.startswith("\x01") else f"{self.column}: {term}"

    def describe(self) -> str:
        return f"text, {self.width:,} terms"

    def is_sound(self) -> bool:
        weights = self.weights
        fits = weights is None or (weights.dtype == np.float32 and weights.size == self.width)
        fits &= 0 <= self.fewest_characters <= self.characters
        return fits and 1 <= self.shortest <= 16 and 0 <= self.longest <= 16 and 0 <= self.characters <= 16


@dataclass
class SlotRows:
    """Rows that hold each slot, and its first term. A batch only lists its own, to be counted on merging."""

    bits: int
    rows: int
    listed: list[Listed]
    counted: Counted | None = None

    def totals(self) -> Counted:
        if self.counted is None:
            self.counted = np.zeros(2**self.bits, np.uint32), bags.FirstTerms.empty(self.bits)
        counts, first_terms = self.counted
        for terms, slots in self.listed:
            bags.add_rows(slots, counts)
            first_terms.add(terms)
        self.listed = []
        return self.counted

    def merge(self, later: Self) -> Self:
        self.rows += later.rows
        if later.counted is not None:
            counts, first_terms = self.totals()
            counts += later.counted[0]
            first_terms.merge(later.counted[1])
        self.listed += later.listed
        self.totals()
        return self


@dataclass(eq=False)
class Text(_Text):
    """A column for each of `slots`, the hashes of terms met in `least_rows` rows, or else for every hash."""

    bits: int = HASH_BITS
    least_rows: int = 2  # 0 keeps every slot, and names none
    slots: Array | None = None
    terms: Array | None = None  # a term for each column, in UTF-8 and followed by a zero

    kind = "text"

    def _bag(self, terms: tokens.Terms) -> bags.Bag:
        return bags.gather(terms.hashes, terms.ends, self.bits)

    @property
    def _memo_key(self) -> str:
        return repr(replace(self, weights=None, slots=None, terms=None))

    def observe(self, batch: Batch) -> SlotRows:
        terms = list(self._terms(batch))
        found = batch.memo[self._memo_key] = list(map(self._bag, terms))
        return SlotRows(self.bits, len(batch), list(zip(terms, (bag.slots for bag in found), strict=True)))

    def finish(self, statistics: SlotRows, notes: list[str]) -> Self:
        counts, first_terms = statistics.totals()
        if not self.least_rows:
            return replace(self, weights=self._idf(statistics.rows, counts))
        slots = np.flatnonzero(kept := counts >= self.least_rows).astype(np.int32)
        weights = self._idf(statistics.rows, counts[slots])
        return replace(self, slots=slots, weights=weights, terms=first_terms.of(kept))

    @cached_property
    def _index(self) -> Array:
        return bags.slot_index(np.arange(self.width) if self.slots is None else self.slots, self.bits)

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        found = batch.memo.pop(self._memo_key, None) or list(map(self._bag, self._terms(batch)))
        return self._weigh(found, self._index, batch, tally)

    @property
    def width(self) -> int:
        return 2**self.bits if self.slots is None else self.slots.size

    def names(self) -> list[str]:
        slots = range(self.width) if self.slots is None else self.slots.tolist()
        spelt = "\0" * self.width if self.terms is None else self.terms.tobytes().decode(errors="ignore")
        return [self._name(term or f"#{slot}") for slot, term in zip(slots, spelt.split("\0"), strict=False)]

    def is_sound(self) -> bool:
        terms = self.terms
        if not (are_slots(self.slots, self.bits) and super().is_sound()):
            return False
        return terms is None or (
            terms.dtype == np.uint8 and terms.size - np.count_nonzero(terms) == self.width
        )


@dataclass
class TermRows:
    """Rows that hold each of the first `most` terms."""

    most: int
    rows: int
    counts: Counter[str]

    def merge(self, later: Self) -> Self:
        self.rows += later.rows
        self.counts.update(later.counts)
        while len(self.counts) > self.most:
            self.counts.popitem()
        return self


@dataclass(eq=False)
class DictionaryText(_Text):
    """A column for each of `terms`, in the order met. It is exact, and slower than hashing."""

    most_terms: int = 10_000_000
    terms: list[str] = field(default_factory=list)  # those that are given are kept

    kind = "dictionary text"

    @property
    def _memo_key(self) -> str:
        return repr(replace(self, weights=None, terms=[]))

    def _bags(self, batch: Batch) -> tuple[list[str], list[bags.Bag]]:
        """Return the batch's terms in the order met, and bags whose slots are places among them."""
        pieces = [(tokens.spelt(terms), terms.ends) for terms in self._terms(batch)]
        distinct, codes = cells.encode(pa.concat_arrays([spelt for spelt, _ in pieces]))
        coded = np.split(
            codes.astype(np.uint32), np.cumsum([len(spelt) for spelt, _ in pieces[:-1]], dtype=int)
        )
        found = [bags.gather(some, ends, 31) for some, (_, ends) in zip(coded, pieces, strict=True)]
        return distinct.to_pylist(), found

    def observe(self, batch: Batch) -> TermRows:
        met, found = batch.memo[self._memo_key] = self._bags(batch)
        rows_with = np.zeros(len(met), np.uint32)
        for bag in found:
            bags.add_rows(bag.slots, rows_with)
        counts = Counter(dict(zip(met, rows_with.tolist(), strict=True)))
        if self.terms:
            counts = Counter({term: counts[term] for term in self.terms})
        return TermRows(self.most_terms, len(batch), counts).merge(TermRows(self.most_terms, 0, Counter()))

    def finish(self, statistics: TermRows, notes: list[str]) -> Self:
        weights = self._idf(statistics.rows, np.fromiter(statistics.counts.values(), np.int64))
        return replace(self, terms=list(statistics.counts), weights=weights)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.terms)}

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        met, found = batch.memo.pop(self._memo_key, None) or self._bags(batch)
        columns = np.fromiter(map(self._positions.get, met, repeat(self.width)), np.int32, len(met))
        found = [bag._replace(slots=columns.take(bag.slots)) for bag in found]
        index = bags.slot_index(np.arange(self.width), self.width.bit_length())
        return self._weigh(found, index, batch, tally)

    @property
    def width(self) -> int:
        return len(self.terms)

    def names(self) -> list[str]:
        return list(map(self._name, self.terms))
