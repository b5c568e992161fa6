import pytest

from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import read_launch


@pytest.fixture
def read(tmp_path):
    """Reads the only launch under a path, by default the test's folder."""

    def only_launch(path=tmp_path, **options):
        (launch,) = find_inputs([path]).launches
        return read_launch(launch, **options)

    return only_launch
