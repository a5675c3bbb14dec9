"""A home that allows a solver only what the seam promises, as a cluster or a disk would.

Every call and result is pickled, lanes are tied to their blocks, scratch is emptied at each visit, and
per-row state is spoilt once its part has been left, so that a reference kept to it gives wrong numbers.
"""

import pickle
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise

import numpy as np

from fastlinear.blocks.rows import rows_of
from fastlinear.blocks.seam import Part, StateLostError, add
from fastlinear.kernels.matrix import Dense


def sent(value):
    return pickle.loads(pickle.dumps(value))


def split(block, n_blocks):
    """Cut a block into at most this many, of uneven sizes."""
    edges = np.unique(np.round(len(block.y) * np.linspace(0, 1, n_blocks + 1) ** 1.3).astype(int))
    return [rows_of(block, start, stop) for start, stop in pairwise(edges.tolist())]


class StrictHome:
    """`lose_at` holds the numbers of the rounds, counted over all workspaces, in which the state is lost."""

    deals_rows = False
    round_cost = 0.0

    def __init__(self, block, n_blocks=5, n_lanes=2, lose_at=()):
        self.blocks = split(block, n_blocks)
        self.n_rows, self.n_columns = block.X.shape
        self.n_entries = block.X.values.size
        self.dense = isinstance(block.X, Dense)
        self.n_lanes = max(1, min(n_lanes, len(self.blocks)))
        self.lose_at = set(lose_at)
        self.rounds = []  # the name of each task that has run, here or in a view

    @contextmanager
    def workspace(self):
        yield _Workspace(self)

    def view(self, change, n_lanes=None):
        view = object.__new__(type(self))
        vars(view).update(vars(self), blocks=[sent(change)(block) for block in self.blocks])
        return view


class _Workspace:
    def __init__(self, home):
        self.home, self.states = home, [{} for _ in home.blocks]

    def run(self, task, *arguments, combine=add, lanes=None):
        home = self.home
        assert self.states is not None, "a workspace was used after its state was lost"
        home.rounds.append(getattr(task, "__name__", repr(task)))
        if len(home.rounds) in home.lose_at:
            self.states = None
            raise StateLostError
        results = []
        for index in range(home.n_lanes):
            task, arguments = sent((task, arguments))
            results.append(sent(task(_Lane(self, index, home.n_lanes), *sent(arguments))))
        return reduce(sent(combine), results)


class _Lane:
    def __init__(self, workspace, index, count):
        self.workspace, self.index, self.count = workspace, index, count

    def __iter__(self):
        blocks, states = self.workspace.home.blocks, self.workspace.states
        for number in range(self.index, len(blocks), self.count):
            shown = states[number]
            try:
                yield Part(blocks[number], 0, len(blocks[number].y), shown, {})
            finally:
                states[number] = {name: array.copy() for name, array in shown.items()}
                for array in shown.values():
                    array.fill(np.nan if array.dtype.kind == "f" else 1)
