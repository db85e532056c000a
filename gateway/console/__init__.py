"""The web console. It calls the services that the REST routes call, under the same roles."""

from typing import Any

from litestar import Response, Router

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

router = Router(
    navigation.ROOT,
    route_handlers=[part.router for part in _PARTS],
    opt={"authenticate": navigation.authenticate},
    before_request=forms.receive,
    exception_handlers={Exception: pages.failed},
    include_in_schema=False,
)


def respond(request: Call, error: Exception) -> Response[Any]:
    """The app's error handler: a page under /console, even where no route matches; else JSON."""
    in_console = f"{request.url.path}/".startswith(f"{navigation.ROOT}/")
    return (pages.failed if in_console else problems.respond)(request, error)
