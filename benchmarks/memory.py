"""Measure the peak memory of a new process that fits 500,000 generated rows: `CTGANSampler` against SDV.

    python benchmarks/memory.py

SDV trains one epoch and samples nothing, which can only lower its peak.
"""

import tempfile
from pathlib import Path

from scale import READ_SCRIPT, generate_table, measure_process

ROW_COUNT = 500_000
TIMEOUT_SECONDS = 3600

RAYIMB_FIT_SCRIPT = f"""{READ_SCRIPT}
import rayimb
y = frame.pop("y")
getattr(rayimb.CTGANSampler(random_state=0), sys.argv[2])(frame, y)
"""
PEER_FIT_SCRIPT = f"""{READ_SCRIPT}
import joblib
from sdv.metadata import Metadata
from sdv.single_table import CTGANSynthesizer
kinds = {{name: "categorical" if frame[name].dtype == object else "numerical" for name in frame}}
columns = {{name: {{"sdtype": kind}} for name, kind in kinds.items()}}
metadata = Metadata.load_from_dict({{"tables": {{"table": {{"columns": columns}}}}}})
with joblib.parallel_config(backend="sequential"):
    CTGANSynthesizer(metadata, epochs=1, enable_gpu=False).fit({{"table": frame}})
"""


def measure_peak_megabytes(script, *arguments):
    measurement = measure_process(["-c", script, *arguments], TIMEOUT_SECONDS)
    if measurement.error:
        raise SystemExit(f"The measured process did not complete: {measurement.error}")
    return measurement.peak_megabytes


def main():
    with tempfile.TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "table.csv")
        generate_table(path, ROW_COUNT)
        peer_megabytes = measure_peak_megabytes(PEER_FIT_SCRIPT, path)
        print(f"SDV's fit: {peer_megabytes:,.0f} MB")
        for function_name in ("fit", "fit_resample"):
            megabytes = measure_peak_megabytes(RAYIMB_FIT_SCRIPT, path, function_name)
            print(f"{function_name}: {megabytes:,.0f} MB, {megabytes / peer_megabytes:.2f} of SDV's")


if __name__ == "__main__":
    main()
