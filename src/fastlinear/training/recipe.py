"""The arguments of `train`, sorted by whom they are for and checked before any data is read."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from fastlinear.base.errors import SettingsError
from fastlinear.features.spec import FeatureSpec, Task
from fastlinear.problem.losses import LOSSES, named_loss
from fastlinear.readers.options import ReadOptions
from fastlinear.solvers.settings import Settings
from fastlinear.training.splitting import Splitting

BY_NAME = "class_weight", "penalty_factor", "positive"  # may name classes or columns, which are not known yet


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


@dataclass(frozen=True)
class Recipe:
    target: Any
    loss: str | None  # None leaves it to the target
    task: Task | None
    settings: Settings  # but for the loss, and what `by_name` holds
    by_name: Mapping[str, Any]
    candidates: Mapping[str, Any]  # l2 and l1, for cross-validation
    splitting: Splitting
    probability: bool
    features: Mapping[str, Any]  # fields of FeatureSpec, and `bits`
    reading: Mapping[str, Any]  # fields of ReadOptions

    @classmethod
    def of(
        cls,
        target: Any,
        loss: str | None,
        l2: Any,
        l1: Any,
        cv: int | None,
        holdout: float | None,
        group: str | None,
        time: str | None,
        probability: bool,
        options: Mapping[str, Any],
    ) -> Self:
        owners = _names(Settings), [*_names(FeatureSpec), "bits"], _names(ReadOptions)
        known = [name for names in owners for name in names]
        for name in options.keys() - known:
            close = difflib.get_close_matches(name, [*known, "cv", "holdout"], 1)
            cure = f"Did you mean {close[0]}?" if close else "See help(fastlinear.train)."
            raise SettingsError(f"train has no option {name!r}. {cure}")
        chosen, features, reading = (
            {name: options[name] for name in names if options.get(name) is not None} for names in owners
        )
        by_name = {name: chosen.pop(name) for name in BY_NAME if name in chosen}
        settings, candidates = Settings(**chosen), {"l2": l2, "l1": l1}
        if cv is None:
            if np.ndim(l1) or np.ndim(l2) or l1 == "auto":
                raise SettingsError(
                    "A search over penalties needs cross-validation. Pass cv=5, or one number."
                )
            settings = replace(settings, l2=l2, l1=l1)
        splitting = Splitting(holdout, cv, group, time, settings.random_state)
        loss = loss or ("poisson" if "exposure" in features else None)
        for name, value in chosen.items():
            takers = [other for other in LOSSES if name in named_loss(other).parameters]
            if takers and loss not in takers:
                raise SettingsError(f"{name}={value!r} has no effect without loss={takers[0]!r}. Add that.")
        task = _task(loss, features.pop("task", None), "exposure" in features)
        return cls(
            target, loss, task, settings, by_name, candidates, splitting, probability, features, reading
        )


def _task(loss: str | None, given: Task | None, has_exposure: bool) -> Task | None:
    if loss is None:
        return given
    if has_exposure and not named_loss(loss).log_link:
        raise SettingsError(
            f"An exposure scales a rate, so it needs loss='poisson' or loss='tweedie', not {loss}."
        )
    return "classification" if named_loss(loss).classifies else "regression"
