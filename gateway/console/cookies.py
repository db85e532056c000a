"""The console's cookies, and the address at which a browser reaches it."""

from typing import Any
from urllib.parse import urlsplit

from litestar.connection import ASGIConnection
from litestar.datastructures import Cookie

Browser = ASGIConnection[Any, Any, Any, Any]

SESSION = "gateway-session"
SIGN_IN = "gateway-sign-in"

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def origin(browser: Browser) -> str:
    """HTTPS is assumed everywhere but on this machine, since a proxy may have ended the TLS."""
    if public_url := browser.app.state.services.settings.public_url:
        return str(public_url).rstrip("/")
    url = browser.url
    plain = url.scheme == "http" and urlsplit(str(url)).hostname in _LOOPBACK
    return f"{'http' if plain else 'https'}://{url.netloc}"


def read(browser: Browser, name: str) -> str:
    return browser.cookies.get(_prefixed(browser, name), "")


def make(browser: Browser, name: str, value: str, seconds: int | None = None) -> Cookie:
    """Lax, not Strict: a link from a ticket, or the way back from the provider, must work."""
    return Cookie(
        key=_prefixed(browser, name),
        value=value,
        max_age=seconds,
        secure=_secure(browser),
        httponly=True,
        samesite="lax",
    )


def _secure(browser: Browser) -> bool:
    address = urlsplit(origin(browser))
    return address.scheme == "https" or address.hostname not in _LOOPBACK


def _prefixed(browser: Browser, name: str) -> str:
    """Browsers let no neighbouring host set a cookie whose name has this prefix."""
    return f"__Host-{name}" if _secure(browser) else name
