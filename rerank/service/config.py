"""How one service is set up, and the limits on what it accepts."""

import dataclasses
import functools
import ipaddress
import re
from typing import Any

from rerank.errors import ConfigError
from rerank.settings import Settings

MAX_BODY_BYTES = 8 * 2**20
MAX_EXPLAINED = 50
MAX_SEARCHES = 100  # re-ranked in one _msearch
MAX_HEADER_BYTES = 64 * 2**10
MAX_CONNECTIONS = 4_096
HEADER_SECONDS = 10
BODY_SECONDS = 30
UPLOAD_SECONDS = 600
SCORING_SECONDS = 25  # Elasticsearch gives an inference call 30
DRAIN_SECONDS = 30

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9.:\[\]_-]+")


@dataclasses.dataclass(frozen=True)
class ServiceConfig:
    settings: Settings
    api_key: str | None = dataclasses.field(default=None, repr=False)
    no_auth: bool = False
    timeout: float = 1.0
    queue: int = 128
    forward: str = "reads"
    cors: tuple[str, ...] = ()
    share_header: str = "X-Rerank-Caller"
    request_log: str | None = None
    # The settings that were given as flags. A reload reads the others again.
    flags: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        key = self.api_key
        if key is not None and not (key and all("!" <= character <= "~" for character in key)):
            raise ConfigError("RERANK_API_KEY must be printable ASCII, without spaces.")
        if key and self.no_auth:
            raise ConfigError("Either unset RERANK_API_KEY or leave out --no-auth.")
        if not 0 < self.timeout <= SCORING_SECONDS:
            raise ConfigError(
                f"--timeout is in seconds: above 0 and at most {SCORING_SECONDS}, "
                f"not {self.timeout}."
            )
        for origin in self.cors:
            if not _ORIGIN.fullmatch(origin):
                raise ConfigError(
                    f"--cors takes an origin such as https://shop.example, in lower case and with "
                    f"no path, or *. {origin!r} is neither."
                )
        self._check_parts()

    def _check_parts(self) -> None:
        own, variants = self.settings, self.settings.variants()
        challenges = own.challenger_model or any(one.challenger_profile for one in variants)
        steers_proxy = self.forward == "all" or own.shadow or own.share is not None
        if (steers_proxy or challenges or self.request_log) and not own.uses_elasticsearch:
            raise ConfigError(
                "--forward, --shadow, --share, --request-log and a challenger are the search "
                "proxy's. Add --es."
            )
        if challenges and own.shadow:
            raise ConfigError("With --shadow no caller would get the challenger. Leave one out.")
        if own.vector_field and not own.uses_elasticsearch:
            raise ConfigError("--vector-field names a field of an index on a server. Add --es.")
        if "none" in (own.model, own.challenger_model):
            raise ConfigError(
                "The service needs a model. For BM25's order, search with rerank_depth=0."
            )

    @property
    def local_only(self) -> bool:
        return not (self.api_key or self.no_auth)


@functools.lru_cache(16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
