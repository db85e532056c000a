"""Managing API keys."""

from typing import Annotated

import msgspec
from litestar import Router, delete, get, post
from litestar.params import JSONBody, PathParameter

from gateway.access.callers import Role
from gateway.access.keys import Grant, Key, NewKey
from gateway.api.access import Call, allow


class KeyList(msgspec.Struct, frozen=True):
    keys: list[Key]


@post("/", sync_to_thread=True)
def create_key(request: Call, data: JSONBody[Grant]) -> NewKey:
    """Make a key. The reply is the only place where its secret appears."""
    request.caller.require_all_collections()
    return request.services.keys.create(request.caller, data)


@get("/", sync_to_thread=True)
def list_keys(request: Call) -> KeyList:
    request.caller.require_all_collections()
    return KeyList(request.services.keys.all())


@delete("/{key_id:str}", sync_to_thread=True)
def revoke_key(
    request: Call, key_id: Annotated[str, PathParameter(pattern="^[0-9a-f]{12}$")]
) -> None:
    """Revoke a key, on every replica at once."""
    request.caller.require_all_collections()
    request.services.keys.revoke(request.caller, key_id)


router = Router(
    "/v1/keys",
    route_handlers=[create_key, list_keys, revoke_key],
    opt=allow(Role.ADMIN),
    tags=["Keys"],
)
