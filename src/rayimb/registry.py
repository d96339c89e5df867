"""The registry of methods, classifiers, splitters and metrics, which are collectively called parts.

Built-in parts are listed as "module:attribute" references and imported on first use, so that listing their
names loads no numerical library. Installed packages add parts through the entry point groups
`rayimb.method`, `rayimb.classifier`, `rayimb.splitter` and `rayimb.metric`.
"""

import copy
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, Protocol

from rayimb.errors import InputError, format_exception_message, format_suggestion

type PartKind = Literal["method", "classifier", "splitter", "metric"]


class Part(Protocol):
    """The attributes that every `Method`, `ClassifierSpec`, `Splitter` and `Metric` has."""

    kind: ClassVar[str]
    name: str


_BUILTIN_PARTS: dict[str, dict[str, str]] = {
    "method": {
        "none": "methods.baselines:NO_RESAMPLING",
        "class-weight": "methods.baselines:CLASS_WEIGHT",
        "threshold": "methods.baselines:TUNED_THRESHOLD",
        "ros": "methods.smote.method:RANDOM_OVERSAMPLING",
        "smote": "methods.smote.method:SMOTE",
        "borderline-smote": "methods.smote.method:BORDERLINE_SMOTE",
        "adasyn": "methods.smote.method:ADASYN",
        "smote-screened": "methods.smote.method:FILTERED_SMOTE",
        "rus": "methods.undersampling:RANDOM_UNDERSAMPLING",
        "tomek": "methods.undersampling:TOMEK_LINKS",
        "enn": "methods.undersampling:EDITED_NEAREST_NEIGHBORS",
        "smote-enn": "methods.undersampling:SMOTE_ENN",
        "smote-tomek": "methods.undersampling:SMOTE_TOMEK",
        "ctgan": "methods.gan.method:CTGAN",
        "cgan": "methods.gan.method:CGAN",
        "ctgan-paper": "methods.gan.method:CTGAN_PAPER",
        "cgan-paper": "methods.gan.method:CGAN_PAPER",
        "flow": "methods.flow.method:FLOW",
        "distill": "methods.distillation.method:DISTILL",
        "sdv-ctgan": "methods.sdv_ctgan:SDV_CTGAN",
    },
    "classifier": {
        "svm": "classifiers.builtin:SVM",
        "logistic": "classifiers.builtin:LOGISTIC",
        "forest": "classifiers.builtin:FOREST",
        "mlp": "classifiers.builtin:MLP",
        "tree": "classifiers.builtin:TREE",
        "boosting": "classifiers.builtin:BOOSTING",
        "lightgbm": "classifiers.boosters:LIGHTGBM",
        "xgboost": "classifiers.boosters:XGBOOST",
        "catboost": "classifiers.boosters:CATBOOST",
        "ensemble": "methods.teacher.classifier:ENSEMBLE",
    },
    "splitter": {
        "stratified": "splitters.stratified:StratifiedSplitter",
        "holdout": "splitters.holdout:HoldoutSplitter",
        "temporal": "splitters.temporal:TemporalSplitter",
        "temporal-holdout": "splitters.temporal:TemporalHoldoutSplitter",
    },
    "metric": {
        "f1_macro": "metrics.decision:F1_MACRO",
        "f1": "metrics.decision:F1",
        "precision": "metrics.decision:PRECISION",
        "recall": "metrics.decision:RECALL",
        "specificity": "metrics.decision:SPECIFICITY",
        "balanced_accuracy": "metrics.decision:BALANCED_ACCURACY",
        "accuracy": "metrics.decision:ACCURACY",
        "roc_auc": "metrics.ranking:ROC_AUC",
        "average_precision": "metrics.ranking:AVERAGE_PRECISION",
        "mcc": "metrics.decision:MCC",
        "brier": "metrics.losses:BRIER",
        "precision_macro": "metrics.decision:PRECISION_MACRO",
        "recall_macro": "metrics.decision:RECALL_MACRO",
        "fbeta": "metrics.decision:FBetaScore",
        "recall_at_fpr": "metrics.operating_points:RecallAtFpr",
        "precision_at_k": "metrics.operating_points:PrecisionAtK",
        "log_loss": "metrics.losses:LOG_LOSS",
        "cost": "metrics.losses:MisclassificationCost",
    },
}
_registered_parts: dict[str, dict[str, Any]] = {kind: {} for kind in _BUILTIN_PARTS}


def register[P: Part](part: P) -> P:
    """Make `part` available under its `name` in this process, and return it.

    Parameters
    ----------
    part : Method, ClassifierSpec, Splitter or Metric
        An instance, or a class whose constructor arguments are written as "name:key=value". It replaces
        a previously registered part of the same kind and name, but never a built-in one.
    """
    kind = getattr(part, "kind", None)
    if kind not in _BUILTIN_PARTS or not isinstance(getattr(part, "name", None), str):
        raise InputError(
            f"Cannot register {part!r}. Pass a Method, ClassifierSpec, Splitter or Metric that has a name."
        )
    if part.name in _BUILTIN_PARTS[kind]:
        raise InputError(f"{part.name!r} is the name of a built-in {kind}. Choose another name.")
    _registered_parts[kind][part.name] = part
    return part


def list_registered_parts() -> list[Any]:
    """Return the parts that `register` has received in this process."""
    return [part for parts in _registered_parts.values() for part in parts.values()]


def list_builtin_names(kind: PartKind) -> list[str]:
    """Return the names of the built-in parts of `kind`."""
    return list(_BUILTIN_PARTS[kind])


def list_part_names(kind: PartKind) -> list[str]:
    """Return the names of the built-in, registered and installed parts of `kind`."""
    return list(dict.fromkeys([*_BUILTIN_PARTS[kind], *_registered_parts[kind], *_find_entry_points(kind)]))


def get_part(kind: PartKind, specification: str) -> Any:
    """Return the part of `kind` that `specification` names: "name" or "name:key=value,key=value".

    Examples
    --------
    >>> get_part("metric", "fbeta:beta=2").beta
    2
    """
    name, _, argument_text = specification.partition(":")
    part = _load_part(kind, name)
    if not isinstance(part, type):
        if argument_text:
            raise InputError(f"The {kind} {name!r} takes no arguments in its name. Write it as {name!r}.")
        return part
    try:
        return rename_part(part(**_parse_arguments(argument_text)), specification)
    except (TypeError, ValueError) as error:
        raise InputError(f"Invalid {kind} {specification!r}. {format_exception_message(error)}") from None


def rename_part[P: Part](part: P, name: str | None) -> P:
    """Return a copy of `part` called `name`, or `part` itself if `name` is None or already its name."""
    if name is None or name == getattr(part, "name", None):
        return part
    renamed_part = copy.copy(part)
    # Parts may be frozen dataclasses.
    object.__setattr__(renamed_part, "name", name)
    return renamed_part


def _load_part(kind: PartKind, name: str) -> Any:
    if name in _BUILTIN_PARTS[kind]:
        return resolve_name(f"rayimb.{_BUILTIN_PARTS[kind][name]}")
    if name in _registered_parts[kind]:
        return _registered_parts[kind][name]
    if entry_point := _find_entry_points(kind).get(name):
        part = entry_point.load()
        return part if isinstance(part, type) else rename_part(part, name)
    raise InputError(f"{name!r} is not a {kind}. {format_suggestion(name, list_part_names(kind), limit=30)}")


def _find_entry_points(kind: PartKind) -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry_point.name: entry_point for entry_point in entry_points(group=f"rayimb.{kind}")}


def _parse_arguments(text: str) -> dict[str, Any]:
    """Parse "key=value,key=value". A value is a JSON scalar, or else a string."""
    import json

    arguments = {}
    for assignment in filter(None, text.split(",")):
        key, separator, value = (token.strip() for token in assignment.partition("="))
        if not separator:
            raise InputError(f"Write the argument {assignment!r} as key=value.")
        try:
            arguments[key] = json.loads(value)
        except ValueError:
            arguments[key] = value
    return arguments
