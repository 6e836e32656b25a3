"""Generated searches, sent directly and through the proxy. The usual run has a small sample."""

import pytest

from tests.service.differential import differences

pytestmark = pytest.mark.slow


def test_two_thousand_searches_differ_only_in_order(server_url, server_kind):
    found, outcomes = differences(server_url, server_kind, 2_000, 1)
    assert found == []
    assert outcomes["reranked"]
