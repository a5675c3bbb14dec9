"""The penalties that cross-validation tries."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fastlinear.base.errors import SettingsError

type Candidates = str | float | Sequence[float]  # the only word is "auto"
type Penalty = tuple[float, float]  # l2, l1

L2_REACH = 1e4  # each way from the automatic l2: C from 1e-4 to 1e4
L2_BESIDE_L1 = 1e4, 1e2, 1.0, 1e-2
MOST_PENALTIES = 1000


class Grid(NamedTuple):
    paths: list[list[Penalty]]  # each from strong to weak, so that one fit starts the next
    chosen_by_user: bool  # then every penalty is tried, and no other


def is_auto(candidates: Candidates) -> bool:
    return isinstance(candidates, str) and candidates == "auto"


def _given(name: str, candidates: Candidates) -> list[float]:
    try:
        values = np.unique(np.asarray(candidates, np.float64))[::-1]
    except TypeError, ValueError:
        values = np.array([])
    if not values.size or not np.isfinite(values).all() or values[-1] < 0:
        raise SettingsError(f"{name} must be 'auto', or one or more numbers from 0 up, not {candidates!r}.")
    return values.tolist()


def penalty_grid(l2: Candidates, l1: Candidates, count: int, scales: Penalty, wide: bool) -> Grid:
    """`scales` is the automatic l2 and the least l1 that zeroes every coefficient."""
    if not isinstance(count, Integral) or not 2 <= count <= MOST_PENALTIES:
        raise SettingsError(f"n_penalties must be from 2 to {MOST_PENALTIES}, not {count!r}.")
    if is_auto(l1):
        # With more columns than rows, a weak l1 only interpolates.
        l1s = _given("l1", scales[1] * np.geomspace(1, 1e-3 if wide else 1e-4, count))
    else:
        l1s = _given("l1", l1)
    if not is_auto(l2):
        l2s = _given("l2", l2)
    elif len(l1s) > 1:
        l2s = [scales[0] * factor for factor in L2_BESIDE_L1]
    else:
        l2s = (scales[0] * np.geomspace(L2_REACH, 1 / L2_REACH, count)).tolist()
    chosen = not is_auto(l1) and (len(l1s) > 1 or not is_auto(l2))
    if len(l1s) == 1:
        return Grid([[(ridge, l1s[0]) for ridge in l2s]], chosen)
    return Grid([[(ridge, lasso) for lasso in l1s] for ridge in l2s], chosen)
