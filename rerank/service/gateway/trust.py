"""Which certificates the proxy accepts from the cluster: the same as the official client does."""

import asyncio
import hashlib
import ssl
from pathlib import Path

import aiohttp
import certifi
from elastic_transport import NodeConfig

from rerank.errors import ConfigError


class _ChainFingerprint(aiohttp.Fingerprint):
    """Elasticsearch prints its CA's fingerprint, where aiohttp knows only the node's own."""

    def check(self, transport: asyncio.Transport) -> None:
        connection = transport.get_extra_info("ssl_object")
        verified = connection._sslobj.get_verified_chain() or []  # public from Python 3.13
        chain = [ssl.PEM_cert_to_DER_cert(one.public_bytes()) for one in verified]
        if self.fingerprint not in [hashlib.sha256(one).digest() for one in chain]:
            super().check(transport)


def trust_of(node: NodeConfig) -> ssl.SSLContext | aiohttp.Fingerprint | bool:
    try:
        if node.ssl_assert_fingerprint:
            return _ChainFingerprint(bytes.fromhex(node.ssl_assert_fingerprint.replace(":", "")))
        if node.scheme != "https":
            return True
        authorities = node.ca_certs or certifi.where()
        if Path(authorities).is_dir():
            return ssl.create_default_context(capath=authorities)
        return ssl.create_default_context(cafile=authorities)
    except (ValueError, OSError) as error:
        raise ConfigError(
            "RERANK_ES_FINGERPRINT takes a SHA-256 in hex, and RERANK_ES_CA_CERTS certificates "
            f"in PEM ({error})."
        ) from None
