"""The final splits and the search folds of a run, at each imbalance ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rayimb.config.settings import CompareSettings, Settings
from rayimb.errors import InputError, format_option
from rayimb.schema.class_labels import find_minority_class
from rayimb.seeding import derive_seed
from rayimb.splitters.base import IndexPair, Split, Splitter
from rayimb.splitters.subsampling import subsample_class
from rayimb.study.run_data import RunData
from rayimb.study.split_generation import SplitRequest, format_rule_hint, generate_splits
from rayimb.text import format_count


@dataclass(frozen=True, eq=False)
class SplitSet:
    """Validated `splits`, the `splitter` that produced them, and how they differ from the settings."""

    splitter: Splitter
    splits: Sequence[Split]
    notes: Sequence[str]
    is_subsampled: bool = False


def select_minority_class(data: RunData, positive_class: int) -> int:
    """Return the smallest class. `positive_class` wins a tie, so that the scored class is subsampled."""
    class_counts = np.bincount(data.main_dataset.y)
    if data.split_rule is not None and class_counts[positive_class] == class_counts.min():
        return positive_class
    return find_minority_class(class_counts)


def create_final_splits(
    data: RunData, settings: Settings, splitter: Splitter, minority_class: int
) -> SplitSet:
    """Return the splits of each repeat and ratio. The paper protocol adds the whole table as one split."""
    is_comparison = isinstance(settings, CompareSettings)
    request = SplitRequest(
        np.arange(len(data.dataset.y)),
        splitter,
        settings.seed,
        repeat_count=settings.repeats if is_comparison else 1,
        fold_option="outer_folds" if getattr(settings, "outer_folds", None) else "folds",
    )
    generated = generate_splits(data, settings, request)
    splits = [
        split
        for repeat, pairs in enumerate(generated.repeats)
        for ratio in settings.ratios or (None,)
        for split in _create_ratio_splits(data, settings, pairs, repeat, ratio, minority_class)
    ]
    _validate_splits(data, splits, "fold")
    return SplitSet(generated.splitter, splits, generated.notes)


def create_search_splits(data: RunData, settings: Settings, splitter: Splitter, outer: Split) -> SplitSet:
    """Return the folds that score trials, which contain only the training rows of the split `outer`."""
    request = SplitRequest(outer.train, splitter, outer.seed, settings.repeats, "folds")
    generated = generate_splits(data, settings, request)
    splits: list[Split] = []
    for repeat, pairs in enumerate(generated.repeats):
        for fold, (train, test) in enumerate(pairs):
            split = Split(
                train,
                test,
                seed=derive_seed(outer.seed, repeat, fold),
                ratio=outer.ratio,
                fold=len(splits),
                padding_row_count=round(outer.padding_row_count * len(train) / len(outer.train)),
            )
            splits.append(split)
    _validate_splits(data, splits, "search fold")
    return SplitSet(generated.splitter, splits, generated.notes)


def merge_outer_splits(splits: Sequence[Split], seed: int) -> Split:
    """Return the split that trains on all rows of `splits`, for the last search of a nested run."""
    first = splits[0]
    rows = np.unique(np.concatenate([indices for split in splits for indices in (split.train, split.test)]))
    return replace(
        first,
        train=rows,
        test=rows[:0],
        seed=derive_seed(seed, 0, 1, len(splits)),
        fold=len(splits),
        padding_row_count=round(first.padding_row_count * len(rows) / len(first.train)),
    )


def _create_ratio_splits(
    data: RunData,
    settings: Settings,
    pairs: list[IndexPair],
    repeat: int,
    ratio: float | None,
    minority_class: int,
) -> Iterator[Split]:
    """Yield the splits of one repeat, with `minority_class` subsampled to `ratio` unless it is None."""
    y = data.dataset.y
    class_counts = np.array(list(data.main_dataset.class_counts.values()))
    is_retained = np.ones(len(y), dtype=bool)
    if ratio is not None:
        retained_count = _count_retained_rows(data, settings, ratio, minority_class, len(pairs))
        is_retained = subsample_class(
            y, pairs, minority_class, retained_count, derive_seed(settings.seed, repeat, 0)
        )
    folds = [("honest", fold, train, test) for fold, (train, test) in enumerate(pairs)]
    if settings.protocol == "paper":
        folds.append(("paper", 0, np.arange(len(y)), np.arange(0)))
    for protocol, fold, train, test in folds:
        yield Split(
            train[is_retained[train]],
            test[is_retained[test]],
            seed=derive_seed(settings.seed, repeat, 1, fold),
            ratio=ratio or round(float(class_counts.max() / class_counts.min()), 2),
            protocol=protocol,
            repeat=repeat,
            fold=fold,
            padding_row_count=int((~is_retained[train]).sum()) if settings.top_up else 0,
        )


def _count_retained_rows(
    data: RunData, settings: Settings, ratio: float, minority_class: int, fold_count: int
) -> int:
    """Return the size of `minority_class` at `ratio`. With `top_up`, the total row count stays constant."""
    class_counts = np.bincount(data.dataset.y).tolist()
    minority_count = class_counts[minority_class]
    majority_count = max(class_counts)
    if settings.top_up:
        retained_count = round((majority_count + minority_count) / (ratio + 1))
    else:
        retained_count = round(majority_count / ratio)
    if retained_count > minority_count:
        raise InputError(
            f"The table's imbalance ratio is already {majority_count / minority_count:.2f}, and subsampling "
            f"cannot lower it to {ratio:g}. Increase {format_option('ratios')}."
        )
    # A hold-out needs a minority row in each of its two or three partitions.
    min_count = len(getattr(settings, "split", None) or ()) or max(fold_count, 2)
    if retained_count < min_count:
        raise InputError(
            f"At ratio {ratio:g}, class {data.dataset.labels[minority_class]!r} keeps "
            f"{format_count(retained_count, 'row')}, and the splits need {min_count}. "
            f"Reduce {format_option('ratios')}."
        )
    return retained_count


def _validate_splits(data: RunData, splits: Sequence[Split], noun: str) -> None:
    """Require every class in each training set, and the minority class and another one in each test set."""
    dataset = data.dataset
    all_classes = np.arange(len(dataset.labels))
    table_counts = np.bincount(data.main_dataset.y)
    minority_class = find_minority_class(table_counts)
    for split in splits:
        missing_classes = np.setdiff1d(all_classes, dataset.y[split.train])
        side = "training"
        if not len(missing_classes) and split.protocol == "honest" and data.split_rule is not None:
            test_classes = np.unique(dataset.y[split.test])
            if len(test_classes) < 2 or minority_class not in test_classes:
                missing_classes = np.setdiff1d(all_classes, test_classes)
                missing_classes = missing_classes[np.argsort(table_counts[missing_classes])]
                side = "test"
        if len(missing_classes):
            raise InputError(
                f"The {side} set of {noun} {split.fold} would have no rows of class "
                f"{dataset.labels[missing_classes[0]]!r}. "
                f"{_suggest_class_coverage(data)}{format_rule_hint(data)}"
            )


def _suggest_class_coverage(data: RunData) -> str:
    if data.keys.timestamps is not None:
        return "The class must occur in both earlier and later rows: add rows of it, or merge classes."
    if data.keys.groups is not None:
        return "The class is in too few groups: add groups that contain it."
    return f"Add rows of that class, or use stratified splits with fewer {format_option('folds')}."
