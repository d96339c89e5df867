"""SDV's implementation of CTGAN as a method. SDV and torch are imported on first use."""

import math
import os
import random
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from rayimb.config.limits import LIMITS, check_limit
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError, TrainingError, format_exception_message
from rayimb.methods.base import DataShape, ResampleResult
from rayimb.methods.copy_filter import get_copy_filter
from rayimb.methods.gan.hyperparameters import BaseGanParams
from rayimb.methods.neural.method import NeuralMethod
from rayimb.methods.training_data import TrainingData

# The number of generated rows after which rejection sampling may fail for a low acceptance rate.
MIN_REJECTION_ATTEMPTS = 100_000

_METHOD_NAME = "sdv-ctgan"
_TABLE_NAME = "table"
_CLASS_COLUMN = "label"
# SDV encodes a number as one offset and a one-hot vector of up to ten modes.
_NUMERIC_COLUMN_WIDTH = 11
_MIN_BATCH_ROWS = 1000
_MAX_BATCH_ROWS = 100_000
_MAX_BATCH_ELEMENTS = 2**24
_MAX_LOSS_POINTS = 100


class SdvModel:
    """SDV's `CTGANSynthesizer` for one training set. It cannot pause, so `train` runs all epochs."""

    def __init__(self, data: TrainingData, params: BaseGanParams, device: str = "cpu") -> None:
        self.params = params.resolve_epochs(DataShape.from_training_data(data))
        self.losses: dict[str, list[float]] = {"epoch": [], "generator": [], "discriminator": []}
        self._data = data
        self._device = device
        self._synthesizer: Any = None
        category_counts = data.codec.category_counts
        column_widths = np.where(category_counts > 0, category_counts, _NUMERIC_COLUMN_WIDTH)
        self._encoded_width = int(column_widths.sum()) + data.n_classes
        check_limit(
            "elements",
            len(data.y) * self._encoded_width,
            "SDV one-hot encodes every category. Drop the column with the most categories, or use ctgan.",
        )
        check_limit(
            "network weights",
            self.params.estimate_weight_count(self._encoded_width),
            "Lower generator_dim or discriminator_dim.",
        )

    def train(self) -> None:
        """Train for all epochs, unless the model is already trained."""
        if self._synthesizer is not None:
            return
        frame, metadata = self._make_training_table()
        with _isolate_sdv(self._data.seed, self._device):
            from sdv.metadata import Metadata
            from sdv.single_table import CTGANSynthesizer

            synthesizer = CTGANSynthesizer(
                Metadata.load_from_dict(metadata),
                enable_gpu=self._device != "cpu",
                enforce_rounding=False,
                **self._make_sdv_arguments(),
            )
            synthesizer.fit({_TABLE_NAME: frame})
        self.losses = self._convert_losses(synthesizer.get_loss_values())
        self._synthesizer = synthesizer

    def save_state(self) -> bytes:
        """Return an empty state: SDV serializes only with pickle, which rayimb never loads."""
        return b""

    def load_state(self, state: bytes) -> None:
        """Discard the trained synthesizer, so that the model trains again."""
        self._synthesizer = None

    def sample(self, counts: np.ndarray, seed: int) -> ResampleResult:
        """Generate exactly `counts[c]` rows of each class `c` by rejection sampling, as SDV does."""
        self.train()
        # The last column of each batch is the class index.
        accepted_batches = [np.empty((0, self._data.matrix.shape[1] + 1))]
        generated_counts = np.zeros_like(counts)
        with _isolate_sdv(seed, self._device):
            self._synthesizer.reset_sampling()
            # SDV has no public seed. Without this call, every `seed` would give the same rows.
            self._synthesizer._set_random_state(seed % 2**32)
            while (remaining_counts := np.maximum(counts - generated_counts, 0)).any():
                batch_size = self._plan_batch_size(counts, generated_counts)
                batch = self._synthesizer.sample(num_rows=batch_size)[_TABLE_NAME].to_numpy(dtype=float)
                for class_index in np.flatnonzero(remaining_counts):
                    class_rows = batch[batch[:, -1] == class_index]
                    accepted_batches.append(class_rows[: remaining_counts[class_index]])
                generated_counts += np.bincount(batch[:, -1].astype(int), minlength=len(counts))
        rows = np.concatenate(accepted_batches)
        rows = rows[np.argsort(rows[:, -1], kind="stable")]
        matrix = self._data.codec.round_to_valid_values(rows[:, :-1], np.random.default_rng(seed))
        result = ResampleResult(self._data.enforce_rules(matrix), rows[:, -1].astype(int))
        return get_copy_filter(self._data).perturb_copies(result, self._data.codec, seed)

    def _plan_batch_size(self, counts: np.ndarray, generated_counts: np.ndarray) -> int:
        """Return the size of the next batch, or raise a `TrainingError` if `counts` is unreachable."""
        attempt_count = int(generated_counts.sum())
        remaining_counts = np.maximum(counts - generated_counts, 0)
        expected_attempts = remaining_counts * (attempt_count + 1) / (generated_counts + 0.01)
        has_absent_class = (generated_counts[remaining_counts > 0] == 0).any()
        is_unreachable = has_absent_class or expected_attempts.max() > LIMITS["synthetic rows"]
        if attempt_count >= MIN_REJECTION_ATTEMPTS and is_unreachable:
            class_index = expected_attempts.argmax()
            raise TrainingError(
                f"{_METHOD_NAME} generated {generated_counts[class_index]:,} rows of class "
                f"{self._data.labels[class_index]!r} in {attempt_count:,} attempts, but "
                f"{counts[class_index]:,} are required. Raise epochs, or use ctgan."
            )
        batch_size = expected_attempts.max() if attempt_count else 2 * counts.sum()
        batch_size = min(max(batch_size, _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)
        return int(min(batch_size, max(_MAX_BATCH_ELEMENTS // self._encoded_width, 100)))

    def _make_sdv_arguments(self) -> dict[str, object]:
        """Round the hyperparameters for SDV: integer `epochs`, and `batch_size` a multiple of 2 and `pac`."""
        batch_multiple = math.lcm(2, self.params.pac)
        return self.params.dump_hyperparameters() | {
            "epochs": max(round(self.params.get_epochs()), 1),
            "batch_size": max(self.params.batch_size // batch_multiple, 1) * batch_multiple,
        }

    def _make_training_table(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Return the rows and SDV's metadata. Generic names and explicit types disable its type inference."""
        category_counts = self._data.codec.category_counts
        column_names = [f"x{index}" for index in range(len(category_counts))]
        frame = pd.DataFrame(self._data.matrix.copy(), columns=column_names)
        frame[_CLASS_COLUMN] = self._data.y
        categorical_flags = [*(category_counts > 0), True]
        column_types = {
            name: {"sdtype": "categorical" if is_categorical or column.nunique() < 2 else "numerical"}
            for (name, column), is_categorical in zip(frame.items(), categorical_flags, strict=True)
        }
        return frame, {"tables": {_TABLE_NAME: {"columns": column_types}}}

    def _convert_losses(self, loss_frame: pd.DataFrame) -> dict[str, list[float]]:
        """Downsample SDV's loss table, and number its epochs from 1."""
        losses = loss_frame[["Epoch", "Generator Loss", "Discriminator Loss"]].to_numpy(float)
        if not np.isfinite(losses).all():
            raise TrainingError(
                f"{_METHOD_NAME} diverged. Lower generator_lr ({self.params.generator_lr:g}) and "
                f"discriminator_lr ({self.params.discriminator_lr:g})."
            )
        row_indices = np.unique(np.linspace(0, len(losses) - 1, _MAX_LOSS_POINTS).astype(int))
        epochs, generator_losses, discriminator_losses = losses[row_indices].T
        return {
            "epoch": (epochs + 1).tolist(),
            "generator": generator_losses.tolist(),
            "discriminator": discriminator_losses.tolist(),
        }


class SdvCtganMethod(NeuralMethod[BaseGanParams]):
    """SDV's `CTGANSynthesizer`. It requires the extra `rayimb[sdv]`."""

    name = _METHOD_NAME
    traits = MethodTraits(uses_gpu=True, cost_rank=34)
    params_model = BaseGanParams
    libraries = ("sdv",)

    def check_available(self) -> None:
        if find_spec("sdv") is None:
            raise InputError(
                f"The method {self.name!r} requires SDV. Install it with: pip install 'rayimb[sdv]'"
            )

    def load_libraries(self) -> None:
        # SDV itself writes files on import, so it is imported only inside `_isolate_sdv`.
        import_module("torch")

    def create_model(self, data: TrainingData, params: BaseGanParams, device: str = "cpu") -> SdvModel:
        self.check_available()
        return SdvModel(data, params, device)

    def train_models(self, models: Sequence[SdvModel], fraction: float) -> None:
        for model in models:
            model.train()


SDV_CTGAN = SdvCtganMethod()


@contextmanager
def _isolate_sdv(seed: int, device: str) -> Iterator[None]:
    """Seed the global random generators that SDV uses, and restore their states afterwards.

    SDV's log files go to a temporary directory instead of the home directory.
    """
    import joblib
    import torch

    gpu_indices = [] if device == "cpu" else range(torch.cuda.device_count())
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        patch.dict(os.environ, XDG_DATA_HOME=temp_directory),
        torch.random.fork_rng(gpu_indices),
        # SDV takes no device index. It trains on the current CUDA device.
        torch.cuda.device(device) if ":" in device else nullcontext(),
        # Its transformer would start a process for each core, even in a task that has one CPU.
        joblib.parallel_config(backend="sequential"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if gpu_indices:
            torch.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)
        try:
            yield
        except (ValueError, RuntimeError) as error:
            raise TrainingError(f"{_METHOD_NAME} failed. {format_exception_message(error)}") from error
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
