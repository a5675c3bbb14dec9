"""What MicrosoftML offered and this package does not, each with the way forward."""

from collections.abc import Mapping
from typing import Any, NoReturn

from fastlinear.base.errors import SettingsError

_TREES = "Use LightGBM, or scikit-learn's HistGradientBoostingClassifier or RandomForestClassifier."
_IMAGES = "Turn the images into columns of numbers first, and name those in the formula."
_ENSEMBLE = "Train one model, or wrap FastLinearClassifier in scikit-learn's BaggingClassifier."
_COMPUTE_FIRST = "Compute the columns in pandas first."
_NOTHING = "Leave it out."

FUNCTIONS = frozendict(
    rx_fast_trees=_TREES,
    rx_fast_forest=_TREES,
    rx_neural_network="Use scikit-learn's MLPClassifier, or PyTorch.",
    rx_oneclass_svm="Use scikit-learn's OneClassSVM.",
    rx_ensemble=_ENSEMBLE,
    EnsembleControl=_ENSEMBLE,
    mutualinformation_select="Use count_select, or let a larger l1_weight choose the features.",
    get_sentiment="Train on your own labels with featurize_text.",
    **dict.fromkeys(["load_image", "resize_image", "extract_pixels", "featurize_image"], _IMAGES),
)

ARGUMENTS = frozendict(
    row_selection="Choose the rows in pandas first, as in data[data.age > 20].",
    transforms=_COMPUTE_FIRST,
    transform_objects=_COMPUTE_FIRST,
    transform_packages="Import what transform_function needs in your script.",
    transform_environment="Let transform_function use your script's variables.",
    ensemble=_ENSEMBLE,
)


def refuse(what: str, cure: str) -> NoReturn:
    raise SettingsError(f"{what} is not supported. {cure}")


def refuse_extras(function: str, extras: Mapping[str, Any]) -> None:
    """MicrosoftML handed further keywords to its engine, which is not here to take them."""
    for name in extras:
        refuse(f"The argument {name!r} of {function}", _NOTHING)


def check_common(arguments: Mapping[str, Any]) -> None:
    """Refuse those of the arguments that many functions share which ask for something we lack."""
    for name, cure in ARGUMENTS.items():
        if arguments.get(name) is not None:
            refuse(name, cure)
    context = arguments.get("compute_context")
    kind = context if isinstance(context, str) else type(context).__name__
    if context is not None and kind.lower() not in ("local", "localseq", "rxlocalseq"):
        refuse(
            f"compute_context={kind}",
            "Training runs in this process: leave it out, and fetch the rows with pandas.read_sql.",
        )
