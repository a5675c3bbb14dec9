"""Decimal text into correctly rounded doubles, for kernels.

A number is digits * 10**exponent. Three methods are tried in turn, each exact where it applies:
1. Both factors are exact doubles, so one division rounds once (Clinger).
2. The product is formed in twice the precision, and accepted unless it is too near a tie between doubles.
3. The C library's strtod, which is left with ties, very long numbers and the ends of the range.

The text must go on for eight bytes after the number.
"""

import math

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import inline, kernel
from fastlinear.readers.machine import eight_bytes, fused, stack_bytes, strtod, trailing_zeros, wrapping_add

PLUS, MINUS, POINT, ZERO, LOWER_E = b"+-.0e"
MOST_DIGITS = 18  # that an int64 always holds
REACH = 250  # of the powers of ten in the second method: its low parts must not underflow
DECISIVE_DIGITS = 780  # no tie between doubles has more
TEXT_BYTES = 800


def _split_power(exponent: int) -> tuple[float, float]:
    top, bottom = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    high_top, high_bottom = (top / bottom).as_integer_ratio()
    return top / bottom, (top * high_bottom - high_top * bottom) / (bottom * high_bottom)


POWERS = np.array([_split_power(exponent) for exponent in range(-REACH, REACH + 1)]).ravel()
WHOLE_POWERS = 10 ** np.arange(9, dtype=np.int64)


@inline
def byte(data: Array, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inline
def digits(data: Array, at: int) -> tuple[int, int]:
    """Return the value and the length of the run of digits at `at`, up to eight, without a branch."""
    word = eight_bytes(data, at) ^ 0x3030303030303030
    count = trailing_zeros((wrapping_add(word, 0x0606060606060606) | word) & ~0x0F0F0F0F0F0F0F0F) >> 3
    spare = 32 - 4 * count
    word = word << spare << spare
    word = word * 2561 >> 8 & 0x00FF00FF00FF00FF
    word = word * 6553601 >> 16 & 0x0000FFFF0000FFFF
    return word * 42949672960001 >> 32, count


@inline
def whole_number(data: Array, at: int) -> tuple[int, int]:
    """Return the value of a run of digits, capped at 10**15, and where it ends."""
    value, count = digits(data, at)
    at += count
    if count == 8:
        while byte(data, at) >= ZERO and byte(data, at) <= ZERO + 9:
            value = min(10 * value + byte(data, at) - ZERO, 10**15)
            at += 1
    return value, at


@inline(exact=True)
def number(data: Array, start: int) -> tuple[float, int]:
    """Return the number at `start` and where it ends. It is NaN if there is none, and may be infinite."""
    sign = byte(data, start)
    first = at = start + 1 if (sign == MINUS) | (sign == PLUS) else start
    value = 0
    point = -1
    while True:
        run, length = digits(data, at)
        value = value * WHOLE_POWERS[np.uint64(length)] + run
        at += length
        if length < 8:
            if point >= 0 or byte(data, at) != POINT:
                break
            at += 1
            point = at
    count = at - first - (point >= 0)
    if not count:
        return math.nan, start
    last, exponent = at, (point - at if point >= 0 else 0)
    if byte(data, at) | 32 == LOWER_E:
        after = byte(data, at + 1)
        begin = at + 2 if (after == MINUS) | (after == PLUS) else at + 1
        power, at = whole_number(data, begin)
        if at == begin:
            return math.nan, start
        exponent += -power if after == MINUS else power
    if count <= 15 and -22 <= exponent <= 0:
        result = value / POWERS[np.uint64(2 * (REACH - exponent))]
    else:
        result = _rounded(data, first, last, value if count <= MOST_DIGITS else -1, exponent)
    return (-result if sign == MINUS else result), at


@kernel(exact=True)
def _rounded(data: Array, first: int, last: int, value: int, exponent: int) -> float:
    """Round data[first:last], less its point, times 10**exponent. `value` is those digits, or -1 if long."""
    dropped = 0
    if value < 0:
        value = 0
        for at in range(first, last):
            digit = byte(data, at) - ZERO
            if digit >= 0:
                if value < 9 * 10**17:
                    value = 10 * value + digit
                else:
                    dropped += 1
    if -REACH <= exponent + dropped <= REACH:
        place = np.uint64(2 * (REACH + exponent + dropped))
        power, power_low = POWERS[place], POWERS[place + np.uint64(1)]
        high = float(value)
        product = high * power
        rest = fused(high, power, -product) + (high * power_low + (value - int(high)) * power)
        doubt = product * 1e-29
        result = product + (rest - doubt)
        if result == product + (rest + doubt + (power if dropped else 0.0)):
            return result
    # Written without its point, the number reads the same in every locale.
    text = stack_bytes(TEXT_BYTES)
    size = 0
    for at in range(first, last):
        character = byte(data, at)
        if character > ZERO or (character == ZERO and size):
            if size < DECISIVE_DIGITS:
                text[size] = character
                size += 1
            else:
                exponent += 1
                text[size - 1] |= character > ZERO
    text[size] = LOWER_E
    text[size + 1] = MINUS if exponent < 0 else PLUS
    exponent = min(abs(exponent), 9999)
    for at in range(4):
        text[size + 5 - at] = ZERO + exponent % 10
        exponent //= 10
    text[size + 6] = 0
    return strtod(text, 0)
