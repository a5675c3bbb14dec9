import copy
import json
import pickle
import subprocess
import sys
from contextlib import suppress
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from features.featurising import as_array, learnt, scored
from numpy.testing import assert_allclose, assert_array_equal

from fastlinear.base.errors import DataError, ModelFileError, SettingsError
from fastlinear.features.document import from_document, to_document
from fastlinear.features.kind import Tally
from fastlinear.features.plan import make_plan, merge
from fastlinear.features.spec import FeatureSpec
from fastlinear.kernels.matrix import Csr, Dense
from fastlinear.readers.tables import open_table

SPEC = {
    "bins": {"binned": 5},
    "crosses": [("city", "flag")],
    "char_ngrams": 3,
    "weight": "w",
    "exposure": "e",
}


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(0), 300
    frame = pd.DataFrame({
        "y": rng.choice(["no", "yes"], rows),
        "number": rng.normal(1e6, 3, rows),
        "binned": rng.exponential(size=rows).round(3),
        "flag": rng.random(rows) < 0.5,
        "city": rng.choice(["Oslo", "Bern", "Rome"], rows),
        "day": np.datetime64("2024-01-01") + rng.integers(0, 400, rows),
        "text": [" ".join(rng.choice(["good", "bad", "dull", "très", "好"], 6)) for _ in range(rows)],
    })  # fmt: skip
    return frame.mask(rng.random(frame.shape) < 0.05).assign(w=rng.random(rows), e=1 + rng.random(rows))


def assert_same(first, second):
    (document, arrays), (other_document, other_arrays) = to_document(first), to_document(second)
    assert document == other_document
    np.testing.assert_equal(arrays, other_arrays)


@pytest.mark.parametrize("rows", [7, 128])
def test_the_result_does_not_depend_on_how_rows_are_split(frame, rows):
    whole, block = learnt(frame, **SPEC)
    table = open_table(frame)
    table = table.holding(table.batches(rows))
    plan = pickle.loads(pickle.dumps(make_plan(table, FeatureSpec("y", **SPEC))))
    observed = [pickle.loads(pickle.dumps(plan.observe(batch))) for batch in table.batches()]
    statistics = merge(reduce(merge, observed[:2]), reduce(merge, observed[2:]))
    featuriser = pickle.loads(pickle.dumps(plan.finish(statistics)))
    assert_same(featuriser, whole)
    assert_array_equal(np.vstack([as_array(featuriser.transform(b).X) for b in table.batches()]), block.X)


def test_fine_bins_do_not_depend_on_the_split_either():
    table = open_table({"x": np.random.default_rng(0).normal(size=40_000), "y": np.arange(40_000)})
    plan = make_plan(table, FeatureSpec("y", bins={"x": 50}))
    assert_same(
        *(plan.finish(reduce(merge, map(plan.observe, table.batches(rows)))) for rows in (3000, 40_000))
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_file_gives_the_rows_that_its_frame_does(frame, tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso", double_precision=15)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    featuriser, block = learnt(frame, **SPEC)
    assert_allclose(learnt(path, **SPEC)[1].X, block.X, atol=1e-8)
    assert_allclose(scored(featuriser, path), scored(featuriser, frame), atol=1e-8)


def test_columns_are_matched_by_name_also_after_loading(frame):
    featuriser, _ = learnt(frame, **SPEC)
    document, arrays = to_document(featuriser)
    loaded = from_document(json.loads(json.dumps(document)), arrays)
    assert loaded.names() == featuriser.names()
    shuffled = frame[frame.columns[::-1]].drop(columns=["y", "w"]).rename(columns=str.upper)
    assert_array_equal(scored(loaded, shuffled), scored(featuriser, frame))
    for column in "city", "e":
        with pytest.raises(DataError, match=f"no column '{column}'"):
            scored(loaded, frame.drop(columns=column))


def test_one_column_never_stands_in_for_two():
    featuriser, _ = learnt({"x": [1, 2], "X": [4, 3]})
    with pytest.raises(DataError, match="one column for both 'x' and 'X'"):
        scored(featuriser, {"x": [1]})


def test_a_damaged_document_is_refused_or_harmless(frame):
    document, arrays = to_document(learnt(frame, **SPEC)[0])
    refused = 0
    for position, feature in enumerate(document["features"]):
        for name in feature:
            for value in None, -1, [5, 5], {"a": "b"}, 1e400:
                damaged = copy.deepcopy(document)
                damaged["features"][position][name] = value
                try:
                    featuriser = from_document(damaged, arrays)
                except ModelFileError:
                    refused += 1
                else:
                    with suppress(DataError):
                        assert np.isfinite(scored(featuriser, frame[:5])).all()
    assert refused > 200
    for name, array in arrays.items():
        with pytest.raises(ModelFileError):
            from_document(document, arrays | {name: array[:-1]})


def test_only_a_table_of_numbers_is_dense(frame):
    for columns, storage in (["y", "number", "flag"], Dense), (["y", "number", "city"], Csr):
        featuriser, _ = learnt(frame[columns])
        assert isinstance(featuriser.transform(open_table(frame)).X, storage)
        assert scored(featuriser, frame[:0]).shape == (0, featuriser.n_columns)


def test_coefficients_in_the_users_units_give_the_same_scores():
    featuriser, block = learnt({"x": [10.0, 30.0, None, 20.0], "c": list("abab")})
    coef, intercept = np.array([[1.0, 2.0, 3.0, 4.0]]), np.array([5.0])
    own, own_intercept = featuriser.in_user_units(coef, intercept)
    as_written = np.array([[10, 0, 1, 0], [30, 0, 0, 1], [0, 1, 1, 0], [20, 0, 0, 1]])
    assert_allclose(as_written @ own.T + own_intercept, block.X @ coef.T + intercept)


@pytest.mark.parametrize(
    ("cells", "spec", "classes"),
    [
        ("1 0 1", {}, [0, 1]),
        ("1.0 -1 +1", {}, [-1, 1]),
        ("0.5 1 1", {}, [0.5, 1.0]),
        ("True false TRUE", {}, [False, True]),
        ("1 2 10", {}, []),
        ("1 2 10", {"task": "classification"}, [1, 2, 10]),
        ("1 0 1", {"task": "regression"}, []),
        ("1 2 other", {"categorical": "y"}, ["1", "2", "other"]),
        ("yes no Yes yes NA", {}, ["no", "yes"]),
        ("EU NA APAC ?", {}, ["APAC", "EU", "NA"]),
        ("NA Europe Asia", {}, ["Asia", "Europe", "NA"]),
        ("a A a", {}, ["A", "a"]),
    ],
)
def test_the_task_and_classes_are_inferred(tmp_path, cells, spec, classes):
    (path := tmp_path / "t.csv").write_text("y,x\n" + "".join(f"{cell},1\n" for cell in cells.split()))
    found = learnt(path, **spec)[0].target.classes
    assert (found, list(map(type, found))) == (classes, list(map(type, classes)))


@pytest.mark.parametrize("labels", [["1", "0"], [1, 0], [1.0, 0.0], [True, False], ["true", "false"]])
@pytest.mark.parametrize("dtype", [None, "category"])
def test_labels_keep_their_type(labels, dtype):
    featuriser, block = learnt(pd.DataFrame({"y": pd.Series(labels, dtype=dtype), "x": [1, 2]}))
    assert repr(featuriser.target.labels()[block.y.astype(int)].tolist()) == repr(labels)


def test_rows_without_a_target_are_counted_and_teach_nothing():
    data = {"y": [1.0, None, 0.0], "x": [1, 100, 3]}
    featuriser, block = learnt(data)
    assert_array_equal(block.X, [[-1], [1]])
    featuriser.transform(open_table(data), tally=(tally := Tally()))
    assert (tally.rows, tally.unlabelled) == (2, 1)


def test_weights_offsets_and_exposures():
    data = {"x": [1, 2], "w": [2, 0], "o": [0.5, -1], "e": [1, np.e]}
    featuriser, block = learnt(data, weight="w", offset="o", exposure="e")
    assert featuriser.names() == ["x"]
    assert_allclose([block.weight, block.offset], [[2, 0], [0.5, 0]], atol=1e-15)


@pytest.mark.parametrize(
    ("data", "spec", "message"),
    [
        ({"x": [1, 2], "w": [1, -1]}, {"weight": "w"}, "row 1 .*'-1' is not a weight"),
        ({"x": [1, 2], "e": [0, 1]}, {"exposure": "e"}, "row 0 .*above 0"),
        ({"x": [1, 2], "o": [1, None]}, {"offset": "o"}, "the empty cell is not an offset"),
        ({"x": [1, 2], "y": ["a", "a"]}, {}, "'a' in every row"),
        ({"x": [1, 2], "y": [None, None]}, {}, "no rows with a value"),
        ({"x": [1, 2, 3, 4], "y": ["0", "1", "1", "oops"]}, {}, "'oops' is not a number"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"task": "regression"}, "predicts numbers"),
        ({"x": range(10_001), "y": range(10_001)}, {"task": "classification"}, "over 10,000 classes"),
        ({"x": [1, 2], "y": [1, 2**60 + 1]}, {}, "too long to stay exact"),
        ({"x": ["one", "two"]}, {"text": "x"}, "is in two rows"),
        ({"x": [[1], [2]]}, {}, "lists or records"),
        ({"y": [0, 1]}, {}, "no columns to learn from"),
        ({"price": [1, 2]}, {"drop": "prise"}, "Did you mean 'price'"),
        ({"x": [1, 2]}, {"text": "x", "drop": "x"}, "both drop and text"),
        ({"x": [1, 2]}, {"crosses": [("x", "y")]}, "holds the target"),
    ],
)
def test_what_cannot_be_learnt_is_refused_with_its_cause(data, spec, message):
    with pytest.raises((DataError, SettingsError), match=message):
        learnt(data, **spec)


def test_an_unknown_class_is_refused():
    for known, other in (["a", "b"], "c"), ([0, 2], 1):
        featuriser, _ = learnt({"y": known, "x": [1, 2]})
        with pytest.raises(DataError, match="not one of the model's classes"):
            featuriser.transform(open_table({"y": [other], "x": [1]}))


def test_a_stream_needs_no_first_pass(frame):
    table = open_table(frame[["y", "number", "city", "day", "text"]])
    plan, batch = make_plan(table, FeatureSpec("y")), next(table.batches())
    featuriser = plan.without_a_pass(plan.draft.target.observe(plan.draft.labelled(batch)), bits=8)
    X = scored(from_document(*to_document(featuriser)), frame)
    assert X.shape[1] == len(featuriser.names()) == 2 + 256 + 45 + 256
    assert_array_equal(X[:, 0], frame.number.fillna(0))


def test_files_are_featurised_without_loading_pandas(frame, tmp_path):
    frame.assign(day=pd.to_datetime(frame.day).dt.strftime("%d/%m/%Y %H:%M")).to_csv(
        tmp_path / "t.csv", na_rep="NA"
    )
    frame.to_parquet(tmp_path / "t.parquet")
    program = f"""
import sys
from fastlinear.features.plan import FeatureSpec, learn
from fastlinear.readers.tables import open_table
for path in "t.csv", "t.parquet":
    learn(table := open_table(path), FeatureSpec("y", **{SPEC})).transform(table)
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
