"""Probes for a load balancer or an orchestrator."""

from litestar import Router, get

from gateway.api.access import PUBLIC, Call
from gateway.core.errors import Unavailable


@get("/live", opt=PUBLIC, security=[{}])
async def live() -> dict[str, str]:
    """The process is up."""
    return {"status": "live"}


@get("/ready", opt=PUBLIC, security=[{}], sync_to_thread=True)
def ready(request: Call) -> dict[str, str]:
    """The gateway can serve. It can without the generator, so that is not asked."""
    if halted := request.services.log.halted:
        raise Unavailable(halted)
    with request.services.database.connection() as connection:
        connection.execute("select from entries limit 0")
    return {"status": "ready"}


router = Router("/health", route_handlers=[live, ready], tags=["Health"])
