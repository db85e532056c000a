"""Metrics for Prometheus."""

from litestar import Router, get

from gateway.access.callers import Role
from gateway.api.access import allow
from gateway.core.metrics import exposition


@get("/metrics", opt=allow(Role.OPERATOR), media_type="text/plain", sync_to_thread=True)
def metrics() -> str:
    """Counters and timings in Prometheus's text format."""
    return exposition().decode()


router = Router("/", route_handlers=[metrics], tags=["Health"])
