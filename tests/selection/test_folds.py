import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import dense
from fastlinear.selection.folds import (
    HOLD_OUT,
    AtRows,
    RandomFolds,
    RandomHoldOut,
    cut,
    forward_in_time,
    k_fold,
)

Y = np.repeat([0.0, 1.0, 2.0], [70, 25, 5])
BLOCK = Block(dense(np.zeros((100, 1))), Y, weight=np.linspace(1, 2, 100))


def test_k_fold_holds_out_each_row_once_and_shares_the_matrix():
    block, splits = RandomFolds(5)(BLOCK), pickle.loads(pickle.dumps(k_fold(5)))
    assert np.array_equal(sum(split.test(block).weight for split in splits), BLOCK.weight)
    for split in splits:
        assert np.array_equal(split.train(block).weight + split.test(block).weight, BLOCK.weight)
        assert split.train(block).X is BLOCK.X


def test_stratified_folds_share_out_every_class_and_follow_the_seed():
    first, same, other = (RandomFolds(5, seed, stratified=True)(BLOCK).fold for seed in (0, 0, 1))
    for fold in range(5):
        assert np.bincount(Y[first == fold].astype(int)).tolist() == [14, 5, 1]
    assert np.array_equal(first, same) and not np.array_equal(first, other)


def test_rows_with_weight_are_dealt_evenly():
    block = BLOCK._replace(weight=(np.arange(100) % 10 == 0) * 1.0)
    assert np.bincount(RandomFolds(5)(block).fold, block.weight).tolist() == [2] * 5


def test_held_out_fraction_is_taken_from_each_class():
    held = HOLD_OUT.test(RandomHoldOut(0.2, stratified=True)(BLOCK)).weight > 0
    assert np.bincount(Y[held].astype(int)).tolist() == [14, 5, 1]


def test_listed_rows_are_found_in_a_later_block_and_repeats_count():
    block = Block(dense(np.zeros((3, 1))), np.zeros(3), first_row=10)
    assert AtRows(np.array([0, 10, 12, 12, 40]))(block).weight.tolist() == [1, 0, 2]


def test_training_in_time_never_sees_the_future():
    times = np.datetime64("2024-01-01") + np.random.default_rng(0).integers(0, 30, 100).astype("m8[D]")
    block = BLOCK._replace(fold=cut(times, 4))
    for split in forward_in_time(3):
        assert times[split.train(block).weight > 0].max() < times[split.test(block).weight > 0].min()
    assert cut(np.arange(10)[::-1], 0.2).tolist() == [1, 1] + [0] * 8


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([1, 2, 50]), min_size=4, max_size=12), st.sampled_from([None, 0, 1]))
def test_equal_keys_stay_together_and_no_fold_is_empty(sizes, seed):
    keys = np.repeat(np.arange(len(sizes)), sizes)
    fold = cut(keys, 4, seed=seed)
    assert set(fold) == {0, 1, 2, 3}
    assert len(set(zip(keys, fold, strict=True))) == len(sizes)


def test_impossible_splits_are_refused():
    with pytest.raises(DataError, match="2 distinct groups cannot fill 3 folds"):
        cut(np.array(["a", "b", "a"]), 3, seed=0)
    with pytest.raises(SettingsError, match="from 2"):
        k_fold(1)
    with pytest.raises(SettingsError, match="between 0 and 1"):
        RandomHoldOut(20)(BLOCK)
