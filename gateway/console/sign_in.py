"""Signing in with a key or through the identity provider, and signing out."""

import hashlib
import hmac
import re
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote_plus

import httpx
import msgspec
from litestar import Router, get, post

from gateway.access.callers import Caller
from gateway.api.access import PUBLIC, Call
from gateway.console import cookies, forms, sessions
from gateway.console.navigation import ROOT
from gateway.console.pages import Html, on_error, page, redirect
from gateway.core.errors import InvalidInput, Unauthenticated, Unavailable
from gateway.core.perimeter import OutsidePerimeter

ATTEMPT_SECONDS = 600

# Asked for where offered: some providers refuse a scope that they don't know.
_SCOPES = ("profile", "email", "groups")
_OWN_PAGE = re.compile(rf"{ROOT}/[!-\[\]-~]{{0,1000}}")


class _Tokens(msgspec.Struct, frozen=True):
    id_token: str


@get("/sign-in", sync_to_thread=True)
def show(request: Call) -> Html:
    """The cookie set here stands for nobody; it only ties the form to this browser."""
    token = cookies.read(request, cookies.SESSION) or sessions.new_token()
    csrf = forms.csrf_token(request, token)
    reply = page(request, "sign_in.html", csrf=csrf, provider=_has_provider(request))
    reply.set_cookie(cookies.make(request, cookies.SESSION, token))
    return reply


@post("/sign-in", sync_to_thread=True)
def with_key(request: Call) -> Html:
    form = forms.typed(request)
    with _attempt(request):
        caller = request.services.keys.authenticate(form.get("key", "").strip())
    return _admit(request, caller, form.get("next", ""))


@get("/sign-in/provider", sync_to_thread=True)
def to_provider(request: Call) -> Html:
    """The authorization code flow with PKCE. Its secrets all derive from one new cookie."""
    services = request.services
    client_id = _client_id(request)
    provider = services.identity.discovery()
    if not provider.authorization_endpoint:
        raise Unavailable("the identity provider publishes no authorization endpoint")
    wanted = _own(forms.typed(request).get("next", ""))
    attempt = f"{sessions.new_token()}.{wanted.encode().hex()}"
    state, nonce, verifier = _secrets(request, attempt)
    challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    reply = redirect(
        provider.authorization_endpoint,
        response_type="code",
        client_id=client_id,
        redirect_uri=_callback(request),
        scope=" ".join(["openid", *(s for s in _SCOPES if s in provider.scopes_supported)]),
        state=state,
        nonce=nonce,
        code_challenge=challenge.decode(),
        code_challenge_method="S256",
    )
    reply.set_cookie(cookies.make(request, cookies.SIGN_IN, attempt, ATTEMPT_SECONDS))
    return reply


@get("/sign-in/callback", sync_to_thread=True)
def from_provider(request: Call) -> Html:
    identity, answer = request.services.identity, forms.typed(request)
    client_id, attempt = _client_id(request), cookies.read(request, cookies.SIGN_IN)
    state, nonce, verifier = _secrets(request, attempt)
    with _attempt(request):
        if not attempt or not hmac.compare_digest(answer.get("state", "").encode(), state.encode()):
            raise Unauthenticated("that sign-in was not begun in this browser, or took too long")
        if "code" not in answer:
            raise Unauthenticated("the identity provider did not let you in")
        token = _redeem(request, answer["code"], verifier)
        person = identity.end_user(token, audience=client_id, nonce=nonce)
    wanted = bytes.fromhex(attempt.partition(".")[2]).decode()
    reply = _admit(request, identity.caller(person), wanted)
    reply.set_cookie(cookies.make(request, cookies.SIGN_IN, "", 0))
    return reply


@post("/sign-out", sync_to_thread=True)
def sign_out(request: Call) -> Html:
    sessions.end(request.services, cookies.read(request, cookies.SESSION))
    reply = redirect(f"{ROOT}/sign-in")
    reply.set_cookie(cookies.make(request, cookies.SESSION, "", 0))
    return reply


@contextmanager
def _attempt(request: Call) -> Iterator[None]:
    on_error(request, "sign_in.html", provider=_has_provider(request))
    try:
        yield
    except Unauthenticated:
        request.services.limits.count_failed_sign_in()
        raise


def _admit(request: Call, caller: Caller, wanted: str) -> Html:
    """The token is always new, so one that was planted in the browser never becomes a session."""
    token = sessions.begin(request.services, caller)
    sessions.end(request.services, cookies.read(request, cookies.SESSION))
    reply = redirect(_own(wanted))
    reply.set_cookie(cookies.make(request, cookies.SESSION, token))
    return reply


def _own(url: str) -> str:
    return url if _OWN_PAGE.fullmatch(url) and ".." not in url else ROOT


def _has_provider(request: Call) -> bool:
    settings = request.services.settings
    return bool(settings.oidc_issuer and settings.oidc_client_id)


def _client_id(request: Call) -> str:
    if not _has_provider(request):
        raise InvalidInput("single sign-on needs GATEWAY_OIDC_ISSUER and GATEWAY_OIDC_CLIENT_ID")
    return request.services.settings.oidc_client_id or ""


def _callback(request: Call) -> str:
    return f"{cookies.origin(request)}{ROOT}/sign-in/callback"


def _secrets(request: Call, attempt: str) -> list[str]:
    purposes = ("state", "nonce", "verifier")
    return [sessions.derive(request.services, purpose, attempt).hex() for purpose in purposes]


def _redeem(request: Call, code: str, verifier: str) -> str:
    """The ID token for a code. The client's credentials are encoded as in RFC 6749, 2.3.1."""
    services, client_id = request.services, _client_id(request)
    secret = services.settings.oidc_client_secret
    login = (quote_plus(client_id), quote_plus(secret.get_secret_value())) if secret else None
    grant = {
        "grant_type": "authorization_code",
        "code": code,
        "code_verifier": verifier,
        "redirect_uri": _callback(request),
    } | ({} if login else {"client_id": client_id})
    endpoint = services.identity.discovery().token_endpoint or ""
    try:
        reply = services.identity.provider.http.post(
            endpoint, data=grant, auth=login or httpx.USE_CLIENT_DEFAULT
        )
        if reply.is_client_error:
            raise Unauthenticated(
                "the identity provider refused the sign-in; if it does so again, check "
                "GATEWAY_OIDC_CLIENT_ID and GATEWAY_OIDC_CLIENT_SECRET"
            )
        return msgspec.json.decode(reply.raise_for_status().content, type=_Tokens).id_token
    except (httpx.HTTPError, httpx.InvalidURL, OutsidePerimeter, ValueError) as error:
        cause = type(error).__name__
        raise Unavailable(f"the identity provider gave no usable token ({cause})") from None


router = Router(
    "/", route_handlers=[show, with_key, to_provider, from_provider, sign_out], opt=PUBLIC
)
