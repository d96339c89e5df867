"""Distillation as a method. torch and LightGBM are imported on first use, not with this module."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from rayimb.config.base import drop_none_values
from rayimb.config.search_space import Categorical, FloatRange, ParamValues, SearchSpace, make_log_range
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError
from rayimb.methods.base import DataShape, ResampleResult
from rayimb.methods.distillation.hyperparameters import DISTILLATION_PARAM_NAMES, DistillationParams
from rayimb.methods.flow.method import FLOW
from rayimb.methods.gan.method import CGAN, CTGAN
from rayimb.methods.neural.hyperparameters import NeuralParams
from rayimb.methods.neural.method import GeneratorMethod, NeuralMethod, make_default_domain
from rayimb.methods.objective import Objective
from rayimb.methods.sampling_strategy import check_synthetic_size
from rayimb.methods.training_data import TrainingData
from rayimb.metrics.base import Metric
from rayimb.splitters.base import SplitInput
from rayimb.text import remove_addresses

if TYPE_CHECKING:
    from rayimb.methods.distillation.model import DistillationModel
    from rayimb.methods.teacher.ensemble import Teacher

_GENERATOR_METHODS: dict[str, GeneratorMethod[Any]] = {method.name: method for method in (CTGAN, CGAN, FLOW)}
_SEARCHED_GENERATORS = (CTGAN.name, CGAN.name)
# A generous estimate for the teacher's networks, their inputs and their batch indices.
_TEACHER_MEMORY_BYTES = 384 << 20
_DEFAULT_TEACHER_KEY = ("teacher", None)


class DistillationMethod(NeuralMethod[DistillationParams]):
    """Adds generated rows of every class, with the labels of a teacher.

    Parameters
    ----------
    teacher : scikit-learn classifier, optional
        It replaces the members of the default teacher.
    metric : Metric, optional
        It replaces the metric of the run in the teacher's decision.
    default_values : dict, optional
        Hyperparameters that apply unless the run sets them.
    """

    name = "distill"
    family = "distill"
    traits = MethodTraits(uses_gpu=True, is_serializable=True, cost_rank=36)
    params_model = DistillationParams
    warms_cache_on_gpu = True
    follows_objective = True
    libraries = ("lightgbm",)

    def __init__(
        self, teacher: Any = None, metric: Metric | None = None, default_values: ParamValues | None = None
    ) -> None:
        is_classifier = all(hasattr(teacher, name) for name in ("fit", "predict_proba", "get_params"))
        if teacher is not None and (isinstance(teacher, type) or not is_classifier):
            raise InputError(
                f"teacher cannot be {remove_addresses(repr(teacher))}. "
                "Pass an instance of a scikit-learn classifier that has predict_proba."
            )
        self.teacher = teacher
        self.metric = metric
        self.default_values = dict(default_values or {})

    def parse_params(self, values: ParamValues) -> DistillationParams:
        return super().parse_params(self.default_values | drop_none_values(dict(values)))

    def get_default_params(self, values: ParamValues, shape: DataShape) -> ParamValues:
        params = self.parse_params(values)
        defaults: dict[str, Any] = {}
        for method, generator_params in _resolve_generators(params)[:1]:
            defaults = generator_params.resolve_epochs(shape).dump_hyperparameters("json")
            defaults = {
                key: value for key, value in defaults.items() if key in DistillationParams.model_fields
            }
            if method is not FLOW:
                # A search also tries the other GAN.
                defaults["conditioning"] = params.conditioning
        defaults |= params.model_dump(
            include=set(DISTILLATION_PARAM_NAMES), exclude={"ratio_reference_rows"}, exclude_none=True
        )
        return defaults | {"synthetic_ratio": params.get_synthetic_ratio(shape)}

    def get_default_sampling_strategy(self) -> None:
        return None

    def get_scaling_params(self, configured_names: Collection[str], shape: DataShape) -> ParamValues:
        names = {*configured_names, *self.default_values}
        has_fixed_ratio = not names.isdisjoint({"synthetic_ratio", "ratio_reference_rows"})
        ratio_params = {} if has_fixed_ratio else {"ratio_reference_rows": shape.row_count}
        return {**super().get_scaling_params(names, shape), **ratio_params}

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        space = {name: make_default_domain(name, value) for name, value in defaults.items()}
        space["synthetic_ratio"] = make_log_range(defaults["synthetic_ratio"], 0.5, 2)
        space["class_balance"] = FloatRange(min(defaults["class_balance"], 0.25), 1.0)
        space["temperature"] = FloatRange(0.0, max(defaults["temperature"], 1.0))
        if "epochs" in defaults:
            space["munge_fraction"] = FloatRange(0.0, max(defaults["munge_fraction"], 0.75))
        if defaults["generator"] == CTGAN.name:
            space["generator"] = Categorical(list(_SEARCHED_GENERATORS))
        return space

    def list_portfolio(self, defaults: ParamValues) -> list[ParamValues]:
        more_rows = {"synthetic_ratio": 2 * defaults["synthetic_ratio"]}
        return [more_rows | {"munge_fraction": 0.75}, {"generator": CGAN.name}]

    def estimate_memory_bytes(self, params: DistillationParams, shape: DataShape) -> int:
        generator_bytes = (
            method.estimate_memory_bytes(values, shape) for method, values in _resolve_generators(params)
        )
        return max(sum(generator_bytes), _TEACHER_MEMORY_BYTES)

    def check_compatible(
        self, params: DistillationParams, y: np.ndarray, classes: Sequence[Any], column_count: int
    ) -> None:
        check_synthetic_size(params.count_generated_rows(DataShape(len(y), column_count)), column_count)
        if params.sampling_strategy is not None:
            super().check_compatible(params, y, classes, column_count)

    def can_save_sampler(self, params: DistillationParams) -> bool:
        return bool(params.neural_generator_names)

    def get_epochs(self, params: DistillationParams) -> float:
        return params.epochs or 0.0

    def load_libraries(self) -> None:
        import_module("rayimb.methods.distillation.model")
        CTGAN.load_libraries()

    def warm_cache(self, data: TrainingData, params: DistillationParams, device: str = "cpu") -> None:
        from rayimb.methods.distillation.munge import get_munge_generator

        self.get_teacher(data, device)
        get_munge_generator(data)
        for method, generator_params in _resolve_generators(params):
            method.warm_cache(data, generator_params, device)

    def get_teacher(self, data: TrainingData, device: str) -> Teacher:
        """Return the teacher of `data`, fitting it on `device` only if it is not in the cache."""
        from rayimb.methods.neural.model import check_has_features
        from rayimb.methods.teacher.ensemble import Teacher

        check_has_features(data)
        objective = data.objective or Objective.create_default(data.y, data.classes)
        if self.metric is not None:
            objective = replace(objective, metric=self.metric)
        is_default = self.teacher is None and self.metric is None
        return data.get_or_compute(
            _DEFAULT_TEACHER_KEY if is_default else ("teacher", self.name),
            lambda: Teacher.fit(
                lambda indices: data.feature_transformer.transform(data.matrix[indices]),
                SplitInput(data.y, data.groups, timestamps=data.timestamps),
                objective,
                row_values=data.row_values,
                seed=data.seed,
                device=device,
                estimator=self.teacher,
            ),
        )

    def create_model(
        self, data: TrainingData, params: DistillationParams, device: str = "cpu"
    ) -> DistillationModel:
        from rayimb.methods.distillation.labeling import Labeler
        from rayimb.methods.distillation.model import DistillationModel

        check_synthetic_size(
            params.count_generated_rows(DataShape.from_training_data(data)), data.matrix.shape[1]
        )
        models = [method.create_model(data, values, device) for method, values in _resolve_generators(params)]
        labeler = Labeler.create(self.get_teacher(data, device), data.feature_transformer, params.temperature)
        return DistillationModel(data, params, models, labeler)

    def train_models(self, models: Sequence[DistillationModel], fraction: float) -> None:
        from rayimb.methods.neural.model import train_neural_models

        train_neural_models([neural for model in models for neural in model.neural_models], fraction)
        for model in models:
            model.row_fraction = fraction

    def sample_model(self, model: Any, data: TrainingData, params: DistillationParams) -> ResampleResult:
        result = model.distill_rows(params.sampling_strategy, data.seed)
        return replace(result, threshold_rows=model.create_threshold_rows(data.seed))

    def resample(self, data: TrainingData, params: DistillationParams, device: str = "cpu") -> ResampleResult:
        model = self.create_model(data, params, device)
        self.train_models([model], 1.0)
        return self.sample_model(model, data, params)


def predict_with_cached_teacher(data: TrainingData, matrix: np.ndarray) -> np.ndarray | None:
    """Return the default teacher's probabilities for `matrix`, or None if `data` has no such teacher."""
    teacher = data.cache.get(_DEFAULT_TEACHER_KEY)
    return None if teacher is None else teacher.predict_proba(data.feature_transformer.transform(matrix))


def _resolve_generators(params: DistillationParams) -> list[tuple[GeneratorMethod[Any], NeuralParams]]:
    """Return each neural generator of `params`, with those of the hyperparameters that it has."""
    # Rows near the other classes are the informative ones, so nothing steers a generator away from them.
    values = {**params.dump_generator_values(), "screening": False, "guidance": 0.0}
    generators = []
    for name in params.neural_generator_names:
        method = _GENERATOR_METHODS[name]
        known_values = {
            key: value for key, value in values.items() if key in method.params_model.model_fields
        }
        generators.append((method, method.parse_params(known_values)))
    return generators


DISTILL = DistillationMethod()
