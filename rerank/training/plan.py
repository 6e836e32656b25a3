"""A config's [distil] table: the data, the teachers, and the groups to mine."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from rerank.training.mining.collection import MAX_CHARACTERS
from rerank.training.mining.kinds import KINDS


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DataSet(_Table):
    """A BEIR folder under --data. With `qrels`, only what that file names is read."""

    folder: str | None = None  # by default its name
    qrels: str | None = None
    unjudged: bool = False  # also read the texts and queries that `qrels` does not name
    share: float = Field(default=1, gt=0, le=1)  # of its titles
    characters: PositiveInt = MAX_CHARACTERS  # of each text; a Han character counts as nearly three
    credit: str
    licence: str


class HubModel(_Table):
    name: str
    terms: str  # its licence, and what it was itself trained on
    int8: bool = False  # on a CPU, run it with 8-bit weights


class GroupSource(_Table):
    """Groups of one kind from one data set."""

    data: str
    kind: str
    groups: PositiveInt
    size: int = Field(default=5, ge=2)
    skip: int = Field(default=0, ge=0)  # groups that an earlier source has taken
    teacher: str | None = None  # a cross-encoder, as a key of `models`
    read: int | None = Field(default=None, ge=0)  # groups that it reads; the rest are estimated
    cosine: float = Field(default=0, ge=0)  # what the encoder's cosine adds to its logit
    bm25: float = Field(default=0, ge=0)  # what a full match by BM25 adds, beside a cosine
    pool: int = Field(default=0, ge=0)  # texts to mine, of which the encoder keeps `size`
    repeat: PositiveInt = 1  # times per epoch
    synonyms: float = Field(default=0, ge=0, le=1)  # share of query words swapped, in each repeat


class Distillation(_Table):
    data: dict[str, DataSet]
    models: dict[str, HubModel]
    encoder: str  # a key of `models`, as are the next two
    han_encoder: str | None = None
    word_list: str | None = None  # a tokenizer whose whole words join the vocabulary
    dimension: PositiveInt = 192
    held_out: PositiveInt = 100  # groups of each data set and kind, to choose and to calibrate by
    sources: list[GroupSource] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_are_defined(self) -> Self:
        for source in self.sources:
            if source.data not in self.data:
                raise ValueError(f"{source.data!r} is not in [distil.data]")
            if source.kind not in KINDS:
                raise ValueError(f"{source.kind!r} is not one of the kinds {', '.join(KINDS)}")
        teachers = [source.teacher for source in self.sources]
        for key in [self.encoder, self.han_encoder, self.word_list, *teachers]:
            if key is not None and key not in self.models:
                raise ValueError(f"{key!r} is not in [distil.models]")
        return self
