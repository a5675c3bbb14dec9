"""exp and log for kernels, good to a few units in the last place.

The C library's are calls, which keep a loop from vectorising. These are branch-free arithmetic.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from fastlinear.kernels.compile import inline
from fastlinear.kernels.simd import muladd

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first times an integer is exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@intrinsic
def bits_of(typing: Any, number: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@intrinsic
def _from_bits(typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), _reinterpret


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


def _polynomial(coefficients: list[float]) -> Any:
    """Evaluate by pairing terms (Estrin's scheme), whose steps wait less on each other than Horner's."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power = arguments[0]
        terms = [power.type(coefficient) for coefficient in coefficients]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            joined = [builder.fadd(a, builder.fmul(b, power, flags=fuse), flags=fuse) for a, b in pairs]
            terms, power = joined + terms[2 * len(joined) :], builder.fmul(power, power)
        return terms[0]

    fuse = ["contract"]
    return intrinsic(lambda typing, x: (types.float64(types.float64), generate))


_expm1_over_x = _polynomial([1 / math.factorial(k + 1) for k in range(13)])
_atanh_over_x = _polynomial([1 / (2 * k + 1) for k in range(11)])  # of x squared


@inline(exact=True)
def exp(x: float) -> float:
    rounded = muladd(x, 1 / math.log(2.0), _ROUNDER)
    k = rounded - _ROUNDER
    r = muladd(k, -_LOG2_LOW, muladd(k, -_LOG2_HIGH, x))
    result = muladd(r, _expm1_over_x(r), 1.0) * _from_bits((bits_of(rounded) + 1023) << 52)
    result = 0.0 if x < -708.0 else result
    return np.inf if x > 709.0 else result


@inline(exact=True)
def expm1_over(c: float, x: float) -> float:
    """(exp(c x) - 1) / c, which is x at c = 0."""
    return x * _expm1_over_x(c * x) if abs(c * x) < 0.34 else (exp(c * x) - 1.0) / c


@inline(exact=True)
def log(x: float) -> float:
    """For finite x >= 0. At 0 it is about -709 and not infinite, so that 0 * log(0) is 0."""
    k = (bits_of(x) - _ROOT_HALF_BITS) >> 52
    mantissa = _from_bits(bits_of(x) - (k << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return muladd(float(np.int32(k)), math.log(2.0), 2.0 * s * _atanh_over_x(s * s))


@inline(exact=True)
def log1p(x: float) -> float:
    """For 0 <= x <= 1."""
    large = x > 0.4
    s = (x - 1.0 if large else x) / (x + 3.0 if large else x + 2.0)
    return muladd(2.0 * s, _atanh_over_x(s * s), math.log(2.0) if large else 0.0)
