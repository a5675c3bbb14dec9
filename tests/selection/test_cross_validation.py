"""Selection sees only the seam, so it must work on a home that pickles every call and loses state."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from strict_home import StrictHome

from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import dense
from fastlinear.selection.cross_validation import cross_validate
from fastlinear.selection.folds import RandomFolds, k_fold
from fastlinear.selection.held_out import class_totals
from fastlinear.selection.platt import platt_scaling
from fastlinear.solvers.settings import Settings

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 6))
TARGET = X[:, 0] + rng.normal(size=150)
FOLD = (np.arange(150) % 3).astype(np.int16)


def test_curve_over_many_blocks_matches_ridge_on_copied_folds():
    home = StrictHome(Block(dense(X), TARGET, fold=FOLD))
    _, curve = cross_validate(home, Settings("squared", tol=1e-12), 0, k_fold(3), l2=[1.0, 0.01])
    for place, l2 in enumerate(curve.l2):
        for fold in range(3):
            held = fold == FOLD
            residual = Ridge(100 * l2).fit(X[~held], TARGET[~held]).predict(X[held]) - TARGET[held]
            assert curve.losses[place, fold] == pytest.approx(np.mean(residual**2) / 2, rel=1e-5)


def test_search_and_calibration_do_not_depend_on_the_home():
    block = Block(dense(X), np.digitize(TARGET, [-0.5, 0.5]).astype(float), fold=FOLD)
    settings, results = Settings("squared_hinge", class_weight="balanced", tol=1e-12), []
    for home in MemoryHome(block), StrictHome(block):
        solution, curve = cross_validate(home, settings, 3, k_fold(3), l2=[1.0, 0.1])
        results.append([curve.losses, solution.coef, platt_scaling(home, settings, 3, solution, k_fold(3))])
    for in_memory, in_blocks in zip(*results, strict=True):
        np.testing.assert_allclose(in_blocks, in_memory, atol=1e-4)


def test_random_folds_cover_every_block_and_a_lost_round_is_repeated():
    home = StrictHome(Block(dense(X), TARGET), lose_at=[2]).view(RandomFolds(3))
    assert [class_totals(home.view(split.test), 0).item() for split in k_fold(3)] == [50, 50, 50]
