"""A config's [distil] table: the data, the teachers, and the groups to mine."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from rerank.data.mining.kinds import Kind


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DataSet(_Table):
    """A BEIR folder under --data. Only what its `qrels` file names is read."""

    qrels: str
    credit: str
    licence: str


class HubModel(_Table):
    name: str
    terms: str  # its licence, and what it was itself trained on


class GroupSource(_Table):
    """Groups of one kind from one data set."""

    data: str
    kind: Kind
    groups: PositiveInt
    size: int = Field(default=5, ge=2)
    skip: int = Field(default=0, ge=0)  # groups that an earlier source has taken
    teacher: str | None = None  # a key of `models`; without one the labels alone teach
    repeat: PositiveInt = 1  # times per epoch
    synonyms: float = Field(default=0, ge=0, le=1)  # share of query words swapped, in each repeat


class Distillation(_Table):
    data: dict[str, DataSet]
    models: dict[str, HubModel]
    encoder: str  # a key of `models`, as are the next two
    han_encoder: str | None = None
    word_list: str | None = None  # a tokenizer whose whole words join the vocabulary
    dimension: PositiveInt = 192
    sources: list[GroupSource] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_are_defined(self) -> Self:
        for source in self.sources:
            if source.data not in self.data:
                raise ValueError(f"{source.data!r} is not in [distil.data]")
        teachers = [source.teacher for source in self.sources]
        for key in [self.encoder, self.han_encoder, self.word_list, *teachers]:
            if key is not None and key not in self.models:
                raise ValueError(f"{key!r} is not in [distil.models]")
        return self
