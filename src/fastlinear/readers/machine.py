"""The few machine operations that fast number parsing needs and numba lacks. For kernels only."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = ir.IntType(64)


@intrinsic
def eight_bytes(typing: Any, data: Any, at: Any) -> Any:
    """Load data[at:at + 8] as one little-endian word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(data)(context, builder, arguments[0])
        if context.enable_boundscheck:
            for index in arguments[1], builder.add(arguments[1], WORD(7)):
                cgutils.do_boundscheck(context, builder, index, array.nitems)
        address = builder.gep(array.data, [arguments[1]])
        return builder.load(builder.bitcast(address, WORD.as_pointer()), align=1)

    return types.int64(data, types.int64), generate


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """Count the zero bits below the lowest one: 64 for zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def wrapping_add(typing: Any, left: Any, right: Any) -> Any:
    """Add words. numba's own signed addition lets the compiler assume that it never overflows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(*arguments)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def stack_bytes(typing: Any, size: Any) -> Any:
    """Return a pointer to a constant number of bytes on the calling function's stack."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.IntType(8), size.literal_value)

    return types.CPointer(types.uint8)(size), generate


strtod = types.ExternalFunction("strtod", types.float64(types.CPointer(types.uint8), types.intp))
