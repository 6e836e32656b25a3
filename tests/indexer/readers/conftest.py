import pytest

from tests.indexer.readers.support import Loaded


@pytest.fixture
def load(tmp_path):
    def write_and_load(name, content, load=None, /, **reading):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Loaded(path, load, **reading)

    return write_and_load
