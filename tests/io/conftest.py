import pytest

from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset


@pytest.fixture
def load_content(tmp_path):
    """A function that writes `content` (text or bytes) to a file and loads it as a dataset."""

    def write_and_load(content, file_name="table.csv", *, target="ill", **options):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(path, ReadOptions(target=target, **options))

    return write_and_load
