"""dual <= optimum <= primal, for every loss, penalty, storage and weighting, early and at the end."""

import warnings
from itertools import count

import numpy as np
import pytest
from referee import PIECES, SHAPES, SMOOTH, Instance
from scipy import sparse
from strict_home import StrictHome

from fastlinear.base.errors import NotCertifiedWarning
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import as_matrix, csr
from fastlinear.problem.losses import LOSSES, named_loss
from fastlinear.solvers.fit import fit
from fastlinear.solvers.settings import Settings

TASKS = [(name, 2 * named_loss(name).classifies) for name in LOSSES] + [("logistic", 3), ("hinge", 3)]
PENALTIES = {
    "ridge": {"l2": 0.05, "l1": 0.0},
    "elastic": {"l2": 0.05, "l1": 0.03},
    "factors and signs": {"l2": 0.1, "l1": 0.01, "penalty_factor": np.array([0.5, 1, 3]), "positive": [1]},
    "lasso": {"l2": 0.0, "l1": 0.03},
    "free column": {"l2": 0.05, "l1": 0.02, "penalty_factor": np.array([0.0, 1, 2])},
    "none": {"l2": 0.0, "l1": 0.0},
    "signs alone": {"l2": 0.0, "l1": 0.0, "positive": [0, 1, 2]},
}


def wide_indices(X):
    X = sparse.csr_array(X.astype(np.float32))
    return csr(X.data, X.indices.astype(np.int64), X.indptr, X.shape[1])


STORAGES = as_matrix, lambda X: as_matrix(sparse.csr_array(X))
RARE_STORAGES = lambda X: as_matrix(X.astype(np.float32)), wide_indices


def instance(loss, n_classes, penalty, seed):
    """Seeds 0 to 3 cover each pairing of weights, offsets and an intercept."""
    rng, n = np.random.default_rng([seed, n_classes]), 24
    X = (rng.normal(0.3, 1, (n // 2, 3)) * (rng.random((n // 2, 3)) < 0.8)).astype(np.float32).astype(float)
    X = np.vstack([X, X])
    z = X @ [1.0, -1.0, 0.5] + rng.normal(size=n)
    if n_classes:  # equal rows with other labels: no penalty still has an optimum
        y = np.digitize(z, np.quantile(z, np.arange(1, n_classes) / n_classes)).astype(float)
        y[n // 2 : n // 2 + 8] = (y[:8] + 1) % n_classes
    else:
        y = rng.poisson(np.exp(z / 2)).astype(float) if named_loss(loss).log_link else z
    settings = PENALTIES[penalty] | {"fit_intercept": seed != 2}
    weight = rng.uniform(0.2, 3, n) * (np.arange(n) != n - 1) if seed % 2 else None
    if n_classes and seed == 3:
        settings["class_weight"] = rng.uniform(0.5, 2, n_classes)
    offset = rng.normal(0, 0.3, (n, n_classes) if n_classes > 2 else n) if seed in (1, 2) else None
    return Instance(loss, X, y, n_classes, weight, offset, settings)


def check(problem, storages):
    optimum, settings = problem.optimum(), problem.settings
    convex = settings["l2"] and np.all(settings.get("penalty_factor", 1))
    turn = count()
    for solver in ["newton", "sdca"][: 1 + bool(convex)]:
        tol = 1e-8 if solver == "newton" else 1e-5
        for home_of in lambda block: MemoryHome(block, 2), lambda block: StrictHome(block, 3):
            block = Block(storages[next(turn) % 2](problem.X), problem.y, problem.weight, problem.offset)
            for max_passes in 1, None:
                asked = Settings(
                    problem.loss, solver=solver, tol=tol, max_passes=max_passes, **SHAPES, **settings
                )
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore" if max_passes else "error", NotCertifiedWarning)
                    found = fit(home_of(block), asked, problem.n_classes)
                proof = found.certificate
                assert proof.primal == pytest.approx(
                    problem.objective(found.coef, found.intercept), rel=1e-11
                )
                assert proof.dual <= optimum * (1 + 1e-11)
                assert optimum <= proof.primal * (1 + 1e-6)  # the referee's own accuracy
                assert (found.coef[:, settings.get("positive", [])] >= 0).all()
            assert proof.converged
            assert proof.gap <= tol * proof.dual
        next(turn)


def test_the_referee_knows_every_loss():
    assert set(LOSSES) == set(SMOOTH) | set(PIECES)


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_bounds_hold_the_optimum(loss, n_classes):
    for number, penalty in enumerate(PENALTIES):
        for seed in range(4) if penalty == "ridge" else [(number + len(loss)) % 4]:
            check(instance(loss, n_classes, penalty, seed), STORAGES)


@pytest.mark.parametrize("loss", ["hinge", "squared", "quantile"])
def test_bounds_hold_for_single_precision_and_wide_indices(loss):
    check(instance(loss, 2 * (loss == "hinge"), "ridge", 1), RARE_STORAGES)
