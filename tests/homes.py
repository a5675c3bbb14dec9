"""The same rows in each home."""

from contextlib import contextmanager

import numpy as np
from strict_home import split

from fastlinear.blocks.cache import write_cache
from fastlinear.blocks.cluster import Cluster, local_cluster
from fastlinear.blocks.dask import DaskHome
from fastlinear.blocks.disk import Budget, DiskHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import dense
from fastlinear.problem.losses import named_loss


def problem(loss="logistic", n_classes=2, n_rows=3000, n_columns=8):
    """Weighted rows with offsets, and the number of classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    z = X @ rng.normal(scale=0.4, size=n_columns) + rng.normal(scale=0.7, size=n_rows)
    n_classes *= named_loss(loss).classifies
    y = np.digitize(z, np.linspace(-1, 1, n_classes + 1)[1:-1]) if n_classes else z
    y = rng.poisson(np.exp(z / 2)) if named_loss(loss).log_link else y
    offset = None if n_classes > 2 else rng.normal(scale=0.1, size=n_rows)
    return Block(dense(X), y.astype(float), rng.uniform(0, 2, n_rows), offset), n_classes


def on_disk(block, memory=2_000_000):
    budget = Budget(memory, n_jobs=2)
    return DiskHome(write_cache([block], budget.block_bytes).blocks, budget)


def on_cluster(block, client, n_blocks=4):
    cluster = Cluster(client)
    return DaskHome.of(cluster, cluster.spread(Block._make, list(map(list, split(block, n_blocks)))))


@contextmanager
def started(n_workers=2, **options):
    """A client of a cluster on loopback. Workers that are threads share this process's compiled kernels."""
    options = {"processes": False, "protocol": "tcp"} | options
    with local_cluster(n_workers, **options) as cluster, cluster.get_client() as client:
        yield client
