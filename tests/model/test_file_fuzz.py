"""A model file with sound checksums and any one value changed either works or is refused plainly."""

import copy
import random
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import fastlinear
from fastlinear.base.archive import read_archive, write_archive
from fastlinear.base.errors import FastLinearError, ModelFileError
from fastlinear.cli import fastlinear as command

RELEASE = Path(__file__).parent / "releases" / "0.1.0"
ROWS = "table.csv", "libsvm.txt", "vw.txt"
VALUES = None, True, -1, 0, 3, 2**70, 0.5, np.nan, "", "x", [], [[1]], ["x"], {}, {"x": 1}, np.zeros(0)
CHANGES = 60


def places(holder):
    for key in holder if isinstance(holder, dict) else range(min(2, len(holder))):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])
    if isinstance(holder, list):  # every feature, though not every level
        for item in holder[2:]:
            if isinstance(item, dict) and "column" in item:
                yield from places(item)


def changed(value, rng):
    if not isinstance(value, np.ndarray):
        return rng.choice(VALUES)
    forms = value[:-1], value[::-1], value[None], value.astype(str), value.astype("f4"), value * np.nan
    return rng.choice([*forms, value + value, value * 0, rng.choice(VALUES)])


@pytest.mark.parametrize("rows", ROWS)
def test_a_changed_value_never_crashes(rows, tmp_path):
    whole, path = read_archive((RELEASE / rows).with_suffix(".model"), "model"), tmp_path / "m"
    rng, refused = random.Random(0), 0
    for _ in range(CHANGES):
        holder, key = rng.choice(list(places(content := copy.deepcopy(whole))))
        holder[key] = changed(holder[key], rng)
        write_archive(path, "model", content)
        assert CliRunner().invoke(command, ["inspect", str(path)]).exit_code in (0, 2), (key, holder[key])
        try:
            model = fastlinear.load(path)
        except ModelFileError:
            refused += 1
            continue
        with suppress(FastLinearError), warnings.catch_warnings(action="ignore"):
            assert np.isfinite(model.decision_function(RELEASE / rows)).all(), (key, holder[key])
            model.evaluate(RELEASE / rows)
            model.coefficients()
            repr(model)
    assert 0 < refused < CHANGES


def test_changed_bytes_are_refused_or_change_nothing(tmp_path):
    whole, rng = (RELEASE / "table.model").read_bytes(), random.Random(0)
    expected = fastlinear.load(RELEASE / "table.model")
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.choice([rng.randrange(len(whole)), -rng.randrange(1, 600)])] ^= 1 << rng.randrange(8)
        (tmp_path / "m").write_bytes(damaged)
        with suppress(ModelFileError):
            model = fastlinear.load(tmp_path / "m")
            assert (model.summary, model.coef.tolist()) == (expected.summary, expected.coef.tolist())


def test_a_small_file_cannot_claim_a_huge_model(tmp_path):
    content = read_archive(RELEASE / "vw.model", "model")
    write_archive(
        tmp_path / "m", "model", content | {"coef": np.zeros((10**6, 0)), "columns": np.zeros(0, int)}
    )
    with pytest.raises(ModelFileError, match="claims 1,000,000 x 1,048,576 weights"):
        fastlinear.load(tmp_path / "m")
