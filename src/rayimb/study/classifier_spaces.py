"""The classifier hyperparameters of a search: the setting `tune_classifiers`, and sections of `space`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rayimb.classifiers.base import ClassifierSpec
from rayimb.config.search_space import Categorical, Domain, qualify_classifier_param
from rayimb.config.settings import TuneSettings
from rayimb.errors import InputError, format_option
from rayimb.registry import list_builtin_names
from rayimb.study.search_spaces import MethodSpace, parse_domain


def add_classifier_spaces(
    spaces: Mapping[str, MethodSpace], settings: TuneSettings, classifiers: Mapping[str, ClassifierSpec]
) -> dict[str, MethodSpace]:
    """Add the domains of `classifiers` to the space of every method.

    A first trial has the classifier's defaults, except that it obeys a section of `space`.
    """
    for name in list_builtin_names("classifier"):
        if name in settings.space and name not in {*classifiers, *spaces}:
            raise InputError(
                f"space has a section for {name!r}, which is not used. "
                f"Add it to {format_option('classifiers')}."
            )
    domains: dict[str, Domain] = {}
    initial_params: dict[str, Any] = {}
    for name, classifier in classifiers.items():
        section = _parse_section(name, classifier, {} if name in spaces else settings.space.get(name, {}))
        default_space = classifier.get_search_space() if settings.tune_classifiers else {}
        for key, domain in {**default_space, **section}.items():
            domains[qualify_classifier_param(name, key)] = domain
        for key, domain in section.items():
            initial_value = domain.choices[0] if isinstance(domain, Categorical) else domain.get_midpoint()
            initial_params[qualify_classifier_param(name, key)] = initial_value
    return {
        name: replace(
            space,
            domains={**space.domains, **domains},
            initial_params={**space.initial_params, **initial_params},
        )
        for name, space in spaces.items()
    }


def _parse_section(name: str, classifier: ClassifierSpec, section: Any) -> dict[str, Domain]:
    if not isinstance(section, Mapping):
        raise InputError(f"The section {name!r} of space must map hyperparameters to their domains.")

    def validate_value(key: str, value: Any) -> Any:
        classifier.with_params({key: value})
        return value

    # A booster accepts a list for any parameter, so a list here always holds choices.
    return {
        key: Categorical([validate_value(key, choice) for choice in value])
        if isinstance(value, list) and value
        else parse_domain(validate_value, key, value)
        for key, value in section.items()
    }
