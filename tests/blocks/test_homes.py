import numpy as np
import pytest
from homes import on_cluster, on_disk, problem, started
from scipy import sparse
from strict_home import StrictHome

from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import as_matrix, csr
from fastlinear.problem.losses import LOSSES
from fastlinear.solvers.fit import certify, fit
from fastlinear.solvers.settings import Settings

TOL = 1e-6
CASES = {loss: {"loss": loss} for loss in LOSSES} | {
    "softmax": {"n_classes": 3},
    "one against the rest": {"loss": "squared_hinge", "n_classes": 3},
    "sdca": {"solver": "sdca", "l2": 0.1},
    "sdca with a kink": {"loss": "hinge", "solver": "sdca", "l2": 0.1, "tol": 1e-4, "n_rows": 600},
    "working sets": {"loss": "squared", "l1": 0.1, "l2": 0.0, "n_rows": 400, "n_columns": 600},
}


@pytest.fixture(scope="module")
def client():
    with started(threads_per_worker=2) as client:
        yield client


@pytest.fixture(params=["disk", "cluster", "strict"])
def home_of(request):
    return {
        "disk": on_disk,
        "cluster": lambda block: on_cluster(block, request.getfixturevalue("client")),
        "strict": StrictHome,
    }[request.param]


@pytest.mark.parametrize("case", CASES)
def test_every_home_certifies_the_same_optimum(case, home_of):
    chosen = dict(CASES[case])
    sizes = {name: chosen.pop(name) for name in ("n_classes", "n_rows", "n_columns") if name in chosen}
    settings = Settings(**{"tol": TOL} | chosen)
    block, n_classes = problem(settings.loss, **sizes)
    expected = fit(MemoryHome(block), settings, n_classes).certificate
    solution = fit(home_of(block), settings, n_classes)
    found = solution.certificate
    assert found.converged
    assert max(found.dual, expected.dual) <= min(found.primal, expected.primal) * (1 + 1e-12)
    judged = certify(MemoryHome(block), settings, n_classes, solution.coef, solution.intercept)
    assert judged.primal == pytest.approx(found.primal, rel=1e-10)


def test_sparse_rows_that_list_a_column_twice(home_of):
    block, _ = problem()
    X = sparse.csr_array(block.X.values)
    twice = csr(np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr, X.shape[1])
    expected = fit(MemoryHome(block._replace(X=as_matrix(X))), Settings(tol=1e-10), 2)
    found = fit(home_of(block._replace(X=twice)), Settings(tol=1e-10), 2)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-4)


def test_bad_rows_are_named_by_their_place_in_the_whole(home_of):
    block, _ = problem()
    X = block.X.values.copy()
    X[2500, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2500, column 3"):
        fit(home_of(block._replace(X=as_matrix(X))), Settings(), 2)


@pytest.mark.parametrize(("loss", "n_classes"), [("logistic", 2), ("logistic", 3), ("smoothed_hinge", 2)])
def test_what_stays_in_memory_changes_no_bit(loss, n_classes):
    tight = on_disk(problem(loss, n_classes)[0])
    roomy = type(tight)(tight.blocks, type(tight.budget)(10**11, 2))
    assert len(tight.blocks) > 4
    for solver in "sdca", "newton":
        first, second = (
            fit(home, Settings(loss, solver=solver, l2=0.1), n_classes) for home in (tight, roomy)
        )
        np.testing.assert_array_equal(first.coef, second.coef)


def test_rows_sorted_by_label_take_no_more_passes_from_disk():
    block, _ = problem(n_rows=30_000)
    order = np.argsort(block.y)
    by_label = Block(as_matrix(block.X.values[order]), *(column[order] for column in block[1:4]))
    settings = Settings(solver="sdca", l2=1e-2)
    shuffled, ordered = (
        fit(on_disk(rows, 8_000_000), settings, 2).history[-1].passes for rows in (block, by_label)
    )
    assert ordered <= 1.25 * shuffled + 1
