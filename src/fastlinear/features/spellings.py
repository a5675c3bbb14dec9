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
    if folded(usual) in TRUTHS:
        return True
    rare = SLIP_RATIO * counts[variant] <= counts[usual]
    return rare and len(usual) > 2 and not _has_inner_capital(usual) and not _has_inner_capital(variant)


def slips(counts: Mapping[str, int], column: str, notes: list[str]) -> dict[str, str]:
    """Map rare variants in letter case to the usual spelling, if all the column's variants are like that."""
    groups = defaultdict(list)
    for label in counts:
        groups[folded(label)].append(label)
    usual = {}
    for group in groups.values():
        if len(group) > 1:
            first, *others = sorted(group, key=lambda label: (-counts[label], label))
            usual |= dict.fromkeys(others, first)
    if doubtful := [variant for variant in usual if not _is_slip(variant, usual[variant], counts)]:
        variant = min(doubtful)
        notes.append(
            f"Column {shown(column)} has values that differ only in letter case or form, such as "
            f"{shown(usual[variant])} and {shown(variant)}. They are kept apart: respell them if they are one."
        )
        return {}
    return usual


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
