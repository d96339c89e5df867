"""Atomic writing of TensorBoard event files.

`SummaryWriter` is not used because it appends from a background thread to a file named after the current
time. A crash would leave a partial file, and a resumed run would duplicate its events.
"""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rayimb.atomic_write import replace_atomically
from rayimb.report.formatting import format_parameter

# tensorboardX imports torch for a type hint and tolerates an ImportError. Blocking that import saves the
# driver its slowest one.
_IS_TORCH_BLOCKED = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
try:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import hparams, scalar
finally:
    if _IS_TORCH_BLOCKED:
        del sys.modules["torch"]

EVENT_FILE_NAME = "events.out.tfevents.0.rayimb"

_MAX_PATH_COMPONENT_LENGTH = 50


class Scalar(NamedTuple):
    """One point of a TensorBoard time series. It is skipped if `value` is None."""

    tag: str
    step: int
    value: float | None


def make_path_component(name: str) -> str:
    """Convert `name` to a directory name. A name that has to change gets a hash, which keeps it unique."""
    sanitized_name = re.sub(r"[^\w-]", "_", name)[:_MAX_PATH_COMPONENT_LENGTH]
    if sanitized_name == name:
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{sanitized_name}-{digest[:8]}"


def write_event_file(
    directory: Path, hyperparameters: Mapping[str, object], scalars: Iterable[Scalar], timestamp: float
) -> None:
    """Replace the event file in `directory` with one that has `hyperparameters` and `scalars`."""
    flat_hyperparameters = {
        name: value if isinstance(value, int | float | str) else format_parameter(value)
        for name, value in hyperparameters.items()
    }
    # Without an experiment record, TensorBoard shows the union of the hyperparameters of all runs.
    _, session_start, session_end = hparams(flat_hyperparameters, {})
    events = [
        Event(wall_time=timestamp, file_version="brain.Event:2"),
        Event(wall_time=timestamp, summary=session_start),
        *_create_scalar_events(scalars, timestamp),
        Event(wall_time=timestamp, summary=session_end),
    ]
    directory.mkdir(parents=True, exist_ok=True)
    # TensorBoard opens every file with "tfevents" in its name, so the temporary file must not contain it.
    staging_path = directory / "staging"
    with replace_atomically(staging_path) as temporary_path:
        writer = RecordWriter(str(temporary_path))
        for event in events:
            writer.write(event.SerializeToString())
        writer.close()
    staging_path.replace(directory / EVENT_FILE_NAME)


def _create_scalar_events(scalars: Iterable[Scalar], timestamp: float) -> list[Event]:
    """Return one event per step. tensorboardX computes the checksums in Python, so fewer bytes save time."""
    events: dict[int, Event] = {}
    for tag, step, value in scalars:
        if value is not None:
            if step not in events:
                events[step] = Event(wall_time=timestamp, step=step)
            events[step].summary.value.add(tag=_sanitize_tag(tag), simple_value=value)
    return [events[step] for step in sorted(events)]


@cache
def _sanitize_tag(tag: str) -> str:
    return scalar(tag, 0).value[0].tag
