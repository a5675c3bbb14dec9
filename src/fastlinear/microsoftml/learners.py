"""The objects that the trainers return."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from fastlinear.base.errors import DataError, SettingsError
from fastlinear.base.wording import counted
from fastlinear.microsoftml import transforms as columns
from fastlinear.microsoftml.formula import parse
from fastlinear.microsoftml.frames import Frame, as_frame, warn
from fastlinear.microsoftml.labels import read_labels
from fastlinear.microsoftml.losses import LossFunction, log_loss, squared_loss
from fastlinear.microsoftml.refusals import check_common, refuse, refuse_extras
from fastlinear.microsoftml.scoring import rx_predict
from fastlinear.microsoftml.solving import Examples, Fitted, automatic_l1, automatic_l2, solve
from fastlinear.microsoftml.transforms import choice
from fastlinear.microsoftml.vectors import learn
from fastlinear.model.explanation import unused_name
from fastlinear.model.model import Model
from fastlinear.readers.batch import shown
from fastlinear.solvers.settings import Settings, require_count, require_number

LOOSEST_TOL = 1e-4
LEAST_L2 = 1e-9
LEAST_WEIGHT = 1e-15  # that `coef_` lists
BIAS = "(Bias)"


class BaseLearner:
    """A trainer's settings and, after `fit`, its model."""

    methods: ClassVar[tuple[str, ...]]

    def __init__(self, arguments: dict[str, Any]) -> None:
        check_common(arguments)
        refuse_extras(type(self).__name__, arguments["kargs"])
        self._given = {k: v for k, v in arguments.items() if k not in ("self", "kargs", "__class__")}
        self._chosen: dict[str, float] = {}
        self.method = choice("method", arguments["method"], self.methods)
        self._normalize = choice("normalize", arguments["normalize"], ["Auto", "Yes", "No", "Warn"])
        for name in "l2_weight", "l1_weight":
            if arguments[name] is not None:
                require_number(name, arguments[name], 0)
        for name in "train_threads", "max_iterations":
            if arguments[name] is not None:
                require_count(name, arguments[name])

    def _penalise(self, rows: int, slots: int) -> dict[str, Any]:
        """Choose the weights that were left open, and return the solver's loss, penalties and tolerance."""
        raise NotImplementedError

    def fit(
        self,
        formula: Any,
        data: Frame,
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
        compute_context: Any = None,
    ) -> Self:
        check_common(locals())
        require_count("verbose", int(verbose) if isinstance(verbose, bool) else verbose, least=0)
        frame, n_jobs = as_frame(data, transform_function), self._given["train_threads"]
        schema = columns.apply(ml_transforms, frame.columns, ml_transform_vars)
        label, terms = parse(formula, schema)
        if not isinstance(schema[label], str):
            raise SettingsError(
                f"The label {shown(label)} is a transform's vector. Use a column of the data."
            )
        labels = read_labels(frame[label], self.method)
        features = {term: columns.as_vector(schema[term]) for term in terms}
        for term, vector in features.items():
            if any(part.feature.column == label for part in vector):
                raise SettingsError(
                    f"{shown(term)} is made from the label {shown(label)}. Take that out of it."
                )
        vectors, rows, ranges = learn(features, frame, n_jobs)
        usable = self._usable(rows.complete(vectors.kept) & ~np.isnan(labels.y))
        scaling = self._scales(all(part.normalised for _, part in vectors.parts))
        scales = np.where(vectors.kept & (ranges.rows > 0), ranges.max_abs() if scaling else 1.0, np.inf)

        self._classes = labels.outputs
        settings = Settings(
            **self._penalise(usable.size, int(vectors.kept.sum())),
            max_passes=self._given["max_iterations"],
            n_jobs=n_jobs,
            verbose=max(0, verbose - 1),
        )
        self._fit = solve(
            vectors, Examples(rows.X, scales, usable, labels.y[usable]), labels.target, settings
        )
        self.vector_names = [term for term in terms if not isinstance(schema[term], str)]
        self.transform_function = transform_function
        vars(self).pop("coef_", None)
        if verbose:
            print(self._report(scaling))
        return self

    @staticmethod
    def _usable(complete: Any) -> Any:
        if not complete.any():
            raise DataError("Every row lacks its label or a feature. Fill in or drop the emptiest column.")
        if skipped := int((~complete).sum()):
            warn(f"Skipped {counted(skipped, 'row')} with a missing feature or label.")
        return np.flatnonzero(complete)

    def _scales(self, normalised: bool) -> bool:
        if self._normalize == "Warn" and not normalised:
            warn("The features are not scaled, so the penalty depends on their units. Pass normalize='Auto'.")
        return self._normalize == "Yes" or (self._normalize == "Auto" and not normalised)

    def _report(self, scaling: bool) -> str:
        model, certificate = self.fitted.model, self.fitted.model.certificate
        assert certificate is not None
        slots = int(self.fitted.vectors.kept.sum())
        return (
            f"Trained on {counted(model.rows, 'row')} and {counted(slots, 'slot')}"
            f"{', scaled' * scaling}: l2_weight={self._chosen['l2_weight']:.7g}, "
            f"l1_weight={self._chosen['l1_weight']:.7g}, relative gap {certificate.relative_gap:.1e}."
        )

    @property
    def fitted(self) -> Fitted:
        if "_fit" not in vars(self):
            raise SettingsError(f"This {type(self).__name__} has not been trained. Call fit(formula, data).")
        return self._fit

    @property
    def classes_(self) -> list[Any]:
        """The labels that Score.0, Score.1, ... stand for."""
        return self._classes

    @property
    def class_positions(self) -> list[int]:
        """The place of each of `classes_` among the ordinary model's classes, which are sorted."""
        return np.argsort(np.argsort(self._classes)).tolist()

    def _slot_keys(self, used: Any) -> list[str]:
        """A slot goes by its bare name, unless another vector's slot has that too."""
        vectors = self.fitted.vectors
        places = (np.cumsum(vectors.kept) - 1)[used].tolist()
        named = list(vectors.slot_names(used))
        repeats = Counter([BIAS, *(name for _, name in named)])
        keys: dict[str, None] = {}
        for place, (vector, name) in zip(places, named, strict=True):
            bare = name and (repeats[name] == 1 or (name == vector != BIAS))
            keys[unused_name(str(name) if bare else f"{vector}.{name}" if name else f"f{place}", keys)] = None
        return list(keys)

    @cached_property
    def coef_(self) -> OrderedDict[str, float]:
        """The bias, then the weights of the scaled features by falling magnitude, without the zeros."""
        weights, biases, prefixes = self.fitted.weights, self.fitted.model.intercept, [""]
        if self.method == "multiClass":
            if len(weights) == 1:
                weights, biases = np.vstack([-weights, weights]) / 2, np.append(-biases, biases) / 2
            weights, biases = weights[self.class_positions], (biases - biases.mean())[self.class_positions]
            prefixes = [f"{label}+" for label in self._classes]
        used = np.flatnonzero(np.isfinite(self.fitted.scales))
        keys = self._slot_keys(used)
        found = OrderedDict(zip([prefix + BIAS for prefix in prefixes], biases.tolist(), strict=True))
        for prefix, row in zip(prefixes, weights[:, used], strict=True):
            order = np.argsort(-np.abs(row), kind="stable")[: np.count_nonzero(np.abs(row) >= LEAST_WEIGHT)]
            found.update((prefix + keys[place], float(row[place])) for place in order.tolist())
        return found

    @property
    def summary_(self) -> dict[str, Any]:
        """`coef_` as "keyValuePairs", the penalties, and the objective with its distance from the optimum."""
        model = self.fitted.model
        assert model.certificate is not None
        factor = 2 if self.method == "regression" else 1  # the solver's squared loss is halved
        return {
            "keyValuePairs": self.coef_,
            "rows": model.rows,
            **self._chosen,
            "objective": factor * model.certificate.primal,
            "gap": factor * model.certificate.gap,
            "converged": model.certificate.converged,
        }

    def get_algo_args(self) -> dict[str, Any]:
        """Return the training settings, with the penalties that `fit` chose in place of None."""
        return self._given | self._chosen

    def predict(self, *arguments: Any, **named: Any) -> Frame:
        """Score data as `rx_predict` does."""
        return rx_predict(self, *arguments, **named)

    def to_model(self) -> Model:
        """Return an ordinary fastlinear model, which can be saved, exported and inspected."""
        model = self.fitted.ordinary()
        if self.transform_function is not None:
            refuse(
                "Converting a model that has a transform_function",
                "A model file holds no code: apply the function to the data yourself, and train on that.",
            )
        return model

    def __repr__(self) -> str:
        shown_settings = {name: self.get_algo_args()[name] for name in ("method", "l2_weight", "l1_weight")}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown_settings.items())})"


class FastLinear(BaseLearner):
    """See `rx_fast_linear`."""

    methods = "binary", "regression"

    def __init__(
        self,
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
        ensemble: None = None,
        **kargs: Any,
    ) -> None:
        super().__init__(locals())
        require_number("convergence_tolerance", convergence_tolerance, 0, 1, ends="(]")
        usual = log_loss() if self.method == "binary" else squared_loss()
        self._loss = usual if loss_function is None else loss_function
        if not isinstance(self._loss, LossFunction) or self._loss.method != self.method:
            binary = "log_loss(), hinge_loss() or smoothed_hinge_loss()"
            choices = binary if self.method == "binary" else "squared_loss()"
            raise SettingsError(f"With method={self.method!r}, loss_function must be {choices}.")

    def _penalise(self, rows: int, slots: int) -> dict[str, Any]:
        l2, ratio = self._given["l2_weight"], self._given["l1_weight"]
        if l2 is not None and l2 < LEAST_L2:
            warn(f"l2_weight={l2:g} is raised to {LEAST_L2:g}, as in MicrosoftML.", UserWarning)
        l2 = automatic_l2(self.method, rows) if l2 is None else max(float(l2), LEAST_L2)
        ratio = automatic_l1(slots) if ratio is None else float(ratio)
        self._chosen = {"l2_weight": l2, "l1_weight": ratio}
        regression = self.method == "regression"
        l2 = l2 / 2 if regression else l2  # as the solver's squared loss is halved
        tol = min(self._given["convergence_tolerance"], LOOSEST_TOL)
        loss = {"loss": self._loss.name, **self._loss.parameters}
        return loss | {"l2": l2, "l1": l2 * ratio, "fit_intercept": regression, "tol": tol}


class LogisticRegression(BaseLearner):
    """See `rx_logistic_regression`."""

    methods = "binary", "multiClass"

    def __init__(
        self,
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
        ensemble: None = None,
        **kargs: Any,
    ) -> None:
        super().__init__(locals())
        for name in "l2_weight", "l1_weight":
            require_number(name, self._given[name], 0)
        require_number("opt_tol", opt_tol, 0, ends="()")
        if show_training_stats:
            refuse(
                "show_training_stats", "Use to_model().evaluate(data), or statsmodels for standard errors."
            )

    def _penalise(self, rows: int, slots: int) -> dict[str, Any]:
        self._chosen = {name: float(self._given[name]) for name in ("l2_weight", "l1_weight")}
        l2, l1 = (weight / rows for weight in self._chosen.values())
        if self.method == "multiClass" and len(self._classes) == 2:
            l2 /= 2  # each class has half of the one vector that we fit
        return {"loss": "logistic", "l2": l2, "l1": l1, "tol": min(self._given["opt_tol"], LOOSEST_TOL)}
