"""What the identity provider publishes: its endpoints and its signing keys."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import httpx
import jwt
import msgspec
import structlog

from gateway.core import perimeter
from gateway.core.errors import Unavailable
from gateway.core.settings import Settings

# With a shared secret, anyone who can check a token could make one.
_KEY_TYPES = {
    **dict.fromkeys(("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"), "RSA"),
    **{"ES256": "P-256", "ES384": "P-384", "ES512": "P-521", "EdDSA": "Ed25519"},
}
ALGORITHMS = tuple(_KEY_TYPES)
MIN_RSA_BITS = 2048

FRESH_SECONDS = 300
# Keys outlast a provider's outage, but not for ever: it may have revoked one meanwhile.
USABLE_SECONDS = 3600
# Made-up tokens must not turn into a flood of requests to the provider.
RETRY_SECONDS = 5

log = structlog.get_logger()
T = TypeVar("T")


class Discovery(msgspec.Struct, frozen=True):
    issuer: str
    jwks_uri: str
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    end_session_endpoint: str | None = None
    scopes_supported: tuple[str, ...] = ()


class _KeySet(msgspec.Struct, frozen=True):
    keys: list[dict[str, Any]]


class _Key(msgspec.Struct, frozen=True):
    id: object
    algorithm: str
    public: Any


class Provider:
    def __init__(self, settings: Settings) -> None:
        for url in filter(None, (settings.oidc_issuer, settings.oidc_jwks_url)):
            perimeter.check_url(url, settings)
        self.http = perimeter.client(settings, timeout=5, max_reply_bytes=2**20)
        self._settings = settings
        self._refreshing = threading.Lock()
        self._keys: list[_Key] = []
        self._fetched = self._tried = -math.inf
        self._failure = ""

    def discovery(self) -> Discovery:
        issuer = self._settings.oidc_issuer or ""
        found = self._get(f"{issuer.rstrip('/')}/.well-known/openid-configuration", Discovery)
        if found.issuer != issuer:
            raise Unavailable(
                "the identity provider calls itself something other than GATEWAY_OIDC_ISSUER; "
                "copy `issuer` from its discovery document exactly"
            )
        return found

    def keys_for(self, key_id: object, algorithm: str) -> Iterator[Any]:
        """Keys that may have signed a token: those held and, if none will do, newer ones."""
        age = monotonic() - self._fetched
        if age > FRESH_SECONDS:
            self._refresh(wait=age > USABLE_SECONDS)
        if monotonic() - self._fetched > USABLE_SECONDS:
            raise Unavailable(self._failure)
        held = self._keys
        yield from _matching(held, key_id, algorithm)
        self._refresh(wait=True)
        if self._keys is not held:
            yield from _matching(self._keys, key_id, algorithm)

    def _refresh(self, *, wait: bool) -> None:
        # One request waits for the provider; while its last answer was a failure, no other does.
        if not self._refreshing.acquire(blocking=wait and not self._failure):
            return
        try:
            if monotonic() - self._tried < RETRY_SECONDS:
                return
            try:
                url = self._settings.oidc_jwks_url or self.discovery().jwks_uri
                self._keys = [key for jwk in self._get(url, _KeySet).keys for key in _usable(jwk)]
                self._fetched, self._failure = monotonic(), ""
            except Unavailable as error:
                self._failure = str(error)
                log.warning("identity_provider_failed", cause=self._failure)
            self._tried = monotonic()
        finally:
            self._refreshing.release()

    def _get(self, url: str, expected: type[T]) -> T:
        try:
            reply = self.http.get(url).raise_for_status()
            return msgspec.json.decode(reply.content, type=expected)
        except perimeter.OutsidePerimeter as error:
            raise Unavailable(f"the identity provider is out of reach: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, RecursionError) as error:
            raise Unavailable(
                f"the identity provider gave no usable answer ({type(error).__name__}); "
                "check GATEWAY_OIDC_ISSUER and GATEWAY_OIDC_JWKS_URL"
            ) from None


def _matching(keys: list[_Key], key_id: object, algorithm: str) -> list[Any]:
    return [key.public for key in keys if key.algorithm == algorithm and key_id in (None, key.id)]


def _usable(jwk: dict[str, Any]) -> Iterator[_Key]:
    """A published key, once for each algorithm that it may be used with."""
    if jwk.get("use", "sig") != "sig" or "d" in jwk:
        return
    for algorithm, key_type in _KEY_TYPES.items():
        if jwk.get("crv", jwk.get("kty")) == key_type and jwk.get("alg", algorithm) == algorithm:
            # One key that can't be read must not take the others with it (RFC 7517, section 5).
            with suppress(jwt.PyJWTError, ValueError, TypeError):
                public = jwt.PyJWK(jwk, algorithm).key
                if key_type != "RSA" or public.key_size >= MIN_RSA_BITS:
                    yield _Key(jwk.get("kid"), algorithm, public)
