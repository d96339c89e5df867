"""`predict` on a large table: every task reads, predicts and writes one partition."""

from collections import Counter

import pyarrow as pa

from rayimb.backend.partition_map import connect_partition_cluster, list_partitions
from rayimb.export.table_prediction import TablePredictor
from rayimb.io.directory_output import DirectoryOutput
from rayimb.io.partitions import LargeSource, PartitionRows
from rayimb.large_tables.part_writing import PartWriter


def predict_large_table(
    predictor: TablePredictor, source: LargeSource, output: DirectoryOutput
) -> Counter[str]:
    """Write the rows of `source` with their predictions to `output`. Return the predicted counts by label."""
    with output.stage_parts() as directory, connect_partition_cluster(__name__):
        writer = PartWriter(directory)
        counts = writer.write_partitions(_predict_partition, list_partitions(source), predictor)
        writer.unify_parts()
    return sum(counts, Counter())


def _predict_partition(rows: PartitionRows, predictor: TablePredictor) -> tuple[pa.Table, Counter[str]]:
    table = predictor.predict_rows(rows)
    return table.to_arrow(), table.label_counts
