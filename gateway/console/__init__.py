"""The web console. It calls the services that the REST routes call, under the same roles."""

from litestar import Router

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
