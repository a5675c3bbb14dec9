"""Calls so small that overhead is most of their time, beside scikit-learn's."""

from functools import partial

import more_datasets
import numpy as np
from measuring import header, row, seconds
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from fastlinear import FastLinearClassifier, FastLinearRegressor
from fastlinear.estimators.labels import encode


def compare(name: str, ours, theirs, repeats: int = 101) -> None:
    mine, other = seconds(ours, repeats), seconds(theirs, repeats)
    row(name, f"{1e3 * mine:.3f}", f"{1e3 * other:.3f}", f"{other / mine:.1f}x")


def main() -> None:
    header("Call", "fastlinear, ms", "scikit-learn, ms", "Speed-up")
    X, y = more_datasets.small()
    pairs = {
        "logistic": (FastLinearClassifier(), LogisticRegression()),
        "ridge": (FastLinearRegressor(), Ridge()),
    }
    for name, models in pairs.items():
        compare(f"{name} fit, 1,000 x 20", *(partial(model.fit, X, y) for model in models))
        for storage, one in {"dense": X[:1], "sparse": sparse.csr_array(X[:1])}.items():
            compare(f"{name} predict, one {storage} row", *(partial(model.predict, one) for model in models))
    compare("predict_proba, one row", *(partial(model.predict_proba, X[:1]) for model in pairs["logistic"]))
    draws = np.random.default_rng(0).integers(0, 20, 2_000_000)
    for name, labels in {"two classes": np.where(draws < 5, 1.0, -1.0), "20 classes": draws}.items():
        unique = partial(np.unique, labels, return_inverse=True)  # as its LabelEncoder does
        compare(f"encode 2,000,000 labels, {name}", partial(encode, labels), unique, repeats=5)


if __name__ == "__main__":
    main()
