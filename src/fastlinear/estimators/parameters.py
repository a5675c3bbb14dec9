"""Passages of numpydoc that the estimators share."""

CLASSIFIER_LOSS = """\
loss : {"logistic", "hinge", "smoothed_hinge", "squared_hinge"}, default="logistic"
    With three or more classes, logistic is softmax and the hinges are one against the rest.
smoothing : float, default=1.0
    Width of the margin over which the smoothed hinge is quadratic.
class_weight : dict or "balanced", default=None
    Factors on the rows' weights, by label. "balanced" gives every class the same total weight.
probability : bool, default=False
    Give a hinge loss `predict_proba`, by Platt scaling of held-out scores. It costs a fit for
    each of five folds. The logistic loss has probabilities of its own."""

REGRESSOR_LOSS = """\
loss : str, default="squared"
    One of "squared", "huber", "absolute", "quantile", "epsilon_insensitive", "poisson" and
    "tweedie". The last two have a log link: they predict exp(score).
power : float, default=1.5
    Of the Tweedie loss, from 1 (Poisson) to 2 (gamma).
delta : float or "auto", default="auto"
    Residual at which the Huber loss turns linear, in the units of y. "auto" follows the spread of y.
quantile : float, default=0.5
    The quantile to predict, between 0 and 1.
epsilon : float or "auto", default="auto"
    Largest residual that the epsilon-insensitive loss ignores. "auto" follows the spread of y."""

PENALTY = """\
l2 : float or "auto", default="auto"
    Factor on half the squared norm of the coefficients, beside the mean loss. "auto" is one over
    the total weight of the rows, which is scikit-learn's C=1; for losses in the units of y it is
    also divided by the spread of y.
l1 : float, default=0.0
    Factor on the sum of the coefficients' sizes. It sets some of them to exactly 0.
warm_start : bool, default=False
    Start from the last fit's coefficients, if they have the right shape."""

SEARCH = """\
cv : int, splitter or iterable of (train, test) indices, default=5
    As in scikit-learn: a number means consecutive folds, stratified for a classifier.
l2 : "auto", float or sequence of float, default="auto"
    Values to try. "auto" spans four powers of ten each side of one over the rows' total weight,
    and goes further if the best value lies at an end.
l1 : "auto", float or sequence of float, default=0.0
    Values to try. "auto" runs down from the least value that zeroes every coefficient.
    For a lasso, pass `l2=0, l1="auto"`.
n_penalties : int, default=20
    Length of an "auto" grid. Without `scoring`, the search stops once the loss has turned upwards.
scoring : str or callable, default=None
    A scikit-learn scorer. None means the lowest mean of the model's own loss on held-out rows."""

SOLVER = """\
penalty_factor : array-like of shape (n_features,), default=None
    A factor on both penalties for each column. 0 leaves a column unpenalised.
positive : bool or array-like, default=False
    Keep all coefficients, or those of the columns marked or numbered, from being negative.
fit_intercept : bool, default=True
    Add an intercept. It is never penalised.
tol : float, default=1e-4
    Stop once the objective is proved to be within this share of its optimum.
solver : {"auto", "sdca", "newton"} or SDCA, default="auto"
    All solve the same problem. `SDCA(...)` picks one of the published variants of that method.
max_passes : int, default=None
    Stop after this many passes over the rows, and warn if that is too soon for a certificate.
max_time : float, default=None
    The same, in seconds.
n_jobs : int, default=None
    Threads. None is the usable cores, within OMP_NUM_THREADS.
random_state : int, RandomState or None, default=0
    One seed and one number of threads give bit-identical results.
verbose : int, default=0
    Above 0, show the gap closing on standard error."""

CLASSIFIER_FIT = """\
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    With two classes, a positive score means `classes_[1]`.
intercept_ : ndarray of shape (1,) or (n_classes,)
platt_ : Platt or None
    The slope and intercept of each sigmoid that `probability` asked for."""

REGRESSOR_FIT = """\
coef_ : ndarray of shape (n_features,)
intercept_ : float"""

FIT = """\
certificate_ : Certificate
    `primal`, `dual`, `gap`, `relative_gap` and `converged`. The optimum lies between the first two.
history_ : list of Round
    The solver, passes, seconds, primal, dual and gap of each round.
l2_, l1_ : float
    The penalties that were used.
loss_ : NamedTuple
    The loss, with the parameters that were used.
n_samples_fit_, n_features_in_ : int
feature_names_in_ : ndarray of str
    Only if X had column names, all of them strings."""

SEARCH_FIT = """\
cv_curve_ : Curve
    `l2`, `l1`, and the held-out `losses` (penalties x folds), with their `mean`, `standard_error`
    and the place of the `best`. With `scoring`, a loss is minus the score."""


def documented[T: type](estimator: T) -> T:
    """Put the passages above in place of their names in a class's docstring."""
    estimator.__doc__ = (estimator.__doc__ or "").format_map(globals())
    return estimator
