"""How time and extra memory grow with rows, and what quantile loss costs beside logistic, on two threads.

The memory allowed is half the matrix, plus 100 MB, plus 100 bytes a row and 300 a column for each class.
"""

import sys
from functools import partial
from typing import Any

import datasets
import numpy as np
from measuring import extra_megabytes, header, row, seconds
from scipy import sparse

from fastlinear import FastLinearClassifier, FastLinearRegressor

ROWS = 1_000_000
MOST_GROWTH, MOST_QUANTILE_COST = 12, 10


def dense_data() -> tuple[Any, Any]:
    """Correlated columns, and a target with heavy-tailed noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 50))
    X += 0.5 * rng.normal(size=(ROWS, 1))
    return X, X @ rng.normal(scale=0.3, size=50) + rng.standard_t(3, ROWS)


def megabytes(X: Any) -> float:
    return sum(array.nbytes for array in ([X.data, X.indices, X.indptr] if sparse.issparse(X) else [X])) / 1e6


def main() -> int:
    (X, target), (clicks, clicked) = dense_data(), datasets.clicks()
    classifier, regressor = partial(FastLinearClassifier, n_jobs=2), partial(FastLinearRegressor, n_jobs=2)
    fits = {
        "dense logistic": (classifier(), X, target > 0),
        "dense quantile": (regressor("quantile", quantile=0.8), X, target),
        "dense hinge": (classifier("hinge"), X, target > 0),
        "dense lasso": (regressor(l2=0, l1=0.1), X, target),
        "dense softmax": (classifier(), X, np.digitize(target, [-2, -0.5, 0.5, 2])),
        "sparse logistic": (classifier(), clicks, clicked),
    }
    header("Fit", "Seconds at 100,000 rows", "At 1,000,000", "Growth", "Extra MB", "Growth", "Allowed MB")
    passed, taken = True, {}
    for name, (model, rows, y) in fits.items():
        times, memory = [], []
        for count in ROWS // 10, ROWS:
            fit = partial(model.fit, part := rows[:count], y[:count])
            times.append(seconds(fit, repeats=3 if count < ROWS else 1))
            memory.append(extra_megabytes(fit))
            passed &= model.certificate_.converged
        classes = len(model.coef_) if model.coef_.ndim == 2 else 1
        allowed = megabytes(part) / 2 + 100 + classes * (100 * ROWS + 300 * rows.shape[1]) / 1e6
        slower, larger, taken[name] = times[1] / times[0], memory[1] / memory[0], times[1]
        passed &= max(slower, larger) <= MOST_GROWTH and memory[1] <= allowed
        cells = f"{slower:.1f}x", f"{memory[1]:.0f}", f"{larger:.1f}x", f"{allowed:.0f}"
        row(name, f"{times[0]:.3f}", f"{times[1]:.3f}", *cells)
    cost = taken["dense quantile"] / taken["dense logistic"]
    print(f"\nOn {ROWS:,} x 50, quantile loss takes {cost:.1f}x the time of logistic.")
    return int(not passed or cost > MOST_QUANTILE_COST)


if __name__ == "__main__":
    sys.exit(main())
