"""Work out the optima of `more_cases.py` without fastlinear. Run this with the peers' Python.

Each figure is the objective of real coefficients, so it can only err upwards.
"""

import sys
import warnings

import cvxpy as cp
import entrants
from cases import Case, Fit
from datasets import Dataset
from more_cases import MORE_CASES

TIGHT = 1e-12
SOLVERS = {
    "taxi-quantile": ["scikit-learn highs", "Clarabel"],
    "taxi-huber": ["Clarabel", "SciPy L-BFGS-B"],
    "dictionary-lasso": ["celer", "skglm"],
    "adult-hinge": ["Clarabel"],
    "reuters-softmax": ["scikit-learn newton-cg"],
    "small-logistic": ["scikit-learn newton-cholesky", "glum"],
    "clothing-weak-logistic": ["scikit-learn newton-cg", "LIBLINEAR -s 0"],
    "clothing-elastic-net": ["scikit-learn cd", "skglm"],
    "clothing-svr": ["scikit-learn dual"],
    "claims-tweedie": ["scikit-learn newton-cholesky"],
    "bonus-ridge": ["scikit-learn auto"],
}


def clarabel(case: Case, data: Dataset, tol: float) -> Fit:
    """An interior-point solve, for losses whose usual solvers cannot be made tight."""
    X, y = data
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    z = X @ coef + intercept
    if case.loss == "hinge":
        losses = cp.pos(1 - cp.multiply(y, z))
    elif case.loss == "huber":
        losses = cp.huber(y - z, case.shape["delta"]) / 2
    else:
        losses = cp.pos(y - z) + (case.shape["quantile"] - 1) * (y - z)
    penalty = cp.norm1(coef) if case.l1_ratio else cp.sum_squares(coef) / 2
    problem = cp.Problem(cp.Minimize(cp.sum(losses) + penalty / case.C))
    problem.solve(cp.CLARABEL, tol_gap_rel=tol, tol_feas=tol)
    return coef.value, intercept.value


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    for case in MORE_CASES:
        if words and not any(word in case.name for word in words):
            continue
        data = case.load()
        peers = entrants.peers(case, data[0].shape[1])
        for name in SOLVERS[case.name]:
            fit = clarabel if name == "Clarabel" else peers[name].fit
            print(f"{case.name:24}{name:30}{case.objective(data, fit(case, data, TIGHT)):.12g}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
