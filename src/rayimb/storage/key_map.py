"""Conversion between dataclasses and JSON objects whose keys are written out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

type JsonObject = dict[str, Any]


@dataclass(frozen=True)
class KeyMap[T]:
    """Maps stored keys to the fields of `record_class`, so that renaming a field cannot change a file."""

    record_class: Callable[..., T]
    fields_by_key: Mapping[str, str]

    def encode(self, record: T) -> JsonObject:
        """Return the mapped fields of `record` under their stored keys."""
        return {key: getattr(record, name) for key, name in self.fields_by_key.items()}

    def decode(self, document: Mapping[str, Any], **nested_fields: Any) -> T:
        """Build a record from `document` and `nested_fields`. A field without a key keeps its default."""
        values = {name: document[key] for key, name in self.fields_by_key.items() if key in document}
        return self.record_class(**values | nested_fields)
