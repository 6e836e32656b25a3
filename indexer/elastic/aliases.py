"""An index of ours in Elasticsearch is an alias, so that a new generation can take its place.

A replacement is built behind a staging alias of its own. Writes require that alias and the swap
removes it, so a run whose alias was taken away can neither recreate its index nor swap it in.
"""

import os
from contextlib import suppress
from typing import Any

from elasticsearch import ApiError, BadRequestError, Elasticsearch, NotFoundError

from rerank.errors import BackendError, IndexNotFoundError
from rerank.indexer.elastic import mapping
from rerank.indexer.stamp import check_name, checked, stamp_of

_WRITE_INDEX = {"is_write_index": True}


class Generations:
    def __init__(self, client: Elasticsearch, name: str) -> None:
        check_name(name)
        self._client, self._name = client, name

    def live(self) -> str | None:
        """Return the concrete index behind the name."""
        stamp = self.stamp()
        return str(stamp["index"]) if stamp else None

    def stamp(self) -> dict[str, Any] | None:
        """Return the live index's. Refuse an index that rerank did not create."""
        try:
            indices = mapping.fetch(self._client, self._name)
        except NotFoundError as error:
            if "index_not_found" not in error.message:
                raise
            return None
        if len(indices) != 1 or not self._is_ours(*next(iter(indices.items()))):
            raise BackendError(
                f"rerank did not create the index {self._name!r}, so it reads it but never "
                "changes or deletes it. Choose another name with --index."
            )
        [index] = indices.values()
        checked(self._name, stamp_of(index))
        return stamp_of(index)

    def create(self, new: dict[str, Any], *, staged: bool) -> dict[str, Any]:
        """Return the stamp of a new index, behind the name itself or behind a staging alias."""
        # `index` is the concrete index behind the alias `name`. A user's clone has another.
        stamp = new | {"name": self._name, "index": f"{self._name}-rerank-{os.urandom(6).hex()}"}
        if "vectors" in stamp:
            # Serverless refuses to leave fields out of `_source`. OpenSearch may lack its plugin.
            for kind, hidden in (
                ("dense_vector", True),
                ("dense_vector", False),
                ("knn_vector", True),
            ):
                with suppress(BadRequestError):
                    return self._created(stamp | {"vector_search": True}, staged, kind, hidden)
            stamp["vector_search"] = False
        return self._created(stamp, staged, "", True)

    def _created(
        self, stamp: dict[str, Any], staged: bool, kind: str, hidden: bool
    ) -> dict[str, Any]:
        try:
            self._client.indices.create(
                index=stamp["index"],
                settings=mapping.SETTINGS | ({"knn": True} if kind == "knn_vector" else {}),
                mappings=mapping.own_mapping(stamp, kind, hide_vectors=hidden),
                aliases={staging_alias(stamp["index"]) if staged else self._name: _WRITE_INDEX},
            )
        except ApiError:
            # The server allows an alias one write index, so only one of two racing writers wins.
            if not staged and (winner := self.stamp()):
                return winner
            raise
        return stamp

    def swap(self, concrete: str) -> None:
        old = self.live()
        if old == concrete:  # an earlier attempt worked, and its reply was lost
            return
        actions: list[dict[str, Any]] = [
            _unstage(concrete),
            {"add": {"index": concrete, "alias": self._name, **_WRITE_INDEX}},
        ]
        if old:
            aliases = self._client.indices.get_alias(index=old)[old]["aliases"]
            actions += [
                {"add": {"index": concrete, "alias": alias, **options}}
                for alias, options in aliases.items()
                if alias != self._name
            ]
            actions.append({"remove_index": {"index": old}})
        try:
            self._client.indices.update_aliases(actions=actions)
        except NotFoundError as error:
            if self.live() != concrete:  # the client itself repeats a request that got no reply
                raise self.overtaken() from error

    def sweep(self, only: str | None = None) -> None:
        """Delete replacements that were never swapped in."""
        pattern = only or f"{self._name}-rerank-*"
        for concrete, index in self._client.indices.get(index=pattern).items():
            aliases = set(index["aliases"])
            if not self._is_ours(concrete, index) or aliases - {staging_alias(concrete)}:
                continue
            try:
                if aliases:  # fails if its writer has just swapped it in
                    self._client.indices.update_aliases(actions=[_unstage(concrete)])
                self._client.indices.delete(index=concrete)
            except NotFoundError:
                continue

    def overtaken(self) -> IndexNotFoundError:
        return IndexNotFoundError(
            f"Another run replaced or deleted the index {self._name!r} during this load, so these "
            "records are not in it. Wait for that run to finish, then load them again."
        )

    def _is_ours(self, concrete: str, index: dict[str, Any]) -> bool:
        stamp = stamp_of(index)
        return (stamp.get("name"), stamp.get("index")) == (self._name, concrete)


def staging_alias(concrete: str) -> str:
    return f"{concrete}-staging"


def _unstage(concrete: str) -> dict[str, Any]:
    return {"remove": {"index": concrete, "alias": staging_alias(concrete), "must_exist": True}}
