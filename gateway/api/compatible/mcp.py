"""The Model Context Protocol over streamable HTTP. No session is kept, so any replica answers.

`Origin` is not checked: every call needs a bearer key, which a browser never adds by itself.
"""

from importlib.metadata import version
from typing import Any, Literal

import msgspec
from litestar import Response, post
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.api.compatible import common, mcp_tools
from gateway.api.problems import Problem
from gateway.core.errors import InvalidInput, NotFound, Refused
from gateway.corpus.collections import open_collection

# Up to 2025 a client agrees on a version with `initialize`; since then each request names its own.
HANDSHAKE_VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25")
ENVELOPE_VERSION = "2026-07-28"
VERSIONS = (*HANDSHAKE_VERSIONS, ENVELOPE_VERSION)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_META = "io.modelcontextprotocol/"
_SERVER = {"name": "hyde-gateway", "version": version("hyde-gateway")}
_ABOUT = {"capabilities": {"tools": {}}, "instructions": mcp_tools.INSTRUCTIONS}
_CACHING = {"ttlMs": 3_600_000, "cacheScope": "private"}


class RpcCall(msgspec.Struct, frozen=True):
    jsonrpc: Literal["2.0"]
    method: str
    id: str | int | None = None
    """Left out of a notification, which gets 202 and no body."""
    params: dict[str, Any] | None = None


class RpcFault(msgspec.Struct, frozen=True, omit_defaults=True):
    code: int
    message: str
    data: dict[str, Any] | None = None


class RpcReply(msgspec.Struct, frozen=True, omit_defaults=True):
    """Holds a `result` or an `error`."""

    jsonrpc: Literal["2.0"]
    id: str | int | None
    result: dict[str, Any] | None = None
    error: RpcFault | None = None


def _error(request: Call, problem: Problem) -> RpcReply:
    if problem.status >= 500:
        code = INTERNAL_ERROR
    else:
        code = PARSE_ERROR if "not valid JSON" in problem.detail else INVALID_REQUEST
    return RpcReply("2.0", request.state.get("rpc_id"), error=RpcFault(code, problem.detail))


@post(
    "/v1/collections/{name:str}/mcp",
    opt=allow(Role.APP) | {"error": RpcReply, "empty_status": 202},
    exception_handlers=common.errors_as(_error),
    status_code=200,
    summary="MCP search and fetch",
)
async def call_mcp(
    request: Call, name: FromPath[str], data: JSONBody[RpcCall]
) -> Response[RpcReply]:
    """A Model Context Protocol endpoint with the tools `search` and `fetch`."""
    if data.id is None:
        return Response(b"", status_code=202)  # type: ignore[arg-type]
    request.state.rpc_id = data.id
    params = data.params or {}
    named = request.headers.get("mcp-protocol-version")
    enveloped = named is not None and named not in HANDSHAKE_VERSIONS
    if enveloped and (fault := _envelope_fault(request, data.method, params)):
        return Response(RpcReply("2.0", data.id, error=fault), status_code=400)

    answer = await _answer(request, name, data.method, params, enveloped)
    if isinstance(answer, RpcFault):
        # To a client with a handshake, 404 would mean that its session has ended.
        status = 200 if not enveloped else 404 if answer.code == METHOD_NOT_FOUND else 400
        return Response(RpcReply("2.0", data.id, error=answer), status_code=status)
    if enveloped:
        answer |= {"resultType": "complete", "_meta": {f"{_META}serverInfo": _SERVER}}
    return Response(RpcReply("2.0", data.id, answer))


def _envelope_fault(request: Call, method: str, params: dict[str, Any]) -> RpcFault | None:
    """Proxies route and permit by the headers, so they must say what the body says."""
    named, meta = request.headers["mcp-protocol-version"], params.get("_meta")
    if named != ENVELOPE_VERSION:
        # The protocol wants the requested version back; it is cut to a version's length.
        versions = {"supported": VERSIONS, "requested": named[: len(ENVELOPE_VERSION)]}
        return RpcFault(UNSUPPORTED_VERSION, "this protocol version is not supported", versions)
    if not isinstance(meta, dict) or f"{_META}clientCapabilities" not in meta:
        return RpcFault(INVALID_PARAMS, "params._meta must hold the version and capabilities")
    said = {"mcp-protocol-version": meta.get(f"{_META}protocolVersion"), "mcp-method": method}
    if method == "tools/call":
        said["mcp-name"] = params.get("name")
    for header, value in said.items():
        if request.headers.getall(header, []) != [value]:
            return RpcFault(HEADER_MISMATCH, f"the {header} header does not match the body")
    return None


async def _answer(
    request: Call, collection: str, method: str, params: dict[str, Any], enveloped: bool
) -> dict[str, Any] | RpcFault:
    match method, enveloped:
        case "tools/call", _:
            return await _call_tool(request, collection, params)
        case "tools/list", _:
            return {"tools": mcp_tools.listing()} | (_CACHING if enveloped else {})
        case "server/discover", True:
            await request.services.workers.run(lambda: _require_collection(request, collection))
            return {"supportedVersions": VERSIONS, **_ABOUT, **_CACHING}
        case "initialize", False:
            await request.services.workers.run(lambda: _require_collection(request, collection))
            offered = params.get("protocolVersion")
            agreed = offered if offered in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
            return {"protocolVersion": agreed, "serverInfo": _SERVER, **_ABOUT}
        case "ping", False:
            return {}
    return RpcFault(METHOD_NOT_FOUND, "unknown method; this server offers only tools")


async def _call_tool(
    request: Call, collection: str, params: dict[str, Any]
) -> dict[str, Any] | RpcFault:
    name = params.get("name")
    tool = mcp_tools.TOOLS.get(name) if isinstance(name, str) else None
    if tool is None:
        return RpcFault(INVALID_PARAMS, f"the tools are {' and '.join(mcp_tools.TOOLS)}")
    try:
        arguments = common.checked(params.get("arguments") or {}, tool.arguments)
        output = await tool.run(request, collection, arguments)
    except (InvalidInput, NotFound, Refused) as error:
        # These are shown to the model, which can often put them right.
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    text = msgspec.json.encode(output).decode()
    return {"content": [{"type": "text", "text": text}], "structuredContent": output}


def _require_collection(request: Call, name: str) -> None:
    """A wrong address should fail on connecting, not at the first search."""
    with request.services.database.connection() as connection:
        open_collection(connection, request.caller, name)
