"""Selection of the split rule from the options and the dependence between the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rayimb.config.read_options import ReadOptions
from rayimb.config.split_rule import SplitRule
from rayimb.dataset import Dataset
from rayimb.errors import InputError, format_option
from rayimb.leakage.duplicates import Duplicates, find_duplicates
from rayimb.leakage.entities import Entity, find_entity
from rayimb.leakage.sampling import RowSample
from rayimb.leakage.time_order import TimeOrder, find_time_orders, have_compatible_order, reinterpret_as_time
from rayimb.schema.column_kinds import ColumnKind
from rayimb.schema.column_names import resolve_name

_EXCLUDED_KINDS = ("target", "group", "time", "weight", "marker", "constant", "empty")
_MIN_ROW_COUNT = 10
# Below this intraclass correlation, the time split already removes nearly all of the leakage.
_MIN_LABEL_CORRELATION_WITH_TIME = 0.2


@dataclass(frozen=True)
class RowDependence:
    """The results of the checks on a dataset, and the split rule that follows from them.

    Attributes
    ----------
    rule : SplitRule
        It lacks the time column if there is an `ambiguity`.
    duplicates : Duplicates
        Counted even if the option `random_split` prevents their grouping.
    ambiguity : str or None
        Why no rule can be chosen, and the options that resolve it.
    """

    rule: SplitRule
    duplicates: Duplicates
    ambiguity: str | None = None


def detect_split_rule(dataset: Dataset, options: ReadOptions) -> SplitRule:
    """Return the rule that keeps the dependent rows of `dataset` on one side of every split.

    Raise an `InputError` if the time order is ambiguous.
    """
    if options.random_split:
        return _get_configured_rule(dataset)
    dependence = detect_row_dependence(dataset, options)
    if dependence.ambiguity is not None:
        raise InputError(dependence.ambiguity)
    return dependence.rule


def detect_row_dependence(dataset: Dataset, options: ReadOptions) -> RowDependence:
    """Check `dataset` for duplicates, entities and a time order, as far as `options` leave them open."""
    rule = _get_configured_rule(dataset)
    rows = RowSample.from_dataset(dataset)
    duplicates = find_duplicates(rows) if len(rows) else Duplicates()
    if options.random_split or len(rows) < _MIN_ROW_COUNT:
        return RowDependence(rule, duplicates)
    copy_key_names = duplicates.key_names if duplicates.are_copies else ()
    names = _list_candidate_columns(dataset, options)
    entity = None if dataset.group is not None else find_entity(rows, names, copy_key_names)
    time_column = None
    ambiguity = None
    if dataset.time_column is None:
        tied_order = None if entity is None else reinterpret_as_time(rows, entity, copy_key_names)
        if tied_order is not None:
            entity = find_entity(rows, [name for name in names if name != tied_order.column], copy_key_names)
        known_entity = entity if dataset.group is None else Entity(dataset.group)
        time_names = [name for name in names if entity is None or name != entity.column]
        time_orders = find_time_orders(rows, time_names, known_entity, copy_key_names)
        if tied_order is not None and not time_orders:
            time_orders = [tied_order]
        time_column, ambiguity = _select_time_column(rows, time_orders, dataset.kinds)
    has_time = time_column is not None or dataset.time_column is not None
    if duplicates.are_copies:
        reason = "Copies of a row stay on one side of every split: too many rows are equal for chance."
        rule = replace(rule, groups_duplicates=True, reasons=(reason,))
    if entity is not None and (not has_time or entity.label_correlation >= _MIN_LABEL_CORRELATION_WITH_TIME):
        rule = _add_entity(rule, entity)
    if time_column is not None:
        reason = (
            f"Every split trains on earlier and tests on later values of {time_column!r}: "
            "the rows depend on each other over time."
        )
        rule = replace(rule, time_column=time_column, reasons=(*rule.reasons, reason))
    return RowDependence(rule, duplicates, ambiguity)


def apply_split_rule(dataset: Dataset, rule: SplitRule) -> Dataset:
    """Return `dataset` without the columns of `rule` among its features, and with the reasons as notes."""
    kinds: dict[str, ColumnKind] = {**dataset.kinds, **rule.column_kinds}
    notes = [reason for reason in rule.reasons if reason not in dataset.notes]
    if kinds == dataset.kinds and not notes:
        return dataset
    return replace(dataset, kinds=kinds, notes=[*dataset.notes, *notes])


def _get_configured_rule(dataset: Dataset) -> SplitRule:
    group_columns = () if dataset.group is None else (dataset.group,)
    return SplitRule(group_columns=group_columns, time_column=dataset.time_column)


def _list_candidate_columns(dataset: Dataset, options: ReadOptions) -> list[str]:
    """Return the columns of `dataset` that have no role and that `options` do not declare as features."""
    names = list(dataset.kinds)
    declared_names = {resolve_name(name, names, "categorical") for name in options.categorical}
    declared_names |= {resolve_name(name, names, "numeric") for name in options.numeric}
    return [
        name for name in names if dataset.kinds[name] not in _EXCLUDED_KINDS and name not in declared_names
    ]


def _add_entity(rule: SplitRule, entity: Entity) -> SplitRule:
    key = repr(entity.column) if entity.prefix_pattern is None else f"prefix of {entity.column!r}"
    evidence = "labels" if entity.label_correlation else "features"
    reason = (
        f"Rows with an equal {key} stay on one side of every split: "
        f"it repeats like the id of an entity, whose rows have similar {evidence}."
    )
    rule = replace(rule, reasons=(*rule.reasons, reason))
    if entity.prefix_pattern is None:
        return replace(rule, group_columns=(entity.column,))
    return replace(rule, prefix_column=entity.column, prefix_pattern=entity.prefix_pattern)


def _select_time_column(
    rows: RowSample, orders: Sequence[TimeOrder], kinds: dict[str, ColumnKind]
) -> tuple[str | None, str | None]:
    """Return the time column among `orders`, strongest first, or else a description of the ambiguity."""
    # Dropping a column resolves an ambiguity that involves it.
    retained_orders = [order for order in orders if kinds[order.column] != "dropped"]
    orders = retained_orders or [order for order in orders if order.missing_count == 0][:1]
    if not orders:
        return None, None
    best = orders[0]
    random_split_option = format_option("random_split", True)
    compatible_orders = [best]
    for order in orders[1:]:
        if have_compatible_order(rows, best.column, order.column):
            compatible_orders.append(order)
        elif order.z_score >= best.z_score / 2:
            return None, (
                f"The rows depend on each other over both {best.column!r} and {order.column!r}, which order "
                f"them differently. Choose one with {format_option('time_column', best.column)} or "
                f"{format_option('time_column', order.column)}, or set {random_split_option} if the rows are "
                "independent."
            )
    for order in compatible_orders:
        if order.missing_count == 0:
            return order.column, None
    return None, (
        f"The rows depend on each other over {best.column!r}, but that column has missing values "
        f"(rows: {best.missing_count:,}). Add the values or remove those rows, set "
        f"{format_option('time_column')} to another column, or set {random_split_option} if the rows are "
        "independent."
    )
