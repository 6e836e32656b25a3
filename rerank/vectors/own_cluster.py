"""A cluster that is asked with our own credentials, and not with a caller's."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from elasticsearch import ApiError, BadRequestError, Elasticsearch

from rerank.indexer.elastic import faults
from rerank.vectors.source import Hit

_JSON = {"accept": "application/json", "content-type": "application/json"}


@dataclass
class OwnCluster:
    client: Elasticsearch
    index: str

    def search(self, body: dict[str, Any]) -> list[Hit] | None:
        with faults.explained(self.client, self.index), contextlib.suppress(BadRequestError):
            return self.whole_search(body)["hits"]["hits"]
        return None

    def read(self, target: str) -> dict[str, Any]:
        with faults.explained(self.client, self.index), contextlib.suppress(ApiError):
            return self._request("GET", target, None)
        return {}

    def whole_search(self, body: dict[str, Any]) -> Any:
        """Return the whole reply, and raise the client's own errors."""
        return self._request("POST", f"/{quote(self.index, safe=',*:')}/_search", body)

    def _request(self, method: str, target: str, body: Any) -> Any:
        send = functools.partial(self.client.perform_request, method, target, headers=_JSON)
        return faults.retried(lambda: faults.complete(send(body=body).body), patient=False)
