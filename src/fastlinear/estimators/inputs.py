"""What users hand to an estimator, as the matrices and vectors that solvers take.

Only shapes and types are checked here. Values are checked by whatever reads them first, in that same pass.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_array, validate_data

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError
from fastlinear.kernels.matrix import Matrix, as_matrix
from fastlinear.readers.parts import is_lazy

_PLAIN = np.ndarray, np.memmap, sparse.csr_array, sparse.csr_matrix


def _is_plain(X: Any) -> bool:
    return type(X) in _PLAIN and X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape


def _unmasked(values: Any) -> Any:
    """NumPy's conversions would drop a mask, and train on whatever lies under it."""
    if np.ma.is_masked(values):
        raise DataError("The data has masked entries, which count as NaN. Fill them in, or drop their rows.")
    return values


def matrix(X: Any) -> Matrix:
    if not _is_plain(X):
        X = check_array(_unmasked(X), accept_sparse=True, ensure_all_finite=False, input_name="X")
        if X.dtype.kind not in "fiub":
            X = check_array(X, dtype=np.float64, accept_sparse=True, ensure_all_finite=False, input_name="X")
    return as_matrix(X)


def match_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the width and column names of an X that `matrix` took or, without `reset`, check them."""
    # scikit-learn's search for column names takes longer than scoring a row.
    if _is_plain(X) and "feature_names_in_" not in vars(estimator):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return
    if is_lazy(X) and hasattr(X, "columns"):
        X = X._meta  # scikit-learn reads names only from pandas' frames
    validate_data(estimator, X, "no_validation", reset=reset, skip_check_array=True)


def target(y: Any, n_rows: int) -> Array:
    """Return `y` as one value for each row, of whatever type it has."""
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise DataError("y is a sparse matrix. Pass one label or number for each row.")
    values = np.asarray(_unmasked(y))
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        values = _without_coercion(y, values)
    if values.shape == (n_rows, 1):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise DataError(f"y should be a 1d array of {n_rows} values, one a row, not of shape {values.shape}.")
    return values


def _without_coercion(items: Any, text: Array) -> Array:
    """NumPy would turn a NaN among strings into the label 'nan'."""
    objects = np.array(items, dtype=object)
    return text if all(isinstance(item, str) for item in objects.flat) else objects


def numbers(name: str, values: Any) -> Floats:
    array = np.asarray(_unmasked(values))
    if array.dtype.kind in "cmM":
        raise DataError(f"{name} must hold real numbers, not {array.dtype}. Complex data not supported.")
    try:
        return np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from None


def per_row(name: str, values: Any, n_rows: int, n_outputs: int = 1) -> Floats | None:
    """Return weights or offsets: a number for each row or, given several outputs, for each of those too."""
    if values is None:
        return None
    array = numbers(name, values)
    if array.ndim == 0:
        array = np.full(n_rows, array)
    if array.shape != (n_rows,) and (n_outputs == 1 or array.shape != (n_rows, n_outputs)):
        shapes = f"({n_rows},)" + f" or ({n_rows}, {n_outputs})" * (n_outputs > 1)
        raise DataError(f"{name} must have shape {shapes}, to match X, not {array.shape}.")
    return np.repeat(array[:, None], n_outputs, axis=1) if array.ndim == 1 and n_outputs > 1 else array
