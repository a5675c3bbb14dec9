import os
import random
import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from features.featurising import learnt, scored
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from fastlinear.features import bags, tokens
from fastlinear.features.text import DictionaryText, Text
from fastlinear.kernels.hashing import hash_pair, hash_text

FUZZ_ROUNDS = int(os.environ.get("FASTLINEAR_FUZZ_ROUNDS", "40"))


def terms_of(text, **settings):
    return learnt({"t": [text, ""]}, features=[DictionaryText("t", **settings)])[0].features[0].terms


@pytest.mark.parametrize("kind", [Text, DictionaryText])
def test_weights_and_names_agree_with_scikit_learn(kind):
    rng = random.Random(0)
    words = [f"{stem}{index}" for stem in ("Good", "bäd", "мир") for index in range(5)]
    texts = [", ".join(rng.choices(words, k=rng.randrange(12))) for _ in range(100)]
    featuriser, block = learnt({"t": texts}, features=[kind("t")])
    peer = TfidfVectorizer(ngram_range=(1, 2), min_df=2 if kind is Text else 1, sublinear_tf=True)
    expected = peer.fit_transform(texts).toarray() * np.sqrt(10)
    columns = [peer.vocabulary_[name.removeprefix("t: ")] for name in featuriser.names()]
    assert len(columns) == expected.shape[1]
    assert_allclose(block.X, expected[:, columns], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "settings", "terms"),
    [
        ("Straße, ΟΔΟΣ; οδος", {"longest": 1}, ["straße", "οδοσ"]),
        ("cafe\u0301 CAFÉ", {"longest": 1}, ["café"]),
        ("很好ok👍", {}, ["很", "好", "ok", "👍", "很 好", "好 ok", "ok 👍"]),
        ("हिन्दी भाषा", {"longest": 1}, ["हिन्दी", "भाषा"]),
        ("né, a", {"longest": 0, "characters": 3}, ["\x01 né", "\x01né ", "\x01é a", "\x01 a "]),
        ("a b c d", {"shortest": 3, "longest": 3}, ["a b c", "b c d"]),
        ("The end of it", {"stop_words": ["the", "of"]}, ["end", "it", "end it"]),
        ("Don't  go!", {"longest": 1, "punctuation": "keep", "case": "keep"}, ["Don't", "go!"]),
        (
            "l'été 2x",
            {"longest": 1, "punctuation": "drop", "keep_accents": False, "keep_digits": False},
            ["lete", "x"],
        ),
    ],
)
def test_terms(text, settings, terms):
    assert terms_of(text, **settings) == terms


@pytest.mark.parametrize(
    ("settings", "row"),
    [
        ({"tf": "count", "idf": None, "norm": None}, [3, 1]),
        ({"tf": "count", "idf": None, "norm": "l1"}, [0.75, 0.25]),
        ({"tf": "count", "idf": None, "norm": "max"}, [1, 1 / 3]),
        ({"tf": "binary", "idf": "plain", "norm": None}, [np.log(2), 0]),
    ],
)
def test_weightings(settings, row):
    _, block = learnt(
        {"t": ["a a a b", "b"]}, features=[DictionaryText("t", longest=1, length=1, **settings)]
    )
    assert_allclose(block.X[0], row, rtol=1e-6)


def test_missing_and_unknown_text_adds_nothing():
    featuriser, _ = learnt({"t": ["n a na good"] * 2}, text="t")
    assert_array_equal(scored(featuriser, {"t": [None, "", "n/a", " NA ", "unheard"]}), 0)


def test_a_slot_is_named_after_its_first_term_cut_short():
    featuriser, _ = learnt({"t": ["é" * 40 + " other", "words"]}, features=[Text("t", bits=1, least_rows=1)])
    assert featuriser.names()[hash_text("é" * 40) % 2] == "t: " + "é" * 24


def slow_terms(text, longest, characters):
    """Return each term's spelling and hash, for the characters that the fuzz draws."""
    text = unicodedata.normalize("NFC", text.replace("\u00ad", "")).lower()
    words = re.findall("[好😀]|(?:[^\\W_好]|\u0301)+", text)
    terms = []
    for length in range(1, longest + 1):
        for start in range(len(words) - length + 1):
            state, *others = map(hash_text, run := words[start : start + length])
            for other in others:
                state = hash_pair(state, other)
            terms.append((" ".join(run), state))
    spaced = f" {' '.join(words)} " if words and characters else ""
    runs = [spaced[start : start + characters] for start in range(len(spaced) - characters + 1) if spaced]
    return terms + [(run, hash_text(run, 1)) for run in runs]


@pytest.mark.parametrize("seed", range(FUZZ_ROUNDS))
def test_the_kernels_agree_with_a_slow_tokeniser(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(tokens, "PIECE_BYTES", rng.choice([1, 50, 2**18]))
    pool = [*"aabZ9  .,_\0\n", "é", "Ж", "Ⱥ", "好", "😀", "𐐀", "\u00a0", "\u00ad", "e\u0301", "x\u0301"]
    pool = rng.sample(pool, rng.randrange(1, len(pool)))
    texts = ["".join(rng.choices(pool, k=rng.choice([0, 1, 2, 9, 60]))) for _ in range(rng.randrange(1, 12))]
    longest, characters = rng.randrange(4), rng.randrange(5)
    cells = pa.array(["before", *texts], rng.choice([pa.string(), pa.large_string()]))[1:]
    remaining = iter(texts)
    for words in tokens.split_words(cells, np.ones(len(texts), bool), tokens.Spelling()):
        terms = tokens.find_terms(words, 1, longest, characters, 0)
        bag = bags.gather(terms.hashes, terms.ends, 6)
        bags.FirstTerms.empty(6).add(terms)
        for row in range(terms.ends.size - 1):
            expected = slow_terms(next(remaining), longest, characters)
            spans = [
                (max(terms.starts[k], ~terms.starts[k]), terms.stops[k], terms.hashes[k])
                for k in range(*terms.ends[row : row + 2])
            ]
            assert [(bytes(terms.text[start:stop]).decode(), code) for start, stop, code in spans] == expected
            held = slice(*bag.ends[row : row + 2])
            counts = Counter(code % 64 for _, code in expected)
            assert list(zip(bag.slots[held], bag.repeats[held], strict=True)) == list(counts.items())
    assert next(remaining, None) is None
