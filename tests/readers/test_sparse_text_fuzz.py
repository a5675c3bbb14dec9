"""The parsers against slow ones written from the formats' definitions. FUZZ_ROUNDS makes a longer run."""

import math
import os
import random
import re
import struct
from collections import Counter
from decimal import Context, Decimal

import pytest
from sklearn.utils import murmurhash3_32

from fastlinear.readers import lines
from fastlinear.readers.formats import Libsvm, VowpalWabbit
from fastlinear.readers.sparse_text import SparseText

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", "2")))
NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
NOISE = [
    *(bytes([byte]) for byte in b" \t:|#'.-+eE019aJ\0\x1f\x7f\xba\xfc\xff"),
    b"qid:",
    b"nan",
    b"12345678",
]


def number(text):
    if not NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise ValueError(text)
    return float(text)


def fields(text):
    return re.findall(rb"[^ \t]+", text)


def slow_libsvm(line):
    label, row = math.nan, Counter()
    words = fields(line.partition(b"#")[0])
    for place, word in enumerate(words):
        index, colon, value = word.partition(b":")
        if colon and index.isdigit() and int(index) < 2**28:
            row[int(index)] += number(value)
        elif place == 0:
            label = number(word)
        elif not word.startswith(b"qid:"):
            raise ValueError(word)
    return (label, row) if words else None


def slow_vw(line):
    if not fields(line) or fields(line)[0].startswith(b"#"):
        return None
    head, *spaces = line.split(b"|")
    words = fields(head)
    quoted = [place for place, word in enumerate(words) if word.startswith(b"'")]
    words = words[: quoted[0]] if quoted else words if head[-1:] in b" \t" else words[:-1]
    numbers = [number(word) for word in words]
    touching = NUMBER.fullmatch(head) and math.isfinite(float(head))
    if not spaces or touching or len(numbers) > 3 or min(numbers[1:2], default=0) < 0:
        raise ValueError(line)

    def feature(word, seed, scale):
        name, colon, value = word.partition(b":")
        value = number(value) * scale if colon else scale
        if re.search(rb"[\0-\x1f]", name) or math.isinf(value):
            raise ValueError(word)
        whole = name.isdigit() and len(name) <= 15
        return (int(name) + seed) % 2**32 if whole else murmurhash3_32(name, seed, positive=True), value

    row = Counter()
    for space in spaces:
        opening = re.match(rb"[^ \t]*", space)[0]
        seed, scale = feature(opening, 0, 1.0)
        for word in fields(space[len(opening) :]):
            if word.startswith(b":"):
                raise ValueError(word)
            code, value = feature(word, seed, scale)
            row[code % 2**20] += value
    return numbers[0] if numbers else math.nan, row


def any_double(rng):
    value = struct.unpack("d", rng.randbytes(8))[0]
    return value if abs(value) < 1e308 else 1.0


def hard_number(rng):
    value = any_double(rng) if rng.random() < 0.3 else rng.gauss() * 10 ** rng.randint(-25, 25)
    exact = Context(prec=2000)
    tie = exact.divide(exact.add(Decimal(value), Decimal(math.nextafter(value, math.inf))), 2)
    return rng.choice(
        [
            repr(value),
            f"{value:.{rng.randint(0, 25)}{rng.choice('efgE')}}",
            f"{tie:e}",
            f"{tie:.{rng.randint(15, 40)}e}",
            f"{tie:e}".replace("e", "0" * rng.choice([0, 900]) + "1e"),
            f"{rng.randrange(10 ** rng.randint(1, 22))}e{rng.randint(-345, 280)}",
            f"{2**53 + rng.randrange(64)}",
            "0" * rng.randrange(30) + "." + "0" * rng.randrange(30) + str(rng.randrange(1000)),
        ]
    )


@pytest.mark.parametrize("seed", ROUNDS)
def test_numbers_are_correctly_rounded(tmp_path, seed):
    rng = random.Random(seed)
    texts = [hard_number(rng) for _ in range(5000)] + [
        "-0",
        "0e999",
        "4.9e-324",
        "2.4e-324",
        "1e-99999999999",
    ]
    texts += ["1.7976931348623157e308", "2.2250738585072011e-308", "1e23", "8.5e22"]
    (tmp_path / "numbers").write_text("\n".join(texts))
    found = SparseText(tmp_path / "numbers").read().y
    assert [text for text, value in zip(texts, found, strict=True) if value.hex() != float(text).hex()] == []


def libsvm_line(rng):
    pairs = [
        f"{rng.randrange(10 ** rng.randint(1, 8))}:{rng.gauss():.{rng.randint(1, 18)}g}" for _ in range(6)
    ]
    return " ".join([rng.choice(["1", "-1", "2.5 qid:3"]), *pairs[: rng.randrange(7)]])


def vw_line(rng):
    names = ["a", "b:2", "größe:-.5", "a_rather_long_name", "7", "123456789", "|", "|n", "|n:3", "|5"]
    head = rng.choice(["1 ", "-1 2 ", "0 1 .5 'x y ", "1 tag", "", " 7"])
    return f"{head}| " + " ".join(rng.choices(names, k=rng.randrange(7)))


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize(
    ("layout", "write", "slow"), [(Libsvm(), libsvm_line, slow_libsvm), (VowpalWabbit(), vw_line, slow_vw)]
)
def test_damaged_lines_are_read_as_defined_or_refused(tmp_path, monkeypatch, layout, write, slow, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(lines, "CHUNK_BYTES", rng.choice([50, 1000, 2**20]))
    content, expected, n_bad = [], [], 0
    for line_number in range(1, 1501):
        line = write(rng).encode()
        for _ in range(rng.randrange(4)):
            at = rng.randint(0, len(line))
            line = line[:at] + rng.choice([*NOISE, b""]) + line[at + rng.randrange(2) :]
        content.append((line or b" ") + rng.choice([b"\n", b"\r\n", b"\r"]))
        try:
            if row := slow(line):
                expected.append((line_number, repr(row[0]), dict(row[1])))
        except ValueError:
            n_bad += 1
    (tmp_path / "rows").write_bytes(b"".join(content))

    text = SparseText(tmp_path / "rows", layout, n_jobs=2, skip_bad_lines=True)
    found = []
    for batch in text.batches("optional"):
        X = batch.block.X
        for row, label in enumerate(batch.block.y.tolist()):
            span = slice(*X.indptr[row : row + 2])
            entries = dict(zip(X.indices[span].tolist(), X.values[span].tolist(), strict=True))
            assert len(entries) == span.stop - span.start
            found.append((int(batch.place(row).split()[-1]), repr(label), entries))
    assert found == expected
    assert text.n_skipped == n_bad > 100
