"""Retrieving, and previewing what the scrubber would mask."""

import msgspec
from litestar import Router, post
from litestar.params import FromPath, JSONBody
from msgspec.structs import replace

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.api.compatible.common import ON_BEHALF_OF, asserted_user
from gateway.core.errors import InvalidInput
from gateway.corpus.collections import open_collection
from gateway.privacy.scrubber import Scrubbed
from gateway.retrieval.pipeline import Query, Reply, Request


class Preview(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    text: Query


@post("/retrieve", opt=allow(Role.APP), status_code=200)
async def retrieve(request: Call, name: FromPath[str], data: JSONBody[Request]) -> Reply:
    """Search the versions in force. The trace is committed before the reply is sent."""
    if user := asserted_user(request):
        if data.on_behalf_of:
            raise InvalidInput(f"send either on_behalf_of or {ON_BEHALF_OF}, not both")
        data = replace(data, on_behalf_of=user)
    return await request.services.pipeline.retrieve(request.caller, name, data)


@post(
    "/scrub", opt=allow(Role.APP, Role.OPERATOR, Role.ADMIN), status_code=200, sync_to_thread=True
)
def preview_scrubbing(request: Call, name: FromPath[str], data: JSONBody[Preview]) -> Scrubbed:
    """Show what the collection's policy would mask. The text is neither searched nor stored."""
    with request.services.database.connection() as connection:
        collection = open_collection(connection, request.caller, name)
    return request.services.scrubber.scrub(data.text, collection.policy.scrubbing)


router = Router(
    "/v1/collections/{name:str}", route_handlers=[retrieve, preview_scrubbing], tags=["Retrieval"]
)
