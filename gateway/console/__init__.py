from litestar import Router

router = Router("/console", route_handlers=[])
