"""Trouble with size, threads and processes that users of other libraries have reported.

`benchmarks/hazards.py` measures the time and memory of these situations.
"""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fastlinear import FastLinearClassifier, FastLinearRegressor
from fastlinear.base.threads import single_threaded_blas
from fastlinear.blocks import memory

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 5))
Y = X @ [1, -2, 0.5, 0, 0] + rng.logistic(size=200) > 0
RIDGE = rng.normal(size=(10_000, 100)), rng.normal(size=10_000)


def test_svm_on_bytes_equals_svm_on_floats():
    bits = np.random.default_rng(1).integers(0, 2, (2000, 20), np.int8)
    y = bits[:, :9].sum(axis=1) + np.random.default_rng(2).normal(size=2000) > 4.5
    narrow, wide = (FastLinearClassifier("hinge").fit(matrix, y) for matrix in (bits, bits.astype(float)))
    assert narrow.certificate_.primal == pytest.approx(wide.certificate_.primal, rel=1e-4)
    np.testing.assert_allclose(narrow.decision_function(bits), narrow.decision_function(bits.astype(float)))


def test_quantile_on_more_rows_than_a_square_array_could_hold():
    table = np.random.default_rng(1).normal(size=(100_000, 4))
    rows, y = table[:, :3], table @ [1, -2, 0.5, 1]
    model = FastLinearRegressor("quantile", quantile=0.8).fit(rows, y)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [1, -2, 0.5, 0.8416], atol=0.03)
    assert np.mean(y <= model.predict(rows)) == pytest.approx(0.8, abs=0.005)


@pytest.mark.parametrize("solver", ["auto", "sdca"])
def test_one_seed_gives_the_same_bits_whatever_else_runs(solver):
    rows, y = np.tile(X, (500, 1)), np.tile(Y, 500)

    def fit(_):
        model = FastLinearClassifier(solver=solver, n_jobs=4, random_state=7).fit(rows, y)
        return model.coef_.tobytes() + model.intercept_.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len({*map(fit, range(10)), *pool.map(fit, range(4))}) == 1


@pytest.mark.parametrize("solver", ["auto", "sdca"])
def test_ctrl_c_stops_every_thread_and_the_next_fit_works(solver, monkeypatch):
    noise = np.random.default_rng(1).normal(size=(50_000, 100))
    model = FastLinearClassifier("hinge", l2=1 / (1e6 * 50_000), tol=0, solver=solver, n_jobs=2)
    visits, stop_if_cancelled = [], memory.stop_if_cancelled

    def interrupt_midway():
        visits.append(threading.current_thread())
        if len(visits) > 20 and threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        stop_if_cancelled()

    with monkeypatch.context() as patch:
        patch.setattr(memory, "stop_if_cancelled", interrupt_midway)
        with pytest.raises(KeyboardInterrupt):
            model.fit(noise, np.arange(50_000) % 2)
        seen = len(visits)
        threading.Event().wait(0.1)
        assert len(visits) == seen
    assert not hasattr(model, "coef_")
    assert model.set_params(l2=0.1, tol=1e-4).fit(X, Y).certificate_.converged


def fit_ridge(_):
    return FastLinearRegressor(n_jobs=2).fit(*RIDGE).coef_.tobytes()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_fit_after_the_parent_has():
    in_parent = fit_ridge(0)
    # A child finds this function in the parent's memory: the test's module cannot be imported by name.
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    workers = [context.Process(target=lambda: results.put(fit_ridge(0)), daemon=True) for _ in range(2)]
    for worker in workers:
        worker.start()
    assert [results.get(timeout=60) for _ in workers] == [in_parent] * 2
    for worker in workers:
        worker.join()


@pytest.mark.parametrize(("n_jobs", "limit"), [(1, "8"), (None, "1")])
def test_thread_limits_are_obeyed(n_jobs, limit, monkeypatch):
    threads = set()
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr(memory, "stop_if_cancelled", lambda: threads.add(threading.get_ident()))
    FastLinearRegressor(n_jobs=n_jobs).fit(*RIDGE)
    assert threads == {threading.get_ident()}


def test_blas_is_limited_and_restored_from_any_thread():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]]

    def limited():
        with single_threaded_blas():
            return counts()

    before = counts()
    with ThreadPoolExecutor(1) as pool:
        assert limited() == pool.submit(limited).result() == [1] * len(before)
    assert counts() == before
