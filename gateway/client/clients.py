"""The two clients. They differ only in how they carry a call's requests.

httpx is imported when a client is made: it takes longer to load than all the rest, and checking
a stored receipt doesn't need it.
"""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from gateway.client.calls import Calls, Steps
from gateway.client.errors import Unreachable
from gateway.client.replies import TrustedKeys

if TYPE_CHECKING:
    import ssl

    import httpx

P = ParamSpec("P")
T = TypeVar("T")
Http = TypeVar("Http", "httpx.Client", "httpx.AsyncClient")

# Longer than the deadline of a generator on a CPU, after which the gateway answers anyway.
TIMEOUT_SECONDS = 120.0


class _Connected(Calls, Generic[Http]):
    _http_type: str

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        trusted_keys: TrustedKeys | None = None,
        timeout: float = TIMEOUT_SECONDS,
        tls: "ssl.SSLContext | None" = None,
    ) -> None:
        """`url` and `key` default to GATEWAY_URL and GATEWAY_API_KEY.

        Proxy variables are not read, since a query is unscrubbed until it reaches the gateway.
        """
        import ssl

        import httpx

        super().__init__(url, key, trusted_keys)
        self._http: Http = getattr(httpx, self._http_type)(
            timeout=timeout, verify=tls or ssl.create_default_context(), trust_env=False
        )


@contextmanager
def _reaching() -> Iterator[None]:
    import httpx

    try:
        yield
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise Unreachable(f"no answer from the gateway: {type(error).__name__} {error}") from error


def _blocking(
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = call(self, *args, **kwargs)
        try:
            with _reaching():
                request = next(steps)
                while True:
                    request = steps.send(self._http.request(**request))
        except StopIteration as done:
            result: T = done.value
            return result

    return method


def _awaitable(
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = call(self, *args, **kwargs)
        try:
            with _reaching():
                request = next(steps)
                while True:
                    request = steps.send(await self._http.request(**request))
        except StopIteration as done:
            result: T = done.value
            return result

    return method


class Client(_Connected["httpx.Client"]):
    """Keeps its connections open between calls, and may be shared between threads."""

    _http_type = "Client"

    retrieve = _blocking(Calls._retrieve)
    verify_inclusion = _blocking(Calls._verify_inclusion)
    verify_growth = _blocking(Calls._verify_growth)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connected["httpx.AsyncClient"]):
    """Keeps its connections open between calls, so it belongs to one event loop."""

    _http_type = "AsyncClient"

    retrieve = _awaitable(Calls._retrieve)
    verify_inclusion = _awaitable(Calls._verify_inclusion)
    verify_growth = _awaitable(Calls._verify_growth)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
