"""Apply an exported model to a table, and write the table with the predictions."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option
from rayimb.export.model import load_model, validate_threshold
from rayimb.export.table_prediction import TablePredictor
from rayimb.io.directory_output import DirectoryOutput
from rayimb.io.loader import read_source_columns
from rayimb.io.partitions import find_large_source
from rayimb.io.prediction_writer import write_predictions
from rayimb.io.writer import validate_output_path


def run_prediction(
    model_path: str, data: Any, out: str, options: ReadOptions, *, threshold: float | None, overwrite: bool
) -> dict[str, Any]:
    """Write `data` to `out` with the predicted label and the probabilities. Return a JSON summary."""
    validate_threshold(threshold)
    predictor = TablePredictor(load_model(model_path), options, threshold)
    large_source = find_large_source(data, options)
    output = DirectoryOutput.from_option(out, data, large_source, command="predict", overwrite=overwrite)
    if output is None:
        validate_output_path(out, data)
        if not overwrite:
            _validate_replaceable(Path(out).expanduser(), predictor.output_names)
    if output is not None and large_source is not None:
        from rayimb.large_tables.prediction import predict_large_table

        counts = predict_large_table(predictor, large_source, output)
    else:
        table = predictor.predict_rows(data)
        counts = table.label_counts
        if output is not None:
            output.write_table(table.to_arrow())
        else:
            validate_output_path(out, data, counts.total())
            write_predictions(table.source, table.features, table.predictions, out)
    return {
        "rows": counts.total(),
        "threshold": predictor.model.threshold if threshold is None else threshold,
        "predicted": {label: counts[label] for label in predictor.labels},
    }


def _validate_replaceable(path: Path, output_names: list[str]) -> None:
    """Raise an `InputError` if `path` is a non-empty file whose last columns are not `output_names`."""
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(InputError):
        if read_source_columns(path, ReadOptions()).header[-len(output_names) :] == output_names:
            return
    raise InputError(
        f"{format_option('out', str(path))} exists and was not written by predict. "
        f"Choose another path, or replace it with {format_option('overwrite', True)}."
    )
