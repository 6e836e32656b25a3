"""Settings: flags first, then RERANK_* variables, then rerank.toml."""

import dataclasses
import os
import tomllib
import typing
from pathlib import Path
from typing import Any, Literal

from rerank.errors import ConfigError

MAX_DEPTH = 10_000  # Elasticsearch's default result window

_PREFIX = "RERANK_"
_DEFAULT_FILE = "rerank.toml"
_ENCODER_WORDS = {"true": True, "1": True} | dict.fromkeys(["", "0", "false", "none"], False)


def _secret() -> Any:
    return dataclasses.field(default=None, repr=False)


@dataclasses.dataclass(frozen=True)
class Settings:
    index: str = "rerank-default"
    home: str | None = None
    field: tuple[str, ...] = ()
    depth: int = 100
    min_confidence: float | None = None

    model: str = "decatt"
    language: str = "auto"
    first_stage: Literal["bm25", "vector", "hybrid"] | None = None  # None reads it from the search
    first_stage_weight: float | None = None
    refine: str | None = None
    refine_top: int = 10
    encoder: bool | str | None = None  # True is the default one
    encoder_top: int = 20
    encoder_cache_mb: int = 1024
    vector_field: str | None = None
    profile: str | None = None
    challenger_model: str | None = None
    challenger_profile: str | None = None  # "none" is the shipped one, whatever `profile` is
    challenger_share: float = 0.1
    device: str = "cpu"

    es: str | None = _secret()  # a URL may hold a password
    opensearch: bool = False
    es_cloud_id: str | None = None
    es_api_key: str | None = _secret()
    es_username: str | None = None
    es_password: str | None = _secret()
    es_ca_certs: str | None = None
    es_fingerprint: str | None = None
    es_timeout: float = 30.0

    def __post_init__(self) -> None:
        if not 1 <= self.depth <= MAX_DEPTH:
            raise ConfigError(f"depth must be from 1 to {MAX_DEPTH:,}, not {self.depth}.")
        for name in ("first_stage_weight", "challenger_share", "min_confidence"):
            if not 0 <= (getattr(self, name) or 0) <= 1:
                raise ConfigError(f"{name} must be from 0 to 1, not {getattr(self, name)}.")
        if self.encoder_cache_mb < 0:
            raise ConfigError(f"encoder_cache_mb must be 0 or more, not {self.encoder_cache_mb}.")
        for name in ("refine_top", "encoder_top", "es_timeout"):
            if not getattr(self, name) > 0:
                raise ConfigError(f"{name} must be above 0, not {getattr(self, name)}.")

    @property
    def uses_elasticsearch(self) -> bool:
        return bool(self.es or self.es_cloud_id)

    @property
    def home_folder(self) -> Path:
        if self.home:
            return Path(self.home).expanduser().absolute()
        import platformdirs

        return platformdirs.user_data_path("rerank", appauthor=False)


_TYPES = typing.get_type_hints(Settings)


def load_settings(*, in_working_folder: bool = True, **flags: Any) -> Settings:
    """Merge the three sources. A flag that is None or an empty tuple was not given."""
    given = {name: value for name, value in flags.items() if value not in (None, (), [])}
    if isinstance(field := given.get("field"), str | list):
        given["field"] = (field,) if isinstance(field, str) else tuple(field)
    merged: dict[str, Any] = {}
    for source in (_from_file(in_working_folder), _from_environment(), given):
        # These two name the same thing, so either overrides a weaker source's other.
        if source.keys() & {"es", "es_cloud_id"}:
            merged |= {"es": None, "es_cloud_id": None}
        merged |= source
    merged |= {name: None for name in ("refine", "profile") if merged.get(name) in ("", "none")}
    if isinstance(encoder := merged.get("encoder"), str):
        merged["encoder"] = _ENCODER_WORDS.get(encoder.lower(), encoder)
    settings = Settings(**merged)
    if given.get("opensearch") and not settings.uses_elasticsearch:
        raise ConfigError("OpenSearch was asked for without its URL. Give --es, or set RERANK_ES.")
    return settings


def _from_environment() -> dict[str, Any]:
    variables = {name: _PREFIX + name.upper() for name in _TYPES}
    return {
        name: _converted(name, os.environ[variable], variable)
        for name, variable in variables.items()
        if os.environ.get(variable)
    }


def _from_file(in_working_folder: bool) -> dict[str, Any]:
    named = os.environ.get(f"{_PREFIX}CONFIG")
    path = Path(named or _DEFAULT_FILE).expanduser()
    if not named and not (in_working_folder and path.is_file()):
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the settings in {path} as UTF-8 TOML: {error}") from None
    if unknown := sorted(table.keys() - _TYPES.keys()):
        raise ConfigError(
            f"{path} has no setting named {unknown[0]!r}. The settings are: {', '.join(_TYPES)}."
        )
    values = {name: _converted(name, value, f"{name} in {path}") for name, value in table.items()}
    for name in values.keys() & {"home", "es_ca_certs", "profile", "challenger_profile"}:
        if not (name.endswith("profile") and values[name] in ("", "none")):
            values[name] = str(path.parent / Path(values[name]).expanduser())
    for name in values.keys() & {"model", "challenger_model", "refine", "encoder"}:
        if str(values[name]).startswith(("./", "../")):  # any other may be a name or a hub id
            values[name] = str(path.absolute().parent / values[name])
    return values


def _converted(name: str, value: Any, origin: str) -> Any:
    if isinstance(value, str):
        if name == "field":
            return tuple(part.strip() for part in value.split(",") if part.strip())
        if _TYPES[name] in (str, str | None, bool | str | None):
            return value
    # Late: importing pydantic takes longer than answering a question.
    import pydantic

    try:
        return pydantic.TypeAdapter(_TYPES[name]).validate_python(value)
    except pydantic.ValidationError as error:
        # pydantic's full message repeats the value, which may be a secret.
        raise ConfigError(f"{origin} is wrong. {error.errors()[0]['msg']}.") from None
