"""Rounds and bytes a round on 2 to 64 lanes of a Dask cluster. These are counts, the same on any machine.

Each lane is a worker in this process, with one block. Bytes are those on one link of the tree: what is sent
down to a worker, and the sum that comes back.
"""

import sys

import datasets
import numpy as np
from cluster import dense
from measuring import header, row

from fastlinear.blocks.cluster import Cluster, local_cluster
from fastlinear.blocks.dask import DaskHome
from fastlinear.blocks.rows import joined, runs
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import as_matrix
from fastlinear.solvers.fit import fit
from fastlinear.solvers.settings import Settings

LANES = 2, 4, 8, 16, 32, 64
ROWS = 256_000


def blocks() -> dict[str, Block]:
    (X, y), (clicks, clicked) = dense(), datasets.clicks()
    clicks = clicks[:ROWS]
    clicks.indices %= 2**16
    clicks.resize(ROWS, 2**16)
    clicks.has_canonical_format = clicks.has_sorted_indices = False
    clicks.sum_duplicates()
    pairs = {"dense, 50 columns": (X[:ROWS].copy(), y), "clicks, 65,536 columns": (clicks, clicked)}
    return {name: Block(as_matrix(X), (y[:ROWS] > 0).astype(np.float64)) for name, (X, y) in pairs.items()}


def main() -> None:
    cases = blocks()
    header("Case", "Lanes", "Solvers", "Passes", "Rounds", "kB down a round", "kB up a round")
    for lanes in list(map(int, sys.argv[1:])) or LANES:
        with local_cluster(lanes, processes=False, protocol="tcp") as workers, workers.get_client() as client:
            for name, block in cases.items():
                cluster = Cluster(client)
                home = DaskHome.of(cluster, cluster.spread(joined, [[run] for run in runs(block, lanes)]))
                solution = fit(home, Settings(), 2)
                assert solution.certificate.converged
                solvers = ", ".join(dict.fromkeys(now.solver for now in solution.history))
                sizes = (
                    f"{size / cluster.calls / 1e3:,.1f}"
                    for size in (cluster.bytes_sent, cluster.bytes_received)
                )
                row(name, home.n_lanes, solvers, f"{solution.history[-1].passes:.0f}", cluster.calls, *sizes)


if __name__ == "__main__":
    main()
