import threading

from rayimb.api import progress_display
from tests.runs import open_example_run


def test_progress_display_prints_a_heartbeat_to_a_log(tmp_path, monkeypatch):
    monkeypatch.setattr(progress_display, "_HEARTBEAT_INTERVAL_SECONDS", 0.01)
    heartbeat_printed = threading.Event()

    def record_line(line):
        if line.endswith("s: Starting Ray"):
            heartbeat_printed.set()

    with open_example_run(tmp_path, "tune") as writer:
        display = progress_display.ProgressDisplay(writer, quiet=False)
        monkeypatch.setattr(display.console, "print", record_line)
        with display:
            assert heartbeat_printed.wait(60)
