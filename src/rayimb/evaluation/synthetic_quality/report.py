"""Per-class measures of synthetic rows: fidelity, utility and copy rate."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, pairwise_distances_argmin, roc_auc_score

from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.evaluation.synthetic_quality.similarity import (
    compute_column_similarity,
    compute_pair_similarity,
)
from rayimb.preprocessing.feature_transformer import FeatureTransformer
from rayimb.preprocessing.row_hashing import hash_rows
from rayimb.preprocessing.rules.rule_set import RuleSet

MIN_ROWS = 5
SAMPLE_SIZE_BOUNDS = (300, 1000)
TARGET_SAMPLE_ELEMENTS = 200_000
REFERENCE_SIZE_FACTOR = 10
DETECTION_FOLD_COUNT = 3
# Trees compute in float32, and squared distances must stay finite.
MAX_FEATURE_MAGNITUDE = 1e12
_NO_RULES = RuleSet((), ())

type Transform = Callable[[np.ndarray], np.ndarray]


def assess_quality(
    train: np.ndarray,
    y_train: np.ndarray,
    synthetic: np.ndarray,
    y_synthetic: np.ndarray,
    test: np.ndarray,
    y_test: np.ndarray,
    *,
    category_counts: np.ndarray,
    feature_transformer: FeatureTransformer,
    seed: int,
    rule_set: RuleSet = _NO_RULES,
) -> list[ClassQuality]:
    """Measure the quality of every class in `y_synthetic`.

    The copy rates count all rows. The other measures use random samples.

    Parameters
    ----------
    train, synthetic, test : ndarray
        The encoded rows that the method was fitted on, that it generated, and that were held out.
    y_train, y_synthetic, y_test : ndarray
        Their class indices.
    category_counts : ndarray
        The number of categories of each column, or 0 for a numeric column.
    feature_transformer : FeatureTransformer
        Fitted on `train`.
    seed : int
        Seeds the samples. The samples of real rows do not depend on `synthetic`.
    rule_set : RuleSet
        The rules of `train`.
    """
    if not len(y_synthetic):
        return []
    feature_count = len(feature_transformer.source_columns)
    sample_size = int(np.clip(TARGET_SAMPLE_ELEMENTS // feature_count, *SAMPLE_SIZE_BOUNDS))
    train_hashes = hash_rows(train)
    is_synthetic_copy = np.isin(hash_rows(synthetic), train_hashes)
    is_test_copy = np.isin(hash_rows(test), train_hashes)

    def transform(matrix: np.ndarray) -> np.ndarray:
        return feature_transformer.transform(matrix).clip(-MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE)

    qualities = []
    for label in np.unique(y_synthetic).tolist():
        rng = np.random.default_rng([seed, label])
        reference_rows = _sample_rows(train, y_train == label, sample_size * REFERENCE_SIZE_FACTOR, rng)
        train_negatives = _sample_rows(train, y_train != label, 2 * sample_size, rng)
        test_positives = _sample_rows(test, y_test == label, sample_size, rng)
        test_negatives = _sample_rows(test, y_test != label, 4 * sample_size, rng)
        prevalence = _compute_fraction(y_test == label) or 0.0
        forest = RandomForestClassifier(20, min_samples_leaf=3, random_state=int(rng.integers(2**31)))
        pair_rng, detection_rng = rng.spawn(2)
        real_rows = reference_rows[:sample_size]
        synthetic_rows = _sample_rows(synthetic, y_synthetic == label, sample_size, rng)

        column_similarity = None
        pair_similarity = None
        if min(len(real_rows), len(synthetic_rows)) >= MIN_ROWS:
            column_similarity = compute_column_similarity(real_rows, synthetic_rows, category_counts)
            pair_similarity = compute_pair_similarity(real_rows, synthetic_rows, category_counts, pair_rng)
        compute_utility = partial(
            _compute_utility, forest, transform, train_negatives, test_positives, test_negatives, prevalence
        )
        reference_features = transform(reference_rows)
        measures = {
            "column_similarity": column_similarity,
            "pair_similarity": pair_similarity,
            "detection_auc": _compute_detection_auc(
                forest, transform, test_positives, synthetic_rows, detection_rng
            ),
            "synthetic_only_ap": compute_utility(synthetic_rows),
            "real_only_ap": compute_utility(real_rows),
            "copy_share": _compute_fraction(is_synthetic_copy[y_synthetic == label]),
            "held_out_copy_share": _compute_fraction(is_test_copy[y_test == label]),
            "nearest_synthetic": _compute_neighbor_distance(transform(synthetic_rows), reference_features),
            "nearest_held_out": _compute_neighbor_distance(transform(test_positives), reference_features),
            "violation_share": _compute_fraction(rule_set.find_violations(synthetic[y_synthetic == label])),
            "held_out_violation_share": _compute_fraction(rule_set.find_violations(test[y_test == label])),
        }
        qualities.append(ClassQuality(label, int((y_synthetic == label).sum()), measures))
    return qualities


def _sample_rows(
    matrix: np.ndarray, mask: np.ndarray, max_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `max_count` of the rows that `mask` selects, in random order."""
    row_indices = np.flatnonzero(mask)
    return matrix[rng.choice(row_indices, min(max_count, len(row_indices)), replace=False)]


def _compute_fraction(mask: np.ndarray) -> float | None:
    return float(mask.mean()) if len(mask) else None


def _compute_neighbor_distance(X: np.ndarray, reference: np.ndarray) -> float | None:
    """Return the median Euclidean distance from a row of `X` to its nearest neighbor in `reference`."""
    if not len(X) or not len(reference):
        return None
    neighbors = reference[pairwise_distances_argmin(X, reference)]
    # The search uses the dot-product expansion, whose rounding error gives a copy a non-zero distance.
    return float(np.median(np.linalg.norm(X - neighbors, axis=1)))


def _compute_detection_auc(
    forest: RandomForestClassifier,
    transform: Transform,
    real: np.ndarray,
    synthetic: np.ndarray,
    rng: np.random.Generator,
) -> float | None:
    """Return the cross-validated ROC AUC with which `forest` separates `synthetic` from `real`.

    Duplicate rows form one group in one fold, so that memorizing them does not raise the score.
    """
    rows = np.vstack([real, synthetic[: 3 * len(real)]])
    is_synthetic = np.arange(len(rows)) >= len(real)
    groups = np.unique(hash_rows(rows), return_inverse=True)[1]
    if min(len(np.unique(groups[is_synthetic])), len(np.unique(groups[~is_synthetic]))) < MIN_ROWS:
        return None
    # Round-robin assignment in order of the synthetic fraction stratifies the folds.
    synthetic_fractions = np.bincount(groups, is_synthetic) / np.bincount(groups)
    group_ranks = np.argsort(np.lexsort([rng.random(len(synthetic_fractions)), synthetic_fractions]))
    fold_indices = group_ranks[groups] % DETECTION_FOLD_COUNT
    X = transform(rows)
    fold_scores = []
    for fold_index in range(DETECTION_FOLD_COUNT):
        is_test = fold_indices == fold_index
        forest.fit(X[~is_test], is_synthetic[~is_test])
        fold_scores.append(roc_auc_score(is_synthetic[is_test], forest.predict_proba(X[is_test])[:, 1]))
    return float(np.mean(fold_scores))


def _compute_utility(
    forest: RandomForestClassifier,
    transform: Transform,
    train_negatives: np.ndarray,
    test_positives: np.ndarray,
    test_negatives: np.ndarray,
    prevalence: float,
    train_positives: np.ndarray,
) -> float | None:
    """Fit `forest` on the training rows, and return its test average precision reweighted to `prevalence`."""
    if min(map(len, (train_positives, train_negatives, test_positives, test_negatives))) < MIN_ROWS:
        return None
    y_train = np.repeat([0, 1], [len(train_negatives), len(train_positives)])
    forest.fit(transform(np.vstack([train_negatives, train_positives])), y_train)
    y_test = np.repeat([0, 1], [len(test_negatives), len(test_positives)])
    weights = np.where(y_test, prevalence / len(test_positives), (1 - prevalence) / len(test_negatives))
    probabilities = forest.predict_proba(transform(np.vstack([test_negatives, test_positives])))[:, 1]
    return float(average_precision_score(y_test, probabilities, sample_weight=weights))
