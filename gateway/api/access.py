"""Authentication, and the roles that each route declares. A route that declares none is shut."""

import hmac
from typing import Any

import msgspec
from litestar import Request
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from msgspec.structs import replace

from gateway.access.callers import Caller, Role
from gateway.core.errors import InvalidInput, Unauthenticated
from gateway.services import Services

PUBLIC: dict[str, Any] = {"roles": None}


def allow(*roles: Role) -> dict[str, Any]:
    """A route's `opt`: any one of `roles` may call it."""
    return {"roles": frozenset(roles)}


class Call(Request[Any, Any, Any]):
    """A request that has passed `admit`."""

    @property
    def services(self) -> Services:
        services: Services = self.app.state.services
        return services

    @property
    def caller(self) -> Caller:
        caller: Caller = self.scope["user"]
        return caller

    async def json(self) -> Any:
        try:
            return msgspec.json.decode(await self.body() or b"null")
        except UnicodeDecodeError:
            raise InvalidInput("the body is not UTF-8") from None
        except msgspec.DecodeError as error:
            # The decoder reports half a surrogate pair as the input ending early.
            fault = str(error).replace("truncated", "truncated, or holds a lone surrogate")
            raise InvalidInput(f"the body is not valid JSON: {fault}") from None


async def admit(connection: ASGIConnection[Any, Any, Any, Any], route: BaseRouteHandler) -> None:
    """Runs before a body is read. A route's `opt` may name its own `authenticate`."""
    roles = route.opt["roles"]
    if roles is None or connection.scope.get("method") == "OPTIONS":
        return
    authenticate = route.opt.get("authenticate", authenticate_bearer)
    services: Services = connection.app.state.services
    services.workers.require_room()
    try:
        caller = await services.workers.run(lambda: authenticate(connection))
    except Unauthenticated:
        services.limits.count_failed_sign_in()
        raise
    services.limits.admit(caller)
    connection.scope["user"] = caller
    caller.require_role(roles)


def authenticate_bearer(connection: ASGIConnection[Any, Any, Any, Any]) -> Caller:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    token = token.strip()
    if scheme.lower() != "bearer" or not token:
        raise Unauthenticated("send an API key as `Authorization: Bearer KEY`")
    state = connection.app.state
    if state.local and hmac.compare_digest(token.encode(), state.local.token.encode()):
        local: Caller = state.local.caller
        return local
    services: Services = state.services
    # A JWT has dots and a key has none.
    caller = (services.identity if "." in token else services.keys).authenticate(token)
    if (user_token := connection.headers.get("x-end-user-token")) is not None:
        return replace(caller, end_user=services.identity.end_user(user_token))
    return caller
