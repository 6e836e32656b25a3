"""Settings: flags first, then RERANK_* variables, then rerank.toml."""

import dataclasses
import os
import tomllib
import typing
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from rerank.errors import ConfigError

MAX_DEPTH = 10_000  # Elasticsearch's default result window

_PREFIX = "RERANK_"
_DEFAULT_FILE = "rerank.toml"
_ENCODER_WORDS = {"true": True, "1": True} | dict.fromkeys(["", "0", "false", "none"], False)
# What an [indexes.NAME] table may set.
_OF_AN_INDEX = (
    "field", "depth", "language", "first_stage", "first_stage_weight", "profile",
    "challenger_profile", "encoder", "vector_field", "min_confidence",
)  # fmt: skip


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
    share: float | None = None  # of the proxy's callers, who are re-ranked
    shadow: bool = False
    device: str = "cpu"
    # The settings that an index, an alias or a pattern has for itself.
    indexes: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict, hash=False)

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
        for name in ("first_stage_weight", "share", "challenger_share", "min_confidence"):
            if not 0 <= (value := getattr(self, name) or 0) <= 1:
                raise ConfigError(f"{name} must be from 0 to 1, not {value}.")
        if self.encoder_cache_mb < 0:
            raise ConfigError(f"encoder_cache_mb must be 0 or more, not {self.encoder_cache_mb}.")
        for name in ("refine_top", "encoder_top", "es_timeout"):
            if not getattr(self, name) > 0:
                raise ConfigError(f"{name} must be above 0, not {getattr(self, name)}.")

    def table_for(self, names: Iterable[str]) -> str | None:
        """Of the tables that cover one index, a name comes first, and then the longest pattern."""
        return min(names, key=lambda name: ("*" in name, -len(name)), default=None)

    def of_index(self, index: str) -> "Settings":
        """Go by the name alone, which may be several with commas between."""
        return self.of_tables(
            self.table_for(name for name in self.indexes if fnmatchcase(part.strip(), name))
            for part in index.split(",")
        )

    def of_tables(self, names: Iterable[str | None]) -> "Settings":
        """Return the settings for one search of the indexes under these tables, or under None.

        What they differ on stays general. If one of them is left alone, there is no model.
        """
        if not self.indexes:
            return self
        tables = [self.indexes.get(name or "", {}) for name in names]
        agreed: dict[str, Any] = {
            key: tuple(value) if key == "field" else value
            for key, value in tables[0].items()
            if all(table.get(key, getattr(self, key)) == value for table in tables)
        }
        depths = [table.get("depth", self.depth) for table in tables]
        agreed |= {"depth": max(depths)} if all(depths) else {"depth": self.depth, "model": "none"}
        return dataclasses.replace(self, **agreed, indexes={})

    def variants(self) -> list["Settings"]:
        """Return the general settings, and then each table's."""
        return [self.of_tables([name]) for name in (None, *self.indexes)]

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


def load_settings(
    *, in_working_folder: bool = True, every_index: bool = False, **flags: Any
) -> Settings:
    """Merge the three sources. A flag that is None or an empty tuple was not given.

    The index's own table overrides all but flags. With `every_index`, the tables stay tables.
    """
    given = {name: value for name, value in flags.items() if value not in (None, (), [])}
    if isinstance(field := given.get("field"), str | list):
        given["field"] = (field,) if isinstance(field, str) else tuple(field)
    merged: dict[str, Any] = {}
    for source in (_from_file(in_working_folder), _from_environment(), given):
        # These two name the same thing, so either overrides a weaker source's other.
        if source.keys() & {"es", "es_cloud_id"}:
            merged |= {"es": None, "es_cloud_id": None}
        merged |= source
    settings = Settings(**_normalised(merged))
    settings.variants()  # which checks each table
    if not every_index:
        settings = dataclasses.replace(settings.of_index(settings.index), **_normalised(given))
    if given.get("opensearch") and not settings.uses_elasticsearch:
        raise ConfigError("OpenSearch was asked for without its URL. Give --es, or set RERANK_ES.")
    return settings


def field_names(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",") if part.strip())


def _normalised(values: dict[str, Any]) -> dict[str, Any]:
    off = (
        name for name in ("refine", "profile", "vector_field") if values.get(name) in ("", "none")
    )
    values = values | dict.fromkeys(off)
    if isinstance(encoder := values.get("encoder"), str):
        values["encoder"] = _ENCODER_WORDS.get(encoder.lower(), encoder)
    return values


def _from_environment() -> dict[str, Any]:
    variables = {name: _PREFIX + name.upper() for name in _TYPES if name != "indexes"}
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
    values = _from_table(table, _TYPES, path, str(path))
    for name, own in values.get("indexes", {}).items():
        read = _from_table(own, _OF_AN_INDEX, path, f'[indexes."{name}"] of {path}')
        values["indexes"][name] = _normalised(read)
    return values


def _from_table(table: Any, allowed: Iterable[str], path: Path, where: str) -> dict[str, Any]:
    if unknown := sorted(table.keys() - allowed):
        raise ConfigError(
            f"{where} has no setting named {unknown[0]!r}. The settings are: {', '.join(allowed)}."
        )
    values = {name: _converted(name, value, f"{name} in {where}") for name, value in table.items()}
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
            return field_names(value)
        if _TYPES[name] in (str, str | None, bool | str | None):
            return value
    # Late: importing pydantic takes longer than answering a question.
    import pydantic

    try:
        return pydantic.TypeAdapter(_TYPES[name]).validate_python(value)
    except pydantic.ValidationError as error:
        # pydantic's full message repeats the value, which may be a secret.
        raise ConfigError(f"{origin} is wrong. {error.errors()[0]['msg']}.") from None
