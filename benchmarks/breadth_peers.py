"""The peers' side of `breadth.py`, which runs this in their Python, once for each job.

A job is a way to read and the solvers to try on what was read. Each imports only what it uses.
"""

import json
import pickle
import signal
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module as module
from pathlib import Path
from typing import Any

NUMBERS = [f"x{column}" for column in range(6)]
L1, TOL = 0.01, 1e-3  # TOL is looser than scikit-learn's default, and enough for a like answer
type Solver = Callable[[Any, Any], Any]


def sk(name: str, **settings: object) -> Any:
    room, _, kind = name.rpartition(".")
    return getattr(module(f"sklearn.{room or 'linear_model'}"), kind)(**settings)


def fit(name: str, **settings: object) -> Solver:
    return lambda X, y: sk(name, **settings).fit(X, y)


def logistic(*solvers: str, **settings: object) -> dict[str, Solver]:
    return {
        f"scikit-learn {solver}": fit("LogisticRegression", solver=solver, tol=TOL, **settings)
        for solver in solvers or ("lbfgs", "newton-cholesky")
    }


def glm(name: str, **settings: object) -> dict[str, Solver]:
    def solve(solver: str, X: Any, y: Any) -> Any:
        return sk(name, solver=solver, alpha=1 / len(y), tol=TOL, **settings).fit(X, y)

    return {f"scikit-learn {solver}": partial(solve, solver) for solver in ("lbfgs", "newton-cholesky")}


def piecewise(
    low: float, high: float, ridge: float = 0, dead: float = 0, classes: bool = False
) -> dict[str, Solver]:
    """L-BFGS on a loss whose slope lies between `low` and `high`. On narrow data, corners hardly slow it."""

    def solve(X: Any, y: Any) -> Any:
        np, sign = module("numpy"), 2.0 * y - 1 if classes else 1.0

        def objective(point: Any) -> tuple[float, Any]:
            coef, scores = point[:-1], X @ point[:-1] + point[-1]
            miss = 1 - sign * scores if classes else y - scores
            if dead:
                miss -= miss.clip(-dead, dead)
            slope = (miss / ridge if ridge else np.sign(miss)).clip(low, high)
            value = slope @ miss - ridge / 2 * (slope @ slope) + coef @ coef / 2
            slope *= -sign
            return value / len(y), np.append(slope @ X + coef, slope.sum()) / len(y)

        start, minimize = np.zeros(X.shape[1] + 1), module("scipy.optimize").minimize
        return minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-5})

    return {"SciPy L-BFGS-B": solve}


def glum(**settings: object) -> dict[str, Solver]:
    def solve(X: Any, y: Any) -> Any:
        model = module("glum").GeneralizedLinearRegressor(alpha=1 / len(y), l1_ratio=0, **settings)
        return model.fit(X, y)

    return {"glum": solve}


def table(path: str, **options: object) -> Any:
    if path.endswith(".parquet"):
        return module("pyarrow.parquet").read_table(path).to_pandas()
    if path.endswith(".jsonl"):
        return module("pyarrow.json").read_json(path).to_pandas()
    return module("pandas").read_csv(path, engine="pyarrow", **options)


def matrix(path: str, **options: object) -> tuple[Any, Any]:
    rows = table(path, **options)
    return module("numpy").ascontiguousarray(rows[NUMBERS]), rows.y.to_numpy()


def frame(path: str) -> tuple[Any, Any]:
    return (rows := table(path)), rows.pop("y")


def libsvm(path: str) -> tuple[Any, Any]:
    return module("sklearn.datasets").load_svmlight_file(path)


def unread(path: str) -> tuple[str, None]:
    return path, None


def encoded(
    encoder: str, columns: Any, derive: Callable[[Any], Any] | None = None, **settings: object
) -> Any:
    def solve(solver: Solver, X: Any, y: Any) -> Any:
        step = "encode", sk(encoder, **settings), columns
        encode = sk("compose.ColumnTransformer", transformers=[step], remainder="passthrough")
        model = solver(encode.fit_transform(derive(X) if derive else X), y)
        return sk("pipeline.Pipeline", steps=[("encode", encode), ("model", model)])

    return frame, {name: partial(solve, solver) for name, solver in logistic("lbfgs").items()}


def calendar(rows: Any) -> Any:
    when = module("pandas").to_datetime(rows.when).dt
    return rows.assign(when=when.year - 2022.0, month=when.month, weekday=when.weekday)


def vw(flags: str) -> Any:
    def solve(path: str, _: None) -> None:
        arguments = f"--quiet --loss_function=logistic -b 20 -f peer.vw -d {path} {flags}"
        module("vowpalwabbit").Workspace(arg_list=arguments.split()).finish()

    return unread, {f"Vowpal Wabbit, one pass {flags}".strip(): solve}


def stored(path: str) -> Any:
    return pickle.loads(Path(path).with_name("peer.pickle").read_bytes())


def store(model: Any, path: Path = Path("peer.out")) -> None:
    path.write_bytes(pickle.dumps(model))


def scoring(use: Callable[..., object], name: str = "scikit-learn") -> Any:
    return lambda path: (stored(path), path), {name: use}


def write_predictions(model: Any, path: str) -> None:
    chances = model.predict_proba(table(path))
    columns = {"prediction": chances.argmax(axis=1), "p0": chances[:, 0], "p1": chances[:, 1]}
    module("pyarrow.csv").write_csv(module("pyarrow").table(columns), "peer.csv")


def evaluate(model: Any, path: str) -> None:
    (X, y), metrics = frame(path), module("sklearn.metrics")
    chances = model.predict_proba(X)[:, 1]
    metrics.log_loss(y, chances), metrics.roc_auc_score(y, chances), metrics.accuracy_score(y, chances > 0.5)
    metrics.precision_recall_fscore_support(y, chances > 0.5, average="binary")


def fitted(path: str) -> tuple[Any, Any]:
    X, y = matrix(path)
    return sk("LogisticRegression").fit(X[:1000], y[:1000]), X


def platt(X: Any, y: Any) -> Any:
    svm = sk("svm.LinearSVC", dual=False, tol=1e-2)
    return sk("calibration.CalibratedClassifierCV", estimator=svm, ensemble=False).fit(X, y)


ONE_HOT = partial(encoded, "preprocessing.OneHotEncoder", handle_unknown="ignore")
SOLVERS = {
    "logistic": logistic(),
    "softmax": logistic(),
    "hinge": piecewise(0, 1, classes=True) | {"LinearSVC": fit("svm.LinearSVC", loss="hinge", tol=0.1)},
    "squared_hinge": piecewise(0, float("inf"), 0.5, classes=True)
    | {"LinearSVC": fit("svm.LinearSVC", dual=False, tol=1e-2)},
    "smoothed_hinge": piecewise(0, 1, 1, classes=True),
    "squared": {"Ridge": fit("Ridge")},
    "huber": piecewise(-1, 1, 1),
    "absolute": piecewise(-1, 1),
    "quantile": piecewise(-0.2, 0.8),
    "epsilon_insensitive": piecewise(-1, 1, dead=0.5),
    "poisson": glm("PoissonRegressor"),
    "tweedie": glm("TweedieRegressor", power=1.5),
    "lasso": {"Lasso": fit("Lasso", alpha=L1, precompute=True)},
    "elastic net": {"ElasticNet": fit("ElasticNet", alpha=2 * L1, precompute=True)},
    "no penalty": logistic(C=float("inf")),
    "non-negative": {"ElasticNet": fit("ElasticNet", alpha=L1, l1_ratio=0, positive=True, precompute=True)},
    "penalty factor": glum(P2=[0.0, 1, 1, 1, 1, 1]),
    "class weights": logistic(class_weight="balanced"),
    "Platt scaling": {"CalibratedClassifierCV, squared hinge": platt},
    "CV, logistic": {
        "LogisticRegressionCV": fit("LogisticRegressionCV", Cs=20, scoring="neg_log_loss", tol=TOL)
    },
    "CV, lasso": {"LassoCV": fit("LassoCV", alphas=20, eps=1e-4)},
    "partial_fit": {
        "SGDClassifier": lambda X, y: sk("SGDClassifier", loss="log_loss").partial_fit(X, y, [0, 1])
    },
}
JOBS = {name: (matrix, solvers) for name, solvers in SOLVERS.items()} | {
    "numbers": (matrix, logistic("lbfgs")),
    "frame": (cache(frame), logistic("lbfgs")),
    "LIBSVM": (libsvm, logistic("lbfgs")),
    "vw": vw(""),
    "vw sgd": vw("--sgd"),
    "vw ftrl": vw("--ftrl"),
    "category": ONE_HOT(["shop"]),
    "cross": ONE_HOT(["town", "kind", "both"], lambda rows: rows.assign(both=rows.town + rows.kind)),
    "date": ONE_HOT(["month", "weekday"], calendar),
    "bins": encoded("preprocessing.KBinsDiscretizer", ["x0"], n_bins=10),
    "missing": encoded("impute.SimpleImputer", ["holed"], add_indicator=True),
    "text": encoded("feature_extraction.text.TfidfVectorizer", "note", ngram_range=(1, 2), min_df=2),
    "predict matrix": (fitted, {"scikit-learn": lambda model, X: model.predict_proba(X)}),
    "predict": scoring(write_predictions),
    "evaluate": scoring(evaluate),
    "save": scoring(lambda model, _: store(model), "pickle"),
    "load": (unread, {"pickle": lambda path, _: stored(path)}),
}


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the median seconds of as many calls as fill a twentieth of a second, and the last result."""
    times: list[float] = []
    until = time.perf_counter() + 0.05
    while not times or time.perf_counter() < until:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def weights(model: Any) -> list[Any] | None:
    if hasattr(model, "coef_"):
        return [model.coef_.tolist(), module("numpy").ravel(model.intercept_).tolist()]
    return [model.x[:-1].tolist(), model.x[-1:].tolist()] if hasattr(model, "x") else None


def main(job: str, cap: str, *paths: str) -> None:
    """Print the clock after a first whole job, then a line for each file and solver that beats the alarm."""
    read, solvers = JOBS[job]
    store(next(iter(solvers.values()))(*read(paths[0])))
    print(time.time(), flush=True)
    for path in paths:
        signal.setitimer(signal.ITIMER_REAL, 0 if path == paths[0] else float(cap))
        if hasattr(read, "cache_info"):  # what is in memory already costs nothing to read
            read(path)
        reading, data = timed(partial(read, path))
        for name, solve in solvers.items():
            solving, model = timed(partial(solve, *data))
            print(json.dumps([path, name, reading, solving, weights(model)]), flush=True)
            if path != paths[0]:  # the next solver is stopped once it has lost
                signal.setitimer(signal.ITIMER_REAL, solving + 0.2)


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        for source in sys.argv[2:]:
            (solver,) = JOBS["category"][1].values()
            store(solver(*frame(source)), Path(source).with_name("peer.pickle"))
    else:
        main(*sys.argv[1:])
