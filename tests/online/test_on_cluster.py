import time
from functools import partial

import numpy as np
import pytest
from homes import problem, started
from shops import shoppers
from sklearn.datasets import dump_svmlight_file

import fastlinear
from fastlinear import OnlineClassifier
from fastlinear.online import stations
from fastlinear.online.cluster import LATENCIES_IN_BATCH
from fastlinear.training.online import OnlineRun
from fastlinear.training.online_cluster import ClusterRun

BLOCK, _ = problem(n_rows=1200)
X, Y = BLOCK.X.values, BLOCK.y


@pytest.fixture(scope="module")
def client():
    with started() as client:
        yield client


def stream(X, y, step=70, pause=0.0):
    for start in range(0, len(y), step):
        time.sleep(pause)
        yield X[start : start + step], y[start : start + step]


def dealt(run=1, **pace):
    """Two streams, which take turns at `run` rows."""
    second = np.arange(len(Y)) // run % 2 == 1
    return [partial(stream, X[rows], Y[rows], **pace) for rows in (~second, second)]


@pytest.mark.parametrize("scheme", [{"batch_size": 40}, {"sync": "none", "n_workers": 2}])
@pytest.mark.parametrize("loses", [False, True])
def test_streams_that_wait_give_the_model_of_one_machine(scheme, loses, client, monkeypatch):
    read, calls = stations.Station.read, []

    def failing(self, n_rows):
        read(self, n_rows)
        calls.append(n_rows)
        if loses and len(calls) == 4:
            raise stations.LostError

    monkeypatch.setattr(stations.Station, "read", failing)
    monkeypatch.setattr("fastlinear.online.cluster.ROWS_ALONE", 250)
    expected = OnlineClassifier(**scheme).fit(X, Y)
    model = OnlineClassifier(**scheme).learn_streams(dealt(), client, classes=[0.0, 1.0])
    assert (model.n_samples_seen_, model.latency_, model.n_dropped_) == (len(Y), 0, 0)
    assert model.progressive_loss_ == pytest.approx(expected.progressive_loss_, rel=1e-9)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), rtol=1e-8)


def test_live_rows_are_all_predicted_and_the_batch_outgrows_the_latency(client):
    OnlineClassifier().fit(X, Y)  # compiles, which would hold up the streams
    model = OnlineClassifier().learn_streams(dealt(step=1, pause=0.002), client, [0.0, 1.0], live=True)
    assert model.n_samples_seen_ == len(Y)
    assert 0 < model.n_dropped_ < len(Y) / 2
    assert model.batch_size_ >= LATENCIES_IN_BATCH * model.latency_ / 2 > 0  # the last flight came after it
    assert model.score(X, Y) > 0.65


@pytest.mark.parametrize("live", [False, True])
def test_a_streams_error_reaches_the_caller(live, client):
    with pytest.raises(ValueError, match="not one of the classes"):
        OnlineClassifier().learn_streams([partial(stream, X, Y + 5)], client, [0, 1], live=live)


def test_files_are_shared_out_and_an_interrupted_run_goes_on_exactly(client, tmp_path):
    dump_svmlight_file(X, Y, path := str(tmp_path / "rows.svm"))
    whole, halves = str(tmp_path / "whole"), str(tmp_path / "halves")
    ClusterRun([path], whole, {}, client=client).run()

    def interrupt(learner):
        if learner.n_rows > 500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ClusterRun([path], halves, {}, client=client, on_progress=interrupt).run()
    with pytest.raises(ValueError, match="Go on with --cluster"):
        OnlineRun([path], halves, {}, resume=halves).run()
    ClusterRun([path], halves, {}, client=client, resume=halves).run()
    first, second = map(fastlinear.load, (whole, halves))
    assert first.rows == second.rows == len(Y)
    np.testing.assert_allclose(first.coef, second.coef, rtol=1e-9)
    assert first.evaluate(path)["accuracy"] > 0.7


def test_a_table_is_shared_out(client, tmp_path):
    shoppers("bought", 1000).to_csv(path := str(tmp_path / "shop.csv"), index=False)
    run = ClusterRun(
        [path], str(tmp_path / "model"), {"target": "y", "sync": "none", "bits": 6}, client=client
    )
    run.run()
    assert run.summary()["rows"] == 1000
    assert fastlinear.load(tmp_path / "model").evaluate(path)["auc"] > 0.65
