"""Generated searches, sent directly and through the proxy. The usual run has a small sample."""

import pytest

from tests.servers import choice
from tests.service.differential import differences

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", [*choice.KINDS, "elasticsearch-8.17"])
def test_two_thousand_searches_differ_only_in_order(kind):
    if not choice.is_available(kind):
        pytest.skip("tests/run installs this server")
    with choice.started(kind) as node:
        found, outcomes = differences(node.url, kind, 2_000, 1)
    assert found == []
    assert outcomes["reranked"] > 2_000
