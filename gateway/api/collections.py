"""Creating and describing collections."""

from typing import Self

import msgspec
from litestar import Router, get, put
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.corpus import collections
from gateway.corpus.collections import Collection, CollectionSettings
from gateway.inference.embedders import EmbedderIdentity


class CollectionView(msgspec.Struct, frozen=True):
    """Holds no count, because a count would show restricted documents."""

    name: str
    revision: int
    timezone: str
    language: str
    embedder: EmbedderIdentity
    policy: str
    policy_digest: str

    @classmethod
    def of(cls, c: Collection) -> Self:
        return cls(
            c.name, c.revision, c.timezone, c.language, c.embedder, c.policy.name, c.policy.digest
        )


class CollectionList(msgspec.Struct, frozen=True):
    collections: list[CollectionView]


@get("/", opt=allow(*Role), sync_to_thread=True)
def list_collections(request: Call) -> CollectionList:
    """The collections that this key may use."""
    with request.services.database.connection() as connection:
        found = collections.list_collections(connection, request.caller)
    return CollectionList([CollectionView.of(collection) for collection in found])


@get("/{name:str}", opt=allow(*Role), sync_to_thread=True)
def get_collection(request: Call, name: FromPath[str]) -> CollectionView:
    with request.services.database.connection() as connection:
        return CollectionView.of(collections.open_collection(connection, request.caller, name))


@put("/{name:str}", opt=allow(Role.EDITOR), sync_to_thread=True)
def put_collection(
    request: Call, name: FromPath[str], data: JSONBody[CollectionSettings]
) -> CollectionView:
    """Create a collection; `{}` takes the defaults. Repeating the call changes nothing."""
    services = request.services
    return CollectionView.of(
        collections.ensure_collection(services.log, services.embedders, request.caller, name, data)
    )


router = Router(
    "/v1/collections",
    route_handlers=[list_collections, get_collection, put_collection],
    tags=["Collections"],
)
