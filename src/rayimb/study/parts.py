"""Resolve the methods, classifiers, metric and splitter of a run from names and objects."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rayimb.classifiers.base import ClassifierSpec
from rayimb.classifiers.sklearn_adapter import as_classifier
from rayimb.config.search_space import ParamValues
from rayimb.config.settings import PADDING_METHOD, REFERENCE_METHODS, Settings, TuneSettings
from rayimb.config.traits import TUNED_METHOD
from rayimb.errors import InputError, format_suggestion
from rayimb.methods.base import Method
from rayimb.methods.distillation.method import DistillationMethod
from rayimb.methods.imblearn_adapter import as_method
from rayimb.methods.neural.method import GeneratorMethod
from rayimb.metrics.base import Metric
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.registry import Part, PartKind, list_builtin_names, list_part_names
from rayimb.splitters.base import Splitter
from rayimb.splitters.sklearn_adapter import as_splitter
from rayimb.storage.journal_format import EVALUATION_KEYS
from rayimb.storage.manifest import PartInfo
from rayimb.text import remove_addresses

# The parts that a caller passed as objects, by kind and name.
type PartObjects = Mapping[tuple[PartKind, str], Any]

_ADAPTERS: dict[PartKind, Callable[..., Any]] = {
    "method": as_method,
    "classifier": as_classifier,
    "metric": as_metric,
    "splitter": as_splitter,
}
SETTING_NAMES: dict[PartKind, str] = {
    "method": "methods",
    "classifier": "classifiers",
    "metric": "metric",
    "splitter": "cv",
}


@dataclass(frozen=True)
class Parts:
    """The parts of a run. `splitter` is None unless the setting `cv` is set.

    `methods` also has the reference methods of a search. `objects` are the parts that the caller passed.
    """

    methods: Mapping[str, Method]
    classifiers: Mapping[str, ClassifierSpec]
    metric: Metric
    splitter: Splitter | None
    padding_method: Method
    objects: PartObjects

    def __iter__(self) -> Iterator[Part]:
        yield from self.methods.values()
        yield from self.classifiers.values()
        yield self.metric
        if self.splitter is not None:
            yield self.splitter


def parse_settings(settings_class: type[Settings], values: Mapping[str, Any]) -> tuple[Settings, PartObjects]:
    """Validate the settings `values`. Return them with parts by name, and the parts that were objects."""
    named_values, objects = extract_part_objects(values)
    settings = settings_class.parse_values(**named_values)
    return settings.model_copy(update={"params": _normalize_params(settings, objects)}), objects


def extract_part_objects(values: Mapping[str, Any]) -> tuple[dict[str, Any], PartObjects]:
    """Return the settings `values` with each object replaced by its name, and those objects as parts."""
    named_values = dict(values)
    objects: dict[tuple[PartKind, str], Any] = {}
    if isinstance(values.get("cv"), int | str) and str(values["cv"]).isdigit():
        named_values["folds"] = named_values.pop("cv")
    for kind, setting in SETTING_NAMES.items():
        value = named_values.get(setting)
        if value is None or isinstance(value, str):
            continue
        is_collection = kind in ("method", "classifier")
        parts = _adapt_collection(kind, value) if is_collection else _adapt_collection(kind, [value])
        objects |= {(kind, name): part for name, part in parts.items() if part is not None}
        named_values[setting] = tuple(parts) if is_collection else next(iter(parts))
    return named_values, objects


def _adapt_collection(kind: PartKind, collection: Any) -> dict[str, Any]:
    """Convert a mapping, a sequence or one object to parts by name. A plain name maps to None."""
    adapt = _ADAPTERS[kind]
    parts: dict[str, Any] = {}
    if isinstance(collection, Mapping):
        for name, value in collection.items():
            if not isinstance(name, str) or not name.strip():
                raise InputError(f"{SETTING_NAMES[kind]} has the key {name!r}. Use a non-empty string.")
            parts[name] = None if isinstance(value, str) and value == name else adapt(value, name)
        return parts
    for value in collection if isinstance(collection, list | tuple) else [collection]:
        if isinstance(value, str):
            parts.setdefault(value, None)
            continue
        part = adapt(value)
        if part.name in parts:
            part = adapt(part, f"{part.name}-{len(parts) + 1}")
        parts[part.name] = part
    return parts


def resolve_part(kind: PartKind, value: Any, objects: PartObjects) -> Any:
    """Return the part of `kind` for `value`: an object, a name in `objects`, or a registered name."""
    if isinstance(value, str) and (kind, value) in objects:
        return objects[kind, value]
    return _ADAPTERS[kind](value)


def resolve_parts(settings: Settings, objects: PartObjects) -> Parts:
    """Return the parts that `settings` name, with the classifiers' `params` applied."""
    if TUNED_METHOD in settings.methods:
        raise InputError(f"The method name {TUNED_METHOD!r} is reserved for the best trial. Choose another.")
    method_names = [*settings.methods, *(REFERENCE_METHODS if isinstance(settings, TuneSettings) else ())]
    methods = {name: resolve_part("method", name, objects) for name in method_names}
    for method in methods.values():
        method.check_available()
        if method.traits.is_serializable and not isinstance(method, GeneratorMethod | DistillationMethod):
            raise InputError(
                f"Only rayimb's networks can be saved. Unset is_serializable in {method.name!r}."
            )
    classifiers = {name: resolve_part("classifier", name, objects) for name in settings.classifiers}
    for classifier in classifiers.values():
        classifier.check_available()
    for name in (settings.params.keys() & classifiers.keys()) - methods.keys():
        classifiers[name] = classifiers[name].with_params(settings.params[name])
    metric = resolve_part("metric", settings.metric, objects)
    shadows_standard_metric = metric.name in STANDARD_METRICS and metric != STANDARD_METRICS[metric.name]
    if shadows_standard_metric or metric.name in EVALUATION_KEYS:
        raise InputError(
            f"The metric name {metric.name!r} is already a column of the scores. Choose another."
        )
    splitter = None if settings.cv is None else resolve_part("splitter", settings.cv, objects)
    return Parts(methods, classifiers, metric, splitter, as_method(PADDING_METHOD), objects)


def _normalize_params(settings: Settings, objects: PartObjects) -> dict[str, ParamValues]:
    """Validate `settings.params`, which may also name registered parts that the run does not use."""
    classifier_names = [*settings.classifiers, *list_builtin_names("classifier")]
    normalized_params: dict[str, ParamValues] = {}
    for name, values in settings.params.items():
        if name in classifier_names and name not in settings.methods:
            resolve_part("classifier", name, objects).with_params(values)
            normalized_params[name] = values
        elif name in settings.methods or name in list_part_names("method"):
            normalized_params[name] = resolve_part("method", name, objects).normalize_params(values)
        else:
            valid_names = dict.fromkeys([*settings.methods, *classifier_names, *list_part_names("method")])
            raise InputError(
                f"params has an entry for {name!r}, which is not a method or a classifier. "
                f"{format_suggestion(name, valid_names)}"
            )
    return normalized_params


def describe_part[T](kind: PartKind, name: str, traits: T, objects: PartObjects) -> PartInfo[T]:
    """Return the manifest entry of the part `name`. A part that is not built in is described by its repr."""
    if (kind, name) not in objects and name.partition(":")[0] in list_builtin_names(kind):
        return PartInfo(name, traits)
    description = remove_addresses(repr(resolve_part(kind, name, objects)))
    return PartInfo(name, traits, is_custom=True, description=description)


def check_part_unchanged(kind: PartKind, stored: PartInfo[Any], objects: PartObjects) -> None:
    """Raise an `InputError` unless `objects` or the registry provide the part that `stored` describes."""
    current = None
    with suppress(InputError):
        current = describe_part(kind, stored.name, stored.traits, objects)
    was_passed = (kind, stored.name) in objects
    if current == stored or (was_passed and stored.is_custom and stored.description is None):
        return
    if was_passed and current is not None:
        raise InputError(
            f"The {kind} {stored.name!r} was {stored.description or 'the built-in one'} when the run "
            f"started, and is now {current.description}. Pass the same {kind}, or start a new run."
        )
    raise InputError(
        f"The run uses your own {kind} {stored.name!r}, which it does not store. Pass it again in Python, "
        f"in the parameter {SETTING_NAMES[kind]}."
    )
