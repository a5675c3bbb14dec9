"""Vectors of eight doubles, and prefetching, for kernels.

numba vectorises long loops well, but rows and class vectors are often short, and then the set-up and
remainder of such a loop cost more than its body. These take a count, so one masked step ends a loop.
LLVM lowers them to whatever the processor has. Positions count elements from an array's start, in C order.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 8

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)


class _VectorType(types.Type):
    pass


_vector = _VectorType("fastlinear.vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _repeated(builder: Any, scalar: Any) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT32, WIDTH), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


def _masked_place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, str, Any, Any]:
    """Return the stored vector's type, LLVM's name for that type, its address and the mask."""
    dtype = signature.args[0].dtype
    stored = ir.VectorType(context.get_data_type(dtype), WIDTH)
    suffix = f"v{WIDTH}{'f' if isinstance(dtype, types.Float) else 'i'}{dtype.bitwidth}.p0"
    address = builder.bitcast(_address(context, builder, signature, arguments), stored.as_pointer())
    places = ir.Constant(ir.VectorType(_INT64, WIDTH), list(range(WIDTH)))
    return stored, suffix, address, builder.icmp_signed("<", places, _repeated(builder, arguments[2]))


@intrinsic
def load(typing: Any, array: Any, position: Any, count: Any) -> Any:
    """Read `count` numbers, at most WIDTH, as doubles. The rest of the vector is zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored, suffix, address, mask = _masked_place(context, builder, signature, arguments)
        zeros = ir.Constant(stored, None)
        numbers = call_llvm(builder, f"llvm.masked.load.{suffix}", stored, address, _INT32(1), mask, zeros)
        if isinstance(array.dtype, types.Integer):
            return (builder.sitofp if array.dtype.signed else builder.uitofp)(numbers, _DOUBLES)
        return numbers if stored == _DOUBLES else builder.fpext(numbers, _DOUBLES)

    return _vector(array, types.int64, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` numbers of a vector, at most WIDTH, to an array of floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored, suffix, address, mask = _masked_place(context, builder, signature, arguments)
        numbers = arguments[3] if stored == _DOUBLES else builder.fptrunc(arguments[3], stored)
        call_llvm(builder, f"llvm.masked.store.{suffix}", ir.VoidType(), numbers, address, _INT32(1), mask)

    return types.void(array, types.int64, types.int64, _vector), generate


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start moving a cache line towards the processor. Any position is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.void(array, types.int64), generate


def _emit(signature: Any, instruction: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: instruction(builder, *arguments)


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return _emit(_vector(types.float64), _repeated)


@intrinsic
def splat_from(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, builder.load(_address(context, builder, signature, arguments)))

    return _vector(array, types.int64), generate


@intrinsic
def plus(typing: Any, left: Any, right: Any) -> Any:
    return _emit(_vector(_vector, _vector), ir.IRBuilder.fadd)


@intrinsic
def minus(typing: Any, left: Any, right: Any) -> Any:
    return _emit(_vector(_vector, _vector), ir.IRBuilder.fsub)


@intrinsic
def times(typing: Any, left: Any, right: Any) -> Any:
    return _emit(_vector(_vector, _vector), ir.IRBuilder.fmul)


@intrinsic
def muladd(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, for three vectors or three numbers; fused where the processor can."""
    kind, name = (_vector, f"v{WIDTH}f64") if left == _vector else (types.float64, "f64")

    def instruction(builder: Any, *terms: Any) -> Any:
        return call_llvm(builder, f"llvm.fmuladd.{name}", terms[0].type, *terms)

    return _emit(kind(kind, kind, kind), instruction)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    def instruction(builder: Any, numbers: Any) -> Any:
        for half in 4, 2, 1:
            swap = ir.Constant(ir.VectorType(_INT32, WIDTH), [place ^ half for place in range(WIDTH)])
            numbers = builder.fadd(numbers, builder.shuffle_vector(numbers, numbers, swap))
        return builder.extract_element(numbers, _INT32(0))

    return _emit(types.float64(_vector), instruction)


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, count: Any) -> Any:
    """A constant number of doubles that can overlap no array, so loops that write them vectorise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), size=count.literal_value)

    return types.CPointer(types.float64)(count), generate
