"""Assembles the app, and runs it."""

import getpass
import secrets
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version

import msgspec
import uvicorn
from litestar import Litestar
from litestar.datastructures import State
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.router import Router

from gateway import console
from gateway.access.callers import Caller, Role
from gateway.api import (
    collections,
    compatible,
    documents,
    evaluations,
    health,
    keys,
    log,
    policies,
    problems,
    retention,
    retrieval,
    traces,
)
from gateway.api.access import PUBLIC, Call, admit
from gateway.core.errors import SetupError
from gateway.core.jobs import running_jobs
from gateway.services import Services

MAX_BODY_BYTES = 2**20
DEFAULT_PORT = 8000
DRAIN_SECONDS = 30

ROUTERS = [
    health.router,
    retrieval.router,
    collections.router,
    documents.router,
    keys.router,
    log.router,
    traces.router,
    retention.router,
    evaluations.router,
    policies.router,
    compatible.router,
    console.router,
]


class LocalAccess(msgspec.Struct, frozen=True):
    """A key in one command's memory alone: whoever holds the log's secrets has every role."""

    token: str
    caller: Caller


def local_access() -> LocalAccess:
    caller = Caller("local", f"local:{getpass.getuser()}", frozenset(Role), assert_users=True)
    return LocalAccess(secrets.token_hex(32), caller)


def create_app(services: Services, local: LocalAccess | None = None) -> Litestar:
    """The app takes over `services`, and closes them when it stops."""

    @asynccontextmanager
    async def lifespan(_app: Litestar) -> AsyncIterator[None]:
        jobs = [job for job in services.jobs if not (local and job.serving_only)]
        try:
            with running_jobs(jobs):
                yield
        finally:
            await services.aclose()

    return Litestar(
        ROUTERS,
        state=State({"services": services, "local": local}),
        lifespan=[lifespan],
        guards=[admit],
        request_class=Call,
        request_max_body_size=MAX_BODY_BYTES,
        exception_handlers={Exception: problems.respond},
        after_exception=[problems.record_refusal],
        logging_config=None,
        debug=False,
        openapi_config=OpenAPIConfig(
            "hyde-gateway",
            version("hyde-gateway"),
            use_handler_docstrings=True,
            openapi_router=Router("/", route_handlers=[], opt=PUBLIC, include_in_schema=False),
            render_plugins=[JsonRenderPlugin()],
            components=Components(
                security_schemes={"key": SecurityScheme("http", scheme="bearer")}
            ),
            security=[{"key": []}],
        ),
    )


def listen(host: str, port: int | None) -> socket.socket:
    """Bind `port`; with none given, the default port or, if that is taken, a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=family, backlog=2048
        )
    except OSError as error:
        if port is None:
            return listen(host, 0)
        raise SetupError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def http_server(app: Litestar) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="on",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
    )


@contextmanager
def serving_in_thread(app: Litestar, listener: socket.socket) -> Iterator[str]:
    """Serve while the block runs, and yield the URL."""
    server = http_server(app)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url_of(listener)
    finally:
        server.should_exit = True
        thread.join()
