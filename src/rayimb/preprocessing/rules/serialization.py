"""The stored form of rules in sampler.json. Type tags and keys are part of the file format."""

from collections.abc import Mapping, Sequence
from typing import Any

from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.rules.base import Rule
from rayimb.preprocessing.rules.constraint import ConstraintRule
from rayimb.preprocessing.rules.constraint_parser import parse_constraint
from rayimb.preprocessing.rules.implication import ImplicationRule
from rayimb.preprocessing.rules.linear import LinearRule
from rayimb.preprocessing.rules.mapping import MappingRule
from rayimb.preprocessing.rules.one_hot import OneHotRule
from rayimb.preprocessing.rules.order import OrderRule
from rayimb.preprocessing.rules.single_column import IncrementRule, IntegerDateRule

_ENCODED = {"encoded": "is_encoded"}
# For each class, the attribute of each stored key. The type tag is the class's `kind`.
_ATTRIBUTES: dict[type[Rule], dict[str, str]] = {
    OneHotRule: {"optional": "is_optional", "frequencies": "frequencies", **_ENCODED},
    LinearRule: {
        "coefficients": "coefficients",
        "intercept": "intercept",
        "tolerance": "tolerance",
        **_ENCODED,
    },
    MappingRule: {"keys": "keys", "targets": "targets", **_ENCODED},
    ImplicationRule: {"states": "states", "equivalence": "is_equivalence", "replacements": "replacements"},
    IncrementRule: {"step": "step", "tolerance": "tolerance"},
    IntegerDateRule: {"sentinels": "sentinels", **_ENCODED},
    OrderRule: {"scale": "scale", "offset": "offset", "strict": "is_strict", "gaps": "gaps", **_ENCODED},
    ConstraintRule: {"text": "text"},
}
_CLASSES = {rule_class.kind: rule_class for rule_class in _ATTRIBUTES}


def serialize_rule(rule: Rule) -> dict[str, Any]:
    """Return the JSON document that stores `rule`."""
    fields = {key: getattr(rule, name) for key, name in _ATTRIBUTES[type(rule)].items()}
    return {"type": rule.kind, "columns": list(rule.columns), **fields}


def deserialize_rule(document: Mapping[str, Any], encoders: Sequence[FeatureEncoder]) -> Rule:
    """Return the rule stored in `document`. An unknown type tag or a missing key raises `KeyError`."""
    rule_class = _CLASSES[document["type"]]
    if rule_class is ConstraintRule:
        return parse_constraint(document["text"], encoders)
    return rule_class(
        document["columns"], **{name: document[key] for key, name in _ATTRIBUTES[rule_class].items()}
    )
