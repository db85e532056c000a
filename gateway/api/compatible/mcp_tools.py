"""The tools that MCP offers. The end user comes from headers, so a model can't choose one."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import date
from functools import cache
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from msgspec import Meta

from gateway.api.access import Call
from gateway.api.compatible import common
from gateway.core.errors import NotFound
from gateway.corpus.catalogue import Catalogue, Passage
from gateway.retrieval.pipeline import MAX_QUERY_CHARS

MAX_RESULTS = 50
MAX_FETCH_CHARS = 100_000

INSTRUCTIONS = (
    "Use `search` to find passages in the organisation's documents, and `fetch` to read the "
    "document around one. Only documents in force that this user may see are searched. "
    "Cite a passage's title and version, and the search's trace_id."
)

_FILTER = (
    'A test of metadata, such as {"type": "eq", "key": "region", "value": "EU"}. The types are '
    'eq, ne, gt, gte, lt, lte, in and nin; combine with {"type": "and" or "or", "filters": [...]}.'
)


class SearchArguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Find the passages that best answer a question, best first."""

    query: Annotated[str, Meta(max_length=MAX_QUERY_CHARS, description="A question or keywords.")]
    k: Annotated[int, Meta(ge=1, le=MAX_RESULTS, description="How many passages.")] = 10
    as_of: Annotated[date, Meta(description="Search what was in force on this day.")] | None = None
    min_similarity: (
        Annotated[float, Meta(ge=0, le=1, description="Leave out less similar passages.")] | None
    ) = None
    # Left open here, because many models can't be given a schema that refers to itself.
    filter: Annotated[dict[str, Any], Meta(description=_FILTER)] | None = None


class Found(msgspec.Struct, frozen=True):
    id: str
    title: str
    url: str
    text: str
    similarity: float
    document_id: str
    version: str
    effective_from: date
    effective_to: date | None
    section: str | None
    page: int | None


class SearchOutput(msgspec.Struct, frozen=True):
    results: list[Found]
    trace_id: str


class FetchArguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Read the version of the document that a search result came from.

    A long one comes in parts: fetch the metadata's gateway_previous_id or gateway_next_id for more.
    """

    id: Annotated[str, Meta(description="The id of a search result.")]


class Fetched(msgspec.Struct, frozen=True):
    id: str
    title: str
    text: str
    url: str
    metadata: dict[str, Any]


class Tool(msgspec.Struct, frozen=True):
    arguments: type[Any]
    output: type[Any]
    run: Callable[[Call, str, Any], Awaitable[object]]


async def search(request: Call, collection: str, arguments: SearchArguments) -> SearchOutput:
    fields = msgspec.structs.asdict(arguments)
    fields["min_similarity"] = common.min_similarity(arguments.min_similarity)
    reply = await common.retrieve(request, collection, "mcp", **fields)
    results = [
        Found(
            str(r.chunk_id),
            r.title or r.document_id,
            _url(request, collection, r.chunk_id, r.source),
            r.text,
            r.similarity,
            r.document_id,
            r.version,
            r.effective_from,
            r.effective_to,
            r.section,
            r.page,
        )
        for r in reply.results
    ]
    return SearchOutput(results, str(reply.trace_id))


async def fetch(request: Call, collection: str, arguments: FetchArguments) -> Fetched:
    """An id is a chunk's, which belongs to one version for good. Access is checked as of now."""
    if not (arguments.id.isascii() and arguments.id.isdecimal() and len(arguments.id) <= 10):
        raise NotFound("no passage has that id; use the id of a search result")
    chunk_id, services, user = int(arguments.id), request.services, common.asserted_user(request)
    read = await services.workers.run(
        lambda: Catalogue(services.log, request.caller, collection, user).chunk(
            chunk_id, whole_version=True
        )
    )
    parts = _parts(read.chunks)
    at = next(n for n, part in enumerate(parts) if part[-1].chunk_id >= chunk_id)
    version = read.version
    own = common.own_fields(
        document_id=read.document_id,
        version=version.version,
        state=version.state,
        effective_from=version.effective_from,
        effective_to=version.effective_to,
        previous_id=str(parts[at - 1][0].chunk_id) if at > 0 else None,
        next_id=str(parts[at + 1][0].chunk_id) if at + 1 < len(parts) else None,
    )
    return Fetched(
        arguments.id,
        version.title or read.document_id,
        "\n\n".join(chunk.text for chunk in parts[at]),
        _url(request, collection, chunk_id, version.source),
        version.metadata | own,
    )


TOOLS = {
    "search": Tool(SearchArguments, SearchOutput, search),
    "fetch": Tool(FetchArguments, Fetched, fetch),
}


@cache
def listing() -> list[dict[str, Any]]:
    listed = []
    for name, tool in TOOLS.items():
        arguments = _schema(tool.arguments)
        listed.append(
            {
                "name": name,
                "description": arguments.pop("description"),
                "inputSchema": arguments,
                "outputSchema": _schema(tool.output),
                "annotations": {"readOnlyHint": True, "openWorldHint": False},
            }
        )
    return listed


def _schema(struct: type[Any]) -> dict[str, Any]:
    """The protocol wants an object at the root, where msgspec puts a reference."""
    _, definitions = msgspec.json.schema_components([struct])
    root: dict[str, Any] = definitions.pop(struct.__name__)
    return root | ({"$defs": definitions} if definitions else {})


def _parts(chunks: Sequence[Passage]) -> list[list[Passage]]:
    parts: list[list[Passage]] = []
    room = 0
    for chunk in chunks:
        if len(chunk.text) > room:
            parts.append([])
            room = MAX_FETCH_CHARS
        parts[-1].append(chunk)
        room -= len(chunk.text) + len("\n\n")
    return parts


def _url(request: Call, collection: str, chunk_id: int, source: str | None) -> str:
    """The document's own address if it has one, or else the passage's at the gateway."""
    if source and source.startswith(("https://", "http://")):
        return source
    base = request.services.settings.public_url or str(request.base_url)
    return f"{base.rstrip('/')}/v1/collections/{quote(collection)}/chunks/{chunk_id}"
