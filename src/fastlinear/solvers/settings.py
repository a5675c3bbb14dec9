"""What a user can ask of a fit, checked once for every front door."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastlinear.base.errors import SettingsError
from fastlinear.base.threads import thread_count


def require_number(name: str, number: Any, low: float, high: float = inf, *, ends: str = "[)") -> None:
    """Refuse anything but a number in the interval. `ends` are its brackets."""
    inside = isinstance(number, Real) and not isinstance(number, bool) and low <= float(number) <= high
    if not inside or (number == low and ends[0] == "(") or (number == high and ends[1] == ")"):
        span = f"in {ends[0]}{low:g}, {high:g}{ends[1]}"
        raise SettingsError(f"{name} must be a number {span}, not {number!r}.")


def require_count(name: str, number: Any, least: int = 1) -> None:
    if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < least:
        raise SettingsError(f"{name} must be a whole number of at least {least}, not {number!r}.")


def require_choice(name: str, choice: Any, choices: Sequence[Any]) -> None:
    if not isinstance(choice, str | bool | np.bool_) or choice not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(map(repr, choices))}, not {choice!r}.")


@dataclass(frozen=True)
class SDCA:
    """Stochastic dual coordinate ascent, as `solver=SDCA(...)`.

    `SDCA()` is solver="sdca". Any other setting runs the method as Shalev-Shwartz and Zhang published it:
    from zero, on one thread, with no shortcut, and on rows in memory.

    Parameters
    ----------
    order : {"permutation", "uniform", "cyclic"}, default="permutation"
        A new shuffle for each pass, rows drawn with replacement, or the rows as they are stored.
    output : {"last", "average", "random"}, default="last"
        The last iterate, the mean of those after `burn_in`, or one of those. The last two need `steps`.
    steps : int, default=None
        Take this many steps, one row each, whatever the gap. None stops at the first check within `tol`.
    burn_in : int, default=None
        The steps that an averaged or random output leaves out. None is half of them.
    check : {"auto", "pass", "random"}, default="auto"
        Prove the gap after each pass, or at a random step of each. With any other setting, "auto" is "pass".
    sgd : {"never", "first_pass", "pegasos"}, default="never"
        Make the first pass the paper's modified SGD, or every step Pegasos's. That needs `steps`.
    """

    order: str = "permutation"
    output: str = "last"
    steps: int | None = None
    burn_in: int | None = None
    check: str = "auto"
    sgd: str = "never"

    def __post_init__(self) -> None:
        require_choice("order", self.order, ["permutation", "uniform", "cyclic"])
        require_choice("output", self.output, ["last", "average", "random"])
        require_choice("check", self.check, ["auto", "pass", "random"])
        require_choice("sgd", self.sgd, ["never", "first_pass", "pegasos"])
        for name, least in ("steps", 1), ("burn_in", 0):
            if (number := getattr(self, name)) is not None:
                require_count(name, number, least)
                object.__setattr__(self, name, int(number))  # a model file cannot hold NumPy's integers
        if self.steps is None and (self.output != "last" or self.sgd == "pegasos"):
            needy = "Pegasos" if self.sgd == "pegasos" else f"output={self.output!r}"
            raise SettingsError(f"{needy} needs its number of steps in advance. Pass steps.")
        if self.burn_in is not None and self.output == "last":
            raise SettingsError('burn_in has no effect without output="average" or "random". Add one.')
        if self.steps is not None and self.window_start >= self.steps:
            raise SettingsError(f"burn_in={self.burn_in:,} leaves none of steps={self.steps:,}. Lower it.")
        if self.sgd == "pegasos" and self.output == "average":
            raise SettingsError('Pegasos keeps no average. Pass output="last" or "random".')

    @property
    def window_start(self) -> int:
        return (self.steps or 0) // 2 if self.burn_in is None else self.burn_in

    def __repr__(self) -> str:
        changed = (f"{name}={value!r}" for name, value in vars(self).items() if value != getattr(SDCA, name))
        return f"SDCA({', '.join(changed)})"


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters, under the same names. They document each."""

    loss: str = "logistic"
    l2: float | str = "auto"
    l1: float = 0.0
    penalty_factor: Any = None  # a number for each column
    positive: Any = False  # a flag for all columns or for each, or column numbers
    fit_intercept: bool = True
    class_weight: Any = None  # "balanced", or a number for each class in order
    tol: float = 1e-4
    solver: str | SDCA = "auto"
    max_passes: int | None = None
    max_time: float | None = None
    n_jobs: int | None = None
    random_state: int = 0
    verbose: int = 0
    smoothing: float = 1.0
    margin: float = 1.0
    power: float = 1.5
    delta: float | str | None = "auto"
    quantile: float = 0.5
    epsilon: float | str | None = "auto"

    def __post_init__(self) -> None:
        if not (isinstance(self.l2, str) and self.l2 == "auto"):
            require_number('l2, unless "auto",', self.l2, 0)
        for name in "l1", "tol", "smoothing", "margin":
            require_number(name, getattr(self, name), 0)
        require_number("power", self.power, 1, 2, ends="[]")
        require_number("quantile", self.quantile, 0, 1, ends="()")
        if self.delta not in (None, "auto"):
            require_number("delta", self.delta, 0, ends="()")
        if self.epsilon not in (None, "auto"):
            require_number("epsilon", self.epsilon, 0)
        if self.max_passes is not None:
            require_count("max_passes", self.max_passes)
        if self.max_time is not None:
            require_number("max_time", self.max_time, 0, ends="[]")
        if not isinstance(self.solver, SDCA):
            require_choice("solver", self.solver, ["auto", "sdca", "newton"])
        if isinstance(self.class_weight, str):
            require_choice("class_weight, as a word,", self.class_weight, ["balanced"])
        require_choice("fit_intercept", self.fit_intercept, [True, False])
        require_count("random_state", self.random_state, least=0)
        if self.n_jobs is not None:
            thread_count(self.n_jobs)
