"""Shared by the tests of features."""

import numpy as np
import scipy.sparse

from fastlinear.features.plan import learn
from fastlinear.features.spec import FeatureSpec
from fastlinear.kernels.matrix import Dense
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.tables import open_table


def as_array(X):
    if isinstance(X, Dense):
        return X.values
    matrix = scipy.sparse.csr_array((X.values.copy(), X.indices.astype(int), X.indptr.copy()), X.shape)
    matrix.check_format()
    matrix.sum_duplicates()
    assert matrix.nnz == X.values.size
    return matrix.toarray()


def learnt(data, options=None, **spec):
    """Return a featuriser and the rows it makes. A dict of columns gets a target if it has none."""
    if isinstance(data, dict) and "y" not in data:
        data = data | {"y": np.arange(len(next(iter(data.values())))) % 2}
    table = open_table(data, ReadOptions(**options or {}), expect=["y"]).loaded()
    featuriser = learn(table, FeatureSpec("y", **spec))
    block = featuriser.transform(table)
    return featuriser, block._replace(X=as_array(block.X))


def scored(featuriser, data, tally=None):
    table = open_table(data, expect=featuriser.inputs)
    return as_array(featuriser.transform(table, labelled=False, tally=tally).X)
