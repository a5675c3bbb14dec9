"""Tables that could be misread without a word: each gives the right model, or a message with the cause."""

import bz2
import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shops import PENGUINS

import fastlinear
from fastlinear.base.errors import DataError, DataWarning
from fastlinear.readers.batch import MOST_TABLE_COLUMNS
from fastlinear.readers.layout import LONGEST_LINE
from fastlinear.readers.tables import open_table

AMOUNTS = range(100, 2500, 40)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(cells, name="t.csv", labels=("no", "yes"), separator=";"):
    rows = [f"{cell}{separator}{labels[row % len(labels)]}\n" for row, cell in enumerate(cells)]
    Path(name).write_text(f"x{separator}y\n" + "".join(rows))
    return name


def centre(path, **options):
    return fastlinear.train(path, "y", **options).inputs.featuriser.features[0].centre


def test_points_that_may_mark_thousands_are_not_guessed():
    path = saved(f"{amount:,}".replace(",", ".") for amount in AMOUNTS)
    with pytest.raises(DataError, match=r"line 25, column 'x': '1\.020' has a comma or point"):
        centre(path)
    assert centre(path, decimal=",") == pytest.approx(np.mean(AMOUNTS))
    assert centre(saved(["1.250", "2.750"])) == 2


def test_a_model_of_decimal_commas_doubts_a_lone_point():
    model = fastlinear.train(saved(["1,5", "1.200", "7", "900"]), "y")
    model.save("m")
    with pytest.raises(DataError, match="decimals or thousands"):
        fastlinear.load("m").predict(saved(["1.200"]))
    expected = model.decision_function({"x": 1200})
    assert_allclose(model.decision_function(saved(["1.200"]), decimal=","), expected)
    assert_allclose(model.decision_function(saved(["1200.0"])), expected)


def test_millions_show_that_commas_mark_thousands():
    assert centre(saved(['"1,000,000"', '"2,000"'], separator=",")) == 501_000


@pytest.mark.parametrize("scale", ["K", "%", " million"])
def test_numbers_with_and_without_a_scale_are_refused(scale):
    with pytest.raises(DataError, match=f"line 5, column 'x': '950' lacks the {scale.strip()}"):
        centre(saved([f"1.2{scale}", f"3.4{scale}", "0", "950", f"5.6{scale}", f"7.8{scale}"]))


def test_many_whole_numbers_that_touch_one_unit_are_numbers():
    assert centre(saved(f"{amount}kg" for amount in AMOUNTS)) == pytest.approx(np.mean(AMOUNTS))
    assert "x=4G" in fastlinear.train(saved(["3G", "4G", "5G"]), "y").coefficients()


@pytest.mark.parametrize(
    "cells",
    [
        [f"{amount} {'kg' if amount % 80 == 20 else 'lb'}" for amount in AMOUNTS],
        [amount if amount % 7 == 0 else "unknown" for amount in AMOUNTS],
    ],
)
def test_numbers_never_become_words_unremarked(cells):
    with pytest.warns(DataWarning, match="Correct them if it should hold numbers"):
        fastlinear.train(saved(cells), "y")


def test_na_among_labels_is_counted_as_missing():
    columns = fastlinear.train(PENGUINS, "species").summary["columns"]
    assert {column["name"]: column["missing"] for column in columns}["sex"] == 11


@pytest.mark.parametrize("cells", [["red", "blue"], ["2024-01-01", "2024-02-03"]])
def test_a_hole_that_training_never_had_is_reported(cells):
    model = fastlinear.train(saved(cells), "y")
    with pytest.warns(DataWarning, match="missing where training had none.* 2 in 'x'"):
        model.predict(saved(["", "NA"]))


def test_na_beside_y_and_n_is_no_class():
    with pytest.warns(DataWarning, match="Left out 20 rows"):
        model = fastlinear.train(saved(AMOUNTS, labels=["Y", "N", "NA"]), "y")
    assert model.classes.tolist() == ["N", "Y"]


def test_a_mistyped_class_is_pointed_out():
    with pytest.warns(DataWarning, match="Only one row of 'y' is 'yse'"):
        fastlinear.train(saved(AMOUNTS, labels=["yse", *["no", "yes"] * 30]), "y")


def test_a_first_row_is_not_lost_as_a_header():
    Path("sms").write_text("ham\tsee you at the station at ten\n" + "spam\twin now\nham\tsee you\n" * 3)
    with pytest.raises(DataError, match="pass header=False"):
        fastlinear.train("sms", "label")
    with pytest.raises(DataError, match=r"line 1 looks like data.*target='column0'"):
        fastlinear.train("sms", "ham")
    assert open_table("sms", expect=["column0"]).count_rows() == 7
    assert fastlinear.train(saved(range(6), labels="yn"), "y").rows == 6


def test_records_may_be_trained_on_and_mix_types():
    records = [{"x": 1, "y": "a"}, {"x": "?", "y": "b"}, {"x": "3", "y": "b"}, {"y": "a"}]
    assert centre(records) == 2


def test_more_folds_than_rows_are_refused():
    with pytest.raises(DataError, match="cv=61 needs a row for each fold, but there are 60"):
        fastlinear.train(saved(AMOUNTS), "y", cv=61)


@pytest.mark.parametrize(("name", "codec"), [("t.csv.bz2", bz2), ("t.csv", gzip), ("t.csv.gz", gzip)])
def test_a_compressed_table_is_read_whatever_its_name(name, codec):
    Path(name).write_bytes(codec.compress(b"x,y\n1,a\n3,b\n"))
    assert centre(name) == 2


@pytest.mark.parametrize(("name", "start"), [("t.csv.gz", "x,y\n1,a\n"), ("t.jsonl.gz", '{"y": 1}\n' * 2)])
def test_an_endless_line_is_refused_without_being_read(name, start):
    piece = gzip.compress(b"7" * LONGEST_LINE, 1)
    Path(name).write_bytes(gzip.compress(start.encode()) + piece * 200)  # over 3 GB
    with pytest.raises(DataError, match="line 3 is longer than the limit"):
        fastlinear.train(name, "y")


def test_too_many_columns_are_refused():
    names = ["y", *map("c{}".format, range(MOST_TABLE_COLUMNS))]
    Path("t.csv").write_text(",".join(names) + "\n")
    for data in "t.csv", dict.fromkeys(names, np.zeros(1)):
        with pytest.raises(DataError, match="100,001 columns, and the limit for a table is 100,000"):
            fastlinear.train(data, "y")


def test_too_many_weights_are_refused():
    Path("rows").write_text("".join(f"{label} 200000000:1\n" for label in range(11)))
    with pytest.raises(DataError, match="more than 2,147,483,648 weights"):
        fastlinear.train("rows", loss="logistic")
