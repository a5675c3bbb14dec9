"""Categories and their crosses: a column for each value, or for each hash of one where values are many."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Literal, Self

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.features import cells, spellings
from fastlinear.features.kind import Entries, Feature, Tally, one_hot
from fastlinear.readers.batch import Batch, shown
lazy from fastlinear.features import hashes

MOST_LEVELS = 100_000
HASH_BITS = 22
MOST_REMEMBERED = 1000
JOINT = "\x1f"  # between the values of a cross; tidying takes it out of any value


@dataclass(eq=False)
class _Categorical(Feature):
    crossed: list[str] = field(default_factory=list)  # further columns, whose values join this one's

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.column, *self.crossed

    def read(self, batch: Batch) -> cells.Labels:
        labels = cells.labels(batch, self.column)
        for column in self.crossed:
            other = cells.labels(batch, column)
            size = len(other.keys)
            pairs, codes = np.unique(labels.codes.astype(np.int64) * size + other.codes, return_inverse=True)
            keys = [labels.keys[pair // size] + JOINT + other.keys[pair % size] for pair in pairs.tolist()]
            labels = cells.Labels(keys, codes)
        return labels

    def _name(self, key: str) -> str:
        pairs = zip(self.inputs, key.split(JOINT), strict=False)
        return " & ".join(f"{column}={value}" if value else f"{column} is missing" for column, value in pairs)

    @property
    def _blanks(self) -> set[str]:
        """The keys that stand for a missing value."""
        return {""}

    def _one_hot(self, labels: cells.Labels, columns: Array, tally: Tally) -> Entries:
        """Give each row the column of its key, and count the rows that are missing or have none."""
        if not (blanks := self._blanks).isdisjoint(labels.keys) or columns.min() < 0:
            counts = np.bincount(labels.codes, minlength=columns.size)
            empty = np.fromiter(map(blanks.__contains__, labels.keys), np.bool_)
            tally.missing[self.label] += int(counts[empty].sum())
            tally.unseen[self.label] += int(counts[(columns < 0) & ~empty].sum())
        return one_hot(columns.astype(np.int32).take(labels.codes))


@dataclass
class LevelCounts:
    """Rows for each value, in the order met, or for each hash once there are over `most` values."""

    most: int
    by_value: Counter[str]
    by_hash: Array | None = None

    def merge(self, later: Self) -> Self:
        self.by_value.update(later.by_value)
        if later.by_hash is not None:
            self.by_hash = later.by_hash if self.by_hash is None else self.by_hash + later.by_hash
        return self.bounded()

    def bounded(self) -> Self:
        if self.by_hash is None and len(self.by_value) > self.most:
            self.by_hash = np.zeros(2**HASH_BITS, np.int64)
        if self.by_hash is not None and self.by_value:
            slots = hashes.of_strings(list(self.by_value), 0) % 2**HASH_BITS
            np.add.at(self.by_hash, slots, np.fromiter(self.by_value.values(), np.int64))
            self.by_value = Counter()
        return self


@dataclass(eq=False)
class Category(_Categorical):
    """A column for each of `levels`, where "" is a missing value. Levels that are given are kept."""

    order: Literal["sorted", "met"] = "sorted"
    most_levels: int = MOST_LEVELS  # past these, `finish` returns a HashedCategory
    case_sensitive: bool = False
    na_may_be_missing: bool = True  # "NA" is missing, unless the other levels are codes like it
    levels: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # other spellings of levels

    kind = "category"

    def observe(self, batch: Batch) -> LevelCounts:
        if self.levels:
            return LevelCounts(self.most_levels, Counter())
        labels = self.read(batch)
        counts = Counter(dict(zip(labels.keys, repeats := labels.counts(), strict=True)))
        if len(counts) < len(repeats):
            counts.clear()
            for key, count in zip(labels.keys, repeats, strict=True):
                counts[key] += count
        return LevelCounts(self.most_levels, counts).bounded()

    def finish(self, statistics: LevelCounts, notes: list[str]) -> Feature:
        if self.levels:
            return self
        if statistics.by_hash is not None:
            return HashedCategory(self.column, self.crossed).finish(statistics, notes)
        counts = statistics.by_value
        aliases = self._cross_aliases(counts) if self.crossed else self._aliases(counts, notes)
        levels = list(dict.fromkeys(aliases.get(key, key) for key in counts))
        if (filled := counts.total() - counts[""]) >= 20 and len(levels) > 0.95 * filled and not self.crossed:
            notes.append(identifier_note(self.column))
        return replace(self, levels=sorted(levels) if self.order == "sorted" else levels, aliases=aliases)

    def _aliases(self, counts: Counter[str], notes: list[str]) -> dict[str, str]:
        aliases = {} if self.case_sensitive else spellings.slips(counts, self.column, notes)
        if "NA" in counts and self.na_may_be_missing and not spellings.are_codes(counts):
            aliases = {slip: usual for slip, usual in aliases.items() if usual != "NA"} | {"NA": ""}
        return aliases

    def _cross_aliases(self, counts: Counter[str]) -> dict[str, str]:
        members: list[Counter[str]] = [Counter() for _ in self.inputs]
        for key, count in counts.items():
            for member, value in zip(members, key.split(JOINT), strict=True):
                member[value] += count
        respell = [self._aliases(member, []) for member in members]

        def usual(key: str) -> str:
            values = zip(respell, key.split(JOINT), strict=True)
            return JOINT.join(aliases.get(value, value) for aliases, value in values)

        return {key: usual(key) for key in counts if usual(key) != key} if any(respell) else {}

    @cached_property
    def positions(self) -> dict[str, int]:
        """The column of each level and alias."""
        exact = {level: position for position, level in enumerate(self.levels)}
        if "" in exact and self.na_may_be_missing and not spellings.are_codes(self.levels):
            exact.setdefault("NA", exact[""])
        return exact | {alias: exact[level] for alias, level in self.aliases.items()}

    @cached_property
    def _blanks(self) -> set[str]:
        if "NA" in self.positions:
            return {""} if self.levels[self.positions["NA"]] else {"", "NA"}
        return {"", "NA"} if self.na_may_be_missing and not spellings.are_codes(self.levels) else {""}

    @cached_property
    def _loose_positions(self) -> dict[str, int]:
        return {} if self.case_sensitive else spellings.by_folding(self.levels)

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        labels = self.read(batch)
        columns = np.fromiter(map(self.positions.get, labels.keys, repeat(-1)), np.int32)
        for index in np.flatnonzero(columns < 0).tolist():
            columns[index] = self._loose_positions.get(spellings.folded(labels.keys[index]), -1)
        return self._one_hot(labels, columns, tally)

    @property
    def width(self) -> int:
        return len(self.levels)

    def names(self) -> list[str]:
        return list(map(self._name, self.levels))

    def describe(self) -> str:
        return f"{'cross' if self.crossed else self.kind}, {self.width:,} value{'s' * (self.width != 1)}"

    def is_sound(self) -> bool:
        levels = set(self.levels)
        return len(levels) == self.width and levels.issuperset(self.aliases.values())


@dataclass(eq=False)
class HashedCategory(_Categorical):
    """A column for each of `slots`, the hashes met in `least_rows` rows, or else for every hash."""

    bits: int = HASH_BITS
    least_rows: int = 2  # 0 keeps every slot, and needs no statistics
    seed: int = 0
    variant: Literal["murmur3", "microsoftml", "microsoftml_ordered"] = "murmur3"
    slots: Array | None = None
    met: list[str] = field(default_factory=list)  # a stream's first values, which name their slots

    kind = "hashed category"

    def remember(self, batch: Batch) -> None:
        if len(self.met) < MOST_REMEMBERED and not self.least_rows:
            self.met = list(dict.fromkeys([*self.met, *self.read(batch).keys]))[:MOST_REMEMBERED]

    def _slots(self, labels: cells.Labels) -> Array:
        if self.variant == "murmur3":
            return hashes.of_strings(labels.keys, self.seed) % 2**self.bits
        ordered = self.variant == "microsoftml_ordered"
        return np.array([hashes.microsoftml(key, self.seed, ordered) for key in labels.keys]) % 2**self.bits

    def observe(self, batch: Batch) -> LevelCounts:
        if not self.least_rows:
            return LevelCounts(0, Counter())
        labels = self.read(batch)
        return LevelCounts(
            0, Counter(), np.bincount(self._slots(labels)[labels.codes], minlength=2**self.bits)
        )

    def finish(self, statistics: LevelCounts, notes: list[str]) -> Self:
        if (counts := statistics.by_hash) is None:
            return self
        # As many slots are filled as if every row had been thrown into one at random.
        if np.count_nonzero(counts) > -0.95 * counts.size * np.expm1(-counts.sum() / counts.size) > 20:
            notes += [identifier_note(self.column)] * (not self.crossed and counts.sum() < 2 * counts.size)
        return replace(self, slots=np.flatnonzero(counts >= self.least_rows).astype(np.int32))

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        labels = self.read(batch)
        columns = slots = self._slots(labels)
        if self.slots is not None:
            columns = np.searchsorted(self.slots, slots.astype(np.int32))
            columns[np.append(self.slots, -1)[columns] != slots] = -1
        if self.variant != "murmur3":  # MicrosoftML gives a missing value no slot
            columns = np.where(list(map(bool, labels.keys)), columns, -1)
        return self._one_hot(labels, columns, tally)

    @property
    def width(self) -> int:
        return 2**self.bits if self.slots is None else self.slots.size

    def names(self) -> list[str]:
        known: dict[int, str] = {}
        if self.met:
            slots = self._slots(cells.Labels(self.met, np.empty(0))).tolist()
            for slot, key in zip(slots, self.met, strict=True):
                known[slot] = f"{known[slot]} or {self._name(key)}" if slot in known else self._name(key)
        slots = range(self.width) if self.slots is None else self.slots.tolist()
        return [known.get(slot) or f"{self.label}=#{slot}" for slot in slots]

    def describe(self) -> str:
        return f"hashed {'cross' if self.crossed else 'category'}, {self.width:,} slots"

    def is_sound(self) -> bool:
        return are_slots(self.slots, self.bits)


def are_slots(slots: Array | None, bits: int) -> bool:
    """Tell whether these are distinct hashes of so many bits, in order."""
    if not 1 <= bits <= 28 or slots is None:
        return 1 <= bits <= 28
    return slots.dtype == np.int32 and bool((np.diff(slots, prepend=-1, append=2**bits) > 0).all())


def identifier_note(column: str) -> str:
    return f"Column {shown(column)} looks like an identifier, as nearly every row has its own value. Drop it."
