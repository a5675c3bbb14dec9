"""What a user can ask of an online learner, checked once for every front door. Nothing here loads numba."""

import math
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from fastlinear.base.errors import SettingsError
from fastlinear.solvers.settings import Settings, require_choice, require_count, require_number

MOST_WORKERS = 1024


@dataclass(frozen=True)
class BallRule:
    """A rule whose inverse step at batch j, of b rows, is L + (sigma / D) sqrt(j / b)."""

    name: ClassVar[str]
    L: float = 1.0
    sigma: float = 1.0
    D: float = 1.0
    radius: float | None = None

    def __post_init__(self) -> None:
        require_number("L", self.L, 0)
        require_number("sigma", self.sigma, 0)
        require_number("D", self.D, 0, ends="()")
        if self.radius is not None:
            require_number("radius", self.radius, 0, ends="(]")
        if not (self.L or self.sigma):
            raise SettingsError("L and sigma are both 0, which makes the step infinite. Raise one of them.")


@dataclass(frozen=True)
class ProjectedGradient(BallRule):
    """Take a gradient step, and project the coefficients on to a ball.

    Parameters
    ----------
    L : float, default 1
        A Lipschitz constant of each row's gradient.
    sigma : float, default 1
        A bound on the standard deviation of a row's gradient.
    D : float, default 1
        The square root of half the ball's squared diameter: sqrt(2) times `radius`.
    radius : float, optional
        The greatest length of the coefficients. The intercept is free.
    """

    name: ClassVar[str] = "projected-gradient"


@dataclass(frozen=True)
class DualAveraging(BallRule):
    """Make the coefficients the scaled sum of all gradients so far, projected on to a ball.

    Parameters
    ----------
    L : float, default 1
        A Lipschitz constant of each row's gradient.
    sigma : float, default 1
        A bound on the standard deviation of a row's gradient.
    D : float, default 1
        A bound on the length of the best weights, divided by sqrt(2).
    radius : float, optional
        The greatest length of the coefficients. The intercept is free.
    """

    name: ClassVar[str] = "dual-averaging"


BALL_RULES = {rule.name: rule for rule in (DualAveraging, ProjectedGradient)}
LOSS_PARAMETERS = "smoothing", "power", "delta", "quantile", "epsilon"


@dataclass(frozen=True)
class OnlineSettings:
    """The online estimators' parameters, under the same names. They document each."""

    loss: str = "logistic"
    l2: float = 0.0
    l1: float = 0.0
    fit_intercept: bool = True
    rule: str | BallRule = "adaptive"
    batch_size: int | str = "auto"
    n_workers: int = 1
    sync: str = "minibatch"
    latency: int = 0
    average: bool = False
    smoothing: float = 1.0
    power: float = 1.5
    delta: float = 1.0
    quantile: float = 0.5
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        for name in "l2", "l1", "delta", "epsilon":
            require_number(name, getattr(self, name), 0)
        Settings(fit_intercept=self.fit_intercept, **self.loss_parameters)
        if not isinstance(self.rule, DualAveraging | ProjectedGradient):
            require_choice("rule, unless DualAveraging() or ProjectedGradient(),", self.rule, ["adaptive"])
        elif self.l1:
            raise SettingsError(f'The {self.rule.name} rule has no L1 penalty. Use rule="adaptive", or l1=0.')
        if self.batch_size != "auto":
            require_count('batch_size, unless "auto",', self.batch_size)
        require_count("n_workers", self.n_workers)
        require_number("n_workers", self.n_workers, 1, MOST_WORKERS, ends="[]")
        require_choice("sync", self.sync, ["minibatch", "none"])
        require_count("latency", self.latency, least=0)
        require_choice("average", self.average, [True, False])
        if self.latency and self.sync == "none":
            raise SettingsError('Workers that never communicate have no latency. Use sync="minibatch".')

    @property
    def loss_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in LOSS_PARAMETERS}

    def document(self) -> dict[str, Any]:
        fields = asdict(self)
        if isinstance(self.rule, BallRule):
            radius = None if self.rule.radius == math.inf else self.rule.radius
            fields["rule"] |= {"name": self.rule.name, "radius": radius}
        return fields

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> OnlineSettings:
        rule = document["rule"]
        if isinstance(rule, dict):
            rule = BALL_RULES[rule["name"]](**{key: value for key, value in rule.items() if key != "name"})
        return cls(**document | {"rule": rule})
