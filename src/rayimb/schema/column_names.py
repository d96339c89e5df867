"""Normalization and deduplication of column names, and look-up of the names in options."""

import re
from collections.abc import Iterable, Sequence

from rayimb.errors import InputError, format_option, format_suggestion
from rayimb.schema.string_column import normalize_for_matching


def normalize_column_names(header: Iterable[object]) -> tuple[list[str], list[str]]:
    """Return a unique, trimmed name for every entry of `header`, and a note for every renamed duplicate."""
    trimmed_names = [re.sub(r"\s*[\r\n]\s*", " ", str(entry).strip()) for entry in header]
    unique_names: dict[str, None] = {}  # An ordered set.
    notes = []
    for column_number, name in enumerate(trimmed_names, start=1):
        unique_name = name
        if not name or name in unique_names:
            unique_name = make_unique_name(name or f"column_{column_number}", {*trimmed_names, *unique_names})
            if name:
                notes.append(
                    f"Column {column_number} duplicates the name {name!r}: renamed to {unique_name!r}."
                )
        unique_names[unique_name] = None
    return list(unique_names), notes


def make_unique_name(name: str, existing_names: Iterable[str]) -> str:
    """Return the first of `name`, `name`_2, `name`_3, ... that is not in `existing_names`, ignoring case."""
    folded_names = {existing_name.casefold() for existing_name in existing_names}
    candidate = name
    suffix_number = 1
    while candidate.casefold() in folded_names:
        suffix_number += 1
        candidate = f"{name}_{suffix_number}"
    return candidate


def resolve_name(
    name: str, valid_names: Sequence[str], option_name: str, *, noun: str = "column", hint: str = ""
) -> str:
    """Return the entry of `valid_names` that matches `name`, ignoring case and repeated whitespace.

    Without exactly one match, raise an `InputError` that names `noun` and the option `option_name`,
    and ends with `hint`.
    """
    if name in valid_names:
        return name
    key = normalize_for_matching(name)
    matching_names = [valid_name for valid_name in valid_names if normalize_for_matching(valid_name) == key]
    if len(matching_names) == 1:
        return matching_names[0]
    suggestion = format_suggestion(name, matching_names or valid_names)
    message = f"There is no {noun} {name!r} for {format_option(option_name)}. {suggestion} {hint}"
    raise InputError(message.rstrip())
