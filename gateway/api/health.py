"""Probes for a load balancer or an orchestrator."""

from litestar import Router, get

from gateway.api.access import PUBLIC, Call


@get("/live", opt=PUBLIC, security=[{}])
async def live() -> dict[str, str]:
    """The process is up."""
    return {"status": "live"}


@get("/ready", opt=PUBLIC, security=[{}])
async def ready(request: Call) -> dict[str, str]:
    """The gateway can serve. It can without the generator, so that is not asked."""
    await request.services.workers.run(request.services.check_ready)
    return {"status": "ready"}


router = Router("/health", route_handlers=[live, ready], tags=["Health"])
