import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shops import shoppers

import fastlinear
from fastlinear.base.archive import read_archive, write_archive
from fastlinear.base.errors import ModelFileError

# A folder for each release: models, the rows that they score, and the scores that the release gave them.
RELEASES = sorted((Path(__file__).parent / "releases").iterdir())


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_models_of_every_release_score_as_they_did(folder):
    expected = json.loads((folder / "scores.json").read_text())
    assert expected
    for rows, scores in expected.items():
        model = fastlinear.load((folder / rows).with_suffix(".model"))
        np.testing.assert_allclose(model.decision_function(folder / rows), scores, rtol=1e-12, atol=1e-14)


def test_a_loaded_model_is_whole(tmp_path):
    table = shoppers("tier")
    model = fastlinear.train(table, "y", loss="hinge", probability=True, cv=2, l2=[1, 0.1], holdout=0.2)
    model = replace(model, learner_state={"steps": 7, "sums": np.arange(3.0)})
    model.save(tmp_path / "m")
    loaded = fastlinear.load(tmp_path / "m")
    assert (loaded.summary, loaded.history, loaded.certificate) == (
        model.summary,
        model.history,
        model.certificate,
    )
    np.testing.assert_equal(loaded.learner_state, model.learner_state)
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))


def test_columns_that_were_never_met_take_no_room(tmp_path):
    (tmp_path / "rows").write_text("1 | red round\n-1 | green long\n")
    (model := fastlinear.train(tmp_path / "rows")).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 20_000
    np.testing.assert_array_equal(fastlinear.load(tmp_path / "m").coef, model.coef)


@pytest.mark.parametrize(
    "change", [{"coef": np.ones((1, 2))}, {"intercept": np.ones(3)}, {"summary": {}}, {"inputs": None}]
)
def test_parts_that_disagree_are_damage(change, tmp_path):
    fastlinear.train(shoppers("bought"), "y").save(path := tmp_path / "m")
    write_archive(path, "model", read_archive(path, "model") | change)
    with pytest.raises(ModelFileError, match="is damaged"):
        fastlinear.load(path)
