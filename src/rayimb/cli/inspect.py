"""`rayimb inspect`: print the column kinds, the class counts, the leakage checks, the rules and the notes."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from rayimb.cli.options import add_json_option, add_read_options, print_json
from rayimb.errors import format_option
from rayimb.text import escape_control_characters, format_count

if TYPE_CHECKING:
    import pandas as pd
    from rich.table import Table

    from rayimb.config.split_rule import TargetLeak
    from rayimb.dataset import Dataset
    from rayimb.leakage import RowDependence

_MAX_EXAMPLE_COUNT = 4
_MAX_EXAMPLE_LENGTH = 20


@click.command("inspect")
@click.argument("data")
@add_read_options
@add_json_option
def inspect_command(data: str, as_json: bool, **flags: Any) -> None:
    """Show how a table is read: its columns, classes, inferred settings, split and rules.

    DATA is a CSV, TSV, xlsx, ARFF, Parquet, Feather, JSON Lines, Stata, SPSS or SAS file, a directory or URI
    of Parquet or CSV files, openml:NAME_OR_ID, or demo:digits.
    """
    from rayimb.config.base import drop_none_values
    from rayimb.config.read_options import ReadOptions
    from rayimb.dataset_loading import load_dataset
    from rayimb.io.partitions import find_large_source
    from rayimb.leakage import apply_split_rule, detect_row_dependence, find_target_leaks

    options = ReadOptions.parse_values(**drop_none_values(flags))
    if large_source := find_large_source(data, options):
        from rayimb.large_tables.loading import load_large_dataset

        dataset = load_large_dataset(large_source, options)
    else:
        dataset = load_dataset(data, options)
    dataset.validate_target()
    dependence = detect_row_dependence(dataset, options)
    rules = _list_rules(dataset, dependence)
    dataset = apply_split_rule(dataset, dependence.rule)
    leaks = find_target_leaks(dataset)
    if as_json:
        print_json(
            dataset.build_inspection_document() | _describe_leakage(dependence, leaks) | {"rules": rules}
        )
    else:
        _print_summary(dataset, _format_leakage(dataset, options.random_split, dependence, leaks), rules)


def _list_rules(dataset: Dataset, dependence: RowDependence) -> list[dict[str, Any]]:
    """Return the rules that `balance` would keep, as entries of the JSON document. Their keys are public."""
    import numpy as np

    from rayimb.preprocessing.rules.inspection import list_table_rules, validate_constraints

    X = dataset.X.drop(columns=list(dependence.rule.group_columns), errors="ignore")
    y = np.zeros(len(X), dtype=np.int64) if dataset.target is None else dataset.y
    validate_constraints(dataset.constraints, X, dataset.kinds)
    return list_table_rules(X, y, dataset.kinds, dataset.constraints)


def _describe_leakage(dependence: RowDependence, leaks: Sequence[TargetLeak]) -> dict[str, Any]:
    """Return the leakage checks as entries of the JSON document. Their keys are public."""
    from rayimb.config.split_rule import describe_split_rule

    rule = dependence.rule
    entities = [{"column": name, "prefix_pattern": None} for name in rule.group_columns]
    if rule.prefix_column is not None:
        entities.append({"column": rule.prefix_column, "prefix_pattern": rule.prefix_pattern})
    return {
        "duplicates": {
            "rows": dependence.duplicates.row_count,
            "estimated": dependence.duplicates.is_estimate,
            "grouped": rule.groups_duplicates,
        },
        "entities": entities,
        "time_column": rule.time_column,
        "target_leaks": [{"column": leak.column, "balanced_accuracy": leak.score} for leak in leaks],
        "split": None if dependence.ambiguity else describe_split_rule(rule),
        "split_ambiguity": dependence.ambiguity,
    }


def _format_leakage(
    dataset: Dataset, is_random_split: bool, dependence: RowDependence, leaks: Sequence[TargetLeak]
) -> dict[str, str]:
    """Return the result of every leakage check by its title."""
    from rayimb.config.split_rule import describe_split_rule

    rule = dependence.rule
    absent_text = f"not checked ({format_option('random_split')})" if is_random_split else "none detected"
    entities = [repr(name) for name in rule.group_columns]
    if rule.prefix_column is not None:
        entities.append(f"the prefix of {rule.prefix_column!r}")
    time_text = absent_text if rule.time_column is None else repr(rule.time_column)
    leak_texts = [f"{leak.column!r} (balanced accuracy {leak.score:.3f} alone)" for leak in leaks]
    split_text = describe_split_rule(rule)
    if dataset.target is None:
        leak_texts = [f"not checked without {format_option('target')}"]
        split_text += f", unless the labels in {format_option('target')} depend on each other"
    return {
        "Duplicates": _format_duplicates(dependence),
        "Entities": ", ".join(entities) or absent_text,
        "Time order": "ambiguous" if dependence.ambiguity else time_text,
        "Likely target leaks": ", ".join(leak_texts) or "none detected",
        "Split": f"undecided. {dependence.ambiguity}" if dependence.ambiguity else split_text,
    }


def _format_duplicates(dependence: RowDependence) -> str:
    duplicates = dependence.duplicates
    if duplicates.row_count == 0:
        return "none in a sample" if duplicates.is_estimate else "none"
    count_text = format_count(duplicates.row_count, "row")
    if duplicates.is_estimate:
        count_text = f"about {count_text}"
    if dependence.rule.groups_duplicates:
        return f"{count_text}, grouped as copies"
    if duplicates.are_copies:
        return f"{count_text}, likely copies, not grouped ({format_option('random_split')})"
    return f"{count_text}, not grouped (equal by chance, or too few to change a score)"


def _print_summary(
    dataset: Dataset, leakage_results: dict[str, str], rules: Sequence[dict[str, Any]]
) -> None:
    from rich.console import Console

    summary = dataset.compute_summary()
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(f"{summary.row_count:,} rows, {len(summary.columns):,} columns\n", style="bold")
    column_rows = [
        (column.name, column.kind, f"{column.missing_count:,}", _summarize_values(dataset.frame[column.name]))
        for column in summary.columns
    ]
    console.print(
        _build_table(("Column", "Kind", "Missing", "Values"), column_rows, right_aligned=("Missing",))
    )
    if summary.target is None:
        console.print(
            f"\nSet {format_option('target')} to the column of class labels to see the class counts."
        )
    elif summary.class_counts:
        labeled_row_count = summary.row_count - summary.unlabeled_row_count
        class_rows = [
            (label, f"{count:,}", f"{count / labeled_row_count:.2%}")
            for label, count in summary.class_counts.items()
        ]
        console.print()
        console.print(
            _build_table(("Class", "Rows", "Percent"), class_rows, right_aligned=("Rows", "Percent"))
        )
        console.print(f"\nImbalance ratio: {summary.imbalance_ratio:,.2f} (majority class to minority class)")
    console.print("\nLeakage checks", style="bold")
    for title, result in leakage_results.items():
        console.print(f"{title}: {escape_control_characters(result)}", soft_wrap=True)
    if rules:
        console.print("\nRules that synthetic rows keep", style="bold")
    for rule in rules:
        share = rule["violation_share"]
        suffix = f" (broken by {100 * share:.2g}% of the real rows)" if share else ""
        console.print(f"- {escape_control_characters(rule['rule'])}{suffix}", soft_wrap=True)
    if summary.notes:
        console.print("\nNotes", style="bold")
        for note in summary.notes:
            console.print(f"- {escape_control_characters(note)}", soft_wrap=True)


def _build_table(header: Sequence[str], rows: Iterable[Sequence[str]], right_aligned: Sequence[str]) -> Table:
    """Build a table of `rows` whose values are never interpreted as markup or terminal escape sequences."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, justify="right" if name in right_aligned else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape_control_characters(value)) for value in row))
    return table


def _summarize_values(column: pd.Series) -> str:
    """Format the range of a numeric or date `column`, or the first distinct values of any other."""
    from rayimb.schema.string_column import DictionaryEncodedColumn, format_value

    non_missing = column.dropna()
    if non_missing.empty:
        return ""
    if column.dtype.kind in "iufM":
        minimum, maximum = (
            f"{bound:.6g}" if column.dtype.kind == "f" else format_value(bound)
            for bound in (non_missing.min(), non_missing.max())
        )
        return minimum if minimum == maximum else f"{minimum} to {maximum}"
    distinct_values = DictionaryEncodedColumn.from_series(non_missing).dictionary
    examples = [_truncate_text(text) for text in distinct_values[:_MAX_EXAMPLE_COUNT].to_pylist()]
    if len(distinct_values) > _MAX_EXAMPLE_COUNT:
        examples.append(f"... ({len(distinct_values):,} distinct)")
    return ", ".join(examples)


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_EXAMPLE_LENGTH else f"{text[: _MAX_EXAMPLE_LENGTH - 3]}..."
