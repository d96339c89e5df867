"""scikit-learn scorers as metrics."""

import inspect
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sklearn.metrics

from rayimb.config.base import drop_none_values
from rayimb.config.traits import MetricTraits
from rayimb.errors import InputError, format_exception_message, format_option, format_suggestion
from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.replay_classifier import FeatureAccessError, FeaturePlaceholder, ReplayClassifier
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.registry import get_part, list_part_names, rename_part
from rayimb.text import remove_addresses

type Scorer = Callable[..., float]

# The other columns of `Run.scores` and keys of a stored evaluation, which a score would overwrite.
_RESERVED_NAMES = frozenset(
    {"method", "classifier", "protocol", "ratio", "repeat", "fold", "status", "note", "error", "confusion"}
    | {"n_train", "n_test", "train_counts", "seconds", "resample_seconds", "node", "key", "stage", "trial"}
    | {"seed", "type", "at"}
)
_MAKE_SCORER_PATTERN = re.compile(
    r"make_scorer\((?:functools\.partial\()?(?:<function )?(?P<function>[\w.<>]+)"
)
_PROBE_ROWS_PER_CLASS = 5
_BOUNDS_BY_FUNCTION: dict[str, tuple[float | None, float | None]] = {
    **dict.fromkeys(("accuracy_score", "precision_score", "recall_score", "jaccard_score"), (0, 1)),
    **dict.fromkeys(("f1_score", "fbeta_score", "roc_auc_score", "average_precision_score"), (0, 1)),
    **dict.fromkeys(("matthews_corrcoef", "cohen_kappa_score", "balanced_accuracy_score"), (-1, 1)),
    **dict.fromkeys(("log_loss", "brier_score_loss", "zero_one_loss", "hamming_loss"), (None, 0)),
}


def as_metric(value: Any, name: str | None = None) -> Metric:
    """Convert `value` to a `Metric`, which is called `name` if that is not None.

    Parameters
    ----------
    value : str, Metric or callable
        The name of a registered metric or of a scikit-learn scorer, a `Metric`, the result of `make_scorer`,
        or a function `scorer(estimator, X, y)`. A registered name takes precedence over scikit-learn's.

    Examples
    --------
    >>> as_metric("neg_log_loss").traits.response_method
    'predict_proba'
    >>> as_metric(sklearn.metrics.make_scorer(sklearn.metrics.fbeta_score, beta=2)).name
    'fbeta_score'
    """
    if isinstance(value, str):
        metric = _get_named_metric(value)
    elif isinstance(value, Metric):
        metric = value
    else:
        _validate_scorer(value)
        metric = ScorerMetric(value)
    metric = rename_part(metric, name)
    _validate_metric_name(metric)
    return metric


class ScorerMetric(Metric):
    """A scikit-learn `scorer(estimator, X, y)`, of which a greater score is better by convention.

    The scorer receives a `ReplayClassifier` and the original labels. If it rejects the two labels of a
    binary target because its `pos_label` is not one of them, it receives 1 for the positive class and 0
    for the other.
    """

    def __init__(self, scorer: Scorer, name: str | None = None) -> None:
        self.scorer = scorer
        self.name = name or _derive_metric_name(scorer)
        uses_only_probabilities = self._detect_response_methods() == {"predict_proba"}
        self.traits = MetricTraits(
            bounds=self._detect_bounds(),
            response_method="predict_proba" if uses_only_probabilities else "predict",
        )
        self._label_cache: dict[tuple[str, int], np.ndarray] = {}

    def compute_score(self, predictions: Predictions) -> float | None:
        present_class_count = np.count_nonzero(np.bincount(predictions.y))
        if present_class_count < 2:
            return None
        classes = range(predictions.n_classes) if predictions.classes is None else predictions.classes
        labels = self._get_labels(list(classes), predictions.positive_class)
        try:
            score = self._call_scorer(ReplayClassifier(predictions, labels))
        except ValueError:
            # Log loss and one-vs-rest ROC AUC, among others, raise if a class has no test rows.
            if present_class_count < predictions.n_classes and self._probe_scorer(labels) is None:
                return None
            raise
        return None if isinstance(score, float | np.floating) and np.isnan(score) else score

    def check_compatible(self, classes: Sequence[Any], positive_class: int) -> None:
        error = self._probe_scorer(self._get_labels(list(classes), positive_class))
        # A user's function may fail on the probe for reasons that do not apply to real predictions.
        is_sklearn_function = _get_function_name(self.scorer) in sklearn.metrics.__all__
        is_sklearn_scorer = is_sklearn_function or self.name in sklearn.metrics.get_scorer_names()
        if isinstance(error, FeatureAccessError) or (error is not None and is_sklearn_scorer):
            raise InputError(
                f"{format_option('metric', self.name)} cannot score this target of {len(classes)} classes. "
                f"{format_exception_message(error)}"
            )

    def __repr__(self) -> str:
        return f"ScorerMetric({_describe_callable(self.scorer)})"

    def _call_scorer(self, classifier: ReplayClassifier) -> Any:
        y = classifier.labels[classifier.predictions.y]
        options = drop_none_values({"sample_weight": classifier.predictions.weights})
        with warnings.catch_warnings():
            # Threshold tuning and the bootstrap would repeat `UndefinedMetricWarning` hundreds of times.
            warnings.simplefilter("ignore", UserWarning)
            return self.scorer(classifier, FeaturePlaceholder(len(y)), y, **options)

    def _probe_scorer(self, labels: np.ndarray) -> Exception | None:
        """Call the scorer on synthetic predictions of all `labels`, and return any exception."""
        try:
            self._call_scorer(_make_probe_classifier(labels))
        except Exception as error:
            return error
        return None

    def _detect_bounds(self) -> tuple[float | None, float | None]:
        """Return the bounds of a scikit-learn function, unless a probe shows that it is scaled or negated."""
        low, high = _BOUNDS_BY_FUNCTION.get(_get_function_name(self.scorer), (None, None))
        if high is not None:
            for n_classes in (2, 3):
                with suppress(Exception):
                    score = self._call_scorer(_make_probe_classifier(np.arange(n_classes)))
                    return (low, high) if np.clip(score, low, high) == score else (None, None)
        return None, None

    def _detect_response_methods(self) -> set[str]:
        # A scorer may reject binary or multiclass targets before it requests any output.
        for n_classes in (2, 3):
            classifier = _make_probe_classifier(np.arange(n_classes))
            with suppress(Exception):
                self._call_scorer(classifier)
            if classifier.response_methods_:
                return classifier.response_methods_
        return _parse_response_methods(self.scorer)

    def _get_labels(self, classes: list[Any], positive_class: int) -> np.ndarray:
        """Return the label that the scorer receives for every class index."""
        cache_key = (repr(classes), positive_class)
        if cache_key not in self._label_cache:
            labels = _convert_to_label_array(classes)
            if len(labels) == 2 and "pos_label" in str(self._probe_scorer(labels)):
                indicator_labels = (np.arange(2) == positive_class).astype(np.int64)
                if self._probe_scorer(indicator_labels) is None:
                    labels = indicator_labels
            self._label_cache[cache_key] = labels
        return self._label_cache[cache_key]


def _get_named_metric(specification: str) -> Metric:
    registered_names = list_part_names("metric")
    if specification.partition(":")[0] in registered_names:
        return get_part("metric", specification)
    scorer_names = sklearn.metrics.get_scorer_names()
    if specification in scorer_names:
        return ScorerMetric(sklearn.metrics.get_scorer(specification), specification)
    suggestion = format_suggestion(specification, [*registered_names, *scorer_names], len(registered_names))
    raise InputError(f"{specification!r} is not a metric or a scikit-learn scorer name. {suggestion}")


def _validate_scorer(value: Any) -> None:
    if isinstance(value, type):
        raise InputError(f"metric={value.__name__} is a class. Pass an instance of it.")
    if not callable(value):
        raise InputError(
            f"metric={value!r:.100} is not a metric. Pass one name, a Metric or a scikit-learn scorer."
        )
    try:
        inspect.signature(value).bind("estimator", "X", "y")
    except TypeError:
        raise InputError(
            f"metric={_describe_callable(value)} cannot be called as scorer(estimator, X, y). "
            "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
        ) from None
    except ValueError:
        # Compiled functions may have no signature.
        return


def _validate_metric_name(metric: Metric) -> None:
    name = getattr(metric, "name", None)
    if not isinstance(name, str) or not name:
        raise InputError(f"metric={metric!r} has no name. Set its attribute `name` to a string.")
    standard_metric = STANDARD_METRICS.get(name, metric)
    is_standard_copy = type(metric) is type(standard_metric) and vars(metric) == vars(standard_metric)
    if name in _RESERVED_NAMES or (metric is not standard_metric and not is_standard_copy):
        raise InputError(f"The metric name {name!r} is a built-in column of the scores. Choose another name.")


def _get_function_name(scorer: Any) -> str:
    if isinstance(scorer, partial):
        return _get_function_name(scorer.func)
    # `repr` is the only public view of the function inside a `make_scorer` object.
    if match := _MAKE_SCORER_PATTERN.match(repr(scorer)):
        return match["function"].rpartition(".")[2]
    return getattr(scorer, "__name__", type(scorer).__name__)


def _derive_metric_name(scorer: Scorer) -> str:
    """Name `scorer` after its function, with scikit-learn's prefix "neg_" if it negates a loss."""
    name = _get_function_name(scorer).lstrip("_")
    if not name.isidentifier():
        name = "custom_score"
    if "greater_is_better=False" in repr(scorer):
        name = f"neg_{name}"
    return f"custom_{name}" if name in STANDARD_METRICS or name in _RESERVED_NAMES else name


def _parse_response_methods(scorer: Scorer) -> set[str]:
    """Read the response method from the `repr` of a `make_scorer` object that rejects the probe's labels."""
    uses_probabilities = re.search(r"response_method=[(\[]?'(predict_proba|decision_function)'", repr(scorer))
    return {"predict_proba" if uses_probabilities else "predict"}


def _describe_callable(scorer: Any) -> str:
    """Describe `scorer` and its arguments identically in every process."""
    if isinstance(scorer, partial):
        arguments = [_describe_callable(scorer.func), *map(repr, scorer.args)]
        arguments += [f"{key}={value!r}" for key, value in scorer.keywords.items()]
        description = f"partial({', '.join(arguments)})"
    elif inspect.isroutine(scorer):
        description = scorer.__qualname__
    elif type(scorer).__repr__ is object.__repr__:
        arguments = [f"{key}={value!r}" for key, value in getattr(scorer, "__dict__", {}).items()]
        description = f"{type(scorer).__name__}({', '.join(arguments)})"
    else:
        description = repr(scorer)
    return remove_addresses(description)


def _convert_to_label_array(classes: list[Any]) -> np.ndarray:
    """Convert `classes` to an array that scikit-learn accepts: strings, unless they are integer-valued."""
    labels = np.array(classes)
    is_integer_valued = labels.dtype.kind == "f" and (labels == labels.round()).all()
    return labels if labels.dtype.kind in "biu" or is_integer_valued else labels.astype(str)


def _make_probe_classifier(labels: np.ndarray) -> ReplayClassifier:
    """Create a classifier that predicts every class in `labels` both correctly and incorrectly."""
    n_classes = len(labels)
    y = np.tile(np.arange(n_classes), _PROBE_ROWS_PER_CLASS)
    predicted = y.copy()
    predicted[:n_classes] = np.roll(y[:n_classes], 1)
    probabilities = (np.eye(n_classes)[predicted] + 1 / n_classes) / 2
    return ReplayClassifier(Predictions(y, probabilities, predicted, positive_class=1), labels)
