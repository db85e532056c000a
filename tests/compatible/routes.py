"""Every route of an app, found by asking it, with a URL that reaches each."""

from dataclasses import dataclass, field
from datetime import date
from uuid import UUID

from litestar.routes import HTTPRoute

_NAMED = {"name": "docs", "collection": "docs", "document": "leave", "key_id": "0" * 12}


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    opt: dict = field(repr=False)
    parameters: dict = field(repr=False)

    @property
    def in_console(self):
        """The console takes a session's cookie and forms, where the API takes a key and JSON."""
        return "authenticate" in self.opt

    def url(self, trace_id):
        typed = {UUID: trace_id, int: 1, date: "2024-01-01"}
        return self.path.format_map(
            {
                name: _NAMED.get(name) or typed.get(kind, trace_id)
                for name, kind in self.parameters.items()
            }
        )


def endpoints(app):
    for route in app.routes:
        assert isinstance(route, HTTPRoute), f"{route.path} is not HTTP, so no role guards it"
        parameters = {name: found.type for name, found in route.path_parameters.items()}
        for method, (handler, _) in route.route_handler_map.items():
            if method != "OPTIONS":
                yield Endpoint(str(method), route.path_format, handler.opt, parameters)
