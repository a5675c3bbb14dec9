"""Count each case's work on its longest lane, serial parts included, on 2, 8 and 32 threads.

The count is the one that the solvers decide by, so it needs no machine with that many cores.
Arguments pick cases by name.
"""

import statistics
import sys

import numpy as np
from cases import CASES, CLASS_LOSSES
from entrants import strength
from measuring import header, row

from fastlinear.blocks.memory import MemoryHome
from fastlinear.blocks.seam import Block
from fastlinear.kernels.matrix import as_matrix
from fastlinear.solvers.fit import fit
from fastlinear.solvers.settings import Settings

THREADS = 2, 8, 32


def main(words: list[str]) -> None:
    header("Case", *(f"Millions of units, {count} threads" for count in THREADS), "Last over first")
    shares = []
    for case in CASES:
        if words and not any(word in case.name for word in words):
            continue
        X, y = data = case.load()
        classes, codes = np.unique(y, return_inverse=True)
        n_classes = len(classes) * (case.loss in CLASS_LOSSES)
        block = Block(as_matrix(X), codes.astype(float) if n_classes else y)
        l1 = case.l1_ratio * strength(case, data)
        loss = case.loss.replace("softmax", "logistic")
        settings = Settings(loss, strength(case, data) - l1, l1, fit_intercept=case.intercept)
        counts = [fit(MemoryHome(block, count), settings, n_classes).work for count in THREADS]
        shares.append(counts[-1] / counts[0])
        row(case.name, *(f"{count / 1e6:.0f}" for count in counts), f"{shares[-1]:.2f}")
    row("geometric mean", *[""] * len(THREADS), f"{statistics.geometric_mean(shares):.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
