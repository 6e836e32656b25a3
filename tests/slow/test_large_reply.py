"""The reply comes from a stand-in for the cluster, which would need gigabytes to write it."""

import time
import tracemalloc

import pytest

from tests.servers.proxy import header_proxy
from tests.service.harness import running

pytestmark = pytest.mark.slow
MEGABYTES = 500


def test_a_huge_reply_to_a_slow_reader_is_not_held_in_memory():
    def answer(connection, _):
        connection.recv(2**16)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (MEGABYTES * 10**6))
        for _ in range(MEGABYTES):
            connection.sendall(b" " * 10**6)

    with header_proxy("") as cluster, running(es=cluster.url) as service:
        cluster.finish_request, received = answer, 0
        tracemalloc.start()
        try:
            with service.stream("GET", "/shop/_mget") as reply:
                for chunk in reply.iter_raw(10**6):
                    received += len(chunk)
                    time.sleep(0.01)  # slower than the cluster, so the service must hold it back
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert received == MEGABYTES * 10**6
    assert peak < 20 * 10**6
