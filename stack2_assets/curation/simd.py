"""Vector and bit instructions for Numba kernels, as LLVM operations that suit any x86 or ARM CPU.

Offsets count bytes, whatever the buffer holds. Nothing checks them, so callers pad their buffers.
Numba's cache does not notice a change to this file: after one, delete the `*.nbi` files.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

BLOCK_BYTES = 64
HALF_BYTES = BLOCK_BYTES // 2
PADDING = bytes(BLOCK_BYTES)

_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_BYTE, _INT32, _INT64 = map(ir.IntType, (8, 32, 64))
_BLOCK, _HALF = ir.VectorType(_BYTE, BLOCK_BYTES), ir.VectorType(_BYTE, HALF_BYTES)


Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, and spare it the counting of references."""
    return cast(Function, njit(cache=True, _nrt=False)(function))  # type: ignore[call-overload]


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(definition)


def _address(context: Any, builder: Any, kind: Any, place: Any, of: Any) -> Any:
    buffer, at = place
    data = context.make_array(kind)(context, builder, buffer).data
    first = builder.gep(builder.bitcast(data, _BYTE.as_pointer()), [at])
    return builder.bitcast(first, of.as_pointer())


def _load(context: Any, builder: Any, kind: Any, place: Any, of: Any) -> Any:
    return builder.load(_address(context, builder, kind, place, of), align=1)


@_instruction
def between(_typing: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    """Bit i is set if the byte at `at + i` is in the inclusive range, for a block of bytes."""
    if not (isinstance(low, types.IntegerLiteral) and isinstance(high, types.IntegerLiteral)):
        return None  # Numba then asks again, with constants

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        block = _load(context, builder, text, values[:2], _BLOCK)
        above = builder.sub(block, _BLOCK(low.literal_value))
        span = _BLOCK(high.literal_value - low.literal_value)
        return builder.bitcast(builder.icmp_unsigned("<=", above, span), _INT64)

    return types.uint64(text, types.int64, low, high), emit


@_instruction
def common_prefix(_typing: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    """How many bytes are equal before the first difference, within half a block."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        halves = [
            _load(context, builder, left, values[:2], _HALF),
            _load(context, builder, right, values[2:], _HALF),
        ]
        different = builder.bitcast(builder.icmp_unsigned("!=", *halves), _INT32)
        return builder.zext(builder.cttz(different, ir.IntType(1)(0)), _INT64)

    return types.int64(left, types.int64, right, types.int64), emit


@_instruction
def copy_half(_typing: Any, target: Any, target_at: Any, source: Any, source_at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        half = _load(context, builder, source, values[2:], _HALF)
        builder.store(half, _address(context, builder, target, values[:2], _HALF), align=1)

    return types.void(target, types.int64, source, types.int64), emit


@_instruction
def eight_bytes(_typing: Any, text: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _load(context, builder, text, values[:2], _INT64)

    return types.uint64(text, types.int64), emit


@_instruction
def prefetch(_typing: Any, buffer: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        address = _address(context, builder, buffer, values[:2], _BYTE)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[_INT32] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data

    return types.void(buffer, types.int64), emit


def _bit_count(operation: str, *flags: Any) -> Any:
    def count(_typing: Any, bits: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return getattr(builder, operation)(values[0], *flags)

        return types.int64(types.uint64), emit

    return _instruction(count)


ones = _bit_count("ctpop")
# Both give 64 for no bit at all.
trailing_zeros = _bit_count("cttz", ir.IntType(1)(0))
leading_zeros = _bit_count("ctlz", ir.IntType(1)(0))


@njit(forceinline=True)
def pop_lowest(bits: np.uint64) -> tuple[int, np.uint64]:
    """The place of the lowest bit, and the other bits."""
    return trailing_zeros(bits), bits & bits - np.uint64(1)


@njit(forceinline=True)
def ascii_letters(text: bytes | NDArray[np.uint8], at: int) -> np.uint64:
    return np.uint64(between(text, at, 65, 90) | between(text, at, 97, 122))


@njit(forceinline=True)
def first_bytes(count: int) -> np.uint64:
    """The mask that keeps so many of `eight_bytes`."""
    return np.uint64(_FIRST_BYTES[np.uint64(min(count, 8))])
