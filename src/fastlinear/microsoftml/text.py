"""`featurize_text`, with its extractors and stop words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from fastlinear.base.errors import SettingsError
from fastlinear.features.text import DictionaryText, Text
from fastlinear.microsoftml.refusals import refuse, refuse_extras
from fastlinear.microsoftml.transforms import (
    NO_LIMIT,
    SEED,
    Part,
    Transform,
    check_hashing,
    choice,
    each_column,
    names_in,
)
from fastlinear.readers.batch import shown
from fastlinear.solvers.settings import require_count

LONGEST_RUN = 10
LANGUAGES = "AutoDetect", "English", "French", "German", "Dutch", "Italian", "Spanish", "Japanese"
CASES = frozendict({"Lower": "lower", "Upper": "upper", "None": "keep"})
NORMS = frozendict({"None": None, "L1": "l1", "L2": "l2", "LInf": "max"})
WEIGHTINGS = frozendict(Tf=("count", None), Idf=("binary", "plain"), TfIdf=("count", "plain"))

# MicrosoftML's English stop words are scikit-learn's but for these, and for two misspellings.
NOT_STOP_WORDS = "bill", "fifty", "i", "thick", "yet", "you", "your", "yours", "yourself", "yourselves"


@dataclass(frozen=True)
class Extractor:
    shortest: int
    longest: int
    weighting: str = "Tf"
    limits: tuple[int, ...] = ()
    hashing: tuple[int, int] | None = None  # bits and seed


@dataclass(frozen=True)
class StopWords:
    words: tuple[str, ...] | None  # None for the language's own


def _lengths(ngram_length: int, skip_length: int, all_lengths: bool) -> tuple[int, int]:
    require_count("ngram_length", ngram_length)
    if ngram_length > LONGEST_RUN:
        refuse(f"ngram_length={ngram_length}", f"Pass at most {LONGEST_RUN}.")
    if skip_length != 0:
        refuse(f"skip_length={skip_length!r}", "Leave it out, and raise ngram_length to span more words.")
    return 1 if all_lengths else int(ngram_length), int(ngram_length)


def n_gram(
    ngram_length: int = 1,
    skip_length: int = 0,
    all_lengths: bool = True,
    max_num_terms: int | Sequence[int] = (10000000,),
    weighting: str = "Tf",
) -> Extractor:
    """Give each run of words or characters a slot: the first `max_num_terms` that are met of each length."""
    limits: Any = tuple(max_num_terms) if isinstance(max_num_terms, Sequence) else (max_num_terms,)
    for limit in limits:
        require_count("max_num_terms", limit)
    weighting = choice("weighting", weighting, list(WEIGHTINGS))
    return Extractor(*_lengths(ngram_length, skip_length, all_lengths), weighting, limits)


def n_gram_hash(
    hash_bits: int = 16,
    ngram_length: int = 1,
    skip_length: int = 0,
    all_lengths: bool = True,
    seed: int = SEED,
    ordered: bool = True,
    invert_hash: int = 0,
) -> Extractor:
    """Hash runs of words or characters into 2**hash_bits slots, which are not those of MicrosoftML."""
    check_hashing(hash_bits, seed, invert_hash, "n_gram")
    return Extractor(*_lengths(ngram_length, skip_length, all_lengths), hashing=(int(hash_bits), int(seed)))


def predefined() -> StopWords:
    """Remove the commonest words of English."""
    return StopWords(None)


def custom(stopword: Sequence[str] | None = None) -> StopWords:
    """Remove these words."""
    return StopWords(() if stopword is None else tuple(names_in(stopword)))


def _stop_words(remover: Any, language: str, case: str) -> list[str]:
    if remover is None:
        return []
    if not isinstance(remover, StopWords):
        raise SettingsError(f"stopwords_remover must be predefined() or custom([...]), not {shown(remover)}.")
    if remover.words is None and language != "English":
        refuse(f"predefined() with language={language!r}", "Pass the stop words as custom([...]).")
    words = ENGLISH_STOP_WORDS.difference(NOT_STOP_WORDS) if remover.words is None else remover.words
    forms: dict[str, Any] = {
        "lower": [str.lower],
        "upper": [str.upper],
        "keep": [str, str.lower, str.upper, str.capitalize],
    }
    return sorted({form(word.strip()) for word in words for form in forms[case]})


def _allowed_terms(dictionary: Any, words: Extractor | None, characters: Extractor | None) -> list[str]:
    if not (isinstance(dictionary, Mapping) and "term" in dictionary):
        raise SettingsError("dictionary must list the words to keep, as in {'term': ['good', 'bad']}.")
    refuse_extras("dictionary", {key: 0 for key in dictionary if key not in ("term", "dropUnknowns", "sort")})
    if characters or not words or words.hashing or words.longest > 1:
        refuse(
            "dictionary with any extractor but n_gram() of single words", "Filter the text in pandas first."
        )
    terms = list(dict.fromkeys(names_in(dictionary["term"])))
    by_value = choice("sort", dictionary.get("sort", "Occurrence"), ["Occurrence", "Value"]) == "Value"
    return sorted(terms) if by_value else terms


def featurize_text(
    cols: Any,
    language: str = "English",
    stopwords_remover: StopWords | None = None,
    case: str = "Lower",
    keep_diacritics: bool = False,
    keep_punctuations: bool = True,
    keep_numbers: bool = True,
    dictionary: Mapping[str, Any] | None = None,
    word_feature_extractor: Extractor | None = n_gram(),  # noqa: B008
    char_feature_extractor: Extractor | None = None,
    vector_normalizer: str = "L2",
    **kargs: Any,
) -> Transform:
    """Count runs of words, which end at spaces, and of characters. The two kinds are normalised apart."""
    refuse_extras("featurize_text", kargs)
    words, characters = word_feature_extractor, char_feature_extractor
    if not all(isinstance(given, Extractor | None) for given in (words, characters)) or not (
        words or characters
    ):
        raise SettingsError(
            "word_feature_extractor, char_feature_extractor or both must be n_gram(...) or n_gram_hash(...)."
        )
    case = CASES[choice("case", case, list(CASES))]
    shared: dict[str, Any] = {
        "case": case,
        "punctuation": "keep" if keep_punctuations else "drop",
        "keep_digits": bool(keep_numbers),
        "keep_accents": bool(keep_diacritics),
        "stop_words": _stop_words(stopwords_remover, choice("language", language, LANGUAGES), case),
        "norm": NORMS[choice("vector_normalizer", vector_normalizer, list(NORMS))],
        "length": 1.0,
    }
    if dictionary is not None:
        shared["terms"] = _allowed_terms(dictionary, words, characters)

    def part(extractor: Extractor, prefix: str, **runs: int) -> Part:
        tf, idf = WEIGHTINGS[extractor.weighting]
        settings: dict[str, Any] = shared | runs | {"tf": tf, "idf": idf}
        if extractor.hashing:
            bits, seed = extractor.hashing
            feature: Any = Text("", bits=bits, seed=seed, least_rows=0, **settings)
        else:
            feature = DictionaryText("", most_terms=NO_LIMIT, **settings)
        return Part(
            feature, shared["norm"] is not None, prefix if words and characters else "", extractor.limits
        )

    parts = []
    if characters:
        runs = {"fewest_characters": characters.shortest, "characters": characters.longest}
        parts.append(part(characters, "Char.", longest=0, **runs))
    if words:
        parts.append(part(words, "Word.", shortest=words.shortest, longest=words.longest))
    return each_column("featurize_text", cols, tuple(parts))
