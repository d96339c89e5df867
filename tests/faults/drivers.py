"""Launch `rayimb` commands as subprocesses, and inspect their runs."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

import rayimb
from rayimb.storage.journal_format import decode_record
from rayimb.storage.records import RungRecord
from rayimb.storage.run_reader import JOURNAL_FILE
from tests.clusters import make_clean_environment, wait_until
from tests.examples import make_clinic_frame

COMMON_ARGUMENTS = (
    "clinic.csv --target outcome --drop patient --folds 2 --classifiers logistic,forest --config config.yaml"
)
COMMANDS = {
    "tune": f"tune {COMMON_ARGUMENTS} --methods ctgan,cgan --holdout --trials 6 --search random",
    "compare": f"compare {COMMON_ARGUMENTS} --repeats 3 --methods none,threshold,smote,ctgan",
}
# 2 folds x 3 repeats x 4 methods x 2 classifiers.
COMPARISON_EVALUATION_COUNT = 48
PROGRESS_TIMEOUT_SECONDS = 300
EXIT_TIMEOUT_SECONDS = 600


class Driver:
    """A `rayimb` command in a separate process group, as a shell starts it."""

    def __init__(self, arguments, *, working_directory, run_directory, log_path, environment, command_prefix):
        self.run_directory = run_directory
        self.journal_path = run_directory / JOURNAL_FILE
        self.log_path = log_path
        with log_path.open("w") as log_file:
            self.process = subprocess.Popen(
                [*command_prefix, sys.executable, "-m", "rayimb", *arguments],
                cwd=working_directory,
                env=environment,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )

    @property
    def is_running(self):
        return self.process.poll() is None

    def load_run(self):
        return rayimb.load_run(self.run_directory)

    def read_journal_lines(self):
        """Return the complete lines of the journal, which may not exist yet."""
        return self.journal_path.read_text().split("\n")[:-1] if self.journal_path.exists() else []

    def read_records(self, record_class):
        """Return the journal's records of `record_class`. Unlike `RunState`, this retains duplicates."""
        records = (decode_record(json.loads(line)) for line in self.read_journal_lines())
        return [record for record in records if isinstance(record, record_class)]

    def find_rung_nodes(self):
        """Return the names of the nodes that have finished a rung."""
        return {rung.node for rung in self.read_records(RungRecord)}

    def wait_for_records(self, record_class, count=1):
        """Wait until `count` more records of `record_class` are stored."""

        def count_records():
            assert self.is_running, self.log_path.read_text()
            return len(self.read_records(record_class))

        expected_count = count_records() + count
        wait_until(
            lambda: count_records() >= expected_count,
            f"{count} more records of type {record_class.__name__}",
            timeout=PROGRESS_TIMEOUT_SECONDS,
        )

    def find_child_processes(self, title=""):
        """Return the descendant processes whose command line contains `title`."""
        processes = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    processes.append(process)
        return processes

    def send_signal(self, signal_number):
        """Send `signal_number` to the driver's process group."""
        os.killpg(self.process.pid, signal_number)

    def wait_for_exit(self, expected_code):
        """Assert that the driver exits with `expected_code` and without a traceback. Return its output."""
        exit_code = self.process.wait(EXIT_TIMEOUT_SECONDS)
        output = self.log_path.read_text()
        assert exit_code == expected_code, output
        assert "Traceback" not in output
        return output


class DriverLauncher:
    """Starts drivers in `directory`, to which it writes their table and config file."""

    def __init__(self, directory):
        self.directory = directory
        self._drivers = []
        make_clinic_frame().to_csv(directory / "clinic.csv", index=False)
        (directory / "config.yaml").write_text("params:\n  ctgan: {epochs: 40}\n  cgan: {epochs: 40}\n")

    def start_driver(self, command, flags="", *, out="run", environment=None, command_prefix=()):
        """Start `command`, which is "resume" or a key of `COMMANDS`, on the run directory `out`."""
        command_line = f"resume {out}" if command == "resume" else f"{COMMANDS[command]} --out {out}"
        driver = Driver(
            [*command_line.split(), *flags.split()],
            working_directory=self.directory,
            run_directory=self.directory / out,
            log_path=self.directory / f"{len(self._drivers)}.log",
            environment=environment or make_clean_environment(),
            command_prefix=command_prefix,
        )
        self._drivers.append(driver)
        return driver

    def kill_drivers(self):
        """Kill the drivers that are still running."""
        for driver in self._drivers:
            if driver.is_running:
                driver.send_signal(signal.SIGKILL)
                driver.process.wait()
