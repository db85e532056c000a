"""Assembles the app."""

import asyncio
import getpass
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from litestar import Litestar
from litestar.datastructures import State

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
    metrics,
    policies,
    problems,
    retention,
    retrieval,
    traces,
)
from gateway.api.access import Call, admit
from gateway.api.openapi import OPENAPI_PLUGINS, openapi_config
from gateway.core.jobs import running_jobs
from gateway.services import Services

MAX_BODY_BYTES = 2**20

ROUTERS = [
    health.router,
    metrics.router,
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
        services.writer.attach(asyncio.get_running_loop())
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
        exception_handlers={Exception: console.respond},
        after_exception=[problems.record_refusal],
        logging_config=None,
        debug=False,
        plugins=OPENAPI_PLUGINS,
        openapi_config=openapi_config(),
    )
