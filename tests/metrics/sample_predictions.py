"""Random predictions of imbalanced classes."""

from dataclasses import replace

import numpy as np

from rayimb.metrics.base import Predictions


def make_predictions(n_classes, *, seed=0, row_count=300, has_ties=False, positive_class=1, classes=None):
    """Create informative predictions in which every class is 0.3 times as frequent as the previous one."""
    rng = np.random.default_rng(seed)
    priors = 0.3 ** np.arange(n_classes)
    sampled_classes = rng.choice(n_classes, row_count - n_classes, p=priors / priors.sum())
    y = np.append(np.arange(n_classes), sampled_classes)
    odds = priors * np.exp(rng.normal(size=(row_count, n_classes)) + 1.5 * np.eye(n_classes)[y])
    if has_ties:
        odds = np.ceil(odds)
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    return Predictions(y, probabilities, probabilities.argmax(axis=1), positive_class, classes)


def apply_class_weights(predictions, weights):
    """Return `predictions` with the decisions that `weights` produce."""
    return replace(predictions, predicted=(predictions.probabilities * weights).argmax(axis=1))
