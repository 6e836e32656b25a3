"""A tuned profile as a JSON file that people can read and edit."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from rerank.errors import ConfigError
from rerank.private_files import private
from rerank.ranking.field_signals import FieldScale, Kind
from rerank.ranking.memory import LONGEST_QUESTION, MOST_QUESTIONS, SHARPNESS, Embed, Judged, Memory
from rerank.ranking.profile import FIELD, Profile
from rerank.text.controls import escaped

FORMAT = 2  # adds `indexes` and `language`
_MARK = "rerank_profile"

_Number = Annotated[float, pydantic.Field(ge=-1000, le=1000)]
_Sure = dict[str, Annotated[float, pydantic.Field(ge=0, le=1)]]
_Signal = Literal["model", "vector", "first_stage", "refine", "memory", "repeat"]


class _Strict(pydantic.BaseModel, extra="forbid", allow_inf_nan=False):
    pass


class _Field(_Strict):
    weight: _Number
    kind: Kind
    mean: float
    spread: float = pydantic.Field(gt=0)


class _Question(_Strict):
    question: str = pydantic.Field(max_length=LONGEST_QUESTION)
    ids: _Sure = {}
    texts: _Sure = {}


class _File(_Strict):
    rerank_profile: int
    about: dict[str, Any] = {}  # how it was made
    weights: dict[_Signal, _Number] = {}
    fields: dict[str, _Field] = {}
    sharpness: float = pydantic.Field(SHARPNESS, gt=0, le=100)
    indexes: list[str] = []
    language: str = pydantic.Field("en", pattern="^[a-z]{2,3}$")
    memory: list[_Question] = pydantic.Field([], max_length=MOST_QUESTIONS)


def read_profile(place: str | os.PathLike[str], embed: Embed) -> Profile:
    path = Path(place).expanduser()
    try:
        content = json.loads(path.read_bytes())
        if (version := content.get(_MARK) if isinstance(content, dict) else None) not in (
            1,
            FORMAT,
        ):
            newer = f"it has format {version}, so upgrade rerank"
            raise ValueError(newer if version else "it is another kind of file")
        file = _File.model_validate(content)
    except pydantic.ValidationError as error:
        where, why = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
        raise ConfigError(f"{where} in the profile {path} is wrong. {why}.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(
            f"Cannot read the profile {path}: {cause}. Name a file that `rerank tune` wrote."
        ) from None
    weights = {**Profile().weights, **{str(name): own for name, own in file.weights.items()}}
    weights |= {FIELD + name: own.weight for name, own in file.fields.items()}
    scales = {name: FieldScale(own.kind, own.mean, own.spread) for name, own in file.fields.items()}
    judged = [Judged(own.question, own.ids, own.texts) for own in file.memory]
    memory = Memory(judged, embed, file.sharpness, file.indexes, file.language) if judged else None
    return Profile(weights, name=path.stem, scales=scales, memory=memory)


def check_destination(path: Path) -> None:
    if path.is_dir() or (path.exists() and _MARK.encode() not in path.read_bytes()[:200]):
        raise ConfigError(f"{path} exists and is not a profile. Choose another name.")


def write_profile(path: Path, profile: Profile, about: dict[str, Any]) -> None:
    """Replace the file all at once, as a service may be reading it."""
    weights = {name: round(own, 4) for name, own in profile.weights.items()}
    fields = {
        name: {"weight": weights.pop(FIELD + name), **scale._asdict()}
        for name, scale in profile.scales.items()
    }
    head = {_MARK: FORMAT, "about": about, "weights": weights, "fields": fields}
    if profile.memory:
        head |= {key: getattr(profile.memory, key) for key in ("sharpness", "indexes", "language")}
    judged = profile.memory.judged if profile.memory else ()
    lines = ",".join(f"\n    {json.dumps(one._asdict(), ensure_ascii=False)}" for one in judged)
    text = json.dumps(head, indent=2, ensure_ascii=False).removesuffix("\n}")
    aside = private(path.with_name(f".{path.name}.{os.getpid()}"))
    aside.write_text(escaped(f'{text},\n  "memory": [{lines}\n  ]\n}}\n'), "utf-8")
    aside.replace(path)
