"""Checks on a stream's labels: that they suit the loss, and that they do not come sorted."""

import warnings
from collections import Counter

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.base.errors import DataWarning
from fastlinear.kernels.checks import LARGEST_VALUE
from fastlinear.problem.losses import Loss

FIRST_LOOK, LATEST_LOOK = 32, 1024  # single labels that are gathered before a look, so that they stay cheap
LEAST_EVIDENCE = 12  # changes of label that a shuffled stream would have shown
SORTED_SHARE = 0.1  # of those
TRUSTED_CHANGES = 10_000  # after which a stream of classes is taken to be shuffled


def target_range(loss: Loss) -> tuple[float, float]:
    """Return the least and the greatest label of a regression."""
    if not loss.log_link:
        return -LARGEST_VALUE, LARGEST_VALUE
    return 1 / LARGEST_VALUE if loss.needs_positive_target else 0.0, LARGEST_VALUE


def target_rule(loss: Loss) -> str:
    low, high = target_range(loss)
    return f"The {loss.name} loss needs a number from {low:g} to {high:g}."


class OrderWatch:
    """Warns once if the labels come in runs: the learner then forgets each class as the next arrives."""

    def __init__(self, n_classes: int) -> None:
        self.counts = np.zeros(n_classes)
        self.rises = self.falls = 0
        self.waiting: list[float] = []
        self.patience = FIRST_LOOK
        self.last = np.nan
        self.ties: Counter[float] = Counter()  # of numbers, for as long as they go one way
        self.warned = False

    def see_one(self, label: float) -> None:
        self.waiting.append(label)
        if len(self.waiting) >= self.patience:
            self.patience = min(self.patience + FIRST_LOOK, LATEST_LOOK)
            self.see(np.empty(0))

    def see(self, y: Floats) -> None:
        if self.counts.size and self.rises + self.falls > TRUSTED_CHANGES:
            self.waiting.clear()
            return
        labels, self.waiting = np.concatenate([self.waiting, y[~np.isnan(y)]]), []
        if self.warned or not labels.size:
            return
        self.rises += int(np.count_nonzero(labels[1:] > labels[:-1]) + (labels[0] > self.last))
        self.falls += int(np.count_nonzero(labels[1:] < labels[:-1]) + (labels[0] < self.last))
        self.last = float(labels[-1])
        if self.counts.size:
            self.counts = self.counts + np.bincount(labels.astype(np.intp), minlength=self.counts.size)
            expected = self.counts.sum() - self.counts @ self.counts / self.counts.sum()
            changes = self.rises + self.falls
            self.warned = bool(expected >= LEAST_EVIDENCE and changes < SORTED_SHARE * expected)
        else:
            self.warned = self._are_monotonic(labels)
        if self.warned:
            warnings.warn(
                "The rows seem to be sorted by label, so the model will favour the last ones and its "
                "progressive loss will look too good. Shuffle the rows, or train in batch.",
                DataWarning,
                stacklevel=4,
            )

    def _are_monotonic(self, labels: Floats) -> bool:
        """Ratings are sorted in a few long runs, so count the rows outside the longest, not the changes."""
        if self.rises and self.falls:
            return False
        self.ties.update(dict(zip(*map(np.ndarray.tolist, np.unique_counts(labels)), strict=True)))
        return self.ties.total() - max(self.ties.values()) >= LEAST_EVIDENCE
