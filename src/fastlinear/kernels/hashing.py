"""MurmurHash3 (x86, 32 bits). Stored models depend on these exact values, so they must never change.

Hashes are int64 values from 0 to 2**32 - 1: numba turns a mix of signed and unsigned 64-bit integers into
floats, and one signed type avoids that. Everything here can be called from Python too.
"""

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import inline

LOW_BITS = 0xFFFFFFFF


@inline
def _rotated(value: int, bits: int) -> int:
    value &= LOW_BITS
    return (value << bits | value >> (32 - bits)) & LOW_BITS


@inline
def scrambled(block: int) -> int:
    """Spread the bits of four bytes. The last one to three bytes of a text get only this."""
    return _rotated(block * 0xCC9E2D51, 15) * 0x1B873593 & LOW_BITS


@inline
def mix_block(state: int, block: int) -> int:
    """Return the state after one round on four little-endian bytes, or on another hash."""
    return (_rotated(state ^ scrambled(block), 13) * 5 + 0xE6546B64) & LOW_BITS


@inline
def final_mix(state: int, length: int) -> int:
    """Return the hash of a state that has taken in `length` bytes."""
    state = (state ^ length) & LOW_BITS
    state = (state ^ state >> 16) * 0x85EBCA6B & LOW_BITS
    state = (state ^ state >> 13) * 0xC2B2AE35 & LOW_BITS
    return state ^ state >> 16


@inline
def _byte(data: Array, at: int) -> int:
    # An unsigned index spares numba's check for negative ones, so four of these fuse into one load.
    return int(np.int64(data[np.uint64(at)]))


@inline
def murmur3(data: Array, start: int, stop: int, seed: int) -> int:
    """Hash the bytes data[start:stop] of a uint8 array."""
    at, end = int(np.int64(start)), int(np.int64(stop))
    state, length = int(np.int64(seed)) & LOW_BITS, end - at
    while at + 4 <= end:
        low = _byte(data, at) | _byte(data, at + 1) << 8
        state = mix_block(state, low | _byte(data, at + 2) << 16 | _byte(data, at + 3) << 24)
        at += 4
    tail = 0
    while end > at:
        end -= 1
        tail = tail << 8 | _byte(data, end)
    return final_mix(state ^ scrambled(tail), length)


@inline
def hash_pair(first: int, second: int) -> int:
    """Hash two hashes, in order, as for a cross of two features."""
    return final_mix(mix_block(first, second), 4)


def hash_text(text: str | bytes, seed: int = 0) -> int:
    """Hash a name from Python, in UTF-8."""
    data = np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8)
    return murmur3(data, 0, data.size, seed)
