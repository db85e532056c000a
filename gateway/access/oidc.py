"""End users' OIDC tokens."""

from gateway.access.callers import Caller, EndUser
from gateway.core.errors import Unauthenticated
from gateway.core.settings import Settings


class Identity:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def authenticate(self, token: str) -> Caller:
        raise Unauthenticated("no identity provider is configured")

    def end_user(self, token: str) -> EndUser:
        raise Unauthenticated("no identity provider is configured")
