"""The only way to make an HTTP client for a model server or the identity provider.

A client resolves each name itself and connects to the address it checked, so a name that later
points elsewhere gains nothing. It follows no redirect, ignores proxy variables and `.netrc`, and
reads a bounded reply. A broken rule is an `httpx.TransportError`, like any failed connection.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

import httpcore
import httpx
from pydantic import SecretStr

from gateway.core.errors import SetupError
from gateway.core.settings import Settings

MAX_REPLY_BYTES = 4 * 2**20
CONNECT_SECONDS = 2.0

_PRIVATE = [
    ip_network(network)
    for network in (
        "127.0.0.0/8",
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "::1",
        "fc00::/7",
    )
]
# Link-local ranges, and the metadata services that clouds keep outside them.
_METADATA = [
    ip_network(network)
    for network in (
        "169.254.0.0/16",
        "fe80::/10",
        "100.100.100.200",
        "fd00:ec2::/32",
        "fd00:c1::a9fe:a9fe",
        "fd20:ce::254",
    )
]
# Callers bound their own concurrency. Idle connections go before Uvicorn's 5 s closes them.
_POOL: dict[str, Any] = {
    "max_connections": None,
    "max_keepalive_connections": 32,
    "keepalive_expiry": 3.0,
}


class OutsidePerimeter(httpx.ConnectError):
    """The host has no address that the gateway may connect to."""


class ReplyTooLarge(httpx.ReadError):
    """The reply passed the client's bound, or was compressed and so could."""


def permits(host: str, address: str, settings: Settings) -> bool:
    """Say whether `host` may be reached at `address`.

    `allowed_hosts` holds names, addresses and networks. A listed name does not open a link-local
    or metadata address: that takes listing the address.
    """
    target = ip_address(address)
    if isinstance(target, IPv6Address):
        target = target.ipv4_mapped or target
    for entry in settings.allowed_hosts:
        with suppress(ValueError):
            if target in ip_network(entry, strict=False):
                return True
    if any(target in network for network in _METADATA):
        return False
    named = host.lower().rstrip(".") in (e.lower().rstrip(".") for e in settings.allowed_hosts)
    return named or any(target in network for network in _PRIVATE)


def check_url(url: str, settings: Settings) -> None:
    """Raise `SetupError` for a URL that is malformed or leads outside the perimeter.

    A name that does not resolve yet passes, since every connection is checked again.
    """
    try:
        parsed = httpx.URL(url)
        valid = parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise SetupError("a server's URL must have the form http(s)://HOST[:PORT]/PATH")
    if parsed.userinfo:
        raise SetupError(f"the URL of {parsed.host} holds credentials; use the API key setting")
    try:
        with suppress(httpcore.ConnectError):
            _resolve(parsed.raw_host.decode(), settings)
    except OutsidePerimeter as error:
        raise SetupError(str(error)) from None


def client(
    settings: Settings,
    *,
    api_key: SecretStr | None = None,
    timeout: float | None = 10.0,
    max_reply_bytes: int = MAX_REPLY_BYTES,
) -> httpx.Client:
    def bound(response: httpx.Response) -> None:
        response.stream = _BoundedStream(response, max_reply_bytes)

    context = _tls_context(settings)
    transport = httpx.HTTPTransport(verify=context)
    # httpx has no public way to pass httpcore a network backend.
    transport._pool = httpcore.ConnectionPool(context, network_backend=_Guard(settings), **_POOL)
    return httpx.Client(
        transport=transport, event_hooks={"response": [bound]}, **_options(api_key, timeout)
    )


def async_client(
    settings: Settings,
    *,
    api_key: SecretStr | None = None,
    timeout: float | None = 10.0,
    max_reply_bytes: int = MAX_REPLY_BYTES,
) -> httpx.AsyncClient:
    async def bound(response: httpx.Response) -> None:
        response.stream = _BoundedStream(response, max_reply_bytes)

    context = _tls_context(settings)
    transport = httpx.AsyncHTTPTransport(verify=context)
    transport._pool = httpcore.AsyncConnectionPool(
        context, network_backend=_AsyncGuard(settings), **_POOL
    )
    return httpx.AsyncClient(
        transport=transport, event_hooks={"response": [bound]}, **_options(api_key, timeout)
    )


def _options(api_key: SecretStr | None, timeout: float | None) -> dict[str, Any]:
    headers = {"Accept-Encoding": "identity"}
    if api_key:
        headers["Authorization"] = f"Bearer {api_key.get_secret_value().strip()}"
    return {
        "headers": headers,
        "timeout": httpx.Timeout(timeout, connect=CONNECT_SECONDS),
        "follow_redirects": False,
        "trust_env": False,
    }


def _tls_context(settings: Settings) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if settings.ca_file:
        try:
            context.load_verify_locations(settings.ca_file)
        except OSError:
            raise SetupError(
                f"GATEWAY_CA_FILE: {settings.ca_file} is not a readable file of PEM certificates"
            ) from None
    return context


def _resolve(host: str, settings: Settings) -> list[str]:
    """Return the host's permitted addresses, at least one."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise httpcore.ConnectError(f"{host} does not resolve") from None
    addresses = [str(info[4][0]) for info in found]
    if permitted := [address for address in addresses if permits(host, address, settings)]:
        return permitted
    raise OutsidePerimeter(
        f"{host} ({addresses[0]}) is not a loopback or private address; "
        "if it is inside your perimeter, add it to GATEWAY_ALLOWED_HOSTS"
    )


class _Guard(httpcore.NetworkBackend):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._network = httpcore.SyncBackend()

    def connect_tcp(self, host: str, *args: Any, **options: Any) -> httpcore.NetworkStream:
        *others, last = _resolve(host, self._settings)
        for address in others:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return self._network.connect_tcp(address, *args, **options)
        return self._network.connect_tcp(last, *args, **options)


class _AsyncGuard(httpcore.AsyncNetworkBackend):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._network: httpcore.AsyncNetworkBackend = httpcore.AnyIOBackend()
        # A lookup can't be cancelled, so a dead DNS server must not fill the loop's own threads.
        self._resolver = ThreadPoolExecutor(4, "resolve")

    async def connect_tcp(
        self, host: str, *args: Any, **options: Any
    ) -> httpcore.AsyncNetworkStream:
        loop = asyncio.get_running_loop()
        *others, last = await loop.run_in_executor(self._resolver, _resolve, host, self._settings)
        for address in others:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await self._network.connect_tcp(address, *args, **options)
        return await self._network.connect_tcp(last, *args, **options)


class _BoundedStream(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, limit: int) -> None:
        if response.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise ReplyTooLarge("the reply is compressed, which the gateway did not accept")
        self._stream: Any = response.stream
        self._limit = limit
        self._size = 0

    def _counted(self, part: bytes) -> bytes:
        self._size += len(part)
        if self._size > self._limit:
            raise ReplyTooLarge(f"the reply is longer than {self._limit} bytes")
        return part

    def __iter__(self) -> Iterator[bytes]:
        return map(self._counted, self._stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for part in self._stream:
            yield self._counted(part)

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()
