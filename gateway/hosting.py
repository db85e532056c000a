"""Runs the app: in a thread for a command, in this process, or in several workers."""

import asyncio
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from litestar import Litestar

from gateway.core.errors import SetupError
from gateway.core.jobs import Job
from gateway.core.metrics import SHARED_FOLDER
from gateway.core.settings import Settings, load_settings
from gateway.core.telemetry import configure_logging
from gateway.server import create_app
from gateway.services import Services

DEFAULT_PORT = 8000
DRAIN_SECONDS = 30

_OPTIONS: dict[str, Any] = {
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
    "lifespan": "on",
    "ws": "none",
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": DRAIN_SECONDS,
}


def listen(host: str, port: int | None) -> socket.socket:
    """Bind `port`; with none given, the default port or, if that is taken, a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = (host, DEFAULT_PORT if port is None else port)
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if port is None:
            return listen(host, 0)
        raise SetupError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Workers take a shared socket for a Unix one and don't set it, so a
    # reply's body would wait 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, secure: bool = False) -> str:
    host, port = listener.getsockname()[:2]
    return f"http{'s' * secure}://{f'[{host}]' if ':' in host else host}:{port}"


def exit_cleanly_on_signals() -> None:
    """Make SIGTERM and Ctrl-C unwind the stack, so that embedded servers stop before we exit."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))


@contextmanager
def serving_in_thread(app: Litestar, listener: socket.socket) -> Iterator[str]:
    """Serve while the block runs, and yield the URL."""
    server = uvicorn.Server(uvicorn.Config(app, **_OPTIONS))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise SetupError("the gateway failed to start; its log says where")
        yield url_of(listener)
    finally:
        server.should_exit = True
        thread.join()


def serve_here(services: Services, listener: socket.socket) -> None:
    config = uvicorn.Config(create_app(services), **_OPTIONS, **_tls(services.settings))
    try:
        config.load()
    except OSError as error:
        raise SetupError(f"cannot use GATEWAY_TLS_CERT and GATEWAY_TLS_KEY: {error}") from None
    uvicorn.Server(config).run([listener])


def serve_in_workers(settings: Settings, listener: socket.socket, workers: int) -> None:
    """Workers share the socket, and one that dies is replaced."""
    # Settings that no worker could start with are reported once, here.
    asyncio.run(Services(settings).aclose())
    with tempfile.TemporaryDirectory(prefix="gateway-metrics-") as folder:
        os.environ |= settings.as_environment() | {SHARED_FOLDER: folder}
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            fd=listener.fileno(),
            workers=workers,
            timeout_worker_healthcheck=120,
            **_OPTIONS,
            **_tls(settings),
        )


def worker_app() -> Litestar:
    parent, settings = os.getppid(), load_settings()

    def follow_parent() -> None:
        if os.getppid() != parent:
            signal.raise_signal(signal.SIGTERM)

    configure_logging(settings)
    services = Services(settings)
    services.warm_up()
    services.jobs.append(Job("follow_parent", 1, follow_parent))
    return create_app(services)


def _tls(settings: Settings) -> dict[str, Any]:
    if settings.tls_key and not settings.tls_cert:
        raise SetupError("GATEWAY_TLS_KEY is set, so set GATEWAY_TLS_CERT as well")
    return {"ssl_certfile": settings.tls_cert, "ssl_keyfile": settings.tls_key}
