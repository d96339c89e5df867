"""The stored form of column encoders in sampler.json. Type tags and keys are part of the file format."""

from collections.abc import Mapping
from typing import Any

from rayimb.preprocessing.column_encoders import (
    CategoryEncoder,
    FeatureEncoder,
    FloatEncoder,
    IntegerEncoder,
    PooledCategoryEncoder,
)
from rayimb.preprocessing.json_serialization import decode_json_value, encode_json_value
from rayimb.preprocessing.placeholder_columns import PlaceholderColumn

type CodecColumn = FeatureEncoder | PlaceholderColumn

_CLASS_BY_TAG: dict[str, type[CodecColumn]] = {
    "category": CategoryEncoder,
    "pooled": PooledCategoryEncoder,
    "real": FloatEncoder,
    "whole": IntegerEncoder,
    "filler": PlaceholderColumn,
}
_TAG_BY_CLASS = {column_class: tag for tag, column_class in _CLASS_BY_TAG.items()}

# For every type tag, the attribute name of every stored key.
_ATTRIBUTE_BY_KEY = {
    "category": {"name": "name", "dtype": "dtype", "values": "values"},
    "pooled": {"name": "name", "dtype": "dtype", "values": "values"},
    "real": {
        "name": "name",
        "dtype": "dtype",
        "low": "min_value",
        "high": "max_value",
        "decimals": "decimals",
        "values": "values",
    },
    "whole": {
        "name": "name",
        "dtype": "dtype",
        "low": "min_value",
        "high": "max_value",
        "values": "values",
        "origin": "origin",
        "step": "step",
        "local": "uses_local_time",
    },
    "filler": {"name": "name", "dtype": "dtype", "value": "value", "fresh": "generates_ids"},
}


def serialize_column(column: CodecColumn) -> dict[str, Any]:
    """Return the JSON document that stores `column`."""
    tag = _TAG_BY_CLASS[type(column)]
    document = {"type": tag}
    for key, attribute in _ATTRIBUTE_BY_KEY[tag].items():
        document[key] = encode_json_value(getattr(column, attribute))
    return document


def deserialize_column(document: Mapping[str, Any]) -> CodecColumn:
    """Return the column stored in `document`. An unknown type tag or key raises `KeyError`."""
    tag = document["type"]
    arguments = {
        _ATTRIBUTE_BY_KEY[tag][key]: decode_json_value(value)
        for key, value in document.items()
        if key != "type"
    }
    return _CLASS_BY_TAG[tag](**arguments)
