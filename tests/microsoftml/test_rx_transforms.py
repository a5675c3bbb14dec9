import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastlinear import microsoftml as rx


def featurised(cells, *transforms, **options):
    found = rx.rx_featurize(pd.DataFrame({"t": cells}), ml_transforms=list(transforms), **options)
    return found.rename(columns=lambda name: name.removeprefix("t."))


@pytest.mark.parametrize(
    ("cells", "options", "slots"),
    [
        (["b", "NA", "", None, "B", "?"], {}, ["b", "NA", "B", "?"]),
        (["b", None, "c", "a"], {"sort": "Value", "max_num_terms": 2}, ["b", "c"]),
        ([10, 9, 2.5], {"sort": "Value"}, ["2.5", "9", "10"]),
        (["a", "b"], {"terms": ["z", "b"]}, ["z", "b"]),
    ],
)
def test_categorical(cells, options, slots):
    found = featurised(cells, rx.categorical("t", **options))
    assert list(found) == slots
    assert_array_equal(found, [[str(cell) == slot for slot in slots] for cell in cells])


def test_hash_slots_are_those_of_nimbusml():
    found = featurised(["a", " a", "", "NA"], rx.categorical_hash("t", hash_bits=2))
    assert_array_equal(found, [[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]])


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({}, {"the": 2, "cafe,": 1, "2": 1}),
        ({"case": "None", "keep_diacritics": True}, {"The": 1, "café,": 1, "the": 1, "2": 1}),
        ({"keep_punctuations": False, "keep_numbers": False, "case": "Upper"}, {"THE": 2, "CAFE": 1}),
        ({"stopwords_remover": rx.custom(["the"]), "case": "None"}, {"cafe,": 1, "2": 1}),
        ({"dictionary": {"term": ["x", "the"]}}, {"x": 0, "the": 2}),
        ({"word_feature_extractor": rx.n_gram(3, all_lengths=False)}, {"the|cafe,|the": 1, "cafe,|the|2": 1}),
        (
            {"word_feature_extractor": rx.n_gram(2, max_num_terms=[2, 1])},
            {"the": 2, "cafe,": 1, "the|cafe,": 1},
        ),
    ],
)
def test_text_counts(options, counts):
    found = featurised(["The café, the 2"], rx.featurize_text("t", vector_normalizer="None", **options))
    assert found.iloc[0].to_dict() == counts


@pytest.mark.parametrize(("weighting", "count"), [("Idf", 1), ("TfIdf", 2)])
def test_idf(weighting, count):
    transform = rx.featurize_text(
        "t", word_feature_extractor=rx.n_gram(weighting=weighting), vector_normalizer="None"
    )
    assert_allclose(
        featurised(["a a b", "b", None], transform).iloc[0], [count * np.log(3), np.log(1.5)], 1e-6
    )


def test_words_and_characters_are_normalised_apart():
    found = featurised(["ab"], rx.featurize_text("t", char_feature_extractor=rx.n_gram(2))).iloc[0]
    counts = {"<␠>": 2, "a": 1, "b": 1, "<␠>|a": 1, "a|b": 1, "b|<␠>": 1}
    assert found.to_dict() == pytest.approx(
        {f"Char.{run}": n / 3 for run, n in counts.items()} | {"Word.ab": 1}
    )


def test_hashed_text_counts_what_a_dictionary_does():
    def rows(extractor):
        transform = rx.featurize_text("t", word_feature_extractor=extractor, vector_normalizer="L1")
        return [
            sorted(row[row > 0]) for row in featurised(["a b a b c", "c"], transform, max_slots=0).to_numpy()
        ]

    assert rows(rx.n_gram_hash(12, 2)) == rows(rx.n_gram(2))


def test_choosing_columns_and_slots():
    data = pd.DataFrame({"a": [1, None, 3], "b": ["x", "y", "x"], "c": [0, 0, 5], "d": 1}, index=[7, 8, 9])
    joined = [rx.categorical("b"), rx.concat({"v": ["a", "b", "c"]})]
    found = rx.rx_featurize(
        data, ml_transforms=[*joined, rx.count_select("v", 2), rx.drop_columns(["a", "b"])]
    )
    assert list(found) == ["c", "d", "v.a", "v.x"]
    assert_array_equal(found[["v.a", "v.x"]], [[1, 1], [np.nan, 0], [3, 1]])
    assert list(rx.rx_featurize(data, max_slots=2, ml_transforms=[*joined, rx.select_columns("v")])) == [
        "v.a",
        "v.x",
    ]


def test_many_batches_give_what_one_does(monkeypatch):
    cells = [f"w{row % 7} w{row % 11} all" for row in range(60)]
    text = rx.featurize_text({"u": "t"}, word_feature_extractor=rx.n_gram(2, weighting="TfIdf"))
    whole = featurised(cells, text, rx.categorical("t"))
    monkeypatch.setattr("fastlinear.readers.tables.COLUMN_BYTES", 200)
    monkeypatch.setattr("fastlinear.features.tokens.PIECE_BYTES", 30)
    pd.testing.assert_frame_equal(featurised(cells, text, rx.categorical("t")), whole)
