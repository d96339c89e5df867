"""Apply a splitter to rows, so that every fold can be trained on and scored."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from rayimb.config.limits import check_limit
from rayimb.config.settings import Settings
from rayimb.config.split_rule import describe_split_rule
from rayimb.errors import InputError, format_exception_message, format_option
from rayimb.schema.class_labels import find_minority_class
from rayimb.seeding import derive_seed
from rayimb.splitters.base import IndexPair, SplitInput, Splitter, validate_index_pairs
from rayimb.splitters.fixed_test import FixedTestSplitter
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.splitters.temporal import TemporalSplitter
from rayimb.study.run_data import RunData
from rayimb.text import format_count

# The largest fraction of the training rows that is removed because it overlaps the setting `test_data`.
_MAX_PURGED_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class SplitRequest:
    """The rows to split, `repeat_count` times. Messages refer to the fold count as `fold_option`."""

    row_indices: np.ndarray
    splitter: Splitter
    seed: int
    repeat_count: int
    fold_option: str


@dataclass(frozen=True, eq=False)
class RepeatedSplits:
    """The index pairs of each repeat, as indices into the dataset, and the `splitter` that produced them."""

    splitter: Splitter
    repeats: list[list[IndexPair]]
    notes: list[str]


def generate_splits(data: RunData, settings: Settings, request: SplitRequest) -> RepeatedSplits:
    """Split the rows of `request`, with fewer folds or repeats if the requested ones would be invalid."""
    rows = data.create_split_input(request.row_indices)
    _validate_sizes(data, rows, request)
    notes = []
    if rows.timestamps is not None and request.repeat_count > 1:
        notes.append("Splits by time are not random, so they are not repeated.")
        request = replace(request, repeat_count=1)
    splitter = request.splitter
    if isinstance(splitter, FixedTestSplitter):
        train, test = _purge_overlap(data, rows, splitter.split(rows, request.seed)[0])
        if purged_count := len(rows.y) - len(train) - len(test):
            notes.append(f"Training rows that overlap the test data are not used: {purged_count:,}.")
        repeats = [[(train, test)]]
    elif isinstance(splitter, StratifiedSplitter | TemporalSplitter) and data.split_rule and not settings.cv:
        splitter, repeats = _find_covering_folds(rows, settings, request, splitter)
        if splitter != request.splitter:
            notes.append(
                f"{format_option(request.fold_option)} is reduced to {len(repeats[0])}, so that every test "
                "fold has rows of the minority class."
            )
    else:
        repeats = _split_repeatedly(rows, settings, request)
    indices = request.row_indices
    return RepeatedSplits(
        splitter, [[(indices[train], indices[test]) for train, test in pairs] for pairs in repeats], notes
    )


def compute_splits_fingerprint(pairs: Iterable[IndexPair]) -> str:
    """Return a SHA-256 of the train and test indices in `pairs`."""
    digest = hashlib.sha256()
    for pair in pairs:
        for indices in pair:
            digest.update(np.concatenate([[len(indices)], indices]).astype(np.int64).tobytes())
    return digest.hexdigest()


def format_rule_hint(data: RunData) -> str:
    """Return a sentence on how to override a detected split rule, or "" if nothing was detected."""
    if data.split_rule is None or not data.has_detected_rule:
        return ""
    return (
        f" The rows are split {describe_split_rule(data.split_rule)}; "
        f"use {format_option('random_split', True)} if they are independent."
    )


@contextmanager
def wrap_split_errors(splitter: Splitter, row_count: int) -> Iterator[None]:
    """Convert any exception that `splitter` raises inside the block into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot split {row_count:,} rows into {splitter.traits.description}. "
            f"{format_exception_message(error)}"
        ) from error


def _split_repeatedly(rows: SplitInput, settings: Settings, request: SplitRequest) -> list[list[IndexPair]]:
    repeats = []
    fingerprints = set()
    for repeat in range(request.repeat_count):
        with wrap_split_errors(request.splitter, len(rows.y)):
            pairs = validate_index_pairs(
                request.splitter.split(rows, derive_seed(request.seed, repeat)), rows
            )
        fold_count = len(pairs) * request.repeat_count * max(len(settings.ratios), 1)
        check_limit("folds", fold_count, f"Reduce {format_option('folds')} or {format_option('repeats')}.")
        fingerprints.add(compute_splits_fingerprint(pairs))
        if settings.cv and len(fingerprints) <= repeat:
            raise InputError(
                f"{format_option('cv')} returns the same splits in every repeat, which would overstate "
                f"significance. Omit {format_option('repeats')}, or use a shuffling splitter without a seed."
            )
        repeats.append(pairs)
    return repeats


def _find_covering_folds(
    rows: SplitInput,
    settings: Settings,
    request: SplitRequest,
    splitter: StratifiedSplitter | TemporalSplitter,
) -> tuple[Splitter, list[list[IndexPair]]]:
    """Return the most folds, up to those of `splitter`, whose test sets all have the minority class."""
    is_minority = rows.y == find_minority_class(np.bincount(rows.y))
    unit_count = is_minority.sum() if rows.groups is None else len(np.unique(rows.groups[is_minority]))
    for fold_count in range(max(min(splitter.fold_count, int(unit_count)), 2), 1, -1):
        candidate = replace(splitter, fold_count=fold_count)
        repeats = _split_repeatedly(rows, settings, replace(request, splitter=candidate))
        test_masks = (is_minority[test] for pairs in repeats for _, test in pairs)
        if all(mask.any() and not mask.all() for mask in test_masks):
            break
    return candidate, repeats


def _purge_overlap(data: RunData, rows: SplitInput, pair: IndexPair) -> IndexPair:
    """Remove the training rows that share a group with a test row or do not precede all test rows."""
    train, test = pair
    overlaps = np.zeros(len(train), dtype=bool)
    if rows.groups is not None:
        overlaps |= np.isin(rows.groups[train], rows.groups[test])
    if rows.timestamps is not None:
        overlaps |= rows.timestamps[train] >= rows.timestamps[test].min()
    if overlaps.mean() > _MAX_PURGED_FRACTION:
        assert data.split_rule is not None
        raise InputError(
            f"{overlaps.mean():.0%} of the training rows overlap {format_option('test_data')} when rows are "
            f"split {describe_split_rule(data.split_rule)}, which is data leakage. Use other test rows, or "
            f"{format_option('random_split', True)} without {format_option('group')} and "
            f"{format_option('time_column')} if the rows are independent."
        )
    return train[~overlaps], test


def _validate_sizes(data: RunData, rows: SplitInput, request: SplitRequest) -> None:
    """Reject a fold count that the whole table cannot support, and suggest one that `rows` can."""
    splitter = request.splitter
    table_counts = np.bincount(data.main_dataset.y)
    minority_class = find_minority_class(table_counts)
    minority_count = int((rows.y == minority_class).sum())
    if table_counts[minority_class] < splitter.min_class_rows:
        noun = "row" if len(rows.y) == len(data.dataset.y) else "training row"
        subject = f"Class {data.dataset.labels[minority_class]!r} has {format_count(minority_count, noun)}"
        size = minority_count
    elif rows.groups is not None and len(np.unique(rows.groups)) < splitter.min_class_rows:
        size = len(np.unique(rows.groups))
        subject = f"The rows to split are in {format_count(size, 'group')}"
    else:
        return
    can_reduce_folds = size > 1 and isinstance(splitter, StratifiedSplitter | TemporalSplitter)
    hint = f"Use {format_option(request.fold_option, size)} or add rows." if can_reduce_folds else "Add rows."
    raise InputError(f"{subject}, too few for {splitter.traits.description}. {hint}{format_rule_hint(data)}")
