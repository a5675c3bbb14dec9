"""Time five-fold cross-validation over 20 penalties, then judge the chosen model on a fifth held out.

Everyone gets the same folds, the same 20 penalties and all cores, and tries every penalty. Peers keep their
default tolerance. A second fastlinear row shows its own grid of 20, which stops once the loss has turned.
Arguments pick tasks by name; `--all` also runs the peers that were found to be slower.
"""

import json
import sys
import time
import warnings
from typing import Any

import datasets
import joblib
import more_datasets
import numpy as np
from entrants import THREADS
from measuring import from_peer, header, row
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, train_test_split

LOGISTIC_PEERS = ["newton-cg", "lbfgs"]  # liblinear has no warm start, and takes several times as long
TASKS = {  # the fastest peer first
    "reviews": (datasets.reviews, LOGISTIC_PEERS),
    "flights": (datasets.flights_late, LOGISTIC_PEERS),
    "wide-lasso": (more_datasets.dictionary, ["celer", "LassoCV"]),
}
OURS = "fastlinear", "fastlinear, own grid"
CS = np.geomspace(1e-4, 1e4, 20)
FOLDS = KFold(5, shuffle=True, random_state=0)


def lasso_grid(X: Any, y: Any) -> Any:
    return np.abs(X.T @ (y - y.mean())).max() / y.size * np.geomspace(1, 1e-3, 20)


def celer_errors(X: Any, y: Any, grid: Any, train: Any, test: Any) -> Any:
    from celer import celer_path

    centre, level = X[train].mean(axis=0), y[train].mean()
    coefs = celer_path(
        np.asfortranarray(X[train] - centre), y[train] - level, "lasso", alphas=grid, tol=1e-4
    )[1]
    return np.mean(((X[test] - centre) @ coefs + level - y[test, None]) ** 2, axis=0)


class CelerCV:
    """What celer's LassoCV does. Its own class cannot be built on scikit-learn 1.10."""

    def __init__(self, grid: Any) -> None:
        self.grid = grid

    def fit(self, X: Any, y: Any) -> None:
        from celer import Lasso

        folds = (joblib.delayed(celer_errors)(X, y, self.grid, *split) for split in FOLDS.split(X))
        errors = np.mean(joblib.Parallel(THREADS)(folds), axis=0)
        self.predict = Lasso(self.grid[errors.argmin()]).fit(X, y).predict


def searcher(entrant: str, task: str, X: Any, y: Any) -> Any:
    if entrant in OURS:
        from fastlinear import FastLinearClassifierCV, FastLinearRegressorCV

        own_grid = entrant == OURS[1]
        if task == "wide-lasso":
            return FastLinearRegressorCV(cv=FOLDS, l2=0, l1="auto" if own_grid else lasso_grid(X, y))
        return FastLinearClassifierCV(cv=FOLDS, l2="auto" if own_grid else 1 / (CS * y.size * 4 / 5))
    if entrant == "celer":
        return CelerCV(lasso_grid(X, y))
    from sklearn import linear_model

    if task == "wide-lasso":
        return linear_model.LassoCV(alphas=lasso_grid(X, y), cv=FOLDS, n_jobs=THREADS)
    return linear_model.LogisticRegressionCV(
        Cs=CS, cv=FOLDS, scoring="neg_log_loss", solver=entrant, n_jobs=THREADS
    )


def measure(task: str, entrant: str) -> tuple[float, float]:
    """Return the seconds of the search with its last fit, and the held-out loss."""
    X, X_test, y, y_test = train_test_split(*TASKS[task][0](), test_size=0.2, random_state=0)
    warm_up = slice(None) if entrant == OURS[0] else slice(100)  # compiles, or starts the workers
    searcher(entrant, task, X, y).fit(X[warm_up], y[warm_up])
    model, start = searcher(entrant, task, X, y), time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    if task == "wide-lasso":
        return seconds, mean_squared_error(y_test, model.predict(X_test))
    return seconds, log_loss(y_test, model.predict_proba(X_test))


def main(arguments: list[str]) -> None:
    header("Task", "Entrant", "Seconds", "Held-out loss", "Speed-up")
    for task in [word for word in arguments if word != "--all"] or TASKS:
        peers = TASKS[task][1][: None if "--all" in arguments else 1]
        results = {name: from_peer(task, name) for name in peers} | {
            name: measure(task, name) for name in OURS
        }
        fastest = min(results[name][0] for name in peers)
        for name, (seconds, loss) in results.items():
            row(
                task,
                name,
                f"{seconds:.2f}",
                f"{loss:.5g}",
                f"{fastest / seconds:.1f}x" if name in OURS else "",
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        warnings.simplefilter("ignore")
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(sys.argv[1:])
