"""The functions that run on workers. They do not depend on how Ray schedules them."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ray import cloudpickle

from rayimb.backend import worker_device
from rayimb.backend.calls import create_failure
from rayimb.backend.code_shipping import SerializedObject
from rayimb.classifiers.base import ClassifierSpec
from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.dataset import Dataset
from rayimb.estimators.factory import create_sampler
from rayimb.evaluation.fold_data import Fold, LabeledData
from rayimb.evaluation.fold_scoring import (
    EvaluationResult,
    PostResamplingSplit,
    assess_synthetic_rows,
    evaluate_classifier,
)
from rayimb.evaluation.resampling import validate_resample_result
from rayimb.evaluation.selection_score import SelectionScorer
from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.leakage import SplitKeys
from rayimb.methods.base import Method, ResampleResult
from rayimb.methods.distillation.method import predict_with_cached_teacher
from rayimb.methods.objective import Objective
from rayimb.methods.sampling_strategy import adapt_class_counts
from rayimb.methods.training_data import TrainingData
from rayimb.splitters.base import Split


@dataclass(frozen=True, eq=False)
class TimedResampleResult:
    """The result of a resampling, and its CPU time."""

    result: ResampleResult
    seconds: float = 0.0


def select_device(method: Method[Any], gpu_fraction: float) -> str:
    """Return the device on which `method` runs. Claim `gpu_fraction` of a GPU only if it uses one."""
    return worker_device.claim_device(gpu_fraction) if method.traits.uses_gpu else "cpu"


def prepare_fold(
    data: LabeledData,
    split: Split,
    objective: Objective,
    top_features: int | None,
    padding_method: Method[Any],
    padding_params: ParamValues,
    gpu_fraction: float,
) -> Fold:
    """Encode `split`, and pad its majority class with `split.padding_row_count` rows of `padding_method`."""
    fold = Fold.from_split(data, split.train, split.test, split.seed, top_features, objective)
    if not split.padding_row_count:
        return fold
    class_counts = np.bincount(fold.train.y)
    majority_label = fold.training_data.labels[int(class_counts.argmax())]
    target_counts = {majority_label: int(class_counts.max()) + split.padding_row_count}
    params = padding_method.parse_params({**padding_params, SAMPLING_STRATEGY: target_counts})
    padding = padding_method.resample(fold.training_data, params, select_device(padding_method, gpu_fraction))
    return fold.append_rows(padding.matrix, padding.y)


def warm_cache(
    fold: Fold, methods: Sequence[tuple[SerializedObject[Method[Any]], ParamValues]], gpu_fraction: float
) -> TrainingData:
    """Return the training data of `fold` with the cache entries that all trials reuse.

    `methods` holds each searched method with the parameters of its first trial.
    """
    data = fold.training_data
    for serialized_method, params in methods:
        updated_data = _copy_cache(data)
        try:
            method = serialized_method.load()
            method.warm_cache(updated_data, method.parse_params(params), select_device(method, gpu_fraction))
            # Raises for an unpicklable entry. Arrays go to the callback and are not copied.
            cloudpickle.dumps(updated_data.cache, protocol=5, buffer_callback=lambda _: None)
        except BaseException as error:
            # The cache is optional, so only a cluster fault propagates. Trials report the method's errors.
            create_failure(error)
        else:
            data = updated_data
    return data


def prepare_search_fold(fold: Fold, data: TrainingData, fold_index: int, minority_count: int) -> Fold:
    """Return `fold` with a `SelectionScorer`, which uses the teacher if `warm_cache` left one in `data`."""
    probabilities = predict_with_cached_teacher(data, fold.test.matrix)
    return replace(fold, selection_scorer=SelectionScorer(fold_index, minority_count, probabilities))


def resample_fold(
    fold: Fold,
    method: Method[Any],
    params: ParamValues,
    gpu_fraction: float,
    warm_data: TrainingData | None = None,
) -> TimedResampleResult:
    """Apply `method` to the training rows of `fold`, which `warm_data` holds with a warm cache.

    The timing excludes imports, GPU initialization and what that cache holds.
    """
    method.load_libraries()
    device = select_device(method, gpu_fraction)
    start_time = time.process_time()
    result = method.resample(
        _copy_cache(warm_data or fold.training_data), method.parse_params(params), device
    )
    seconds = time.process_time() - start_time
    return TimedResampleResult(validate_resample_result(result, fold.training_data), seconds)


def evaluate_fold(
    fold: Fold,
    resampled: TimedResampleResult,
    method: Method[Any],
    params: ParamValues,
    classifier: ClassifierSpec,
    objective: Objective,
    post_split: PostResamplingSplit | None = None,
    bootstrap: bool = False,
) -> EvaluationResult:
    """Evaluate `classifier` on `fold`, and record the resampling time and the node in the result."""
    result = evaluate_classifier(
        fold, resampled.result, method, classifier, objective, post_split, bootstrap=bootstrap, params=params
    )
    return replace(result, resample_seconds=resampled.seconds, node=worker_device.get_node_name())


def score_objective(*arguments: Any) -> EvaluationResult:
    """Call `evaluate_fold`, and return its result without the predictions, which a trial does not need."""
    result = evaluate_fold(*arguments)
    return replace(result, predictions=result.predictions.select_rows(np.arange(0)))


def assess_fold(fold: Fold, resampled: TimedResampleResult) -> list[ClassQuality]:
    """Measure the quality of the synthetic rows in `resampled`."""
    return assess_synthetic_rows(fold, resampled.result)


def fit_sampler(
    data: LabeledData,
    target: pd.Series,
    method: Method[Any],
    params: ParamValues,
    objective: Objective,
    top_features: int | None,
    seed: int,
    gpu_fraction: float,
) -> dict[str, bytes]:
    """Fit the sampler of `method` on the first `len(target)` rows, which precede any test data.

    Return its files by name, so that no shared disk is needed.
    """
    X = data.X.iloc[: len(target)]
    sampling_strategy = adapt_class_counts(params.get(SAMPLING_STRATEGY), data.y[: len(X)], data.classes)
    if top_features is not None:
        codec = data.create_training_data(np.arange(len(X)), seed, top_features).codec
        X = X[list(codec.feature_names)]
    sampler: Any = create_sampler(
        method,
        {**params, SAMPLING_STRATEGY: sampling_strategy},
        random_state=seed,
        device=select_device(method, gpu_fraction),
    )
    kinds: dict[str, Any] = {name: data.kinds[name] for name in X} | {target.name: "target"}
    keys = SplitKeys(*(None if key is None else key[: len(X)] for key in (data.groups, data.timestamps)))
    sampler.fit_dataset(
        Dataset(X.join(target.set_axis(X.index)), kinds, target.name, constraints=tuple(data.constraints)),
        keys,
        objective,
        data.row_values.select_rows(slice(len(X))),
    )
    with tempfile.TemporaryDirectory() as directory:
        sampler_path = Path(directory, "sampler")
        sampler.save(sampler_path)
        return {path.name: path.read_bytes() for path in sampler_path.iterdir()}


def _copy_cache(data: TrainingData) -> TrainingData:
    """Return `data` with a shallow copy of its cache."""
    return replace(data, cache=dict(data.cache))
