"""Where a citation's URL leads when its document has no address of its own."""

from typing import Annotated

from litestar import get
from litestar.params import FromPath, PathParameter

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.api.compatible import common
from gateway.corpus.catalogue import Catalogue, Text


@get(
    "/v1/collections/{name:str}/chunks/{chunk_id:int}",
    opt=allow(Role.APP),
    sync_to_thread=True,
    summary="Read a cited passage",
)
def read_passage(
    request: Call, name: FromPath[str], chunk_id: Annotated[int, PathParameter(ge=1, lt=2**31)]
) -> Text:
    """A chunk and its version, if the reader may see it now. The read is logged."""
    user = common.asserted_user(request)
    return Catalogue(request.services.log, request.caller, name, user).chunk(chunk_id)
