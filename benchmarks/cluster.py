"""Fits on two local Dask workers, against dask-ml and against our own threads. The data is on the workers.

`python cluster.py dense` or `clicks` picks one.
"""

import json
import logging
import sys
import time
import warnings
from functools import partial

import dask.array as da
import datasets
import numpy as np
from cases import CASES, Case
from distributed import Client, LocalCluster, wait
from measuring import from_peer, header, row, seconds

LEAST_LEAD, MOST_SLOWDOWN, CLOSE = 2.0, 3.0, 1e-4
CHUNKS = 8
PEER_SECONDS = 25  # after which a solver is not tried at tighter settings
PEER_STEPS = {"lbfgs": (5, 8, 12, 20, 40), "newton": (3, 4, 5, 6, 8)}


def dense() -> datasets.Dataset:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 50))
    X += 0.5 * rng.normal(size=(len(X), 1))
    return X, datasets.signs(X @ rng.normal(scale=0.3, size=50) + rng.logistic(size=len(X)) > 0)


def two_workers() -> LocalCluster:
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    return LocalCluster(
        n_workers=2, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet, **options
    )


def spread(client: Client, X, y) -> tuple[da.Array, da.Array]:
    workers, step, chunks = list(client.nthreads()), len(y) // CHUNKS, ([], [])
    for k in range(CHUNKS):
        for whole, found in zip((X, y), chunks, strict=True):
            part = whole[k * step : (k + 1) * step]
            (future,) = client.scatter([part], workers=workers[k % 2], direct=True, hash=False)
            found.append(da.from_delayed(future, part.shape, meta=np.empty((0,) * part.ndim)))
    arrays = client.persist([da.concatenate(found) for found in chunks])
    wait(arrays)
    return arrays


def peer(optimum: float) -> None:
    """Each of dask-ml's solvers that can reach the optimum, at the fewest iterations that do."""
    from dask_glm import algorithms
    from dask_ml.linear_model import LogisticRegression

    # Its L-BFGS passes an argument that SciPy has removed, and would otherwise not run.
    minimise = algorithms.fmin_l_bfgs_b
    algorithms.fmin_l_bfgs_b = lambda *arguments, iprint, **options: minimise(*arguments, **options)
    warnings.simplefilter("ignore")
    (X, y), found = dense(), {}
    case = Case("dense", dense, "logistic", 1, optimum)
    with two_workers() as cluster, Client(cluster) as client:
        lazy = spread(client, X, (y > 0).astype(float))
        LogisticRegression(solver="lbfgs", max_iter=1).fit(*lazy)
        for solver, steps in PEER_STEPS.items():
            for max_iter in steps:
                began = time.perf_counter()
                model = LogisticRegression(solver=solver, max_iter=max_iter, tol=1e-12).fit(*lazy)
                taken = time.perf_counter() - began
                if case.objective((X, y), (model.coef_, model.intercept_)) <= optimum * (1 + CLOSE):
                    found[f"dask-ml {solver}, {max_iter} iterations"] = taken
                    break
                if taken > min(found.values(), default=PEER_SECONDS):
                    break
    print(json.dumps(found))


def main() -> int:
    from fastlinear import FastLinearClassifier

    clicks = next(case for case in CASES if case.name == "clicks-logistic")
    header("Case", "Two workers, s", "Passes", "Against", "Its seconds", "Ratio", "Goal")
    passed = True
    for name in sys.argv[1:] or ["dense", "clicks"]:
        X, y = dense() if name == "dense" else clicks.load()
        model = FastLinearClassifier(fit_intercept=name == "dense", n_jobs=2)
        threaded = seconds(partial(model.fit, X, y), 2)
        with two_workers() as cluster, Client(cluster) as client:
            ours = seconds(partial(model.fit, *spread(client, X, y)), 2)
        assert model.certificate_.converged
        cells = name, f"{ours:.2f}", f"{model.history_[-1].passes:.0f}"
        goal = f"at most {MOST_SLOWDOWN:g}" if name == "clicks" else ""
        row(*cells, "our two threads", f"{threaded:.2f}", f"{ours / threaded:.1f}x as long", goal)
        passed &= name != "clicks" or ours <= MOST_SLOWDOWN * threaded
        if name == "dense":
            optimum = model.set_params(tol=1e-10).fit(X, y).certificate_.primal
            rival, theirs = min(from_peer(repr(optimum)).items(), key=lambda found: found[1])
            row(*cells, rival, f"{theirs:.2f}", f"{theirs / ours:.1f}x as fast", f"at least {LEAST_LEAD:g}")
            passed &= theirs >= LEAST_LEAD * ours
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(peer(float(sys.argv[2])) if "--peer" in sys.argv else main())
