import bz2
import gzip
import io
import lzma
import sys
from compression import zstd
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.utils import murmurhash3_32

from fastlinear.base.errors import DataError, DataWarning
from fastlinear.readers import batches, lines
from fastlinear.readers.formats import Libsvm, VowpalWabbit, format_document, format_from
from fastlinear.readers.sparse_text import SparseText

SHARED = Path(__file__).parents[3] / "shared" / "data"
CLEAN = b"1 1:0.5 3:2\n-1 2:-1\n"
CLEAN_ROWS = [[0.5, 0, 2], [0, -1, 0]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.txt"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 64)


def as_scipy(X):
    return sparse.csr_array((X.values, X.indices.astype(np.int64), X.indptr), X.shape)


def rows(block):
    return as_scipy(block.X).toarray().tolist()


def entries(block, row):
    span = slice(*block.X.indptr[row : row + 2])
    return dict(zip(block.X.indices[span].tolist(), block.X.values[span].tolist(), strict=True))


def hashed(name, space=""):
    return murmurhash3_32(name, murmurhash3_32(space, positive=True), positive=True) % 2**20


@pytest.mark.parametrize(
    "name", ["heart_scale", "a9a.gz", "sample_linear_regression_data.txt", "svmlight_classification.txt"]
)
def test_real_files_match_scikit_learn_exactly(name):
    if not (SHARED / name).exists():
        pytest.skip("needs the shared data")
    X, y = load_svmlight_file(str(SHARED / name))
    block = SparseText(SHARED / name).read()
    assert (as_scipy(block.X) != X).nnz == 0
    assert block.y.tolist() == y.tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.rstrip(),
        b"\xef\xbb\xbf1 1:0.5 3:2\n\xef\xbb\xbf-1 2:-1\n",
        b"# a | b\n\n +1.0\tqid:7  1:.5 3:2. # c:d | e\n  \n-1 qid:7 2:-1E0#\n",
        b"1 3:1.5 1:0.5 3:0.5\n-1 2:-1\n",
        *(codec.compress(CLEAN) for codec in (gzip, zstd, bz2, lzma)),
    ],
    ids=range(10),
)
def test_ordinary_variants_read_the_same(saved, content):
    block = SparseText(saved(content)).read()
    assert (rows(block), block.y.tolist(), block.X.values.size) == (CLEAN_ROWS, [1, -1], 3)


@pytest.mark.parametrize("content", [CLEAN, gzip.compress(CLEAN)], ids=["plain", "gzip"])
def test_standard_input_and_several_files(saved, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    block = SparseText([saved(CLEAN.rstrip()), saved(b"", "empty"), "-"]).read()
    assert rows(block) == 2 * CLEAN_ROWS


def test_the_index_base_is_fixed_at_training(saved):
    training = SparseText(saved(b"1 0:1 2:3\n-1 1:2\n"))
    assert rows(training.read()) == [[1, 0, 3], [0, 2, 0]]
    stored = format_from(format_document(training.format))
    assert stored == Libsvm(base=0, n_columns=3)
    assert rows(SparseText(saved(b"1 1:5\n"), stored).read()) == [[0, 5, 0]]


def test_features_unknown_to_the_model_are_dropped(saved):
    assert rows(SparseText(saved(b"1 9:1 2:5\n1 3:1\n1 1:4\n"), Libsvm(1, 2)).read()) == [
        [0, 5],
        [0, 0],
        [4, 0],
    ]
    with pytest.warns(DataWarning, match="index 0"):
        assert rows(SparseText(saved(b"1 0:1 2:5\n"), Libsvm(1, 2)).read()) == [[0, 5]]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("good", "bad", "shown"),
    [
        *(
            (b"1 1:1", bad, bad.split()[-1])
            for bad in (b"1 2:", b"1 2:nan", b"1 2:1e999", b"1 2:1,5", b"1 2")
        ),
        *(
            (b"1 1:1", bad, bad.split()[-1])
            for bad in (b"1 -2:1", b"1 268435456:1", b"1 " + b"9" * 30 + b":1")
        ),
        *((b"1 1:1", bad, bad.split()[0]) for bad in (b"python 2:1", b"1,0 2:1", b"2:1 3:1", b"inf 1:1")),
        *((b"1 | f", bad, bad.split()[0]) for bad in (b"oops | f", b"3-4 | f", b"1 f g")),
        *((b"1 | f", bad, bad.split()[-1]) for bad in (b"1 | f:NaN", b"1 | f:", b"1 | a:b:2", b"1 | :2")),
        (b"1 | f", b"1 -2 | f", b"-2"),
        (b"1 | f", b"1 1 0 7 | f", b"7"),
        (b"1 | f", b"1|f a", b"1"),
    ],
)
def test_a_bad_line_is_named_or_skipped_and_counted(saved, good, bad, shown):
    path = saved((good + b"\r\n\n") * 50 + bad + b"\n" + good)
    seen = 0
    with pytest.raises(DataError) as caught:
        for batch in SparseText([saved(good, "first"), path], n_jobs=3).batches():
            seen += batch.block.y.size
    assert str(caught.value).startswith(f"{path}, line 101: {shown.decode()!r} ")
    assert seen == 51
    text = SparseText(path, skip_bad_lines=True)
    assert (text.read().y.size, text.n_skipped, text.first_skipped) == (51, 1, str(caught.value))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"y,a\n1,2\n", "--target"),
        (CLEAN.decode().encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN)[:-9], "cut short"),
        (zstd.compress(CLEAN)[:-3], "cut short"),
        (CLEAN + b"1 | a\n", "line 3 is Vowpal Wabbit text"),
    ],
    ids=range(6),
)
def test_an_unusable_file_says_why(saved, content, cause):
    with pytest.raises(DataError, match=cause):
        SparseText(saved(content)).read()


@pytest.mark.usefixtures("small_chunks")
def test_a_line_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 1001)
    assert SparseText(saved(CLEAN + b"1" + b" 1:1" * 250 + b"\n")).read().X.values[-1] == 250
    for ending in b"", b"\n" + CLEAN:
        with pytest.raises(DataError, match="line 3 is longer than the limit"):
            SparseText(saved(CLEAN + b"+1" + b" 1:1" * 250 + ending)).read()


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("count", [1, 2, 7, 150])
def test_byte_ranges_hold_each_line_once_and_know_its_number(saved, count):
    path = saved(b"".join(b"%d 1:1\r\n" % row for row in range(40)))
    parts = lines.byte_ranges(path, count)
    found = [batch for part in parts for batch in SparseText(part, Libsvm(), n_jobs=1).batches()]
    assert [label for batch in found for label in batch.block.y] == list(range(40))
    assert all(batch.place(0) == f"{path}, line {batch.block.y[0] + 1:.0f}" for batch in found)


def test_vowpal_wabbit_fields(saved):
    content = b"1 2 0.5 'a b |u:2 tall age:1.5 | 17 tall tall\n-1 id/7|u 3\n x| tall\n"
    (batch,) = SparseText(saved(content)).batches("optional")
    block = batch.block
    np.testing.assert_array_equal(
        [block.y, block.weight, block.offset], [[1, -1, np.nan], [2, 1, 1], [0.5, 0, 0]]
    )
    assert batch.tags() == ["a b", "id/7", "x"]
    assert entries(block, 0) == {hashed("tall", "u"): 2, hashed("age", "u"): 3, 17: 1, hashed("tall"): 2}
    assert entries(block, 1) == {hashed("u") + 3: 1}
    with pytest.warns(DataWarning, match="without a label"):
        assert SparseText(saved(content)).read().y.tolist() == [1, -1]


@pytest.mark.usefixtures("small_chunks")
def test_weights_that_appear_late_leave_other_rows_at_one(saved):
    block = SparseText(saved(b"1 | a\n" * 30 + b"1 3 | a\n" + b"1 | a\n" * 30)).read()
    assert (block.weight.tolist(), block.offset) == ([1] * 30 + [3] + [1] * 30, None)


def test_crosses_multiply_pairs_in_any_order(saved, monkeypatch):
    path = saved(b"1 |user a:2 b:3 |ad c:5 |x d:7\n1 |x d:7 |ad c:5 |user b:3 a:2\n")
    for crosses, products in (("ua",), [10, 15]), (("uu",), [4, 6, 9]), (("x:",), [14, 21, 35, 49]):
        block = SparseText(path, VowpalWabbit(crosses=crosses)).read()
        assert entries(block, 0) == entries(block, 1)
        assert sorted(entries(block, 0).values()) == sorted([2, 3, 5, 7, *products])
    monkeypatch.setattr(batches, "MOST_CROSSED", 10)
    with pytest.raises(DataError, match="Cross smaller namespaces"):
        SparseText(path, VowpalWabbit(crosses=("::",))).read()
