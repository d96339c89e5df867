"""One trial in a Tune actor. It resamples in the actor, and scores every rung through Ray Data."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import tune

from rayimb.backend import tasks
from rayimb.backend.calls import (
    Call,
    Failure,
    FailureError,
    apply_option_style,
    create_failure,
    is_cli_caller,
)
from rayimb.backend.code_shipping import serialize_object
from rayimb.backend.parallel_map import map_calls
from rayimb.backend.trial_checkpoint import TrialCheckpoint
from rayimb.backend.watchdog import Watchdog, enforce_timeout
from rayimb.backend.worker_device import count_concurrent_models, get_worker_stats, reset_peak_memory
from rayimb.classifiers.base import ClassifierSpec, ReducedClassifier
from rayimb.config.search_space import get_classifier_values, get_method_values
from rayimb.errors import TrainingError, format_exception_message, format_option
from rayimb.evaluation.resampling import validate_resample_result
from rayimb.evaluation.selection_score import FoldScore, compute_best_classifier_score
from rayimb.evaluation.synthetic_quality.histograms import compute_histograms
from rayimb.methods.base import IterativeMethod, Method, ResampleResult
from rayimb.methods.objective import Objective
from rayimb.methods.training_data import TrainingData
from rayimb.search.messages import FoldResults, RungResult, TrialFailure, TrialSpec
from rayimb.search.pruning import Rung
from rayimb.storage.records import RungRecord, TrialDetails

# The key of the `TrialSpec` in Tune's config, and that of the `RungResult` or `TrialFailure` in its metrics.
SPEC_KEY = "spec"
RESULT_KEY = "result"
# The key in the config that is set once the trial's worker has died.
RETRY_KEY = "is_retry"
# The key in the metrics of the `Device` that may have caused a `TrialFailure`.
DEVICE_KEY = "faulty_device"


@dataclass(frozen=True, eq=False)
class TrialContext:
    """The inputs that all trials of a search have in common.

    Attributes
    ----------
    folds, training_data : sequence of ObjectRef
        By fold index, the `Fold` and its `TrainingData` with a warm cache.
    model_bytes : int
        The GPU memory of the largest model in the search.
    save_checkpoints : bool
        Whether the checkpoint storage is accessible from every node.
    reused_trial_index : int or None
        The trial that returns its complete results, because the final evaluation has the same folds.
    """

    folds: Sequence[ray.ObjectRef]
    training_data: Sequence[ray.ObjectRef]
    rungs: Sequence[Rung]
    methods: Mapping[str, Method[Any]]
    classifiers: Mapping[str, ClassifierSpec]
    objective: Objective
    gpu_fraction: float
    model_bytes: int
    save_checkpoints: bool
    reused_trial_index: int | None = None


class SerializedTrialContext:
    """A `TrialContext` whose methods are pickled separately, so that each can fail only its trials."""

    def __init__(self, context: TrialContext) -> None:
        self.uses_cli_names = is_cli_caller()
        self._folds = context.folds
        self._training_data = context.training_data
        self._methods = {name: serialize_object(method) for name, method in context.methods.items()}
        self._other_fields = serialize_object(replace(context, folds=(), training_data=(), methods={}))

    def load(self, method_name: str) -> TrialContext:
        """Return the context with `method_name` as its only method."""
        return replace(
            self._other_fields.load(),
            folds=self._folds,
            training_data=self._training_data,
            methods={method_name: self._methods[method_name].load()},
        )


def run_trial(config: Mapping[str, Any], context: SerializedTrialContext) -> None:
    """Run the remaining rungs of the trial `config[SPEC_KEY]`, and report each result to Tune."""
    spec: TrialSpec = config[SPEC_KEY]
    work_id = tune.get_context().get_trial_id()
    try:
        with (
            apply_option_style(context.uses_cli_names),
            enforce_timeout(work_id, spec.timeout_seconds, is_retry=RETRY_KEY in config) as watchdog,
        ):
            _TrialRunner(spec, context.load(spec.method), watchdog).run_rungs()
    except BaseException as error:
        # Tune would retry an exception as it retries a lost worker, so the failure is reported instead.
        failure = create_failure(error)
        tune.report({RESULT_KEY: TrialFailure(spec.trial_index, failure.reason), DEVICE_KEY: failure.device})


class _TrialRunner:
    def __init__(self, spec: TrialSpec, context: TrialContext, watchdog: Watchdog) -> None:
        reset_peak_memory()
        self.spec = spec
        self.watchdog = watchdog
        self.context = context
        self.method = context.methods[spec.method]
        self.method_values = get_method_values(spec.params)
        self.params = self.method.parse_params(self.method_values)
        self.method.load_libraries()
        self.device = tasks.select_device(self.method, context.gpu_fraction)
        self.progress = TrialCheckpoint(spec.rung_count, list(spec.fold_scores))
        self.details: TrialDetails | None = None
        self.fold_results: FoldResults = {}
        if checkpoint := tune.get_checkpoint():
            with checkpoint.as_directory() as directory:
                self.progress = TrialCheckpoint.load(Path(directory))

    def run_rungs(self) -> None:
        """Run the unfinished rungs. `tune.report` raises `SystemExit` if the trial is pruned."""
        rung_count = len(self.context.rungs)
        for rung_index in range(self.progress.rung_count, rung_count):
            self.details = None
            record = self._run_rung(rung_index)
            self.progress.rung_count = rung_index + 1
            self.progress.fold_scores = list(record.fold_scores)
            if self.context.save_checkpoints and rung_index + 1 < rung_count:
                try:
                    self._report_with_checkpoint(record)
                    continue
                except (OSError, RuntimeError) as error:
                    # The rung is still valid, and a retry can train again to the same weights.
                    record = replace(record, checkpoint_error=format_exception_message(error))
            self._report_rung(record)

    def _report_with_checkpoint(self, record: RungRecord) -> None:
        with tempfile.TemporaryDirectory() as directory:
            self.progress.save(Path(directory))
            self._report_rung(record, tune.Checkpoint.from_directory(directory))

    def _report_rung(self, record: RungRecord, checkpoint: Any = None) -> None:
        result = RungResult(record, self.details, self.fold_results)
        with self.watchdog.pause_timer():
            tune.report({RESULT_KEY: result}, checkpoint=checkpoint)

    def _run_rung(self, rung_index: int) -> RungRecord:
        rung = self.context.rungs[rung_index]
        started_at = time.time()
        start_cpu_time = time.process_time()
        reused_fold_count = self._count_reused_folds(rung_index)
        result_refs = self._resample_folds(range(reused_fold_count, rung.fold_count), rung.fraction)
        train_seconds = time.process_time() - start_cpu_time

        is_reused = self.spec.trial_index == self.context.reused_trial_index and rung.fraction == 1
        fold_results = self._score_folds(result_refs, rung.fraction, returns_everything=is_reused)
        self.fold_results = fold_results if is_reused else {}
        results: dict[Any, Any] = {key: result for key, result in fold_results.items() if key[1] is not None}
        fold_scores = [entry for entry in self.progress.fold_scores if entry.fold < reused_fold_count]
        fold_scores += [replace(result.fold_score, classifier=name) for (_, name), result in results.items()]
        stats = get_worker_stats()
        return RungRecord(
            trial_index=self.spec.trial_index,
            rung_index=rung_index,
            epochs=self._count_epochs(rung.fraction),
            fold_count=rung.fold_count,
            score=self._compute_rung_score(fold_scores) + rung.score_offset,
            fold_scores=fold_scores,
            started_at=started_at,
            seconds=time.time() - started_at,
            train_seconds=train_seconds,
            score_seconds=sum(result.seconds for result in results.values()),
            score_nodes=sorted({result.node for result in results.values()}),
            node=stats.node,
            device=stats.device,
            peak_memory_bytes=stats.peak_memory_bytes,
            peak_gpu_memory_bytes=stats.peak_gpu_memory_bytes,
        )

    def _count_epochs(self, fraction: float) -> float | None:
        """Return `fraction` of the trial's epochs, or None if its method is not iterative."""
        if isinstance(self.method, IterativeMethod):
            return self.method.get_epochs(self.params) * fraction
        return None

    def _count_reused_folds(self, rung_index: int) -> int:
        """Return the number of folds whose scores from the previous rung are valid in `rung_index`."""
        if rung_index == 0:
            return 0
        previous_rung, rung = self.context.rungs[rung_index - 1 : rung_index + 1]
        return previous_rung.fold_count if previous_rung.fraction == rung.fraction else 0

    def _resample_folds(self, fold_indices: range, fraction: float) -> dict[int, ray.ObjectRef]:
        """Resample the folds `fold_indices`, and return references to the results by fold index."""
        result_refs: dict[int, ray.ObjectRef] = {}
        if isinstance(self.method, IterativeMethod):
            batch_size = 1 if self.device == "cpu" else count_concurrent_models(self.context.model_bytes)
            for batch in batched(fold_indices, batch_size, strict=False):
                result_refs |= self._train_models(self.method, batch, fraction)
        else:
            for fold_index in fold_indices:
                data = self._get_training_data(fold_index)
                start_time = time.process_time()
                result = self.method.resample(data, self.params, self.device)
                seconds = time.process_time() - start_time
                result_refs[fold_index] = self._store_result(fold_index, data, result, {}, seconds)
        return result_refs

    def _train_models(
        self, method: IterativeMethod[Any], fold_indices: Sequence[int], fraction: float
    ) -> dict[int, ray.ObjectRef]:
        """Train the models of `fold_indices` together to `fraction` of their epochs, and sample from them."""
        states = self.progress.model_states
        data_by_fold = {index: self._get_training_data(index) for index in fold_indices}
        start_time = time.process_time()
        models = {
            index: method.create_model(data, self.params, self.device) for index, data in data_by_fold.items()
        }
        for index in states.keys() & fold_indices:
            models[index].load_state(states.pop(index))
        method.train_models(list(models.values()), fraction)
        train_seconds = (time.process_time() - start_time) / len(models)
        result_refs = {}
        for index, model in models.items():
            start_time = time.process_time()
            if fraction < 1:
                states[index] = model.save_state()
            result = method.sample_model(model, data_by_fold[index], self.params)
            seconds = train_seconds + time.process_time() - start_time
            result_refs[index] = self._store_result(index, data_by_fold[index], result, model.losses, seconds)
        return result_refs

    def _get_training_data(self, fold_index: int) -> TrainingData:
        with self.watchdog.pause_timer():
            data = ray.get(self.context.training_data[fold_index])
        if isinstance(data, Failure):
            raise TrainingError(f"Fold {fold_index} could not be prepared. {data.reason}")
        return data

    def _store_result(
        self,
        fold_index: int,
        data: TrainingData,
        result: object,
        losses: Mapping[str, Sequence[float]],
        seconds: float,
    ) -> ray.ObjectRef:
        """Validate `result` and put it in the object store. The first fold also provides `details`."""
        resampled = validate_resample_result(result, data)
        if fold_index == 0:
            self.details = _create_details(data, resampled, losses, self.context.objective.positive_class)
        return ray.put(tasks.TimedResampleResult(resampled, seconds))

    def _score_folds(
        self, result_refs: Mapping[int, ray.ObjectRef], fraction: float, *, returns_everything: bool
    ) -> FoldResults:
        """Evaluate the trial's classifiers on `result_refs`, at `fraction` of their training cost.

        With `returns_everything`, the results have predictions and include the quality of the rows.
        """
        context = self.context
        calls: dict[tuple[int, str | None], Call] = {
            (fold_index, name): Call(
                tasks.evaluate_fold if returns_everything else tasks.score_objective,
                (
                    context.folds[fold_index],
                    ref,
                    self.method,
                    self.method_values,
                    self._create_classifier(name, fraction),
                    context.objective,
                ),
                self.spec.timeout_seconds,
            )
            for name in self.spec.classifiers or context.classifiers
            for fold_index, ref in result_refs.items()
        }
        if returns_everything and self.method.traits.adds_rows:
            for fold_index, ref in result_refs.items():
                calls[fold_index, None] = Call(
                    tasks.assess_fold, (context.folds[fold_index], ref), self.spec.timeout_seconds
                )
        with self.watchdog.pause_timer():
            results_by_index = dict(map_calls(list(calls.values())))
        results = {key: results_by_index[index] for index, key in enumerate(calls)}
        for (fold_index, name), result in results.items():
            if name and isinstance(result, Failure):
                raise FailureError(f"The classifier {name} failed on fold {fold_index}.", result)
        return {key: result for key, result in results.items() if not isinstance(result, Failure)}

    def _create_classifier(self, name: str, fraction: float) -> ClassifierSpec:
        classifier = self.context.classifiers[name].with_params(get_classifier_values(self.spec.params, name))
        return classifier if fraction == 1 else ReducedClassifier(classifier, fraction)

    def _compute_rung_score(self, fold_scores: Sequence[FoldScore]) -> float:
        metric = self.context.objective.metric
        score = compute_best_classifier_score(fold_scores, metric.traits.sign)
        if score is None:
            raise TrainingError(
                f"{metric.name} is undefined on these folds. Reduce {format_option('folds')}."
            )
        return score


def _create_details(
    data: TrainingData, resampled: ResampleResult, losses: Mapping[str, Sequence[float]], positive_class: int
) -> TrialDetails:
    """Return `losses`, and histograms of `positive_class` or else of the first class with synthetic rows."""
    # JSON has no NaN or infinity.
    finite_losses = {
        str(name): np.asarray(history).tolist()
        for name, history in losses.items()
        if np.isfinite(history).all()
    }
    if not len(resampled.y):
        return TrialDetails(finite_losses)
    class_index = positive_class if positive_class in resampled.y else int(resampled.y[0])
    real_rows = data.matrix[data.y == class_index]
    synthetic_rows = resampled.matrix[resampled.y == class_index]
    histograms = compute_histograms(real_rows, synthetic_rows, data.codec)
    return TrialDetails(finite_losses, data.labels[class_index], histograms)
