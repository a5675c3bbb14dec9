import os
import random
from types import SimpleNamespace

import pytest

from fastlinear.base.errors import FastLinearError
from fastlinear.microsoftml.formula import parse

ROUNDS = 50 * int(os.environ.get("FASTLINEAR_FUZZ_ROUNDS", "40"))
PLAIN = ["y", "a", "b", "mean radius", "capital-gain", "width (cm)", "a.b", "größe", "2020"]
COLUMNS = [*PLAIN, "a+b", "x~y", " padded "]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a:b", "interactions"),
        ("y ~ F(a)", "interactions"),
        ("y ~ __import__('os').getcwd()", "expressions"),
        ("y ~ .", "Name the columns"),
        ("y ~ a - 1", "fit_intercept"),
        ("y ~ 0 + a", "fit_intercept"),
        ("y ~ a +", "lacks a name"),
        ("y ~ 1", "no feature"),
        ("y + a", "one '~'"),
        ("y ~ a ~ b", "one '~'"),
        ("y ~ a + y", "both sides"),
        ("y ~ mean radios", "Did you mean 'mean radius'"),
        (["y", "a"], "must be a string"),
    ],
)
def test_refused(formula, message):
    with pytest.raises(FastLinearError, match=message):
        parse(formula, COLUMNS)


def test_a_patsy_description_with_thousands_of_terms():
    def term(*names):
        return SimpleNamespace(factors=[SimpleNamespace(name=name.__str__) for name in names])

    names = [f"c{index}" for index in range(5000)]
    description = SimpleNamespace(lhs_termlist=[term("y")], rhs_termlist=[term(), *map(term, names)])
    assert parse(description, {"y", *names}) == ("y", names)


def test_fuzz_of_formulas_that_are_right():
    rng = random.Random(0)

    def spelt(name):
        form = rng.choice(["`{}`", 'Q("{}")', "Q( '{}' )", *["{}"] * 5 * (name in PLAIN)])
        return rng.choice(["", " ", "\n\t"]) + form.format(name) + rng.choice(["", "  "])

    for _ in range(ROUNDS):
        label, *others = rng.sample(COLUMNS, len(COLUMNS))
        terms = rng.choices(others, k=rng.randint(1, 6))
        assert parse(f"{spelt(label)}~{'+'.join(map(spelt, terms))}", COLUMNS) == (
            label,
            [*dict.fromkeys(terms)],
        )


def test_fuzz_of_any_text_gives_columns_or_a_clear_error():
    rng, parsed = random.Random(1), 0
    pieces = [*COLUMNS, *"++++~ `\"'()-:*.01\n\0", "Q(", "``"]
    for _ in range(ROUNDS):
        text = rng.choice(["", "y~"]) + "".join(rng.choices(pieces, k=rng.randrange(6)))
        try:
            label, terms = parse(text, COLUMNS)
        except FastLinearError:
            continue
        parsed += 1
        assert terms and label not in terms and {label, *terms} <= set(COLUMNS), text
    assert parsed
