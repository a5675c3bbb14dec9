"""Problems that reach each method: samples, conjugate gradients, working sets, lanes, hand-over."""

import numpy as np
import pytest
from referee import SHAPES, Instance
from scipy import sparse
from sklearn.datasets import load_iris
from strict_home import StrictHome

from fastlinear.base.errors import NotCertifiedWarning, SettingsError
from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import as_matrix
from fastlinear.solvers.bounds import MOST_PINNED
from fastlinear.solvers.fit import fit, path, penalty_scales
from fastlinear.solvers.settings import Settings


def words(rows, columns, per_row, seed=0):
    """Rows of unit length whose columns are as unevenly used as words are."""
    rng = np.random.default_rng(seed)
    used = rng.zipf(1.2, (rows, per_row)) % columns
    X = sparse.csr_array(
        (np.ones(used.size), used.ravel().astype(np.int32), np.arange(rows + 1, dtype=np.int32) * per_row),
        (rows, columns),
    )
    X.sum_duplicates()
    X.data = np.full(X.nnz, per_row**-0.5)
    return X, X @ rng.normal(0, 3, columns) + rng.normal(size=rows)


def posed(loss, X, z, **settings):
    n_classes = {"logistic": 2, "hinge": 2, "squared_hinge": 2, "softmax": 4}.get(loss, 0)
    y = np.digitize(z, np.quantile(z, np.arange(1, n_classes) / n_classes)) * 1.0 if n_classes else z
    return Instance(loss.replace("softmax", "logistic"), X, y, n_classes, settings={"l1": 0.0} | settings)


def solved(problem, home=None, n_jobs=2, **options):
    block = Block(as_matrix(problem.X), problem.y, problem.weight)
    settings = Settings(problem.loss, **SHAPES | problem.settings | options)
    found = fit(home(block) if home else MemoryHome(block, n_jobs), settings, problem.n_classes)
    assert found.certificate.converged
    assert found.certificate.primal == pytest.approx(problem.objective(found.coef, found.intercept), rel=1e-9)
    return found


def assert_same_optimum(*solutions):
    assert max(s.certificate.dual for s in solutions) <= min(s.certificate.primal for s in solutions) * (
        1 + 1e-12
    )


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared", "softmax"])
@pytest.mark.parametrize("l1", [0.0, 2e-4])
def test_solvers_agree_on_wide_sparse_rows(loss, l1):
    problem = posed(loss, *words(3000, 8000, 60), l2=3e-4, l1=l1)
    by_lanes = [solved(problem, n_jobs=n_jobs, solver="sdca") for n_jobs in (1, 4)]
    assert_same_optimum(*by_lanes, solved(problem, solver="newton"), solved(problem, StrictHome))


@pytest.mark.parametrize("loss", ["logistic", "quantile", "softmax"])
def test_tall_rows_sorted_by_label_are_sampled_safely(loss):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(80_000, 8)) * 10.0 ** np.arange(-3, 5), rng.random(80_000) < 2e-4]
    z = X[:, 3] - X[:, 7] / 1e4 + 3 * X[:, 8] + rng.logistic(size=len(X))
    order = np.argsort(z)
    problem = posed(loss, X[order], z[order], l2=1e-5)
    assert_same_optimum(solved(problem, tol=1e-9), solved(problem, StrictHome))


@pytest.mark.parametrize(
    ("loss", "l1"), [("logistic", 3e-4), ("squared", 3e-3), ("softmax", 1e-3), ("hinge", 3e-3)]
)
def test_lasso_on_many_columns_has_exact_zeros(loss, l1):
    problem = posed(loss, *words(1500, 5000, 40), l2=0.0, l1=l1)
    found = solved(problem)
    assert 0 < np.count_nonzero(found.coef) < 0.2 * found.coef.size
    assert_same_optimum(found, solved(problem, StrictHome, tol=1e-7))


def test_lasso_path_on_more_columns_than_rows_meets_the_optimality_conditions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1000)) + rng.normal(size=(80, 1))
    y = X[:, :5].sum(axis=1) + rng.normal(size=80)
    home, settings = MemoryHome(Block(as_matrix(X), y)), Settings("squared", tol=1e-10)
    largest = penalty_scales(home, settings)[1]
    assert largest == pytest.approx(np.abs(X.T @ (y - y.mean())).max() / 80)
    for found in path(home, settings, 0, [(0.0, share * largest) for share in np.geomspace(1.001, 0.003, 8)]):
        w = found.coef[0]
        pull = X.T @ (y - X @ w - found.intercept) / 80 / found.l1
        assert np.abs(pull).max() <= 1 + 1e-6
        np.testing.assert_allclose(pull[w != 0], np.sign(w[w != 0]), atol=1e-6)


def test_sdca_hands_over_when_a_few_long_rows_slow_it():
    X, z = words(3000, 40_000, 60)
    repeated = sparse.vstack([X, *[40 * X[:5]] * 4], format="csr")  # equal rows undo each other's steps
    problem = posed("squared", repeated, np.append(z, np.arange(20.0)), l2=1e-3)
    found = solved(problem)
    assert (found.history[0].solver, found.history[-1].solver) == ("sdca", "newton")
    assert_same_optimum(found, solved(problem, solver="newton"))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_huge_columns_and_means_leave_the_predictions_alone(fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    z = X @ [1.0, -2.0, 0.5] + rng.logistic(size=2000)
    stretched = X * [1, 1e15, 1e-9] + [1e7 * fit_intercept, 0, 0]
    plain, wild = (
        solved(posed("logistic", A, z, l2=0.0, fit_intercept=fit_intercept)) for A in (X, stretched)
    )
    np.testing.assert_allclose(
        stretched @ wild.coef[0] + wild.intercept, X @ plain.coef[0] + plain.intercept, atol=1e-5
    )
    solved(posed("logistic", stretched, z, l2=1e-4, fit_intercept=fit_intercept))


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_an_exact_fit_counts_as_converged(loss):
    X = np.random.default_rng(0).normal(size=(50, 3))
    for w in [0.0, 0.0, 0.0], [1.0, 2.0, 3.0]:
        found = fit(MemoryHome(Block(as_matrix(X), X @ w + 0.1)), Settings(loss, l2=0.0))
        assert found.certificate.converged
        np.testing.assert_allclose(found.coef[0], w, atol=1e-9)


def test_too_many_unpenalised_columns_are_said_to_be_uncertified():
    X, z = words(6000, MOST_PINNED + 1, 5)
    with pytest.warns(NotCertifiedWarning, match="unpenalised columns"):
        found = fit(MemoryHome(Block(as_matrix(X), z)), Settings("squared", l2=0.0))
    residual = z - X @ found.coef[0] - found.intercept
    assert np.abs(X.T @ residual).max() < 0.01 * np.abs(X.T @ (z - z.mean())).max()


def test_sdca_refuses_a_penalty_that_it_cannot_step_on():
    with pytest.raises(SettingsError, match="L2 penalty on every column"):
        solved(posed("squared", *words(50, 20, 3), l2=0.0, l1=0.1), solver="sdca")


def test_one_separable_class_among_three_is_not_called_converged():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(NotCertifiedWarning, match="separable"):
        found = fit(MemoryHome(Block(as_matrix(X), y * 1.0)), Settings(l2=0.0), 3)
    assert not found.certificate.converged
    assert fit(MemoryHome(Block(as_matrix(X[50:]), y[50:] - 1.0)), Settings(l2=0.0), 2).certificate.converged


@pytest.mark.filterwarnings("ignore::fastlinear.base.errors.NotCertifiedWarning")
@pytest.mark.parametrize("degree", [3, 4, 5])
def test_nearly_collinear_powers_of_a_year_get_no_false_bound(degree):
    t = np.random.default_rng(0).uniform(1990, 2020, 300)
    y = np.polynomial.chebyshev.chebval((t - 2005) / 15, [0] * degree + [1]) + np.cos(np.arange(300)) / 10
    optimum = np.mean((y - np.polynomial.Polynomial.fit(t, y, degree)(t)) ** 2) / 2
    found = fit(
        MemoryHome(Block(as_matrix(t[:, None] ** np.arange(1, degree + 1)), y)), Settings("squared", l2=0.0)
    )
    assert found.certificate.dual <= optimum * 1.001
