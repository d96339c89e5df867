"""TensorBoard logging: one TensorBoard run per trial, and one per evaluated method and classifier."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rayimb.report.event_files import EVENT_FILE_NAME, Scalar, make_path_component, write_event_file
from rayimb.report.run_metadata import LEAK_FREE_PROTOCOL, list_metric_names
from rayimb.storage.manifest import RunManifest
from rayimb.storage.records import EvaluationKey, EvaluationRecord
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.storage.run_writer import wrap_write_errors


class _GroupKey(NamedTuple):
    """The identity of the evaluations that differ only in their repeat and fold."""

    is_leaky: bool
    ratio: float
    method: str
    classifier: str

    @classmethod
    def from_evaluation_key(cls, key: EvaluationKey) -> _GroupKey:
        return cls(key.protocol != LEAK_FREE_PROTOCOL, key.ratio, key.method, str(key.classifier))


class TensorBoardLogger:
    """Mirror the journal that `reader` has read into the directory `tensorboard` of the run.

    Every event file is written in full under a fixed name, so a resumed run duplicates no events.
    """

    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._log_directory = reader.path / "tensorboard"
        self._seen_trial_count = 0
        self._seen_evaluation_count = 0
        self._pending_trials: list[Trial] = []
        self._groups: dict[_GroupKey, dict[EvaluationKey, EvaluationRecord]] = {}
        self._dirty_groups: set[_GroupKey] = set()

    def sync(self) -> None:
        """Write the trials that have ended or, in a comparison, the groups that have all their folds."""
        manifest = self._reader.manifest
        if manifest.kind == "tune":
            self._sync_trials()
            return
        evaluations = self._reader.state.evaluations
        self._add_to_groups(_get_new_values(evaluations, self._seen_evaluation_count))
        self._seen_evaluation_count = len(evaluations)
        self._write_dirty_groups(_count_splits(manifest))

    def close(self) -> None:
        """Write everything that remains, including groups that have only some of their folds."""
        self.sync()
        # A search's final evaluations are added last, because a new best trial replaces some of them.
        if self._reader.manifest.kind == "tune":
            self._add_to_groups(self._reader.state.get_evaluations())
        self._write_dirty_groups(min_evaluation_count=1)

    def _sync_trials(self) -> None:
        trials = self._reader.state.trials
        self._pending_trials += _get_new_values(trials, self._seen_trial_count)
        self._seen_trial_count = len(trials)
        for trial in self._pending_trials:
            if trial.status != "running":
                self._write_trial(trial)
        self._pending_trials = [trial for trial in self._pending_trials if trial.status == "running"]

    def _write_trial(self, trial: Trial) -> None:
        directory = self._log_directory / f"trial-{trial.index:04d}"
        if (directory / EVENT_FILE_NAME).exists():
            return
        metric_name = self._reader.manifest.metric.name
        scalars = [Scalar(metric_name, rung.rung_index, rung.score) for rung in trial.rungs]
        for name, losses in self._reader.read_trial_details(trial.index).losses.items():
            if name != "epoch":
                scalars += [Scalar(f"loss/{name}", step, loss) for step, loss in enumerate(losses)]
        hyperparameters: dict[str, object] = {
            "method": trial.method,
            "status": trial.status,
            "search": trial.search_index,
        }
        for name, value in trial.params.items():
            hyperparameters[f"param_{name}" if name in hyperparameters else name] = value
        self._write_events(directory, hyperparameters, scalars, trial.ended_at or trial.started_at)

    def _add_to_groups(self, records: Iterable[EvaluationRecord]) -> None:
        for record in records:
            group_key = _GroupKey.from_evaluation_key(record.key)
            self._groups.setdefault(group_key, {})[record.key] = record
            self._dirty_groups.add(group_key)

    def _write_dirty_groups(self, min_evaluation_count: int) -> None:
        ready_keys = [key for key in self._dirty_groups if len(self._groups[key]) >= min_evaluation_count]
        for group_key in ready_keys:
            self._dirty_groups.remove(group_key)
            leak_free_records = self._get_records(group_key._replace(is_leaky=False))
            if leak_free_records and not group_key.is_leaky:
                self._write_group(group_key, leak_free_records, [])
            # A leaky group includes the leak-free means, so a change in either group rewrites it.
            leaky_key = group_key._replace(is_leaky=True)
            if leaky_records := self._get_records(leaky_key):
                self._write_group(leaky_key, leaky_records, leak_free_records)

    def _get_records(self, group_key: _GroupKey) -> list[EvaluationRecord]:
        records = self._groups.get(group_key, {}).values()
        return sorted(records, key=lambda record: (record.key.repeat, record.key.fold))

    def _write_group(
        self,
        group_key: _GroupKey,
        records: Sequence[EvaluationRecord],
        leak_free_records: Sequence[EvaluationRecord],
    ) -> None:
        scalars = []
        for name in list_metric_names(self._reader.manifest):
            for step, record in enumerate(records):
                scalars.append(Scalar(f"fold/{name}", step, record.scores.get(name)))
            scalars.append(Scalar(f"mean/{name}", 0, _compute_mean_score(records, name)))
            scalars.append(Scalar(f"honest/{name}", 0, _compute_mean_score(leak_free_records, name)))
        protocol_name = "leaky" if group_key.is_leaky else "honest"
        directory = self._log_directory.joinpath(
            f"{protocol_name}-{group_key.ratio:.6g}",
            make_path_component(group_key.method),
            make_path_component(group_key.classifier),
        )
        hyperparameters = {
            "leaky": group_key.is_leaky,
            "ratio": group_key.ratio,
            "method": group_key.method,
            "classifier": group_key.classifier,
        }
        self._write_events(directory, hyperparameters, scalars, max(record.timestamp for record in records))

    def _write_events(
        self,
        directory: Path,
        hyperparameters: Mapping[str, object],
        scalars: Iterable[Scalar],
        timestamp: float,
    ) -> None:
        with wrap_write_errors(self._reader.path):
            write_event_file(directory, hyperparameters, scalars, timestamp)


def _count_splits(manifest: RunManifest) -> int:
    """Return how many evaluations a comparison plans for each group, whatever its splitter."""
    protocol_count = len({LEAK_FREE_PROTOCOL, manifest.settings.protocol})
    ratio_count = len(manifest.settings.ratios) or 1
    group_count = protocol_count * ratio_count * len(manifest.methods) * len(manifest.classifiers)
    return manifest.evaluation_count // group_count


def _get_new_values[K, V](mapping: dict[K, V], seen_count: int) -> list[V]:
    """Return the values after the first `seen_count` of `mapping`, without iterating over those."""
    return list(islice(reversed(mapping.values()), len(mapping) - seen_count))


def _compute_mean_score(records: Iterable[EvaluationRecord], metric_name: str) -> float | None:
    scores = [score for record in records if (score := record.scores.get(metric_name)) is not None]
    return sum(scores) / len(scores) if scores else None
