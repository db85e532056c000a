"""Creating and describing collections."""

from typing import Self

import msgspec
from litestar import Router, delete, get, post, put
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.corpus import collections
from gateway.corpus.collections import Collection, CollectionSettings
from gateway.corpus.reembedding import Progress
from gateway.inference.embedders import EmbedderIdentity, EmbedderSpec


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


class NewEmbedder(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    embedder: EmbedderSpec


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


@post("/{name:str}/reembedding", opt=allow(Role.EDITOR), status_code=202, sync_to_thread=True)
def start_reembedding(request: Call, name: FromPath[str], data: JSONBody[NewEmbedder]) -> Progress:
    """Embed the collection anew in the background, then switch to the new vectors at once."""
    return request.services.reembedding.start(request.caller, name, data.embedder)


@get("/{name:str}/reembedding", opt=allow(Role.EDITOR, Role.OPERATOR), sync_to_thread=True)
def get_reembedding(request: Call, name: FromPath[str]) -> Progress:
    """How far the latest change of embedder has come."""
    return request.services.reembedding.progress(request.caller, name)


@delete("/{name:str}/reembedding", opt=allow(Role.EDITOR), status_code=200, sync_to_thread=True)
def cancel_reembedding(request: Call, name: FromPath[str]) -> Progress:
    """Stop, and stay with the present embedder."""
    return request.services.reembedding.cancel(request.caller, name)


router = Router(
    "/v1/collections",
    route_handlers=[
        list_collections,
        get_collection,
        put_collection,
        start_reembedding,
        get_reembedding,
        cancel_reembedding,
    ],
    tags=["Collections"],
)
