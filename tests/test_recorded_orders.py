"""The ranking rules give what release 2's gave."""

import json

import pytest

from tests import recorded_calls
from tests.engines import KERNEL_TOLERANCE


def near(value):
    if isinstance(value, list):
        return list(map(near, value))
    return pytest.approx(value, abs=KERNEL_TOLERANCE) if isinstance(value, float | dict) else value


def check(kind, calls, compared=lambda call: call):
    recorded = json.loads(recorded_calls.RECORDED.read_text())[kind]
    calls = json.loads(recorded_calls.as_json(list(calls)))
    for number, (found, wanted) in enumerate(zip(calls, recorded, strict=True)):
        assert compared(found) == near(compared(wanted)), number


def test_the_librarys_orders(tmp_path):
    check("library", recorded_calls.library_calls(tmp_path))


def test_the_orders_of_ask(tmp_path):
    def without_answered(call):  # which now depends on the answer's own evidence
        hits, notices, _, skipped = call
        return [hits, notices, skipped]

    check("ask", recorded_calls.ask_calls(tmp_path), without_answered)


def test_the_proxys_orders(tmp_path, knn_url, es_index):
    check("proxy", recorded_calls.proxy_calls(tmp_path, knn_url, es_index))
