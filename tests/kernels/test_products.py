"""Masked vector loops have edges at every multiple of eight, so these run over many widths."""

import numpy as np
import pytest
from scipy import sparse

from fastlinear.kernels.gram import NARROW, add_gram_by_pairs, add_gram_by_tiles, add_moments, centred
from fastlinear.kernels.matrix import as_matrix
from fastlinear.kernels.products import matmul, rmatmul, scores
from fastlinear.kernels.sampling import sample_by_size, shuffled

WIDTHS = [1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 50]
STORAGES = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def table(rng, width, rows=70):
    return rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.6)


@STORAGES
@pytest.mark.parametrize("outputs", [1, 3, 8, 25, 49])
def test_products_match_numpy(store, outputs):
    rng = np.random.default_rng(outputs)
    for width in WIDTHS:
        X, W = table(rng, width), rng.normal(size=(width + 1, outputs))
        R = rng.normal(size=(60, outputs)) * (rng.random((60, 1)) < rng.choice([0.2, 1]))
        ones = np.c_[X, np.ones(len(X))][5:65]
        matmul(as_matrix(store(X)), 5, 65, W, product := np.empty((60, outputs)))
        rmatmul(as_matrix(store(X)), 5, 65, R, transposed := np.zeros_like(W))
        np.testing.assert_allclose(product, ones @ W, atol=1e-12)
        np.testing.assert_allclose(transposed, ones.T @ R, atol=1e-12)
        np.testing.assert_allclose(scores(store(X), W[:-1].T, W[-1])[5:65], ones @ W, atol=1e-12)


@STORAGES
def test_moments_and_gram_matrices_match_numpy(store):
    rng = np.random.default_rng(0)
    for width in [*WIDTHS, NARROW + 5]:
        X, h = table(rng, width, 150), rng.random((150, 3))
        matrix, rows = as_matrix(store(X)), np.flatnonzero(rng.random(150) < 0.9)
        for weights in h[:, :1].copy(), h:
            add_moments(
                matrix, 0, 150, weights, np.zeros(width), sums := np.zeros((width, 2, weights.shape[1]))
            )
            np.testing.assert_allclose(sums, np.stack([X.T @ weights, X.T**2 @ weights], 1), atol=1e-12)
        for chosen in np.arange(width), np.arange(0, width, 2):
            places, scale = np.full(width, -1, np.int32), rng.uniform(0.5, 2, len(chosen))
            places[chosen] = np.arange(len(chosen))
            for add in [add_gram_by_tiles, add_gram_by_pairs][: 1 + (store is not np.asarray)]:
                shift = rng.normal(size=len(chosen)) * (add is add_gram_by_tiles)
                taken = X[rows][:, chosen]
                add(matrix, rows, h[rows, 0], places, shift, scale, gram := np.zeros((len(chosen) + 1,) * 2))
                mass, mean, about_mean = centred(gram, add is add_gram_by_pairs, scale)
                assert mass == pytest.approx(h[rows, 0].sum())
                np.testing.assert_allclose(mean + shift, np.average(taken, 0, h[rows, 0]), atol=1e-12)
                covariance = np.cov(taken.T, aweights=h[rows, 0], ddof=0)
                np.testing.assert_allclose(about_mean / mass, np.atleast_2d(covariance), atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 5, 64, 65, 1000])
@pytest.mark.parametrize("run_bits", [0, 3])
def test_shares_of_a_shuffle_hold_each_waking_row_once(n, run_bits):
    asleep = (np.arange(n) % 7 == 3).astype(np.uint8)
    shares = [shuffled(n, n * k // 3, n * (k + 1) // 3, 5, asleep, run_bits) for k in range(3)]
    np.testing.assert_array_equal(np.sort(np.concatenate(shares)), np.flatnonzero(asleep == 0))


def test_shuffles_put_a_row_anywhere_and_keep_no_neighbours():
    orders = np.array([shuffled(100, 0, 100, seed, np.zeros(100, np.uint8)) for seed in range(2000)], int)
    assert np.bincount(orders.argmin(axis=1) // 10).min() > 150
    assert np.bincount(np.diff(orders).ravel() % 100, minlength=100)[1:].max() < 1.3 * 2000


def test_a_sample_by_size_has_the_whole_sum():
    rng = np.random.default_rng(0)
    h, leverage = rng.exponential(size=(2, 100_000))
    rows, weights = np.empty(100_001, np.int64), np.empty(100_001)
    count = sample_by_size(h, leverage + 0.5, 0, 15.0, 1, rows, weights)
    assert count == pytest.approx(10_000, rel=0.05)
    assert weights[:count].sum() == pytest.approx(h.sum(), rel=0.04)
