"""`train` from disk and on a cluster, against `train` in memory."""

import gzip
import os
import shutil
import stat
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from homes import started
from shops import shoppers
from sklearn.datasets import dump_svmlight_file

import fastlinear
from fastlinear.base import memory
from fastlinear.base.archive import read_archive
from fastlinear.base.errors import DataError, DataWarning, NotCertifiedWarning, SettingsError
from fastlinear.readers.sparse_text import SparseText
from fastlinear.selection import cross_validation
from fastlinear.training import kept_cache, on_disk

TIGHT = {"tol": 1e-9}
RELEASES = sorted((Path(__file__).parents[1] / "model" / "releases").iterdir())


@pytest.fixture(scope="module")
def client():
    with started() as client:
        yield client


@pytest.fixture(params=["disk", "cluster"])
def away(request):
    return {"memory": "1MB"} if request.param == "disk" else {"client": request.getfixturevalue("client")}


@pytest.fixture
def svm(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12)) * (rng.random((3000, 12)) < 0.5)
    y = np.sort(np.where(X[:, 1] + rng.normal(size=3000) > 0, 1, -1))
    X[:, 2] += y
    dump_svmlight_file(X, y, str(path := tmp_path / "rows.svm"), zero_based=False)
    return path


def assert_same(found, expected):
    assert found.certificate.converged
    assert found.certificate.primal == pytest.approx(expected.certificate.primal, rel=1e-8)
    assert (found.rows, found.notes) == (expected.rows, expected.notes)
    np.testing.assert_array_equal(found.classes, expected.classes)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-3)


@pytest.mark.parametrize("target", ["bought", "tier", "spend"])
def test_a_table_in_several_files(target, away, tmp_path):
    table = (
        shoppers(target, 3000)
        .sort_values("y")
        .assign(day=lambda t: "2024-01-" + (t.age % 9 + 10).astype(str))
    )
    table.loc[table.index[::7], "income"] = np.nan
    table[:1000].to_csv(tmp_path / "a.csv", index=False)
    table[1000:].to_csv(tmp_path / "b.csv.gz", index=False)
    files = tmp_path / "*.csv*"
    assert_same(fastlinear.train(files, "y", **TIGHT, **away), fastlinear.train(files, "y", **TIGHT))


def test_one_file_with_text_and_weights(away, tmp_path):
    table = shoppers("bought", 2000)
    table = table.assign(note=table.city + " is a\nfine place for " + table.age.astype(str), w=table.age % 3)
    table.to_csv(path := tmp_path / "a.csv", index=False)
    options = {"text": ["note"], "weight": "w", **TIGHT}
    assert_same(fastlinear.train(path, "y", **options, **away), fastlinear.train(path, "y", **options))


@pytest.mark.parametrize("split", [{"holdout": 0.25}, {"holdout": 0.25, "time": "income"}])
def test_the_same_rows_are_held_out(split, away):
    table = shoppers("bought", 3000).sort_values("y")
    found, expected = (fastlinear.train(table, "y", **split, **TIGHT, **home) for home in (away, {}))
    assert_same(found, expected)
    assert found.held_out == pytest.approx(expected.held_out, rel=1e-3)


@pytest.mark.parametrize("split", [{}, {"group": "city"}])
def test_workers_that_share_a_file_hold_out_the_same_rows(split, client, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlinear.readers.tables.COLUMN_BYTES", 2**12)  # so that there are many batches
    shoppers("bought", 2000).to_csv(path := tmp_path / "a.csv", index=False)
    options = {"holdout": 0.3, **split, **TIGHT}
    assert_same(fastlinear.train(path, "y", client=client, **options), fastlinear.train(path, "y", **options))


def test_cross_validation_by_group(away):
    table, options = shoppers("spend", 1500), {"cv": 3, "group": "city", "l2": [1.0, 0.01]}
    found, expected = (fastlinear.train(table, "y", **options, **home) for home in (away, {}))
    assert found.cv["loss"] == pytest.approx(expected.cv["loss"], rel=1e-2)


@pytest.mark.parametrize("last_line", ["", "1 0:2 20:1\n"])
def test_libsvm_whose_first_and_last_columns_come_late(last_line, svm, away, monkeypatch):
    monkeypatch.setattr("fastlinear.readers.lines.CHUNK_BYTES", 2**14)
    svm.write_text(svm.read_text() + last_line)
    found, expected = (fastlinear.train(svm, holdout=0.2, **TIGHT, **home) for home in (away, {}))
    assert_same(found, expected)
    assert found.inputs == expected.inputs


def test_vowpal_wabbit_text_with_a_late_weight(away, tmp_path):
    lines = [f"{1 if k % 3 else -1} |a w{k % 7} v{k % 11}:0.5\n" for k in range(4000)] + ["1 5 |a w1\n"]
    (path := tmp_path / "a.vw.gz").write_bytes(gzip.compress("".join(lines).encode()))
    assert_same(fastlinear.train(path, bits=8, **TIGHT, **away), fastlinear.train(path, bits=8, **TIGHT))


def test_a_matrix(away):
    table = shoppers("tier", 2000)
    X, y = table[["age"]].to_numpy(float), table.y.to_numpy(str)
    assert_same(fastlinear.train(X, y, **TIGHT, **away), fastlinear.train(X, y, **TIGHT))


def test_a_bad_line_is_named(svm, away):
    svm.write_text(svm.read_text() + "1 3:oops\n")
    with pytest.raises(DataError, match=r"rows\.svm, line 3001"):
        fastlinear.train(svm, **away)


def test_a_file_that_changes_meanwhile_is_refused(svm, away, monkeypatch):
    batches = SparseText.batches

    def growing(self, *arguments):
        with svm.open("a") as file:
            file.write("1 1:1\n")
        return batches(self, *arguments)

    monkeypatch.setattr(SparseText, "batches", growing)
    with pytest.raises(DataError, match="changed while it was being read"):
        fastlinear.train(svm, **away)


def test_dask_frames_train_and_are_scored_on_the_current_client(client):
    table = shoppers("tier", 1500)
    frame, expected = dd.from_pandas(table, npartitions=3), fastlinear.train(table, "y", **TIGHT)
    assert_same(fastlinear.train(frame, "y", **TIGHT), expected)
    assert_same(fastlinear.train(frame, "y", memory="1MB", **TIGHT), expected)
    np.testing.assert_array_equal(expected.predict_proba(frame), expected.predict_proba(table))


def test_scoring_on_a_cluster_keeps_the_order_and_the_warnings(client, svm, tmp_path):
    model = fastlinear.train(svm)
    np.testing.assert_array_equal(model.decision_function(svm, client=client), model.decision_function(svm))
    assert model.evaluate(svm, client=client) == model.evaluate(svm)
    model = fastlinear.train(table := shoppers("bought"), "y")
    table[:100].to_csv(tmp_path / "a.csv", index=False)
    table[100:].replace("Oslo", "Rome").to_csv(tmp_path / "b.csv", index=False)
    for name, home in ("here", {}), ("there", {"client": client}):
        with pytest.warns(DataWarning, match="not seen in training"):
            model.write_predictions(
                tmp_path / "?.csv", tmp_path / f"{name}.csv", keep="age", explain=1, **home
            )
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "there.csv"), pd.read_csv(tmp_path / "here.csv"))


@pytest.mark.parametrize(("limit", "streams"), [("max", False), ("1200000", True)])
def test_a_containers_limit_sends_a_file_to_disk_unasked(limit, streams, svm, tmp_path, monkeypatch):
    files = {"self/cgroup": "0::/pod/box", "meminfo": "MemAvailable: 9000000 kB", "pod/memory.max": limit}
    for name, text in (files | {"pod/memory.current": "1000000"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in "PROC", "CGROUPS":
        monkeypatch.setattr(memory, name, tmp_path)
    monkeypatch.setattr("fastlinear.training.homes.ALWAYS_FITS", 0)
    calls, load = [], on_disk.load_rows
    monkeypatch.setattr(on_disk, "load_rows", lambda *arguments: calls.append(1) or load(*arguments))
    assert fastlinear.train(svm).certificate.converged
    assert bool(calls) == streams


@pytest.mark.parametrize("size", ["500", "lots", "0MB", -1, True])
def test_a_size_needs_a_number_and_a_unit(size, svm):
    with pytest.raises(SettingsError, match="such as '500MB'"):
        fastlinear.train(svm, memory=size)


def test_a_cache_leaves_nothing_unless_it_is_kept(svm, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlinear.blocks.spool.scratch_folder", lambda: str(tmp_path))
    fastlinear.train(svm, memory="1MB")
    assert list(tmp_path.iterdir()) == [svm]


def test_a_kept_cache_is_private_and_serves_until_the_input_changes(tmp_path, monkeypatch):
    shoppers("tier", 2000).to_csv(path := tmp_path / "a.csv", index=False)
    options = {"memory": "1MB", "cache": tmp_path / "cache", "holdout": 0.2, **TIGHT}
    first = fastlinear.train(path, "y", **options)
    kept = [options["cache"], *options["cache"].iterdir()]
    assert not any(stat.S_IMODE(item.stat().st_mode) & 0o077 for item in kept)
    with monkeypatch.context() as patch:
        patch.delattr(on_disk, "load_rows")
        assert_same(fastlinear.train(path, "y", **options), first)
    assert fastlinear.train(path, "y", drop=["city"], **options).coef.shape == (3, 2)
    os.truncate(options["cache"] / "fastlinear.blocks", 100)
    assert fastlinear.train(path, "y", drop=["city"], **options).certificate.converged
    shoppers("tier", 1000).to_csv(path, index=False)
    assert fastlinear.train(path, "y", drop=["city"], **options).rows == 800


def test_a_kept_cache_sees_through_a_files_size_and_date(tmp_path):
    table, path = shoppers("bought").assign(y=lambda t: (t.age > t.age.median()) * 1), tmp_path / "a.csv"
    models = []
    for rows in table, table.assign(y=1 - table.y):
        rows.to_csv(path, index=False)
        os.utime(path, (0, 0))  # as some archives and container images date every file
        models.append(fastlinear.train(path, "y", memory="1MB", cache=tmp_path / "cache", **TIGHT))
    np.testing.assert_allclose(models[1].coef, -models[0].coef, atol=1e-3)


def test_a_kept_cache_reads_all_of_a_long_option(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 120))).add_prefix("c")
    table.assign(y=table.c0).to_csv(path := tmp_path / "a.csv", index=False)
    for kept in "c60", "c61":
        model = fastlinear.train(path, "y", drop=table.columns.drop(kept), cache=tmp_path / "cache")
        assert list(model.inputs.featuriser.inputs) == [kept]


def test_a_run_keeps_its_own_rows_if_another_replaces_the_cache(svm, tmp_path, monkeypatch):
    keep, options = kept_cache._keep, {"memory": "1MB", "cache": tmp_path / "cache"}
    (other := tmp_path / "other.svm").write_text("1 1:1\n-1 2:1\n")

    def overtaken(*arguments):
        keep(*arguments)
        monkeypatch.undo()
        fastlinear.train(other, **options)

    monkeypatch.setattr(kept_cache, "_keep", overtaken)
    assert fastlinear.train(svm, **options).rows == 3000


def test_a_cache_and_a_checkpoint_may_lie_among_the_input(svm, tmp_path, monkeypatch):
    options = {"cache": tmp_path, "checkpoint": tmp_path / "saved", **TIGHT}
    first = fastlinear.train(tmp_path, memory="1MB", **options)
    monkeypatch.delattr(on_disk, "load_rows")
    assert_same(fastlinear.train(tmp_path, memory="0.9MB", **options), first)


def test_cross_validation_goes_on_from_its_checkpoint(svm, tmp_path, monkeypatch):
    options, scored, stop = {"cv": 3, "checkpoint": tmp_path / "saved"}, [], None
    mean_loss = cross_validation.mean_loss

    def counting(*arguments):
        if len(scored) == stop:
            raise KeyboardInterrupt
        scored.append(mean_loss(*arguments))
        return scored[-1]

    monkeypatch.setattr(cross_validation, "mean_loss", counting)
    expected = fastlinear.train(svm, cv=3)
    whole, stop = len(scored), len(scored) + 13
    with pytest.raises(KeyboardInterrupt, match="Run the same again"):
        fastlinear.train(svm, **options)
    scored, stop = [], None
    found = fastlinear.train(svm, **options)
    assert len(scored) == whole - 12
    assert found.cv["loss"] == pytest.approx(expected.cv["loss"], rel=1e-2)
    assert found.settings["l2"] == expected.settings["l2"]
    scored = []
    fastlinear.train(svm, random_state=1, **options)  # other folds, whose losses are not known
    assert len(scored) > whole / 2
    with pytest.raises(SettingsError, match="cv=3, not None"):
        fastlinear.train(svm, **options | {"cv": None})


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_checkpoints_of_every_release_are_taken_up(folder, tmp_path, monkeypatch):
    """Each is of a finished search, so no fold is scored and the last fit starts at the optimum."""
    monkeypatch.delattr(cross_validation, "mean_loss")
    saved = shutil.copytree(folder / "checkpoint", tmp_path / "saved")
    stored = read_archive(saved / "fastlinear.checkpoint", "checkpoint")
    options = {"cv": 3, "l2": [1.0, 0.1, 0.01], "holdout": 0.2, "time": "day"}
    model = fastlinear.train(saved / "rows.csv", "y", checkpoint=saved, max_passes=1, **options)
    assert model.certificate.converged
    np.testing.assert_allclose(model.coef, stored["coef"], atol=1e-5)


def test_a_checkpoint_goes_on_in_any_home_and_refuses_another_problem(svm, away, tmp_path):
    options = {"checkpoint": tmp_path / "saved", "solver": "sdca", "l2": 0.01, "tol": 1e-8}
    with pytest.warns(NotCertifiedWarning):
        fastlinear.train(svm, max_passes=5, **options)
    resumed = fastlinear.train(svm, **options, **away)
    fresh = fastlinear.train(svm, **options | {"checkpoint": None}, **away)
    assert resumed.certificate.converged
    assert resumed.history[0]["gap"] < 0.05 * fresh.history[0]["gap"]
    with pytest.raises(SettingsError, match=r"l2=0\.01, not 0\.1"):
        fastlinear.train(svm, **options | {"l2": 0.1})
    svm.write_text(svm.read_text().replace("-1 ", "1 ", 1))
    with pytest.raises(SettingsError, match="other data"):
        fastlinear.train(svm, **options)
