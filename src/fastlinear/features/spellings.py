"""Decide which labels of a column are one value spelt in several ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping

from fastlinear.features.cells import TRUTHS
from fastlinear.readers.batch import shown

SLIP_RATIO = 4  # a slip of the hand is at least this much rarer than the usual spelling


def folded(label: str) -> str:
    """Return the label without letter case, letter width or a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _has_inner_capital(label: str) -> bool:
    """Such labels, as aB3x and mW, are identifiers or symbols whose case matters."""
    return re.search(r"[a-z]\d*[A-Z]", label) is not None


def _is_slip(variant: str, usual: str, counts: Mapping[str, int]) -> bool:
    word = folded(usual)
    is_word = word in TRUTHS or bool(re.fullmatch(r"(?=.*[aeiouy\x80-\uffff])[^\d]{4,}", word))
    return is_word or (len(word) > 2 and SLIP_RATIO * counts[variant] <= counts[usual])


def slips(counts: Mapping[str, int], column: str, notes: list[str]) -> dict[str, str]:
    """Map variants in letter case to the usual spelling, if the column's variants are words or rare."""
    groups = defaultdict(list)
    for label in counts:
        groups[folded(label)].append(label)
    usual: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1:
            first, *others = sorted(group, key=lambda label: (-counts[label], label.isupper(), label))
            usual |= dict.fromkeys(others, first)
    if not usual:
        return {}
    likely = sum(_is_slip(variant, first, counts) for variant, first in usual.items())
    are_one = 2 * likely > len(usual) and not any(map(_has_inner_capital, [*usual, *usual.values()]))
    variant = min(usual)
    notes.append(
        f"Column {shown(column)} has values that differ only in letter case or form, such as "
        f"{shown(usual[variant])} and {shown(variant)}. "
        + (
            "They are taken as one, unless you pass case_sensitive=True."
            if are_one
            else "They are kept apart."
        )
    )
    return usual if are_one else {}


def by_folding(labels: Collection[str]) -> dict[str, int]:
    """Index labels by their folded form, unless their letter case seems to matter."""
    index = {folded(label): position for position, label in enumerate(labels) if label}
    if len(index) < len(labels) - ("" in labels) or 5 * sum(map(_has_inner_capital, labels)) > len(labels):
        return {}
    return index


def are_codes(labels: Collection[str]) -> bool:
    """Tell whether "NA" would be at home among these labels, as it is beside EU and APAC."""
    others = [label for label in labels if label not in ("", "NA") and label.lower() not in TRUTHS]
    return 2 * sum(bool(re.fullmatch("[A-Z]{2,5}", label)) for label in others) > len(others)
