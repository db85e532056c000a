"""The calls that `gateway ingest` makes. Files and folders appear in them only as digests."""

from litestar import Router, post
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.corpus.sync import messages
from gateway.corpus.sync.service import Sync


def _sync(request: Call, name: str) -> Sync:
    return Sync(request.services.corpus, request.caller, name)


@post("/unchanged", status_code=200, sync_to_thread=True)
def find_unchanged_files(
    request: Call, name: FromPath[str], data: JSONBody[messages.Fingerprints]
) -> messages.Keys:
    """Which of these files the collection already holds as they are."""
    return _sync(request, name).unchanged(data)


@post("/holders", status_code=200, sync_to_thread=True)
def find_files_of_documents(
    request: Call, name: FromPath[str], data: JSONBody[messages.Keys]
) -> messages.Pairs:
    """Which files these documents were loaded from."""
    return _sync(request, name).holders(data)


@post("/load", status_code=200)
async def load_synced_documents(
    request: Call, name: FromPath[str], data: JSONBody[messages.Batch]
) -> messages.Loaded:
    """Load documents and note their files. One that is refused doesn't stop the others."""
    return await request.services.corpus.in_turn(lambda: _sync(request, name).load(data))


@post("/known", status_code=200, sync_to_thread=True)
def list_known_files(
    request: Call, name: FromPath[str], data: JSONBody[messages.KnownQuery]
) -> messages.KnownPage:
    """A page of what was loaded from one folder."""
    return _sync(request, name).known(data)


@post("/withdraw", status_code=200)
async def withdraw_missing_documents(
    request: Call, name: FromPath[str], data: JSONBody[messages.Gone]
) -> messages.Withdrawn:
    """Forget files that have gone, and withdraw the documents that came from them alone."""
    return await request.services.corpus.in_turn(lambda: _sync(request, name).withdraw(data))


router = Router(
    "/sync",
    route_handlers=[
        find_unchanged_files,
        find_files_of_documents,
        load_synced_documents,
        list_known_files,
        withdraw_missing_documents,
    ],
    opt=allow(Role.EDITOR),
    request_max_body_size=messages.MAX_BODY_BYTES,
)
