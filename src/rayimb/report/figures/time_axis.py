"""The time axis of a search, which excludes the periods in which the run was interrupted."""

from rayimb.report.figures.layout import PlotlyObject, make_axis
from rayimb.storage.run_reader import RunReader

_MAX_SPAN_IN_SECONDS = 300
_MAX_SPAN_IN_MINUTES = 300


class TimeAxis:
    """Convert timestamps to the time since the first trial of the search `search_index` started.

    The search must have at least one trial.
    """

    def __init__(self, reader: RunReader, search_index: int) -> None:
        trials = reader.state.get_search_trials(search_index)
        timestamps = [trial.started_at for trial in trials]
        timestamps += [rung.timestamp for trial in trials for rung in trial.rungs]
        self._origin = min(timestamps)
        last_timestamp = max(timestamps)
        # An interruption lasts from the last activity to the last start before the next activity.
        self._resume_times: dict[float, float] = {}
        for start in reader.state.starts:
            if self._origin < start.timestamp < last_timestamp:
                stop_time = max(timestamp for timestamp in timestamps if timestamp < start.timestamp)
                self._resume_times[stop_time] = start.timestamp
        self._unit_name, self._unit_seconds = _select_unit(self._compute_active_seconds(last_timestamp))

    def convert_timestamp(self, timestamp: float) -> float:
        """Return the position of the Unix time `timestamp` on this axis."""
        return round(self._compute_active_seconds(timestamp) / self._unit_seconds, 3)

    def make_layout(self) -> PlotlyObject:
        return make_axis(f"{self._unit_name} of search")

    def _compute_active_seconds(self, timestamp: float) -> float:
        interrupted_seconds = sum(
            resume_time - stop_time
            for stop_time, resume_time in self._resume_times.items()
            if resume_time <= timestamp
        )
        return timestamp - self._origin - interrupted_seconds


def _select_unit(total_seconds: float) -> tuple[str, int]:
    """Return the name and the length in seconds of the unit that suits `total_seconds`."""
    if total_seconds < _MAX_SPAN_IN_SECONDS:
        return "seconds", 1
    if total_seconds < 60 * _MAX_SPAN_IN_MINUTES:
        return "minutes", 60
    return "hours", 3600
