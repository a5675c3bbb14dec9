"""How each trainer is asked to solve a case.

A peer has a ladder of stopping settings, loosest first. Peers that penalise the intercept may enter
any case: only the objective that they reach counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
from cases import CLASS_LOSSES, Case, Fit
from datasets import Dataset
from scipy import optimize, sparse

TARGET = 1e-4
THREADS = joblib.cpu_count()
TOLERANCES = [10 ** (-step / 2) for step in range(-1, 22)]
EPOCHS = [2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 28, 40, 60, 100, 200, 400, 1000, 4000]
MANY = 100_000


@dataclass(frozen=True)
class Entrant:
    fit: Callable[[Case, Dataset, float], Fit]
    ladder: Sequence[float]


def estimator(case: Case, data: Dataset, tol: float) -> Any:
    """Return the unfitted fastlinear estimator of a case."""
    from fastlinear import FastLinearClassifier, FastLinearRegressor

    return (FastLinearClassifier if case.loss in CLASS_LOSSES else FastLinearRegressor)(
        loss="logistic" if case.loss == "softmax" else case.loss,
        l1=case.l1_ratio * strength(case, data),
        l2=(1 - case.l1_ratio) * strength(case, data),
        fit_intercept=case.intercept,
        tol=tol,
        **case.shape,
    )


def strength(case: Case, data: Dataset) -> float:
    return 1 / (case.C * len(data[1]))


def fastlinear(case: Case, data: Dataset, tol: float) -> Fit:
    model = estimator(case, data, tol).fit(*data)
    if not model.certificate_.converged or model.certificate_.dual > case.optimum * (1 + 1e-9):
        raise RuntimeError(f"{model.certificate_} does not certify the optimum {case.optimum}")
    return model.coef_, model.intercept_


OURS = Entrant(fastlinear, [TARGET])


def scikit_learn(case: Case, data: Dataset, tol: float, **solver: object) -> Fit:
    from sklearn import linear_model, svm

    common = {"tol": tol, "max_iter": MANY, "fit_intercept": case.intercept, **solver}
    if case.loss == "squared" and case.l1_ratio:
        del common["solver"]
        model = linear_model.ElasticNet(strength(case, data), l1_ratio=case.l1_ratio, **common)
    elif case.loss == "quantile":
        model = linear_model.QuantileRegressor(alpha=strength(case, data), **case.shape, **solver)
    elif case.loss == "tweedie":
        model = linear_model.TweedieRegressor(alpha=strength(case, data), **case.shape, **common)
    elif case.loss == "epsilon_insensitive":
        model = svm.LinearSVR(C=case.C, **case.shape, **common)
    elif case.loss == "squared":
        model = linear_model.Ridge(1 / case.C, **common)
    elif case.loss == "poisson":
        model = linear_model.PoissonRegressor(alpha=strength(case, data), **common)
    elif "hinge" in case.loss:
        model = svm.LinearSVC(C=case.C, loss=case.loss, **common)
    else:
        model = linear_model.LogisticRegression(C=case.C, l1_ratio=float(case.l1_ratio), **common)
    model.fit(*data)
    return model.coef_, model.intercept_


def liblinear(case: Case, data: Dataset, tol: float, solver: int) -> Fit:
    from liblinear.liblinearutil import train

    X, y = data
    C = case.C / 2 if case.loss == "squared" else case.C
    flags = f"-q -s {solver} -c {C} -e {tol} -p {case.shape.get('epsilon', 0)}"
    if solver not in (7, 12, 13):
        flags += f" -m {THREADS}"
    if case.intercept:
        flags += " -B 1 -R" if solver in (0, 2, 6, 11) else " -B 1"
    model = train(y, sparse.csr_matrix(X), flags)
    weights = np.ctypeslib.as_array(model.w, (X.shape[1] + case.intercept,)).copy()
    if case.loss in CLASS_LOSSES:
        weights *= model.get_labels()[0]
    return (weights[:-1], weights[-1]) if case.intercept else (weights, 0.0)


def snap_ml(case: Case, data: Dataset, epochs: float, threads: int) -> Fit:
    import snapml

    estimator = {"logistic": snapml.LogisticRegression, "squared": snapml.LinearRegression}.get(
        case.loss, partial(snapml.SupportVectorMachine, loss=case.loss)
    )
    lasso = {"penalty": "l1", "dual": False} if case.l1_ratio else {}
    model = estimator(
        regularizer=1 / case.C,
        fit_intercept=case.intercept,
        n_jobs=threads,
        tol=1e-12,
        max_iter=int(epochs),
        **lasso,
    ).fit(*data)
    return model.coef_, model.intercept_ if case.intercept else 0.0


def cyanure(case: Case, data: Dataset, tol: float) -> Fit:
    from cyanure.estimators import Classifier, Regression

    loss = {"softmax": "multiclass-logistic", "squared_hinge": "sqhinge"}.get(case.loss, case.loss)
    model = (Regression if loss == "squared" else partial(Classifier, loss=loss))(
        penalty="l1" if case.l1_ratio else "l2",
        # Its squared hinge carries a factor of one half.
        lambda_1=(0.5 if case.loss == "squared_hinge" else 1) / (case.C * len(data[1])),
        fit_intercept=case.intercept,
        tol=tol,
        duality_gap_interval=2,
        n_threads=THREADS,
        verbose=False,
    ).fit(*data)
    return model.coef_.T, model.intercept_ if case.intercept else 0.0


def glum(case: Case, data: Dataset, tol: float) -> Fit:
    from glum import GeneralizedLinearRegressor

    X, y = data
    families = {"logistic": "binomial", "poisson": "poisson", "squared": "normal"}
    model = GeneralizedLinearRegressor(
        family=families.get(case.loss) or f"tweedie({case.shape['power']})",
        alpha=strength(case, data),
        l1_ratio=case.l1_ratio,
        fit_intercept=case.intercept,
        gradient_tol=tol,
    ).fit(X, (y + 1) / 2 if case.loss == "logistic" else y)
    return model.coef_, model.intercept_


def celer(case: Case, data: Dataset, tol: float) -> Fit:
    from celer import ElasticNet, LogisticRegression

    if case.loss == "logistic":
        return LogisticRegression(C=case.C, tol=tol).fit(*data).coef_, 0.0
    model = ElasticNet(strength(case, data), case.l1_ratio, tol=tol, fit_intercept=case.intercept)
    return model.fit(*data).coef_, model.intercept_


def skglm(case: Case, data: Dataset, tol: float) -> Fit:
    import skglm

    alpha, common = strength(case, data), {"tol": tol, "max_iter": 200, "fit_intercept": case.intercept}
    if case.loss == "logistic":
        model = skglm.SparseLogisticRegression(alpha, **common)
    elif case.loss == "squared":
        model = skglm.ElasticNet(alpha, case.l1_ratio, **common)
    else:
        parts = skglm.datafits.Huber(**case.shape), skglm.penalties.L1_plus_L2(alpha, case.l1_ratio)
        model = skglm.GeneralizedLinearEstimator(*parts, skglm.solvers.AndersonCD(**common))
    return model.fit(*data).coef_, model.intercept_


def scipy_huber(case: Case, data: Dataset, tol: float) -> Fit:
    """The method of scikit-learn's HuberRegressor, which cannot enter because it also fits a scale."""
    (X, y), delta = data, case.shape["delta"]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        coef = point[:-1]
        residual = X @ coef + point[-1] - y
        slope = residual.clip(-delta, delta)
        value = slope @ (residual - slope / 2) + coef @ coef / (2 * case.C)
        return value, np.append(slope @ X + coef / case.C, slope.sum())

    options = {"ftol": tol**2, "gtol": 0, "maxiter": MANY, "maxfun": MANY}
    point = optimize.minimize(
        objective, np.zeros(X.shape[1] + 1), jac=True, method="L-BFGS-B", options=options
    ).x
    return point[:-1], point[-1]


def peers(case: Case, width: int) -> dict[str, Entrant]:
    """Return every peer configuration that can state the case's problem."""
    loss = case.loss
    if case.l1_ratio:
        loss = {"logistic": "lasso", "squared": "elastic net"}.get(loss, loss)
    narrow = width <= 2000
    field = {}
    sklearn_solvers = {
        "logistic": ["newton-cholesky"] * narrow + ["newton-cg", "lbfgs"],
        "softmax": ["newton-cg", "lbfgs", "saga"],
        "poisson": ["newton-cholesky"] * narrow + ["newton-cg", "lbfgs"],
        "squared": ["cholesky"] * (narrow and not case.intercept) + ["auto", "lsqr"],
        "lasso": ["liblinear", "newton-cd"],
        "tweedie": ["newton-cholesky"] * narrow + ["newton-cg", "lbfgs"],
        "elastic net": ["cd"],
        "quantile": ["highs-ipm", "highs"],
    }
    for solver in sklearn_solvers.get(loss, []):
        field[f"scikit-learn {solver}"] = Entrant(partial(scikit_learn, solver=solver), TOLERANCES[3:])
    if loss in ("logistic", "hinge", "squared_hinge", "epsilon_insensitive"):
        dual = {"solver": "liblinear"} if loss == "logistic" else {}
        field["scikit-learn dual"] = Entrant(partial(scikit_learn, dual=True, **dual), TOLERANCES)
    if loss == "hinge" and case.intercept:  # a larger constant column is penalised less
        loosened = partial(scikit_learn, dual=True, intercept_scaling=3)
        field["scikit-learn dual, scaled 1s"] = Entrant(loosened, TOLERANCES)
    liblinear_solvers = {
        "logistic": [0, 7],
        "hinge": [3],
        "squared_hinge": [1, 2],
        "squared": [11, 12],
        "lasso": [6],
        "epsilon_insensitive": [13],
    }
    for number in liblinear_solvers.get(loss, []):
        field[f"LIBLINEAR -s {number}"] = Entrant(partial(liblinear, solver=number), TOLERANCES)
    one_penalty = case.l1_ratio in (0, 1)
    if one_penalty and case.loss in ("logistic", "hinge", "squared_hinge", "squared"):
        for threads in sorted({1, THREADS}):
            field[f"Snap ML n_jobs={threads}"] = Entrant(partial(snap_ml, threads=threads), EPOCHS)
    if one_penalty and case.loss in ("logistic", "softmax", "squared_hinge", "squared"):
        field["Cyanure"] = Entrant(cyanure, TOLERANCES[2:])
    if narrow and loss in ("logistic", "poisson", "squared", "tweedie"):
        field["glum"] = Entrant(glum, TOLERANCES[3:])
    if loss == "huber":
        field["SciPy L-BFGS-B"] = Entrant(scipy_huber, TOLERANCES[3:])
    if loss in ("lasso", "elastic net"):
        field["celer"] = Entrant(celer, TOLERANCES[3:])
    if loss in ("lasso", "elastic net", "huber"):
        field["skglm"] = Entrant(skglm, TOLERANCES[5:])
    return field
