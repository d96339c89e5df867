"""The base classes of the samplers that train a network.

They are dataclasses, which generate the explicit constructors that scikit-learn requires.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from rich.progress import Progress

from rayimb.config.base import drop_none_values
from rayimb.console import create_progress_console
from rayimb.errors import InputError
from rayimb.estimators.base import TableSampler
from rayimb.estimators.factory import load_sampler
from rayimb.estimators.serialization import SavedSampler, write_sampler
from rayimb.methods.base import ResampleResult
from rayimb.methods.neural.devices import resolve_device
from rayimb.methods.neural.model import NeuralModel, train_neural_models
from rayimb.methods.training_data import TrainingData

# The constructor parameters that a sampler does not pass to `Method.parse_params`.
_SAMPLER_PARAM_NAMES = (
    *("sampling_strategy", "categorical_features", "random_state", "device", "verbose"),
    *("constraints", "paper", "teacher", "metric"),
)


@dataclass(kw_only=True, eq=False, repr=False)
class NeuralSampler(TableSampler):
    """The constructor parameters of every neural sampler, SDV's included. See `CTGANSampler`."""

    sampling_strategy: Any = "auto"
    categorical_features: Any = None
    random_state: Any = None
    constraints: Any = None
    device: str = "cpu"
    epochs: float | None = None
    batch_size: int | None = None
    generator_dim: Sequence[int] | None = None
    generator_lr: float | None = None
    generator_decay: float | None = None

    def _get_hyperparameter_overrides(self) -> dict[str, Any]:
        """Return the hyperparameters that are not None, as Python values."""
        values = self.get_params(deep=False).items()
        return drop_none_values(
            {name: _convert_to_builtin(value) for name, value in values if name not in _SAMPLER_PARAM_NAMES}
        )


@dataclass(kw_only=True, eq=False, repr=False)
class SerializableSampler(NeuralSampler):
    """A sampler whose fitted state is a `Synthesizer`, which it saves without pickle."""

    epochs_reference_rows: int | None = None
    verbose: bool = False

    @abstractmethod
    def _get_method(self) -> Any:
        """Return the `NeuralMethod` that this sampler implements. It has a `family`."""

    @property
    def method(self) -> str:
        """The name of the method that this sampler implements."""
        return self._get_method().name

    def save(self, path: str | PathLike[str]) -> None:
        """Save the fitted sampler as JSON and safetensors. The files contain no training rows.

        Parameters
        ----------
        path : str or path-like
            The output directory. It is created if it does not exist.
        """
        base_state = self._describe_state()
        saved = SavedSampler(
            family=self._get_method().family,
            settings=self._describe_settings(),
            params=self.params_,
            losses=self.losses_,
            base_state=base_state,
            synthesizer=self.synthesizer_,
        )
        write_sampler(Path(path), saved)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Load a saved sampler. It needs no GPU, and generates the same rows as the original.

        Parameters
        ----------
        path : str or path-like
            The directory that `save` wrote.
        """
        sampler = load_sampler(path)
        if not isinstance(sampler, cls):
            class_name = type(sampler).__name__
            raise InputError(
                f"{str(path)!r} contains a {class_name}, not a {cls.__name__}. Use {class_name}.load."
            )
        return sampler

    @classmethod
    def from_saved(cls, saved: SavedSampler) -> Self:
        """Create the fitted sampler that `saved` describes."""
        sampler = cls(**saved.settings)
        # Validation converts JSON lists back to tuples.
        sampler.set_params(**sampler._parse_hyperparameters().model_dump(exclude_unset=True))
        sampler._restore_state(saved.base_state)
        params = sampler._get_method().parse_params(saved.params)
        sampler.params_ = params.model_dump(include=set(saved.params), exclude_none=True)
        sampler.losses_ = saved.losses
        sampler.synthesizer_ = saved.synthesizer
        return sampler

    def _describe_settings(self) -> dict[str, Any]:
        """Return the constructor arguments with which a new sampler repeats the fit."""
        settings = {name: _convert_to_builtin(value) for name, value in self.get_params(deep=False).items()}
        settings["random_state"] = self.seed_
        if self.epochs_reference_rows is not None:
            settings["epochs"] = self.params_["epochs"]
        if callable(self.sampling_strategy):
            settings["sampling_strategy"] = {
                label: real_count + self.sampling_strategy_.get(label, 0)
                for label, real_count in zip(self.classes_.tolist(), self._class_counts, strict=True)
            }
        return settings

    def _parse_hyperparameters(self) -> Any:
        return self._get_method().parse_params(self._get_hyperparameter_overrides())

    def _validate_hyperparameters(self) -> None:
        self._parse_hyperparameters()
        resolve_device(self.device)

    def _fit_generator(self, data: TrainingData) -> None:
        model = self._get_method().create_model(data, self._parse_hyperparameters(), self.device)
        self._train_models([model], data)
        self.synthesizer_ = model.create_synthesizer()
        self.params_ = model.params.dump_hyperparameters()

    def _train_models(self, models: Sequence[NeuralModel], data: TrainingData) -> None:
        """Train `models` on `data`, with a progress bar if `verbose`, and record the losses of the first."""
        with Progress(console=create_progress_console(), disable=not self.verbose) as progress:
            task_id = progress.add_task(f"Training {self.method}")
            train_neural_models(
                models,
                1.0,
                lambda completed, total: progress.update(task_id, completed=completed, total=total),
            )
        self.losses_ = models[0].losses if models else {}
        self._class_counts = np.bincount(data.y, minlength=data.n_classes).tolist()

    def _sample_rows(self, counts: np.ndarray, seed: int) -> ResampleResult:
        return self.synthesizer_.sample(counts, seed)


def _convert_to_builtin(value: Any) -> Any:
    """Convert a NumPy or pandas `value`, such as a grid search passes, to a Python scalar or list."""
    return value.tolist() if hasattr(value, "tolist") else value
