"""Serves the OpenAPI document at /openapi.json, and the reference made from it at /docs."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import MediaType, Request, Router
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import OpenAPIRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from gateway.api.access import PUBLIC
from gateway.api.openapi_document import StructsLeftOpen, complete
from gateway.api.openapi_page import CONTENT_SECURITY_POLICY, render_page
from gateway.api.openapi_types import Json

OPENAPI_PLUGINS = (StructsLeftOpen(),)

DESCRIPTION = """\
Retrieval for RAG apps: each query is scrubbed, searched against the versions in force that its \
user may see, and recorded in a signed log before the reply leaves.

Send a key as `Authorization: Bearer KEY`. Each call names the roles that may make it, and no role \
implies another. An app passes its user as `on_behalf_of` in a retrieval's body, as the same JSON \
in an `X-On-Behalf-Of` header on a compatible interface, or as an OIDC token in `X-End-User-Token`.
"""


class _Rendering(OpenAPIRenderPlugin):
    """Renders once: the routes don't change while the gateway runs."""

    def __init__(self, path: str, media_type: MediaType, write: Callable[[Json], bytes]) -> None:
        super().__init__(path=path, media_type=media_type)
        self._write = write
        self._body: bytes | None = None

    def render(self, request: Request[Any, Any, Any], openapi_schema: Json) -> bytes:
        if self._body is None:
            self._body = self._write(complete(request.app, openapi_schema))
        return self._body


def openapi_config() -> OpenAPIConfig:
    return OpenAPIConfig(
        "hyde-gateway",
        version("hyde-gateway"),
        description=DESCRIPTION,
        use_handler_docstrings=True,
        openapi_router=Router(
            "/",
            route_handlers=[],
            opt=PUBLIC,
            include_in_schema=False,
            response_headers={
                "Content-Security-Policy": CONTENT_SECURITY_POLICY,
                "X-Content-Type-Options": "nosniff",
            },
        ),
        render_plugins=[
            _Rendering("/docs", MediaType.HTML, lambda document: render_page(document).encode()),
            _Rendering("/openapi.json", MediaType.JSON, msgspec.json.encode),
        ],
        components=Components(security_schemes={"key": SecurityScheme("http", scheme="bearer")}),
        security=[{"key": []}],
    )
