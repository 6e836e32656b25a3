import pytest
from click.testing import CliRunner

from rerank.cli import main
from tests.indexer.support import EXAMPLES


@pytest.fixture
def rerank():
    def run(*arguments, status=0, **options):
        result = CliRunner().invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def faq(rerank):
    rerank("index", EXAMPLES / "faq.jsonl")
