from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from features.featurising import learnt, scored
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from fastlinear.base.errors import DataError
from fastlinear.features.categories import Category, HashedCategory
from fastlinear.features.kind import Tally
from fastlinear.features.numbers import Number


def raw(cells, **options):
    return learnt({"x": cells}, options, features=[Number("x", standardise=False)])[1].X[:, 0].tolist()


def test_numbers_are_standardised_as_scikit_learn_does():
    X = np.random.default_rng(0).normal([0, 1e9, 5], [1, 10, 0], (200, 3))
    _, block = learnt(dict(zip("abc", X.T, strict=True)))
    assert_allclose(block.X, StandardScaler().fit_transform(X), atol=1e-7)


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "?", "#N/A", "NaN", " null "])
def test_a_missing_number_is_flagged_and_counted_and_never_zero(tmp_path, marker):
    (path := tmp_path / "t.csv").write_text(f"y,a,b\n1,{marker},2\n0,10,3\n1,20,4\n")
    featuriser, block = learnt(path)
    assert featuriser.names() == ["a", "a is missing", "b"]
    assert_array_equal(block.X[:, :2], [[0, 1], [-1, 0], [1, 0]])
    scored(featuriser, path, tally := Tally())
    assert tally.missing == {"a": 1}


def test_numbers_are_read_as_people_write_them():
    cells = [
        " 7 ",
        "+1e2",
        "1,234.5",
        "1,234,567",
        "1\u00a0234",
        "(5)",
        "5-",
        "\u22125",
        "\uff11\uff12",
        ".5",
    ]
    assert raw(cells) == [7, 100, 1234.5, 1234567, 1234, -5, -5, -5, 12, 0.5]
    assert raw(["1,5", "1.234,5", "1.234", "3"], decimal=",") == [1.5, 1234.5, 1234, 3]
    assert raw(["1,234", "2"], decimal=".") == [1234, 2]
    assert raw([Decimal("1.25"), Decimal(2)]) == [1.25, 2]


def test_a_file_with_semicolons_shows_its_decimal_comma(tmp_path):
    (path := tmp_path / "t.csv").write_text("y;x\n0;1,5\n1;1.200\n")
    assert learnt(path)[0].features[0].centre == 600.75


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("about 5", "'about 5' is not a number"),
        ("1,234", "decimal=','"),
        ("2,5", "decimal"),
        ("inf", "infinite"),
    ],
)
@pytest.mark.parametrize("row", [3, 2500])
def test_a_stray_cell_never_makes_numbers_a_category(tmp_path, cell, message, row):
    lines = ["y,x", *(f"{index % 2},{index}" for index in range(3000))]
    lines[row - 1] = f'1,"{cell}"'
    (path := tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.raises(DataError, match=f"line {row}, column 'x'.*{message}"):
        learnt(path)


@pytest.mark.parametrize(
    ("cells", "kind", "note"),
    [
        (["$1,200.50", "$3", "-$4.25"], "number in $", ""),
        (["5 kg", "7.5 kg", "1 kg"], "number in kg", ""),
        (["TRUE", "false", "True"], "boolean", ""),
        (["00501", "10001", "94110"], "category, 3 values", "'00501' are not plain numbers"),
        (["1", "2", "3", "A5", "PC 1", "B/2", "C7"], "category, 7 values", "'A5' are not plain numbers"),
        (["1.2.10", "1.3.11", "2.1.12"], "category, 3 values", "'1.2.10'"),
        ([None] * 3000 + [1.5, 2.5], "number", ""),
        (list(range(50)), "number", "identifier"),
        (list(range(45_300, 45_400, 3)), "number", "If they are dates"),
        ([f"u{index}" for index in range(50)], "category, 50 values", "identifier"),
        (["New York City", "Oslo"] * 30, "category, 2 values", ""),
        (pd.Categorical([1, 2, 3]), "category, 3 values", ""),
        (pl.Series(["a", "b", None], dtype=pl.Categorical).to_arrow(), "category, 3 values", ""),
    ],
)
def test_kinds_are_inferred_and_doubts_are_noted(cells, kind, note):
    featuriser, _ = learnt({"x": cells})
    assert featuriser.features[0].describe() == kind
    assert [note in text for text in featuriser.notes] == [True] * bool(note)


def test_own_missing_markers_hold_when_scoring():
    featuriser, _ = learnt({"x": [1, 3, -999], "c": ["?", "NA", "-999"]}, {"missing": ["-999"]})
    assert featuriser.names() == ["x", "x is missing", "c is missing", "c=?", "c=NA"]
    assert_array_equal(scored(featuriser, {"x": [-999.0], "c": ["?"]}), [[0, 1, 0, 1, 0]])


def test_bins_hold_equal_shares():
    numbers = np.random.default_rng(0).normal(40.7, 0.01, 40_000)
    _, block = learnt({"x": numbers}, bins={"x": 4})
    assert_allclose(block.X.sum(axis=0), 10_000, atol=20)
    featuriser, block = learnt({"x": [-1, -1, 2, 2, 3, 3, None]}, bins={"x": 3})
    assert featuriser.names() == ["x in [-inf, 2)", "x in [2, 3)", "x in [3, inf)", "x is missing"]
    assert block.X.argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 2, 3]


DAYS = [date(2024, 1, 31), date(2024, 2, 3), date(2023, 12, 25)]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%FT00:00:00+02:00",
    ],
)
def test_every_spelling_of_a_date_gives_the_same_rows(form):
    featuriser, block = learnt({"d": [*DAYS, None]})
    assert_array_equal(learnt({"d": [*(day.strftime(form) for day in DAYS), "NA"]})[1].X, block.X)
    names = np.array(featuriser.names())
    assert names[block.X[0] == 1].tolist() == ["d=January", "d=Wednesday"]
    assert names[block.X[3] != 0].tolist() == ["d is missing"]


def test_times_are_read_on_their_own_clock():
    moments = pd.Series([datetime(2024, 7, 1, hour, tzinfo=UTC) for hour in (1, 15)]).dt.tz_convert(
        "Asia/Tokyo"
    )
    featuriser, block = learnt(pd.DataFrame({"t": moments, "y": [0, 1]}))
    assert featuriser.names()[-2:] == ["t=00:00", "t=10:00"]
    assert_array_equal(scored(featuriser, {"t": ["1 Jul 2024 10:00 AM", "2024-07-02 12:00 am"]}), block.X)


def test_the_order_of_day_and_month_is_never_guessed():
    cells = {"d": ["01/02/2024", "03/04/2024"]}
    with pytest.raises(DataError, match="day_first"):
        learnt(cells)
    featuriser, block = learnt(cells, {"day_first": True})
    assert featuriser.names()[1:3] == ["d=February", "d=April"]
    assert_array_equal(scored(featuriser, cells), block.X)
    with pytest.raises(DataError, match="other way round"):
        scored(featuriser, {"d": ["01/02/2024", "01/31/2024"]})


def test_levels_match_by_value_and_an_unseen_one_adds_nothing():
    featuriser, block = learnt({"c": ["a", "b"]})
    assert_array_equal(
        scored(featuriser, {"c": ["a", "c", None]}, tally := Tally()), [[1, 0], [0, 0], [0, 0]]
    )
    assert (tally.unseen, tally.missing) == ({"c": 1}, {"c": 1})
    assert_array_equal(scored(featuriser, {"c": ["b"]}), block.X[1:])
    assert_array_equal(
        scored(featuriser, pd.DataFrame({"c": pd.Categorical(["a", "b"], ["b", "a"])})), block.X
    )


def test_codes_match_whether_stored_as_numbers_or_strings():
    featuriser, block = learnt({"c": [7, 10**15]}, categorical="c")
    for cells in [7.0, 1e15], ["7", "1000000000000000.0"]:
        assert_array_equal(scored(featuriser, {"c": cells}), block.X)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Zürich", " Zu\u0308rich ", "New\u00a0York", "New  York"], ["New York", "Zürich"]),
        (["Paris"] * 8 + ["PARIS", "Paris.", "Oslo"], ["Oslo", "Paris"]),
        (["yes", "Yes", "NO", "no", "no"], ["Yes", "no"]),
        (["Rome", "ROME", "Rio", "RIO", "Bern", "bern"], ["Bern", "Rio", "Rome"]),
        (["aB3"] * 8 + ["ab3"], ["aB3", "ab3"]),
        (["userName", "username"], ["userName", "username"]),
        (["abc", "ABC"] * 5, ["ABC", "abc"]),
        (["EU", "NA", "APAC", None], ["", "APAC", "EU", "NA"]),
        (["red", "NA", "?", "#N/A", "None"], ["", "None", "red"]),
    ],
)
def test_tidying_merges_spellings_but_not_values(cells, levels):
    featuriser, block = learnt({"c": cells})
    assert featuriser.features[0].levels == levels
    assert_array_equal(block.X.sum(axis=1), 1)


def test_scoring_forgives_letter_case_unless_it_may_matter():
    for levels, options, found in (
        (["Oslo", "Rome"], {}, 1),
        (["oSlo", "rOme"], {}, 0),
        (["Oslo", "Rome"], {"case_sensitive": True}, 0),
    ):
        assert scored(learnt({"c": levels}, **options)[0], {"c": ["OSLO"]}).sum() == found


def test_a_cross_has_a_column_for_each_combination():
    featuriser, block = learnt(
        {"a": ["x", "x", "z", "NA", None], "b": [1, 2, 1, 1, 1]}, drop=["a", "b"], crosses=[("a", "b")]
    )
    assert featuriser.names() == ["a is missing & b=1", "a=x & b=1", "a=x & b=2", "a=z & b=1"]
    assert block.X.argmax(axis=1).tolist() == [1, 2, 3, 0, 0]


def test_many_values_are_hashed_and_those_met_once_are_dropped():
    featuriser, block = learnt({"c": list("aabbcde")}, features=[Category("c", most_levels=3)])
    assert isinstance(featuriser.features[0], HashedCategory)
    assert block.X.sum(axis=1).tolist() == [1, 1, 1, 1, 0, 0, 0]
    assert block.X.sum(axis=0).tolist() == [2, 2]


def test_settings_that_microsoftml_needs():
    assert learnt({"c": list("bab")}, features=[Category("c", order="met")])[0].names() == ["c=b", "c=a"]
    hashed = HashedCategory("c", bits=16, least_rows=0, seed=314489979, variant="microsoftml_ordered")
    _, block = learnt({"c": ["I hate it", "I love it"]}, features=[hashed])
    assert block.X.argmax(axis=1).tolist() == [1783, 38537]  # as Microsoft's documentation prints
