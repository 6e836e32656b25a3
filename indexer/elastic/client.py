"""The official Elasticsearch client, built from settings."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from elastic_transport import HttpHeaders, Urllib3HttpNode
from elasticsearch import Elasticsearch

from rerank.errors import ConfigError
from rerank.settings import Settings

_VENDOR_TYPE = re.compile(r"vnd\.elasticsearch\+([\w-]+); ?compatible-with=\d+")


def plain_type(media_type: str) -> str:
    return _VENDOR_TYPE.sub(r"\1", media_type)


class AnyVersionNode(Urllib3HttpNode):
    """Speaks plain JSON, which Elasticsearch 8 and 9 and OpenSearch all take.

    The client's own media types name its version, and it refuses a reply without Elastic's header.
    """

    def perform_request(self, *args: Any, **kwargs: Any) -> Any:
        headers = HttpHeaders(kwargs.get("headers") or {})
        for name in ("accept", "content-type"):
            if name in headers:
                headers[name] = plain_type(headers[name])
        kwargs["headers"] = headers
        response = super().perform_request(*args, **kwargs)
        response.meta.headers["x-elastic-product"] = "Elasticsearch"
        return response


def connect(settings: Settings, *, credentials: bool = True, **options: Any) -> Elasticsearch:
    """Build a client; `options` go to it as they are.

    With `credentials=False` it has no identity until `client.options(headers=…)` lends it one.
    """
    urls = [url.strip() for url in (settings.es or "").split(",") if url.strip()]
    nodes = [_node(url) for url in urls]
    if bool(nodes) == bool(settings.es_cloud_id):
        raise ConfigError("Give either a URL (--es, RERANK_ES) or RERANK_ES_CLOUD_ID.")
    arguments: dict[str, Any] = {"request_timeout": settings.es_timeout, **_trust(settings)}
    if nodes:
        arguments["hosts"] = [address for address, _ in nodes]
    else:
        arguments["cloud_id"] = settings.es_cloud_id
    if credentials:
        arguments |= _identity(settings, next((login for _, login in nodes if login), None))
    try:
        return Elasticsearch(node_class=AnyVersionNode, **arguments | options)
    except (ValueError, OSError) as error:
        raise ConfigError(f"The Elasticsearch settings are wrong: {error}") from None


def address(client: Elasticsearch) -> str:
    """Name the cluster in a message. Base URLs hold no credentials."""
    return ", ".join(sorted(node.base_url for node in client.transport.node_pool.all()))


def _node(url: str) -> tuple[str, tuple[str, str] | None]:
    """Split a URL into its address, with a port, and the login that it holds."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.path:
            raise ValueError
    except (ValueError, KeyError):
        raise ConfigError(  # without the URL, which may hold a password
            "The Elasticsearch URL must look like http://localhost:9200. Put a password that has "
            "punctuation in RERANK_ES_PASSWORD, with RERANK_ES_USERNAME."
        ) from None
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return f"{parts.scheme}://{host}:{port}{parts.path.rstrip('/')}", login


def _identity(settings: Settings, login: tuple[str, str] | None) -> dict[str, Any]:
    if bool(settings.es_username) != bool(settings.es_password):
        raise ConfigError("Set both RERANK_ES_USERNAME and RERANK_ES_PASSWORD, or neither.")
    if settings.es_username and settings.es_password:
        login = login or (settings.es_username, settings.es_password)
    if not settings.es_api_key:
        return {"basic_auth": login} if login else {}
    if login:
        raise ConfigError("Give Elasticsearch an API key or a user name and password, not both.")
    key = settings.es_api_key.strip()
    if not (key.isascii() and key.isprintable()):  # an HTTP library would quote it in its error
        raise ConfigError("RERANK_ES_API_KEY holds a line break or a character outside ASCII.")
    return {"api_key": tuple(key.split(":", 1)) if ":" in key else key}


def _trust(settings: Settings) -> dict[str, Any]:
    trust = {}
    if settings.es_ca_certs:
        if not (path := Path(settings.es_ca_certs).expanduser()).exists():
            raise ConfigError(f"es_ca_certs names {path}, which does not exist.")
        trust["ca_certs"] = str(path)
    if settings.es_fingerprint:
        trust["ssl_assert_fingerprint"] = settings.es_fingerprint
    return trust
