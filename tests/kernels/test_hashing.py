import numba
import numpy as np
import pytest
from sklearn.utils import murmurhash3_32

from fastlinear.kernels.hashing import hash_pair, hash_text, murmur3


@numba.njit
def compiled(data, start, stop, seed):
    return murmur3(data, start, stop, seed)


@pytest.mark.parametrize(
    ("text", "seed", "expected"),
    [
        (b"", 0, 0),
        (b"", 1, 0x514E28B7),
        (b"", 0xFFFFFFFF, 0x81F16F39),
        (b"\xff\xff\xff\xff", 0, 0x76293B50),
        (b"\x21\x43\x65\x87", 0x5082EDEE, 0x2362F9DE),
        (b"\x21\x43\x65", 0, 0x7E4A8634),
        (b"Hello, world!", 0x9747B28C, 0x24884CBA),
        (b"The quick brown fox jumps over the lazy dog", 0x9747B28C, 0x2FA826CD),
    ],
)
def test_published_values(text, seed, expected):
    assert hash_text(text, seed) == expected
    assert compiled(np.frombuffer(text, np.uint8), 0, len(text), seed) == expected


def test_every_span_agrees_with_scikit_learn():
    text = np.random.default_rng(0).bytes(40)
    for start in range(5):
        for stop in range(start, 41):
            expected = murmurhash3_32(text[start:stop], 7, positive=True)
            assert compiled(np.frombuffer(text, np.uint8), start, stop, 7) == expected


def test_a_pair_is_the_second_hashed_with_the_first_as_seed():
    first, second = 0xDEADBEEF, 0x87654321
    assert hash_pair(first, second) == murmurhash3_32(second.to_bytes(4, "little"), first, positive=True)
