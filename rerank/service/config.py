"""How one service is set up, and the limits on what it accepts."""

import dataclasses
import ipaddress

from rerank.errors import ConfigError
from rerank.settings import Settings

MAX_BODY_BYTES = 8 * 2**20
MAX_NESTING = 128  # Elasticsearch's own limit of 30 nested bool queries takes 90
MAX_DOCUMENTS = 1_000
MAX_EXPLAINED = 50
MAX_FIELDS = 100
BODY_SECONDS = 30
SCORING_SECONDS = 25  # Elasticsearch gives an inference call 30
DRAIN_SECONDS = 30


@dataclasses.dataclass(frozen=True)
class ServiceConfig:
    settings: Settings
    api_key: str | None = dataclasses.field(default=None, repr=False)
    no_auth: bool = False
    timeout: float = 1.0
    queue: int = 128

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
        if self.settings.model == "none":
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
