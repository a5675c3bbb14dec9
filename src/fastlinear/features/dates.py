"""Dates and times: a trend, and a column for each month, weekday and hour that training met."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from fastlinear.base.arrays import Array, Floats
from fastlinear.features import cells
from fastlinear.features.kind import Entries, Feature, Tally
from fastlinear.features.numbers import Moments, as_category
from fastlinear.readers import arrow
from fastlinear.readers.batch import Batch

DAY = 86_400
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
PERIODS = [*MONTHS, *WEEKDAYS, *(f"{hour:02}:00" for hour in range(24))]
FIRST_WEEKDAY, FIRST_HOUR = 12, 19

_MONTH_NUMBERS = {name[:size].lower(): index + 1 for index, name in enumerate(MONTHS) for size in (3, 4, 9)}
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ])(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?,?"
    r"(?P=mark)(?P<c>\d{1,4})"
)
# For both Python's and Arrow's regular expressions. It matches anything, as a day without a clock.
_DAY_AND_CLOCK = (
    r"(?is)^(?P<day>.*?)(?:(?:t|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])"
    "(?::(?P<second>[0-6][0-9])(?:[.,][0-9]+)?)?[ \u202f]?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|[-+][0-9][0-9](?::?[0-9][0-9])?)? *)?$"
)


class Readings(NamedTuple):
    """Seconds from 1970 to the start of a day, if the day comes before the month, and if after."""

    day_first: float | None = None
    month_first: float | None = None

    def pick(self, day_first: bool | None) -> float | None:
        if day_first is not None:
            return self.day_first if day_first else self.month_first
        possible = {seconds for seconds in self if seconds is not None}
        return possible.pop() if len(possible) == 1 else None


def readings(text: str) -> Readings:
    text = re.sub(_DAY_AND_CLOCK, r"\g<day>", text, count=1)
    if not (match := _DATE.fullmatch(" ".join(unicodedata.normalize("NFKC", text).lower().split()))):
        return Readings()
    a, b, c = match.group("a", "b", "c")

    def seconds(year: str, month: str, day: str) -> float | None:
        with suppress(ValueError):
            century = {2: 2000 if int(year) < 69 else 1900, 4: 0}.get(len(year), -9999)
            moment = datetime(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day))
            return (moment - datetime(1970, 1, 1)).total_seconds()
        return None

    if len(a) == 4 and a.isdigit():
        return Readings(*[seconds(a, b, c)] * 2)
    if a.isalpha():
        return Readings(*[seconds(c, a, b)] * 2)
    if b.isalpha() or match["mark"] == ".":
        # 1.2.10 is more likely a version than a day.
        return Readings(*[seconds(c, b, a) if b.isalpha() or len(a + b + c) > 5 else None] * 2)
    return Readings(seconds(c, b, a), seconds(c, a, b))


def order_shown(spellings: list[str]) -> bool | None:
    """Tell whether days come first, if some date can be read in only one order."""
    found = (readings(text) for text in spellings if text)
    return next((first is not None for first, second in found if (first is None) != (second is None)), None)


def _stored_seconds(moments: arrow.Cells) -> Floats:
    if pa.types.is_date(moments.type):
        moments = moments.cast(pa.timestamp("s"), safe=False)
    elif moments.type.tz:
        moments = pc.local_timestamp(moments)
    ticks = (
        arrow.values(moments, np.int64) // {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[moments.type.unit]
    )
    return np.where(arrow.present(moments), ticks, np.nan)


def _clock_seconds(parts: arrow.Cells) -> Floats:
    hour, minute, second = (
        cells.floats(pc.ascii_lpad(parts.field(name), 1, "0")) for name in ("hour", "minute", "second")
    )
    morning, afternoon = (
        arrow.flags(pc.starts_with(pc.ascii_lower(parts.field("half")), half)) for half in "ap"
    )
    return 3600 * np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour) + 60 * minute + second


def seconds(batch: Batch, name: str, day_first: bool | None = None) -> Floats:
    """Return a column as whole seconds since 1970, with NaN where it is missing. Time zones are ignored."""

    def parse() -> Floats:
        moments = cells.stored(batch, name)
        if pa.types.is_date(moments.type) or pa.types.is_timestamp(moments.type):
            return _stored_seconds(moments)
        moments = pc.ascii_rtrim(cells.strings(batch, name), "Z ")
        with suppress(pa.ArrowInvalid):
            moments[:256].cast(pa.timestamp("us"))
            return _stored_seconds(moments.cast(pa.timestamp("us")))
        parts = pc.extract_regex(moments, _DAY_AND_CLOCK)
        days, order = parts.field("day"), batch.options.day_first
        if order is None:
            order = order_shown(days.unique().to_pylist()) if day_first is None else day_first

        def cause(text: str) -> str:
            if readings(text) == Readings():
                return f"is not a date. Write it like 2024-01-31{as_category(name)}."
            doubt = (
                "could have its day or month first"
                if order is None
                else "has day and month the other way round"
            )
            return f"{doubt}. Pass day_first=True or day_first=False, or write dates like 2024-01-31."

        rows = np.arange(len(batch))
        midnights = cells.read_each(batch, name, days, rows, lambda text: readings(text).pick(order), cause)
        return midnights + _clock_seconds(parts)

    return batch.remember(("seconds", name), parse)


def _periods(moments: Floats) -> Array:
    """Return each moment's month, weekday and hour, as places in PERIODS."""
    days, within = np.divmod(moments.astype(np.int64), DAY)
    months = days.astype("datetime64[D]").astype("datetime64[M]").view(np.int64)
    return np.stack([months % 12, FIRST_WEEKDAY + (days + 3) % 7, FIRST_HOUR + within // 3600], axis=1)


@dataclass
class Calendar:
    moments: Moments
    met: Array

    def merge(self, later: Self) -> Self:
        self.moments.merge(later.moments)
        self.met |= later.met
        return self


@dataclass(eq=False)
class Date(Feature):
    """(days since 1970 - centre) / scale, then a column for each of `periods`, then perhaps an indicator."""

    day_first: bool | None = None
    centre: float = 0.0
    scale: float = 1.0
    periods: list[int] = field(default_factory=list)  # places in PERIODS
    indicator: bool = False

    kind = "date"

    def observe(self, batch: Batch) -> Calendar:
        moments = seconds(batch, self.column, self.day_first)
        met = np.bincount(_periods(moments[~np.isnan(moments)]).ravel(), minlength=len(PERIODS)) > 0
        return Calendar(Moments.of(moments / DAY), met)

    def finish(self, statistics: Calendar, notes: list[str]) -> Self:
        centre, scale = statistics.moments.standard()
        cycles = np.split(statistics.met, [FIRST_WEEKDAY, FIRST_HOUR])
        periods = np.flatnonzero(np.concatenate([met & (met.sum() > 1) for met in cycles])).tolist()
        return replace(
            self, centre=centre, scale=scale, periods=periods, indicator=statistics.moments.missing > 0
        )

    def entries(self, batch: Batch, tally: Tally) -> Entries:
        moments = seconds(batch, self.column, self.day_first)
        absent = np.isnan(moments)
        tally.missing[self.label] += int(absent.sum())
        places = np.full(len(PERIODS), -1, np.int32)
        places[self.periods] = 1 + np.arange(len(self.periods))
        columns, values = np.zeros((len(batch), 4), np.int32), np.ones((len(batch), 4))
        columns[:, 1:] = places[_periods(np.nan_to_num(moments))]
        values[:, 0] = (moments / DAY - self.centre) / self.scale
        columns[absent] = -1, self.width - 1 if self.indicator else -1, -1, -1
        kept = columns >= 0
        return Entries(kept.sum(axis=1, dtype=np.int32), columns[kept], values[kept])

    def names(self) -> list[str]:
        periods = [f"{self.column}={PERIODS[period]}" for period in self.periods]
        return [f"{self.column} (days since 1970)", *periods, *[f"{self.column} is missing"] * self.indicator]

    def units(self) -> tuple[Floats, Floats]:
        centres, scales = super().units()
        centres[0], scales[0] = self.centre, self.scale
        return centres, scales

    def is_sound(self) -> bool:
        return self.scale > 0 and self.periods == [
            place for place in range(len(PERIODS)) if place in self.periods
        ]
