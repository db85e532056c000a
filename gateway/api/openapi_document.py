"""Completes Litestar's OpenAPI document with each call's roles, bodies and errors."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import msgspec
from litestar import Litestar, Response
from litestar.handlers import HTTPRouteHandler
from litestar.openapi.spec import Schema
from litestar.plugins import OpenAPISchemaPlugin
from litestar.routes import HTTPRoute
from litestar.typing import FieldDefinition

from gateway.api.openapi_types import Components, Json, holds_struct
from gateway.api.problems import MEDIA_TYPE, Problem

ERRORS = {
    "400": "The request is malformed or past a limit.",
    "401": "The key is missing, unknown, expired or revoked.",
    "403": "The key lacks the role, the collection or the right to name a user.",
    "404": "Nothing that the caller may see has that name.",
    "409": "The request conflicts with the present state.",
    "413": "The body is too large.",
    "422": "The collection's policy turns the request down.",
    "429": "The key's rate limit is spent; wait for Retry-After.",
    "503": "The gateway or something it needs is unavailable; wait for Retry-After.",
}

_JSON = "application/json"


class StructsLeftOpen(OpenAPISchemaPlugin):
    """Keeps Litestar from describing structs, some of which it fails on. `complete` does that."""

    def is_plugin_supported_field(self, field_definition: FieldDefinition) -> bool:
        return not field_definition.is_union and field_definition.is_subclass_of(msgspec.Struct)

    def to_openapi_schema(self, field_definition: FieldDefinition, schema_creator: Any) -> Schema:
        return Schema()


def complete(app: Litestar, generated: Json) -> Json:
    """A route's `opt` may name its own `error` type, and an `empty_status` that has no body."""
    document, components = deepcopy(generated), Components()
    problem = {MEDIA_TYPE: {"schema": components.describe(Problem)}}
    for operation, handler in _operations(app, document):
        operation["summary"] = (
            handler.summary or handler.handler_name.replace("_", " ").capitalize()
        )
        operation["x-roles"] = sorted(handler.opt.get("roles") or ())
        if not operation["x-roles"]:
            operation["security"] = []
        _describe_bodies(operation, handler, components)
        if status := handler.opt.get("empty_status"):
            operation["responses"][str(status)] = {"description": "Accepted, with no body."}
        own = handler.opt.get("error")
        # A path that fits no route gets the app's own problem, whatever the protocol.
        content = problem | ({_JSON: {"schema": components.describe(own)}} if own else {})
        for status, meaning in ERRORS.items():
            if operation["x-roles"] or status not in ("401", "403"):
                operation["responses"][status] = {"description": meaning, "content": content}
    schemas = document["components"].get("schemas", {}) | components.schemas
    document["components"]["schemas"] = dict(sorted(schemas.items()))
    return document


def _operations(app: Litestar, document: Json) -> Iterator[tuple[Json, HTTPRouteHandler]]:
    for route in app.routes:
        if isinstance(route, HTTPRoute):
            for method, (handler, _) in route.route_handler_map.items():
                if operation := document["paths"].get(route.path_format, {}).get(method.lower()):
                    yield operation, handler


def _describe_bodies(operation: Json, handler: HTTPRouteHandler, components: Components) -> None:
    def describe(place: Json, field: FieldDefinition) -> None:
        if holds_struct(field.annotation) and (media := place.get("content", {}).get(_JSON)):
            media["schema"] = components.describe(field.annotation)

    if body := handler.parsed_fn_signature.parameters.get("data"):
        operation["requestBody"]["required"] = not body.has_default
        describe(operation["requestBody"], body)
    reply = handler.parsed_fn_signature.return_type
    if reply.is_subclass_of(Response) and reply.inner_types:
        reply = reply.inner_types[0]
    describe(operation["responses"][str(handler.status_code)], reply)
