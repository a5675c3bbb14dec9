"""What both online estimators do: check a call's rows, and hand them to a learner."""

import math
import threading
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastlinear.base.arrays import Array, Floats
from fastlinear.base.errors import DataError, SettingsError
from fastlinear.blocks.seam import Block
from fastlinear.estimators import inputs, labels
from fastlinear.kernels.checks import LARGEST_VALUE
from fastlinear.kernels.products import checked
from fastlinear.online.labels import OrderWatch, target_range, target_rule
from fastlinear.online.learner import Learner
from fastlinear.online.one_row import OneRow
from fastlinear.online.settings import OnlineSettings
from fastlinear.problem.losses import Loss, named_loss
from fastlinear.solvers.settings import require_count
lazy from fastlinear.blocks.cluster import connected
lazy from fastlinear.online.cluster import Streams
lazy from fastlinear.online.regret import Regret, measure_regret

SETTINGS = frozenset(field.name for field in fields(OnlineSettings))
FEW_ROWS = 8  # for which Python's loops beat NumPy's calls


class _ShortCuts(threading.local):
    """Kept out of pickles and copies, and apart for each thread so that several can predict at once."""

    def __init__(self) -> None:
        self.of: WeakKeyDictionary[Any, OneRow] = WeakKeyDictionary()


_SHORT_CUTS = _ShortCuts()


class OnlineModel(BaseEstimator):
    loss: str

    def fit(self, X: Any, y: Any) -> Self:
        """Forget what was learnt, and learn from these rows in one pass, in order."""
        self._learn(X, y, None, None, None, afresh=True)
        self._learner.warn_if_untaught()
        return self

    def learn_streams(self, streams: Any, client: Any, classes: Any = None, *, live: bool = False) -> Self:
        """Learn from several streams at once, each on a worker of a Dask cluster, until all have ended.

        Parameters
        ----------
        streams : list of functions
            Each is called on a worker, and yields (X, y) or (X, y, sample_weight).
        client : a Dask Client, a scheduler's address or "local"
        classes : all labels, which a classifier that has learnt nothing needs
        live : bool, default=False
            Whether rows come at their own pace. Those that arrive while a sum is in flight are then only
            predicted: `latency_` is their mean number a step. Otherwise streams wait, and none is dropped.
        """
        if not (streams := list(streams)) or not all(map(callable, streams)):
            raise SettingsError("streams must be a list of functions that each yield (X, y).")
        if "_learner" in vars(self):
            self._require_same_settings()
        else:
            if (loss := self._loss()).classifies and classes is None:
                raise SettingsError("Workers must agree on the classes. Pass all of them, as classes=[...].")
            classes = _sorted_classes(np.empty(0), classes) if loss.classifies else None
            self._begin(self._new_learner(0, classes), classes)
        checker = partial(_checked_stream, clone(self), self._positions, vars(self).get("n_features_in_"))
        try:
            with connected(client) as cluster:
                run = Streams(cluster, self._learner, [partial(checker, stream) for stream in streams], live)
                run.run()
        finally:
            self.n_features_in_ = self._learner.n_columns
            if not self._learner.n_columns:
                del self._learner, self.n_features_in_
        self.latency_, self.batch_size_, self.n_dropped_ = run.latency, run.batch_size, run.n_dropped
        return self

    def start_from(self, model: Any, n_rows: int = 10_000) -> Self:
        """Forget what was learnt, and go on from a fitted batch estimator with the same loss.

        `n_rows` is about how many rows it was fitted on. The more, the gentler the first steps.
        """
        require_count("n_rows", n_rows)
        check_is_fitted(model)
        classes, coef = getattr(model, "classes_", None), np.atleast_2d(model.coef_)
        if (theirs := getattr(model, "loss_", self._loss())).name != self.loss:
            raise SettingsError(f"That model has {theirs.name} loss. Set loss={theirs.name!r} here too.")
        learner = self._new_learner(coef.shape[1], classes)
        intercept = np.broadcast_to(model.intercept_, len(coef))
        learner.start_from(coef, intercept, n_rows)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({key: item for key, item in vars(model).items() if key.endswith("_in_")})
        self._begin(learner, classes)
        return self

    @property
    def coef_(self) -> Floats:
        coef = self._fitted().coefficients()[0]
        return coef if self._learner.n_classes else coef[0]

    @property
    def intercept_(self) -> Any:
        intercept = self._fitted().coefficients(0)[1]
        return intercept if self._learner.n_classes else float(intercept[0])

    @property
    def progressive_loss_(self) -> float:
        return self._fitted().progressive_loss

    @property
    def n_samples_seen_(self) -> int:
        return self._fitted().n_rows

    def _learn(self, X: Any, y: Any, classes: Any, weight: Any, offset: Any, afresh: bool = False) -> Floats:
        """Everything is checked before anything is learnt, so bad input leaves the model as it was."""
        known = vars(self).get("classes_")
        if afresh or "_learner" not in vars(self):
            block, classes = self._first_block(X, y, classes, weight, offset)
            learner = self._new_learner(block.X.shape[1], classes)
            inputs.match_columns(self, X, reset=True)
            self._begin(learner, classes)
        else:
            if classes is not None and classes is not known and set(classes) != self._positions.keys():
                raise DataError(f"classes={classes!r} differs from the first call's {known!r}. Leave it out.")
            if self._changed:
                self._require_same_settings()
            label = self._single_label(y) if weight is None and offset is None else None
            if label is not None and (scores := self._short_cut(X, label)) is not None:
                self._order.see_one(label)
                return scores
            rows = inputs.matrix(X)
            inputs.match_columns(self, X, reset=False)
            block = self._block(rows, y, self._positions, self._learner.loss, weight, offset)
        scores = self._learner.learn(block)
        self._order.see(block.y)
        return scores

    def _single_label(self, y: Any) -> float | None:
        """Return y's code if it is one plain, sound label."""
        if type(y) is np.ndarray and y.shape == (1,):
            label = y.item()
        elif type(y) is list and len(y) == 1 and np.isscalar(y[0]):
            label = y[0]
        else:
            return None
        if self._positions:
            return self._positions.get(label)
        low, high = target_range(self._learner.loss)
        return float(label) if isinstance(label, int | float) and low <= label <= high else None

    def _short_cut(self, X: Any, label: float = math.nan) -> Floats | None:
        if "feature_names_in_" in vars(self):
            return None
        if (one_row := _SHORT_CUTS.of.get(self)) is None or one_row.learner is not self._learner:
            one_row = _SHORT_CUTS.of[self] = OneRow(self._learner, (sparse.csr_array, sparse.csr_matrix))
        return one_row(X, label)

    def _first_block(self, X: Any, y: Any, classes: Any, weight: Any, offset: Any) -> tuple[Block, Any]:
        rows, loss = inputs.matrix(X), self._loss()
        if loss.classifies:
            classes = _sorted_classes(inputs.target(y, rows.shape[0]), classes)
        return self._block(rows, y, _positions(classes), loss, weight, offset), classes

    def _block(
        self, X: Any, y: Any, positions: dict[Any, float], loss: Loss, weight: Any, offset: Any
    ) -> Block:
        n_rows = X.shape[0]
        y = inputs.target(y, n_rows)
        if positions:
            y = _encoded(y, positions)
        else:
            y = _within("y", inputs.numbers("y", y), *target_range(loss), loss)
        if weight is not None:
            weight = _within(
                "sample_weight", inputs.per_row("sample_weight", weight, n_rows), 0, LARGEST_VALUE
            )
        return Block(checked(X), y, weight, _offsets(offset, n_rows, len(positions)))

    def _settings(self) -> OnlineSettings:
        return OnlineSettings(**{name: value for name, value in vars(self).items() if name in SETTINGS})

    def _loss(self) -> Loss:
        loss = named_loss(self.loss, **self._settings().loss_parameters)
        if loss.classifies != isinstance(self, ClassifierMixin):
            other = "OnlineClassifier" if loss.classifies else "OnlineRegressor"
            raise SettingsError(f"The {loss.name} loss belongs to {other}. Use that, or another loss.")
        return loss

    def _new_learner(self, n_columns: int, classes: Array | None) -> Learner:
        return Learner(self._settings(), n_columns, 0 if classes is None else classes.size)

    def _begin(self, learner: Learner, classes: Array | None) -> None:
        self._learner, self._order, self._changed = learner, OrderWatch(learner.n_classes), False
        self._positions = _positions(classes)
        if classes is not None:
            self.classes_ = classes

    def __setattr__(self, name: str, value: Any) -> None:
        # Comparing the settings on every call would cost more than learning a row.
        if name in SETTINGS and "_learner" in vars(self):
            self._changed = True
        super().__setattr__(name, value)

    def _require_same_settings(self) -> None:
        if self._settings() != self._learner.settings:
            raise SettingsError(
                "Settings cannot change mid-stream. Set them back, or call fit to start again."
            )
        self._changed = False

    def _fitted(self) -> Learner:
        if "_learner" not in vars(self):
            check_is_fitted(self)
        return self._learner

    def _scores(self, X: Any, offset: Any) -> Floats:
        learner = self._fitted()
        if offset is None and not learner.settings.average and (scores := self._short_cut(X)) is not None:
            return scores
        rows = inputs.matrix(X)
        inputs.match_columns(self, X, reset=False)
        return learner.score(checked(rows), _offsets(offset, rows.shape[0], learner.n_classes))

    def __sklearn_is_fitted__(self) -> bool:
        return "_learner" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _checked_stream(
    model: OnlineModel, positions: dict[Any, float], width: int | None, stream: Any
) -> Iterator[Block]:
    loss = model._loss()
    for X, y, *weight in stream():
        rows = inputs.matrix(X)
        if rows.shape[1] != (width := width or rows.shape[1]):
            raise DataError(f"A stream's X has {rows.shape[1]} features, but earlier rows had {width}.")
        yield model._block(rows, y, positions, loss, weight[0] if weight else None, None)


def _sorted_classes(y: Array, classes: Any) -> Array:
    if classes is not None:
        y = np.repeat(inputs.target(list(classes), len(classes)), 2)  # twice, to pass for labels
    elif y.size == 1 or (y == y[0]).all():
        raise DataError("y holds only one class so far. Pass all of them to partial_fit, as classes=[...].")
    return labels.encode(y)[0]


def _positions(classes: Array | None) -> dict[Any, float]:
    return {} if classes is None else {label: float(place) for place, label in enumerate(classes.tolist())}


def _encoded(y: Array, positions: dict[Any, float]) -> Floats:
    try:
        if y.size <= FEW_ROWS or y.dtype == object:
            return np.array([positions[label] for label in y.tolist()])
        if len(positions) == 2 and y.dtype.kind in "biuf":
            first, second = (y == label for label in positions)
            if (first | second).all():
                return second.astype(np.float64)
        distinct = np.unique(y)
        return np.array([positions[label] for label in distinct.tolist()])[np.searchsorted(distinct, y)]
    except KeyError:
        row, label = next(pair for pair in enumerate(y.tolist()) if pair[1] not in positions)
        raise DataError(
            f"y, row {row} (counting from 0): {label!r} is not one of the classes {list(positions)[:20]}. "
            "Pass all of them to the first call, as classes=[...]."
        ) from None


def _within(name: str, values: Any, low: float, high: float, loss: Loss | None = None) -> Floats:
    if values.size == 1 and low <= values.item() <= high:
        return values
    if (inside := (values >= low) & (values <= high)).all():
        return values
    place = tuple(np.argwhere(~inside)[0])
    shown = f"{values[place]:g}".replace("nan", "NaN").replace("inf", "infinity")
    cure = target_rule(loss) if loss else f"Use a number from {low:g} to {high:g}."
    raise DataError(f"{name} contains {shown} at row {place[0]} (counting from 0). {cure}")


def _offsets(offset: Any, n_rows: int, n_classes: int) -> Floats | None:
    if offset is None:
        return None
    values = inputs.per_row("offset", offset, n_rows, n_classes if n_classes > 2 else 1)
    return _within("offset", values, -LARGEST_VALUE, LARGEST_VALUE)


def regret(
    learner: OnlineModel,
    X: Any,
    y: Any,
    *,
    l2: float | str = "auto",
    sample_weight: Any = None,
    offset: Any = None,
) -> Regret:
    """Run a new learner with these settings over the rows, and compare it with the best fixed model.

    That model is the certified batch optimum at the penalty `l2`. With `l2=0` it is the best of all linear
    models, which exists unless the classes can be separated. `learner` itself is not changed.
    """
    block, classes = learner._first_block(X, y, None, sample_weight, offset)
    return measure_regret(learner._settings(), block, 0 if classes is None else classes.size, l2)
