"""The two training functions, with MicrosoftML's arguments in its order."""

import inspect
from collections.abc import Callable
from typing import Any

from fastlinear.microsoftml.frames import Frame
from fastlinear.microsoftml.learners import BaseLearner, FastLinear, LogisticRegression
from fastlinear.microsoftml.losses import LossFunction

FOR_FIT = tuple(inspect.signature(BaseLearner.fit).parameters)[1:]


def _train[T: BaseLearner](kind: Callable[..., T], arguments: dict[str, Any]) -> T:
    for_fit = {name: arguments.pop(name) for name in FOR_FIT}
    return kind(**arguments).fit(**for_fit)


def rx_fast_linear(
    formula: Any,
    data: Frame,
    method: str = "binary",
    loss_function: LossFunction | None = None,
    l2_weight: float | None = None,
    l1_weight: float | None = None,
    train_threads: int | None = None,
    convergence_tolerance: float = 0.1,
    max_iterations: int | None = None,
    shuffle: bool = True,
    check_frequency: int | None = None,
    normalize: str = "Auto",
    ml_transforms: list[Any] | None = None,
    ml_transform_vars: list[str] | None = None,
    row_selection: None = None,
    transforms: None = None,
    transform_objects: None = None,
    transform_function: Callable[..., Frame] | None = None,
    transform_variables: list[str] | None = None,
    transform_packages: None = None,
    transform_environment: None = None,
    blocks_per_read: int | None = None,
    report_progress: int | None = None,
    verbose: int = 1,
    ensemble: None = None,
    compute_context: Any = None,
) -> FastLinear:
    """Train a linear model on a DataFrame, with `method` "binary" or "regression".

    `l1_weight` is the ratio of the L1 penalty to the L2 penalty. Where either is None, it follows from the
    numbers of rows and slots. The relative duality gap ends below 1e-4, or below `convergence_tolerance` if
    that is less.
    """
    return _train(FastLinear, locals())


def rx_logistic_regression(
    formula: Any,
    data: Frame,
    method: str = "binary",
    l2_weight: float = 1,
    l1_weight: float = 1,
    opt_tol: float = 1e-07,
    memory_size: int = 20,
    init_wts_diameter: float = 0,
    max_iterations: int = 2147483647,
    show_training_stats: bool = False,
    sgd_init_tol: float = 0,
    train_threads: int | None = None,
    dense_optimizer: bool = False,
    normalize: str = "Auto",
    ml_transforms: list[Any] | None = None,
    ml_transform_vars: list[str] | None = None,
    row_selection: None = None,
    transforms: None = None,
    transform_objects: None = None,
    transform_function: Callable[..., Frame] | None = None,
    transform_variables: list[str] | None = None,
    transform_packages: None = None,
    transform_environment: None = None,
    blocks_per_read: int | None = None,
    report_progress: int | None = None,
    verbose: int = 1,
    ensemble: None = None,
    compute_context: Any = None,
) -> LogisticRegression:
    """Train logistic regression on a DataFrame, with `method` "binary" or "multiClass".

    Both penalties are added to the sum of the rows' losses, and spare the bias. The relative duality gap
    ends below 1e-4, or below `opt_tol` if that is less.
    """
    return _train(LogisticRegression, locals())
