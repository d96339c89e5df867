"""Time every command and public call on one table.

    python benchmarks/commands.py ../shared/data/adult.csv --target income

Commands run in new processes, start-up included. Calls are timed after the imports, which have a table row.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import rayimb

RAYIMB_COMMAND = [sys.executable, "-m", "rayimb"]


@contextmanager
def print_duration(step_name):
    start_time = time.perf_counter()
    yield
    print(f"| {step_name} | {time.perf_counter() - start_time:.2f} |", flush=True)


def time_command(command, *arguments):
    with print_duration(f"`{command}`"):
        subprocess.run([*RAYIMB_COMMAND, *command.split(), *arguments], check=True, capture_output=True)


def time_commands(data_arguments, run_path, output_directory):
    time_command("--help")
    time_command("inspect", *data_arguments)
    time_command("balance", *data_arguments, "--out", output_directory / "gan.csv")
    time_command("balance --method smote", *data_arguments, "--out", output_directory / "smote.csv")
    time_command(
        "compare --methods none,smote,ctgan --folds 3", *data_arguments, "--out", output_directory / "compare"
    )
    time_command("tune --methods ctgan,cgan --trials 5", *data_arguments, "--out", run_path)
    time_command("resume --trials 6", run_path)
    time_command("balance --from-run", run_path, *data_arguments, "--out", output_directory / "tuned.csv")
    time_command("export", run_path, "--out", output_directory / "model")
    time_command(
        "predict", output_directory / "model", data_arguments[0], "--out", output_directory / "scored.csv"
    )
    time_command("report", run_path)
    with subprocess.Popen([*RAYIMB_COMMAND, "dashboard", run_path], stdout=subprocess.PIPE) as server:
        with print_duration("`dashboard`, until it serves"):
            server.stdout.readline()
        server.terminate()


def time_python_calls(data_path, target, run_path, output_directory):
    X = pd.read_csv(data_path)
    y = X.pop(target)
    with print_duration("`load_run`, `scores`, `trials`, `quality`, `summary`"):
        run = rayimb.load_run(run_path)
        for attribute in ("scores", "trials", "quality", "summary"):
            getattr(run, attribute)
    with print_duration("`run.predictions`"):
        run.predictions("tuned", "forest")
    with print_duration("A run's display in a notebook"):
        run._repr_html_()
    with print_duration("Importing `CTGANSampler`"):
        sampler = rayimb.CTGANSampler(random_state=0)
    with print_duration("`CTGANSampler.fit_resample`"):
        sampler.fit_resample(X, y)
    for other_sampler in (rayimb.CGANSampler(random_state=0), rayimb.ClassicSampler("smote", random_state=0)):
        with print_duration(f"`{type(other_sampler).__name__}.fit_resample`"):
            other_sampler.fit_resample(X, y)
    with print_duration("`sample(10_000)`"):
        sampler.sample(10_000)
    with print_duration("`save` and `load`"):
        sampler.save(output_directory / "sampler")
        sampler.load(output_directory / "sampler")
    with print_duration("`run.best_sampler()`"):
        run.best_sampler()
    with print_duration("`run.best_pipeline().fit`, with the tuned GAN and boosting"):
        pipeline = run.best_pipeline(method="tuned", classifier="boosting").fit(X, y)
    with print_duration("Its `predict_proba` on all rows"):
        pipeline.predict_proba(X)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--target", required=True)
    options = parser.parse_args()
    print("| Step | Seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as temp_directory:
        output_directory = Path(temp_directory)
        run_path = output_directory / "run"
        time_commands([options.table, "--target", options.target], run_path, output_directory)
        time_python_calls(options.table, options.target, run_path, output_directory)


if __name__ == "__main__":
    main()
