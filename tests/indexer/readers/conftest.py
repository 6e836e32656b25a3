import pytest

from rerank.indexer.readers.worker import Worker
from tests.indexer.readers.support import Loaded


@pytest.fixture
def load(tmp_path):
    def write_and_load(name, content, load=None, /, **reading):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Loaded(path, load, **reading)

    return write_and_load


@pytest.fixture(autouse=True)
def parsed_here(monkeypatch, request):
    """A process for each file would take most of these tests' time. test_limits.py has them."""
    if request.module.__name__.rpartition(".")[2] != "test_limits":
        monkeypatch.setattr(
            Worker, "rows", lambda _, parse, content, file, caps: iter(parse(content, file))
        )
