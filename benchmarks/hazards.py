"""Costs that linear solvers are known to hide: widened data, deafness to Ctrl-C, and slow forked pools."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from functools import partial

import numpy as np
from measuring import extra_megabytes, header, row, seconds

from fastlinear import FastLinearClassifier, FastLinearRegressor

rng = np.random.default_rng(0)
RIDGE = rng.normal(size=(10_000, 100)), rng.normal(size=10_000)
POOL_FITS = 100


def memory() -> None:
    bits = rng.integers(0, 2, (200_000, 200), np.int8)
    fit = partial(
        FastLinearClassifier("hinge").fit, bits, bits[:, :9].sum(axis=1) + rng.normal(size=200_000) > 4
    )
    fit()
    row("SVM on 200,000 x 200 int8 (40 MB; 320 MB as float64)", f"{extra_megabytes(fit):.0f} MB extra")
    for rows in 100_000, 1_000_000:
        X = rng.normal(size=(rows, 3))
        fit = partial(FastLinearRegressor("quantile", quantile=0.8).fit, X, X[:, 0] + rng.normal(size=rows))
        fit()
        row(f"Quantile 0.8 on {rows:,} x 3", f"{extra_megabytes(fit):.0f} MB extra")


def interruption() -> None:
    X, y = rng.normal(size=(50_000, 100)), rng.integers(0, 2, 50_000)
    for solver in "auto", "sdca":
        model = FastLinearClassifier("hinge", l2=1 / (1e6 * len(y)), tol=0, solver=solver)
        with warnings.catch_warnings(action="ignore"):
            model.set_params(max_time=2).fit(X, y)  # loads the kernels
            timer, start = threading.Timer(1, signal.raise_signal, [signal.SIGINT]), time.perf_counter()
            try:
                timer.start()
                model.set_params(max_time=30).fit(X, y)
                timer.cancel()
                outcome = "the fit ended first"
            except KeyboardInterrupt:
                outcome = f"heard in {time.perf_counter() - start - 1:.3f} s"
        row(f"Ctrl-C after a second of a hard SVM, solver={solver}", outcome)


def fit_ridge(_: int) -> None:
    FastLinearRegressor().fit(*RIDGE)


def forked_pool() -> None:
    loop = seconds(lambda: list(map(fit_ridge, range(POOL_FITS))))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # forking with threads
        pool = multiprocessing.get_context("fork").Pool(os.process_cpu_count())
    with pool:
        pooled = seconds(lambda: pool.map(fit_ridge, range(POOL_FITS)))
    row(f"{POOL_FITS} ridge fits of 10,000 x 100", f"{loop:.2f} s in a loop, {pooled:.2f} s in a forked pool")


if __name__ == "__main__":
    header("Situation", "Result")
    memory()
    interruption()
    forked_pool()
