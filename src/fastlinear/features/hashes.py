"""Hashes of whole labels."""

import struct
from collections.abc import Sequence

import numpy as np

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import kernel
from fastlinear.kernels.hashing import final_mix, mix_block, murmur3
from fastlinear.readers import arrow


@kernel
def _hash_spans(data: Array, offsets: Array, seed: int, out: Array) -> None:
    for index in range(out.size):
        out[index] = murmur3(data, offsets[index], offsets[index + 1], seed)


def of_strings(strings: Sequence[str], seed: int) -> Array:
    out = np.empty(len(strings), np.int64)
    _hash_spans(*arrow.string_buffers(arrow.from_strings(strings)), seed, out)
    return out


def microsoftml(text: str, seed: int, ordered: bool) -> int:
    """MicrosoftML's variant, which gives full rounds to the column's position, the tail and the length."""
    data = text.encode()
    state = mix_block(seed, 0) if ordered else seed
    for (block,) in struct.iter_unpack("<I", data + bytes(-len(data) % 4)):
        state = mix_block(state, block)
    return final_mix(mix_block(state, len(data)), 0)
