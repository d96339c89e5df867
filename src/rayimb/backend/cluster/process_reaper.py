"""A process that cleans up a local Ray cluster, even if the driver was killed.

The driver holds the write end of this process's standard input. When the pipe closes, this process kills
every process whose `SESSION_VARIABLE` names the session directory, and deletes that directory.
"""

import os
import shutil
import sys
import time
from contextlib import suppress

import psutil

SESSION_VARIABLE = "RAYIMB_RAY_DIRECTORY"
CLEANUP_TIMEOUT_SECONDS = 10


def find_session_processes(directory: str) -> list[psutil.Process]:
    """Return the live processes of the Ray session in `directory`."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(SESSION_VARIABLE) == directory
    ]


def cleanup_session(directory: str) -> None:
    """Kill the processes of the Ray session in `directory`, then delete it."""
    # A process may spawn another just before it is killed, so repeat until none remains.
    deadline = time.monotonic() + CLEANUP_TIMEOUT_SECONDS
    while (processes := find_session_processes(directory)) and time.monotonic() < deadline:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    os.read(0, 1)
    cleanup_session(sys.argv[1])
