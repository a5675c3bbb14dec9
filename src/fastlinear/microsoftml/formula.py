"""Formulas such as "label ~ a + b". They are parsed, never evaluated."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from fastlinear.base.errors import SettingsError
from fastlinear.readers.batch import find_column, shown

_QUOTED = r"""`(?P<ticked>[^`]*+)`|Q\(\s*+(?:"(?P<double>[^"]*+)"|'(?P<single>[^']*+)')\s*+\)"""
_TERM = re.compile(rf"\s*+(?:(?:{_QUOTED})\s*+(?=[+~]|\Z)|(?P<plain>[^+~]*+))(?P<sign>[+~]|\Z)")
_EXAMPLE = "Write it like 'label ~ a + b'."


class Formula(NamedTuple):
    label: str
    terms: list[str]


def parse(formula: Any, columns: Collection[str]) -> Formula:
    """Match a formula's names to `columns`. One that holds + or ~ is quoted, as `a+b` or Q("a+b").

    >>> parse(" sick~mean radius + age+age", ["age", "mean radius", "sick"])
    Formula(label='sick', terms=['mean radius', 'age'])
    """
    text = _as_text(formula)
    names, signs = [], ""
    for match in _TERM.finditer(text):
        quoted = match["ticked"] or match["double"] or match["single"]
        names.append((quoted or (match["plain"] or "").strip(), bool(quoted)))
        signs += match["sign"]
        if not match["sign"]:
            break
    if signs.count("~") != 1 or not signs.startswith("~"):
        raise SettingsError(f"The formula {shown(text)} needs one label, then one '~'. {_EXAMPLE}")
    if not all(name for name, _ in names):
        raise SettingsError(f"The formula {shown(text)} lacks a name beside a '+' or '~'. {_EXAMPLE}")
    label = _column(*names[0], columns)
    # A bare 1 asks for the bias, which is always there.
    named = [term for term in names[1:] if term != ("1", False) or "1" in columns]
    terms = list(dict.fromkeys(_column(name, quoted, columns) for name, quoted in named))
    if not terms:
        raise SettingsError(f"The formula {shown(text)} names no feature. {_EXAMPLE}")
    if label in terms:
        raise SettingsError(
            f"The label {shown(label)} is on both sides of the formula. Remove it on the right."
        )
    return Formula(label, terms)


def _as_text(formula: Any) -> str:
    if isinstance(formula, str):
        return formula
    if not hasattr(formula, "rhs_termlist"):
        raise SettingsError(f"The formula must be a string, not a {type(formula).__name__}. {_EXAMPLE}")

    def side(terms: Any) -> str:  # of a patsy ModelDesc, whose intercept is a term without factors
        return "+".join(":".join(factor.name() for factor in term.factors) for term in terms if term.factors)

    return f"{side(formula.lhs_termlist)}~{side(formula.rhs_termlist)}"


def _column(name: str, quoted: bool, columns: Collection[str]) -> str:
    if not quoted and name not in columns:
        if name == ".":
            raise SettingsError(
                "'.' in a formula is not supported. Name the columns, as with '+'.join(names)."
            )
        if name == "0" or re.search(r"-\s*+1\Z", name):
            raise SettingsError(
                f"Removing the bias with {shown(name)} is not supported. "
                "Use fastlinear.train with fit_intercept=False."
            )
        if re.search(r"[:*/^()|]|\s-|-\s", name):
            raise SettingsError(
                f"{shown(name)} is no column, and interactions, F() and expressions in a formula are not "
                "supported. Compute the column in pandas first."
            )
    return find_column(name, columns, "The data")
