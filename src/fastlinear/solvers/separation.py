"""Proof that a logistic fit with no penalty has no optimum: a hyperplane parts one class from the rest."""

from math import inf

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.blocks.seam import Lane
from fastlinear.kernels.products import matmul
from fastlinear.solvers.job import Job


def separates_a_class(job: Job, weights: Floats) -> bool:
    """Whether some class's score, less another's, is higher on all of its rows than on any other row."""
    work = job.data.product_work + job.data.home.n_rows * job.data.outputs**2
    extremes: Floats = job.data.run(_extremes, weights, work=work, combine=_greater)
    minus_lowest_own, highest_other = extremes
    if not job.fit_intercept:
        return bool(((highest_other < 0) & (minus_lowest_own < 0)).any())
    return bool(((highest_other < -minus_lowest_own) & (minus_lowest_own > -inf)).any())


def _greater(left: Floats, right: Floats) -> Floats:
    return np.maximum(left, right)


def _extremes(lane: Lane, weights: Floats) -> Floats:
    classes = weights.shape[1]
    extremes = np.full((2, classes, classes), -inf)
    for part in lane:
        matmul(part.block.X, part.start, part.stop, weights, z := np.empty((part.stop - part.start, classes)))
        counted = part.array("p")[part.rows] > 0
        z, y = z[counted], part.array("target")[part.rows][counted]
        for k in range(classes):
            leads, own = (z[:, k, None] - z, y == k) if classes > 1 else (z, y > 0)
            found = (-leads[own]).max(axis=0, initial=-inf), leads[~own].max(axis=0, initial=-inf)
            extremes[:, k] = np.maximum(extremes[:, k], found)
    return extremes
