"""Loading of any source as a parsed DataFrame with column kinds."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option
from rayimb.io.raw_table import RawTable
from rayimb.io.source_format import SourceFormat
from rayimb.io.sources import read_source
from rayimb.schema.column_kinds import CATEGORICAL_KINDS, ColumnKind, infer_column_kinds
from rayimb.schema.column_names import normalize_column_names, resolve_name
from rayimb.schema.frame_conversion import SourceColumn, parse_columns
from rayimb.schema.identifiers import classify_categories, count_values
from rayimb.schema.label_normalization import normalize_labels
from rayimb.schema.synthetic_marker import SyntheticRows, find_synthetic_rows, read_markers

_MAX_LISTED_COLUMNS = 10
_CONFIDENTIAL_KINDS = ("identifier", "text", "pooled", "group", "dropped")


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """A parsed `frame`, the `kinds` of its columns, notes for the user, and the format of its source.

    `source_row_indices` has the position in the source of every row, or is None if no row was left out.
    """

    frame: pd.DataFrame
    kinds: dict[str, ColumnKind]
    notes: list[str]
    source_format: SourceFormat
    time_column: str | None = None
    source_row_indices: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class SourceColumns:
    """The unparsed `columns` of a source by unique name. `raw_table` is None for a typed source.

    `labels` are the source's own column names, of any type, and `header` has them as strings.
    """

    columns: dict[str, SourceColumn]
    header: list[str]
    notes: list[str]
    raw_table: RawTable | None
    labels: list[Any]

    @property
    def separator(self) -> str | None:
        return self.raw_table.separator if self.raw_table else None


def load_table(
    source: Any, options: ReadOptions, stored_kinds: Mapping[str, ColumnKind] | None = None
) -> ParsedTable:
    """Read the real rows of `source`, parse its columns and infer their kinds, as `options` specifies.

    `stored_kinds` replaces the inference of kinds and the detection of synthetic rows.
    """
    source_columns = read_source_columns(source, options)
    columns = source_columns.columns
    raw_table = source_columns.raw_table
    separator = source_columns.separator
    notes = source_columns.notes
    names = list(columns)
    roles = _resolve_roles(names, options)
    named_kinds = _resolve_named_kinds(names, options)
    time_column = _resolve_time_column(names, roles, options)

    if stored_kinds is None:
        synthetic_rows = detect_synthetic_rows(
            columns, roles, options, separator, excluded_names={*named_kinds, time_column}
        )
    else:
        synthetic_rows = read_markers(columns, stored_kinds)
    source_row_indices = None
    if synthetic_rows is not None:
        roles |= dict.fromkeys(synthetic_rows.marker_names, "marker")
        if synthetic_rows.mask.any():
            columns, source_row_indices = select_real_rows(columns, synthetic_rows)
            notes.append(synthetic_rows.format_note())

    requested_kinds = {name: kind for name, kind in named_kinds.items() if roles.get(name) != "dropped"}
    nominal_names = [names[index] for index in raw_table.nominal_indices] if raw_table else []
    for name in nominal_names:
        if name not in roles:
            requested_kinds.setdefault(name, "categorical")
    # The time column is parsed like a feature even if it is dropped, so that ambiguous dates raise.
    parsed_roles = {name: role for name, role in roles.items() if name != time_column and role != "weight"}
    label_names = {name for name, kind in (stored_kinds or {}).items() if kind in CATEGORICAL_KINDS}
    parsed_columns = parse_columns(
        columns, parsed_roles | requested_kinds, options, separator, label_names=label_names
    )
    for name, parsed in parsed_columns.items():
        if roles.get(name) == "target" and name not in requested_kinds:
            labels, label_notes = normalize_labels(name, parsed.values)
            parsed_columns[name] = replace(parsed, values=labels, notes=tuple(label_notes))
    frame = pd.DataFrame({name: parsed.values for name, parsed in parsed_columns.items()}, copy=False)

    has_unnamed_first_column = not options.no_header and _is_unnamed(source_columns.header[0])
    kinds = _infer_kinds(frame, roles, requested_kinds, has_unnamed_first_column)
    # An ARFF file declares its strings as nominal whether or not they are identifiers.
    for name in nominal_names:
        if kinds[name] == "categorical" and name not in named_kinds and frame[name].dtype.kind == "O":
            kinds[name] = classify_categories(count_values(frame[name]))
    for name, kind in (stored_kinds or {}).items():
        if name in kinds and name not in roles and _is_applicable_kind(kind, frame[name]):
            kinds[name] = kind
    for name, parsed in parsed_columns.items():
        # These notes quote values, and runs store them.
        if kinds[name] not in _CONFIDENTIAL_KINDS:
            notes.extend(parsed.notes)
    source_format = SourceFormat.from_columns(
        raw_table, columns, parsed_columns, options.encoding, source_columns.labels
    )
    if options.no_header:
        source_format = replace(source_format, header=None)
    if source_format.decimal == "," and not options.decimal:
        notes.append("The decimal mark is a comma.")
    notes.extend(_describe_excluded_columns(kinds))
    return ParsedTable(frame, kinds, notes, source_format, time_column, source_row_indices)


def read_source_columns(source: Any, options: ReadOptions) -> SourceColumns:
    """Read the columns of `source` without parsing them."""
    source_table = read_source(source, options)
    raw_table = source_table if isinstance(source_table, RawTable) else None
    if raw_table is None:
        labels, columns = _extract_columns(source_table)
        header = list(map(str, labels))
    else:
        labels = header = raw_table.header
        columns = list(raw_table.columns)
    names, notes = normalize_column_names(header)
    if raw_table is not None:
        notes = raw_table.notes + notes
    return SourceColumns(dict(zip(names, columns, strict=True)), header, notes, raw_table, labels)


def detect_synthetic_rows(
    columns: dict[str, SourceColumn],
    roles: Mapping[str, ColumnKind],
    options: ReadOptions,
    separator: str | None,
    *,
    excluded_names: Iterable[str | None],
) -> SyntheticRows | None:
    """Find the rows that `balance` marked. Only a dropped column among `roles` can be a marker."""
    target = next((name for name, role in roles.items() if role == "target"), None)
    dropped_names = {name for name, role in roles.items() if role == "dropped"}

    def encode_labels() -> np.ndarray | None:
        if target is None:
            return None
        labels = parse_columns({target: columns[target]}, {target: "target"}, options, separator)[
            target
        ].values
        # Ambiguous label variants are reported when the target itself is parsed.
        with suppress(InputError):
            labels, _ = normalize_labels(target, labels)
        return pd.factorize(labels)[0]

    def describe_fix(name: str) -> str:
        return (
            f"Use {format_option('drop', name)} if it is the marker, which leaves out the marked rows, "
            f"or {format_option('categorical', name)} if it is a feature."
        )

    return find_synthetic_rows(
        columns,
        encode_labels,
        describe_fix=describe_fix,
        excluded_names={*excluded_names, *(roles.keys() - dropped_names)},
        presumed_names=dropped_names,
    )


def select_real_rows(
    columns: dict[str, SourceColumn], synthetic_rows: SyntheticRows
) -> tuple[dict[str, SourceColumn], np.ndarray]:
    """Return `columns` without `synthetic_rows`, and the indices of the remaining rows."""
    row_indices = np.flatnonzero(~synthetic_rows.mask)
    if not len(row_indices):
        raise InputError(
            f"Column {synthetic_rows.marker_names[-1]!r} marks every row as synthetic. Use real rows."
        )
    real_columns: dict[str, SourceColumn] = {
        name: column.take(row_indices).reset_index(drop=True)
        if isinstance(column, pd.Series)
        else column.select_rows(row_indices)
        for name, column in columns.items()
    }
    return real_columns, row_indices


def _is_applicable_kind(kind: ColumnKind, column: pd.Series) -> bool:
    """Return whether `column` can have the stored `kind`, which is not so if the data has changed."""
    if kind == "numeric":
        return column.dtype.kind in "biuf"
    if kind == "datetime":
        return column.dtype.kind == "M"
    return kind not in ("target", "group", "weight", "marker")


def _extract_columns(frame: pd.DataFrame) -> tuple[list[Any], list[SourceColumn]]:
    """Return the labels and the columns of `frame`. Named index levels count as columns."""
    if frame.empty:
        raise InputError(
            f"The table has {len(frame):,} rows and {frame.shape[1]:,} columns. Pass a non-empty table."
        )
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    frame = frame.reset_index(drop=True)
    return list(frame.columns), [column for _, column in frame.items()]


def _resolve_roles(names: list[str], options: ReadOptions) -> dict[str, ColumnKind]:
    """Map the target, group, weight and dropped columns in `options` to their kinds."""
    roles: dict[str, ColumnKind] = {}
    _assign_kind(roles, "target", "target", [options.target], names)
    _assign_kind(roles, "group", "group", [options.group], names)
    _assign_kind(roles, "weight", "weight_column", [options.weight_column], names)
    _assign_kind(roles, "dropped", "drop", options.drop, names)
    return roles


def _resolve_time_column(names: list[str], roles: dict[str, ColumnKind], options: ReadOptions) -> str | None:
    if options.time_column is None:
        return None
    name = resolve_name(options.time_column, names, "time_column")
    if roles.get(name) == "target":
        raise InputError(
            f"Column {name!r} cannot be both the target and the time column. "
            f"Set {format_option('time_column')} to a column of dates or numbers."
        )
    return name


def _resolve_named_kinds(names: list[str], options: ReadOptions) -> dict[str, ColumnKind]:
    """Map the categorical and numeric columns in `options` to their kinds."""
    requested_kinds: dict[str, ColumnKind] = {}
    _assign_kind(requested_kinds, "categorical", "categorical", options.categorical, names)
    _assign_kind(requested_kinds, "numeric", "numeric", options.numeric, names)
    return requested_kinds


def _assign_kind(
    kinds: dict[str, ColumnKind],
    kind: ColumnKind,
    option_name: str,
    requested_names: Iterable[str | None],
    valid_names: list[str],
) -> None:
    """Add the `requested_names` of the option `option_name` to `kinds` as `kind`. Raise on a conflict."""
    hint = (
        f"The table has one column: set its separator with {format_option('sep')}."
        if len(valid_names) == 1
        else ""
    )
    for requested_name in requested_names:
        if requested_name is None:
            continue
        name = resolve_name(requested_name, valid_names, option_name, hint=hint)
        assigned_kind = kinds.setdefault(name, kind)
        # The group column is never a feature, so dropping it is redundant but valid.
        if assigned_kind != kind and (assigned_kind, kind) != ("group", "dropped"):
            raise InputError(
                f"Column {name!r} cannot be both {assigned_kind} and {kind}. "
                f"Remove it from {format_option(option_name)}."
            )


def _is_unnamed(header_value: str) -> bool:
    """Return whether `header_value` is empty, or the name that pandas gives to an unnamed first column."""
    return re.fullmatch(r"(Unnamed: 0)?", header_value.strip()) is not None


def _infer_kinds(
    frame: pd.DataFrame,
    roles: dict[str, ColumnKind],
    requested_kinds: dict[str, ColumnKind],
    has_unnamed_first_column: bool,
) -> dict[str, ColumnKind]:
    """Return the kind of every column of `frame`, in column order."""
    features = pd.DataFrame({name: frame[name] for name in frame.columns if name not in roles}, copy=False)
    feature_kinds = infer_column_kinds(
        features,
        categorical=[name for name in features.columns if requested_kinds.get(name) == "categorical"],
        numeric=[name for name in features.columns if requested_kinds.get(name) == "numeric"],
    )
    kinds = {name: roles[name] if name in roles else feature_kinds[name] for name in frame.columns}
    # In a short or sampled table, only the missing name identifies a column of row numbers.
    first_name = frame.columns[0]
    if has_unnamed_first_column and first_name not in requested_kinds and kinds[first_name] == "numeric":
        first_column = frame[first_name]
        if first_column.dtype.kind == "i" and first_column.is_unique:
            kinds[first_name] = "identifier"
    return kinds


def _describe_excluded_columns(kinds: dict[str, ColumnKind]) -> list[str]:
    """Return one note for every inferred kind in `kinds` whose values are not all used."""
    categorical_option = format_option("categorical")
    either_option = f"{categorical_option} or {format_option('numeric')}"
    descriptions: dict[ColumnKind, str] = {
        "identifier": f"Identifiers, not used as features (override with {either_option})",
        "text": f"Free text, not used as features (override with {categorical_option})",
        "pooled": f"Identifying values are merged into one category (override with {categorical_option})",
        "constant": "Constant, passed through",
        "empty": "Empty, passed through",
    }
    notes = []
    for excluded_kind, description in descriptions.items():
        quoted_names = [repr(name) for name, kind in kinds.items() if kind == excluded_kind]
        if not quoted_names:
            continue
        omitted_count = len(quoted_names) - _MAX_LISTED_COLUMNS
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        notes.append(f"{description}: {', '.join(quoted_names[:_MAX_LISTED_COLUMNS])}{suffix}.")
    return notes
