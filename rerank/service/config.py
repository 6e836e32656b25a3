"""How one service is set up, and the limits on what it accepts."""

import dataclasses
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
    shadow: bool = False
    share: float | None = None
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
        if self.share is not None and not 0 <= self.share <= 1:
            raise ConfigError(f"--share is a fraction from 0 to 1, such as 0.1, not {self.share}.")
        self._check_parts()

    def _check_parts(self) -> None:
        challenges = self.settings.challenger_model or self.settings.challenger_profile
        steers_proxy = self.forward == "all" or self.shadow or self.share is not None
        if (
            steers_proxy or challenges or self.request_log
        ) and not self.settings.uses_elasticsearch:
            raise ConfigError(
                "--forward, --shadow, --share, --request-log and a challenger are the search "
                "proxy's. Add --es."
            )
        if challenges and self.shadow:
            raise ConfigError("With --shadow no caller would get the challenger. Leave one out.")
        if self.settings.vector_field and not self.settings.uses_elasticsearch:
            raise ConfigError("--vector-field names a field of an index on a server. Add --es.")
        if "none" in (self.settings.model, self.settings.challenger_model):
            raise ConfigError(
                "The service needs a model. For BM25's order, search with rerank_depth=0."
            )

    @property
    def local_only(self) -> bool:
        return not (self.api_key or self.no_auth)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
