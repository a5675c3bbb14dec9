"""Split text into words, and words into terms, in kernels that read Arrow's buffers.

A text is first rewritten as its words, folded and with a space on each side. Every term, whether a run of
words or of characters, is then a span of that.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
lazy import pyarrow.compute as pc

from fastlinear.base.arrays import Array
from fastlinear.kernels.compile import inline, kernel
from fastlinear.kernels.hashing import final_mix, mix_block, murmur3, scrambled
from fastlinear.readers import arrow

PIECE_BYTES = 2**18  # of text at a time, so that its terms stay in the cache
PAGE = 256  # characters, which are described when one of them is first met

# What a character is. Its entry in an alphabet holds this, the length of its folded form, and that form.
UNKNOWN, GAP, LETTER, MARK, WORD, DROPPED = range(6)
SPACE = 32

# Scripts that put no spaces between words. Each character counts as one, and pairs of words do the rest.
UNSPACED = "CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "THAI", "LAO", "KHMER", "MYANMAR"


class Spelling(NamedTuple):
    case: str = "lower"  # or "upper" or "keep"
    punctuation: str = "split"  # or "keep" or "drop", where only spaces end a word
    keep_digits: bool = True
    keep_accents: bool = True


def _folded(character: str, spelling: Spelling) -> str:
    """Fold a character as far as that leaves it one character."""
    if len(plain := unicodedata.normalize("NFKC", character)) == 1:
        character = plain
    parts = unicodedata.normalize("NFD", character)
    if not spelling.keep_accents and all(map(unicodedata.combining, parts[1:])):
        character = parts[0]
    if spelling.case != "keep" and len(upper := character.upper()) == 1:
        character = upper  # on the way to lower case too, which joins the two Greek sigmas
    return character.lower()[0] if spelling.case == "lower" else character


def _describe(code: int, spelling: Spelling) -> int:
    original = chr(code)
    character, category = _folded(original, spelling), unicodedata.category(original)
    split = spelling.punctuation == "split"
    if original.isspace() or category in ("Cc", "Cs") or original == "\u200b":
        role = GAP
    elif category == "Cf" or 0xFE00 <= code <= 0xFE0F or (category == "Nd" and not spelling.keep_digits):
        role = DROPPED
    elif category[0] == "M" or 0x1160 <= code <= 0x11FF:
        role = MARK if spelling.keep_accents or not 0x300 <= code <= 0x36F else DROPPED
    elif category[0] == "P" and spelling.punctuation == "drop":
        role = DROPPED
    elif not split:
        role = LETTER
    elif category == "So" or (category[0] == "L" and unicodedata.name(character, "").startswith(UNSPACED)):
        role = WORD
    else:
        role = LETTER if category[0] in "LN" or category in ("Cn", "Co") else GAP
    folded = b" " if role == GAP else character.encode()
    return role << 40 | len(folded) << 32 | int.from_bytes(folded, "little")


@cache
def _alphabet(spelling: Spelling) -> Array:
    alphabet = np.zeros(2**21, np.int64)  # pages that are never touched take no memory
    _learn_page(alphabet, 0, spelling)
    return alphabet


def _learn_page(alphabet: Array, page: int, spelling: Spelling) -> None:
    codes = range(page * PAGE, (page + 1) * PAGE)
    alphabet[codes.start : codes.stop] = [
        _describe(code if code < 0x110000 else 0, spelling) for code in codes
    ]


@inline
def _at(index: int) -> np.uint64:
    return np.uint64(index)  # spares numba's check for a negative index


@kernel
def _split(
    data: Array, starts: Array, stops: Array, alphabet: Array, text: Array, gaps: Array, ends: Array
) -> int:
    """Fill in Words. Return how many combining marks were met, or minus a page that must be described."""
    size, words, marks = 1, 0, 0
    text[0], gaps[0], ends[0] = SPACE, 0, 0
    for row in range(starts.size):
        at, stop, inside = starts[row], stops[row], 0
        while at < stop:
            code = np.int64(data[_at(at)])
            at += 1
            entry = alphabet[_at(code)]
            if code < 128 and entry >> 40 <= LETTER:
                # No branch depends on where words end, as none could be predicted.
                letter = (entry >> 40) - GAP
                text[_at(size)] = entry & 255
                gaps[_at(words + 1)] = size
                words += inside & (1 - letter)
                size += inside | letter
                inside = letter
                continue
            if code >= 128:
                following = 1 + (code >= 0xE0) + (code >= 0xF0)
                code &= 63 >> following
                for _ in range(min(following, stop - at)):
                    code = code << 6 | data[_at(at)] & 63
                    at += 1
                entry = alphabet[_at(code)]
            role = entry >> 40
            if role == UNKNOWN:
                return -int(code // PAGE)
            marks += role == MARK
            if inside and (role == GAP or role == WORD):  # noqa: SIM109
                size, words, inside = _end_word(text, gaps, size, words)
            if LETTER <= role <= WORD:
                for byte in range(entry >> 32 & 255):
                    text[_at(size)] = entry >> 8 * byte & 255
                    size += 1
                inside = 1
            if role == WORD:
                size, words, inside = _end_word(text, gaps, size, words)
        if inside:
            size, words, inside = _end_word(text, gaps, size, words)
        ends[row + 1] = words
    return marks


@inline
def _end_word(text: Array, gaps: Array, size: int, words: int) -> tuple[int, int, int]:
    text[_at(size)] = SPACE
    gaps[_at(words + 1)] = size
    return size + 1, words + 1, 0


class Words(NamedTuple):
    """Row i has words ends[i] to ends[i + 1]. Word k lies between the spaces gaps[k] and gaps[k + 1]."""

    text: Array
    gaps: Array
    ends: Array

    def without(self, stop_words: Sequence[str]) -> Words:
        spaced = arrow.from_spans(self.text, self.gaps)
        unwanted = arrow.from_strings([f" {word}" for word in stop_words])
        kept, sizes = ~arrow.flags(pc.is_in(spaced, value_set=unwanted)), np.diff(self.gaps)
        text = self.text[np.append(np.repeat(kept, sizes), True)]
        gaps = np.cumulative_sum(sizes[kept], dtype=np.int32, include_initial=True)
        return Words(text, gaps, np.cumulative_sum(kept, dtype=np.int32, include_initial=True)[self.ends])


def _words(cells: arrow.Cells, wanted: Array, spelling: Spelling, composed: bool = False) -> Words:
    data, offsets = arrow.string_buffers(cells)
    starts, stops = offsets[:-1], np.where(wanted, offsets[1:], offsets[:-1])
    size = int(offsets[-1] - offsets[0]) + len(cells) + 2
    text, gaps, ends = (
        np.empty(5 * size, np.uint8),
        np.empty(size, np.int32),
        np.empty(len(cells) + 1, np.int32),
    )
    alphabet = _alphabet(spelling)
    while (marks := _split(data, starts, stops, alphabet, text, gaps, ends)) < 0:
        _learn_page(alphabet, -marks, spelling)
    if marks and not composed:
        whole = [unicodedata.normalize("NFC", cell or "") for cell in cells.to_pylist()]
        return _words(arrow.from_strings(whole), wanted, spelling, composed=True)
    return Words(text[: gaps[ends[-1]] + 1].copy(), gaps[: ends[-1] + 1], ends)


def split_words(cells: arrow.Cells, wanted: Array, spelling: Spelling) -> Iterator[Words]:
    """Yield the words of some rows at a time. Rows that are not `wanted` have none."""
    _, offsets = arrow.string_buffers(cells)
    start = 0
    while start < len(cells):
        stop = min(len(cells), int(np.searchsorted(offsets, offsets[start] + PIECE_BYTES)))
        yield _words(cells[start:stop], wanted[start:stop], spelling)
        start = stop


class Terms(NamedTuple):
    """Row i has terms ends[i] to ends[i + 1], and term k is text[starts[k]:stops[k]]."""

    text: Array
    starts: Array
    stops: Array
    hashes: Array
    ends: Array


@inline
def _four_bytes(text: Array, at: int) -> int:
    low = np.int64(text[_at(at)]) | np.int64(text[_at(at + 1)]) << 8
    return int(low | np.int64(text[_at(at + 2)]) << 16 | np.int64(text[_at(at + 3)]) << 24)


@inline
def _hash_word(text: Array, start: int, stop: int, seed: int) -> int:
    """Return murmur3, without branches on a short word's length, which cost more than the hashing."""
    length = stop - start
    if length >= 12 or start + 12 > text.size:
        return murmur3(text, start, stop, seed)
    once = mix_block(seed, _four_bytes(text, start))
    twice = mix_block(once, _four_bytes(text, start + 4))
    state = seed + (once - seed) * (length >> 2 & 1) + (twice - seed) * (length >> 3)
    tail = _four_bytes(text, start + (length & 12)) & ((1 << 8 * (length & 3)) - 1)
    return final_mix(state ^ scrambled(tail), length)


@kernel
def _find_terms(
    words: Words, shortest: int, longest: int, fewest: int, characters: int, seed: int, terms: Terms
) -> None:
    text, gaps, ends = words
    _, starts, stops, hashes, term_ends = terms
    count = term_ends[0] = 0
    for row in range(ends.size - 1):
        first, last, base = int(np.int64(ends[row])), int(np.int64(ends[row + 1])), count
        for word in range(first, last if longest else first):
            start, stop = gaps[_at(word)] + 1, gaps[_at(word + 1)]
            starts[_at(count)], stops[_at(count)] = start, stop
            hashes[_at(count)] = _hash_word(text, start, stop, seed)
            count += 1
        # A run of words hashes the hashes of its last word and of the run before that.
        shorter, wanted = base, base
        for length in range(2, min(longest, last - first) + 1):
            longer = count
            for place in range(last - first - length + 1):
                run, end = _at(shorter + place), _at(base + place + length - 1)
                starts[_at(count)], stops[_at(count)] = starts[run], stops[end]
                hashes[_at(count)] = final_mix(mix_block(np.int64(hashes[run]), np.int64(hashes[end])), 4)
                count += 1
            shorter = longer
        for length in range(1, shortest):
            wanted += max(0, last - first - length + 1)
        if wanted > base:
            for term in range(wanted, count):
                to = term - wanted + base
                starts[to], stops[to], hashes[to] = starts[term], stops[term], hashes[term]
            count -= wanted - base
        for width in range(fewest, characters + 1 if last > first else 0):
            start, held = np.int64(gaps[first]), 0
            for stop in range(start + 1, gaps[last] + 2):
                if stop > gaps[last] or text[stop] & 0xC0 != 0x80:
                    held += 1
                    if held >= width:
                        # Their starts are negated, which tells them from words that are spelt the same.
                        starts[count], stops[count] = ~start, stop
                        hashes[count] = murmur3(text, start, stop, seed + 1)
                        count += 1
                        start += 1
                        while start < stop and text[start] & 0xC0 == 0x80:
                            start += 1
        term_ends[row + 1] = count


def find_terms(
    words: Words, shortest: int, longest: int, characters: int, seed: int, fewest: int = 0
) -> Terms:
    """Return runs of `shortest` to `longest` words, and runs of so many `characters` unless that is 0.

    With `fewest`, runs of characters come in every length from that on.
    """
    fewest = fewest or max(1, characters)
    most = longest * words.gaps.size + (characters + 1 - fewest) * (words.text.size + words.ends.size)
    starts, stops, hashes = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.uint32)
    terms = Terms(words.text, starts, stops, hashes, np.empty_like(words.ends))
    _find_terms(words, shortest, longest, fewest, characters, seed % 2**32, terms)
    count = terms.ends[-1]
    return terms._replace(starts=starts[:count], stops=stops[:count], hashes=hashes[:count])


@kernel
def _spell(terms: Terms, offsets: Array, out: Array) -> None:
    text, starts, stops, _, _ = terms
    size = offsets[0] = 0
    for term in range(starts.size):
        start = np.int64(starts[term])
        if start < 0:
            start, out[_at(size)] = ~start, 1
            size += 1
        for at in range(_at(start), _at(stops[term])):
            out[_at(size)] = text[at]
            size += 1
        offsets[term + 1] = size


def spelt(terms: Terms) -> arrow.Cells:
    """Return the terms as strings. A run of characters starts with the byte 1."""
    sizes = terms.stops - np.where(terms.starts < 0, ~terms.starts - 1, terms.starts)
    offsets, data = np.empty(sizes.size + 1, np.int64), np.empty(sizes.sum(), np.uint8)
    _spell(terms, offsets, data)
    return arrow.from_spans(data, offsets)
