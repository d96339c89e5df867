"""Sampling of rows from a trained generator."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from rayimb.errors import TrainingError
from rayimb.methods.base import ResampleResult
from rayimb.methods.copy_filter import CopyFilter
from rayimb.methods.filtering.candidate_filter import filter_candidates
from rayimb.methods.filtering.ensemble import ScreeningEnsemble
from rayimb.methods.neural.row_decoder import RowDecoder
from rayimb.methods.neural.row_encoder import EncodedLayout
from rayimb.methods.neural.threads import run_in_threads
from rayimb.preprocessing.table_codec import TableCodec

# Point mass quotas are too coarse for fewer rows.
_MIN_CHUNK_ROWS = 256
# Bounds the memory use of one chunk of rows and of one generator batch.
_MAX_CHUNK_ELEMENTS = 1 << 22
_CANDIDATE_ELEMENTS_PER_COLUMN = 4
_MIN_BATCH_ROWS = 64
_MAX_BATCH_ROWS = 4096
# Rejection sampling fails after `_MAX_ATTEMPTS_PER_ROW * (accepted rows + _GRACE_ROWS)` attempts.
_MAX_ATTEMPTS_PER_ROW = 500
_GRACE_ROWS = 50


class LogitGenerator(Protocol):
    """A trained network. The last of its conditions are the classes that had training rows."""

    @property
    def condition_count(self) -> int: ...

    @property
    def generates_class(self) -> bool:
        """Whether the class is the last column of the output."""

    def generate_logits(self, condition_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the inputs of `RowDecoder` for `condition_indices`: (batch,) -> (width, batch)."""


@dataclass(frozen=True, eq=False)
class Synthesizer:
    """The state that sampling from a trained generator requires. It contains no training rows.

    Attributes
    ----------
    generator : LogitGenerator
    decoder : RowDecoder
    trained_classes : list of int
        The indices of the classes that had training rows.
    codec : TableCodec
    screener : ScreeningEnsemble or None
        Filters the candidates if `screening` is enabled.
    copy_filter : CopyFilter or None
        None in a saved sampler that has no row hashes.
    """

    generator: LogitGenerator
    decoder: RowDecoder
    trained_classes: list[int]
    codec: TableCodec
    screener: ScreeningEnsemble | None
    copy_filter: CopyFilter | None

    def sample(self, counts: np.ndarray, seed: int) -> ResampleResult:
        """Generate `counts[c]` rows of each class index `c`."""
        y = np.repeat(np.arange(len(counts)), counts)
        matrix = np.empty((len(y), len(self.codec.feature_names)))
        elements_per_row = _CANDIDATE_ELEMENTS_PER_COLUMN * len(self.decoder.columns)
        chunk_size = max(_MAX_CHUNK_ELEMENTS // elements_per_row, _MIN_CHUNK_ROWS)
        chunks: list[tuple[int, int]] = []
        for class_index in np.flatnonzero(counts).tolist():
            if class_index not in self.trained_classes:
                raise TrainingError(
                    f"Cannot generate rows of the class with index {class_index}: it has no training rows."
                )
            class_start, class_stop = np.searchsorted(y, [class_index, class_index + 1]).tolist()
            chunks += pairwise([*range(class_start, class_stop, chunk_size), class_stop])

        def fill_chunk(bounds: tuple[int, int]) -> None:
            start, stop = bounds
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(start,)))
            matrix[start:stop] = self._sample_chunk(stop - start, int(y[start]), rng)

        run_in_threads(fill_chunk, chunks)
        result = ResampleResult(matrix, y)
        return self.copy_filter.perturb_copies(result, self.codec, seed) if self.copy_filter else result

    def _sample_chunk(self, row_count: int, class_index: int, rng: np.random.Generator) -> np.ndarray:
        """Return rows of shape (row_count, columns), filtered by the screener if there is one."""
        padded_count = max(row_count, _MIN_CHUNK_ROWS)
        sample_rows = partial(self._sample_unfiltered_rows, class_index=class_index, rng=rng)
        if self.screener:
            rows = filter_candidates(sample_rows, padded_count, class_index, self.screener, rng)
        else:
            rows = sample_rows(padded_count)
        return rows if row_count == padded_count else rng.permutation(rows)[:row_count]

    def _sample_unfiltered_rows(
        self, row_count: int, class_index: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return valid rows of shape (row_count, columns), without the generated class column."""
        candidates = self._sample_candidates(max(row_count, _MIN_CHUNK_ROWS), class_index, rng)
        rows = self.decoder.assign_point_masses(candidates, class_index)
        rule_set = self.codec.rule_set
        rows = self.codec.round_to_valid_values(
            rule_set.expand_matrix(rows[:, : len(rule_set.encoders)]), rng
        )
        rule_set.check_rows(rows)
        return rows[:row_count]

    def _sample_candidates(self, row_count: int, class_index: int, rng: np.random.Generator) -> np.ndarray:
        """Return `row_count` candidates, as `RowDecoder.decode_candidates` does, conditioned on the class.

        If the generator also outputs the class, candidates of other classes are rejected.
        """
        first_class_condition = self.generator.condition_count - len(self.trained_classes)
        condition_index = first_class_condition + self.trained_classes.index(class_index)
        class_column = len(self.decoder.columns) - 1
        encoded_width = EncodedLayout.from_columns(self.decoder.columns).width
        max_batch_size = int(np.clip(_MAX_CHUNK_ELEMENTS // encoded_width, _MIN_BATCH_ROWS, _MAX_BATCH_ROWS))
        accepted_batches = []
        accepted_count = 0
        attempt_count = 0
        while accepted_count < row_count:
            if attempt_count > _MAX_ATTEMPTS_PER_ROW * (accepted_count + _GRACE_ROWS):
                raise TrainingError(
                    f"Only {accepted_count} of {attempt_count:,} generated rows had the requested class. "
                    "Raise epochs, or use the method 'ctgan', which needs no rejection sampling."
                )
            expected_attempts = (row_count - accepted_count) * (attempt_count + 1) // (accepted_count + 1)
            batch_size = min(max_batch_size, expected_attempts)
            logits = self.generator.generate_logits(np.full(batch_size, condition_index), rng)
            if not np.isfinite(logits).all():
                raise TrainingError("The generator diverged. Lower the learning rates.")
            candidates = self.decoder.decode_candidates(logits, class_index, rng)
            if self.generator.generates_class:
                candidates = candidates[candidates[:, class_column] == class_index]
            accepted_batches.append(candidates)
            accepted_count += len(candidates)
            attempt_count += batch_size
        return np.concatenate(accepted_batches)[:row_count]
