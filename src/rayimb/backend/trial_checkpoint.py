"""The state from which Tune restarts a trial whose worker died."""

import json
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Self

from rayimb.evaluation.selection_score import FoldScore

_PROGRESS_FILE = "progress.json"
_MODEL_SUFFIX = ".state"


@dataclass
class TrialCheckpoint:
    """The progress of a trial.

    Attributes
    ----------
    rung_count : int
        The number of finished rungs.
    fold_scores : list of FoldScore
        The scores of the last finished rung.
    model_states : dict
        By fold index, the result of `save_state` for every partially trained model.
    """

    rung_count: int
    fold_scores: list[FoldScore]
    model_states: dict[int, bytes] = field(default_factory=dict)

    def save(self, directory: Path) -> None:
        """Write the checkpoint to the existing `directory`."""
        fold_scores = [astuple(entry) for entry in self.fold_scores]
        progress = {"rung_count": self.rung_count, "fold_scores": fold_scores}
        (directory / _PROGRESS_FILE).write_text(json.dumps(progress))
        for fold_index, state in self.model_states.items():
            (directory / f"{fold_index}{_MODEL_SUFFIX}").write_bytes(state)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the checkpoint that `save` wrote to `directory`."""
        progress = json.loads((directory / _PROGRESS_FILE).read_text())
        return cls(
            rung_count=progress["rung_count"],
            fold_scores=[FoldScore(*entry) for entry in progress["fold_scores"]],
            model_states={int(path.stem): path.read_bytes() for path in directory.glob(f"*{_MODEL_SUFFIX}")},
        )
