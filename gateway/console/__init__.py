"""The web console. It calls the services that the REST routes call, under the same roles."""

from typing import Any, cast

from litestar import Request, Response, Router
from litestar.types import BeforeRequestHookHandler

from gateway.api import problems
from gateway.api.access import Call
from gateway.console import (
    documents,
    evaluations,
    forms,
    home,
    log,
    navigation,
    pages,
    playground,
    policies,
    sign_in,
    traces,
    traffic,
)

_PARTS = (home, sign_in, traces, log, traffic, policies, evaluations, documents, playground)


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[Any]:
    """The app's error handler: a page under /console, even where no route matches; else JSON."""
    if f"{request.url.path}/".startswith(f"{navigation.ROOT}/"):
        return pages.failed(cast(Call, request), error)
    return problems.respond(request, error)


router = Router(
    navigation.ROOT,
    route_handlers=[part.router for part in _PARTS],
    opt={"authenticate": navigation.authenticate},
    before_request=cast(BeforeRequestHookHandler, forms.receive),
    include_in_schema=False,
)
