"""How commands reach a gateway: always over REST, so they meet the same checks and the same log."""

import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import quote

import click
import httpx
import msgspec

from gateway.core.settings import Settings, load_settings


class CallFailed(click.ClickException):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Api:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """Send JSON and return JSON. Query parameters that are None are left out."""
        reply = self.http.request(
            method,
            path,
            content=None if body is None else encode_body(body),
            headers={"content-type": "application/json"},
            params={name: value for name, value in query.items() if value is not None},
        )
        return checked(reply).json() if reply.status_code != 204 else None


def encode_body(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        raise click.ClickException("an argument is not valid UTF-8") from None


def checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    reply.read()
    is_problem = "problem+json" in reply.headers.get("content-type", "")
    detail = reply.json()["detail"] if is_problem else f"GATEWAY_URL answered {reply.status_code}"
    raise CallFailed(reply.status_code, detail)


def collection_path(name: str) -> str:
    return f"/v1/collections/{quote(name, safe='', errors='replace')}"


@contextmanager
def connect(*, generator: bool = False, settings: Settings | None = None) -> Iterator[Api]:
    """Call GATEWAY_URL or, without one, a private gateway that lives as long as the block."""
    settings = settings or load_settings()
    key = settings.api_key.get_secret_value().strip() if settings.api_key else None
    with ExitStack() as stack:
        if settings.url is None:
            url, local_key = stack.enter_context(_private_gateway(settings, generator))
            key = key or local_key
        elif key is None:
            raise click.ClickException(
                "GATEWAY_URL is set, so set GATEWAY_API_KEY as well; "
                "or unset it to work on this machine's installation"
            )
        else:
            url = settings.url
            if not url.startswith(("http://", "https://")) or url.rstrip("/").endswith("/v1"):
                raise click.ClickException(
                    "write GATEWAY_URL like http://127.0.0.1:8000, with the scheme and without /v1"
                )
        yield stack.enter_context(calling(url, key, settings))


@contextmanager
def calling(url: str, key: str, settings: Settings) -> Iterator[Api]:
    if not (key.isascii() and key.isprintable()):
        raise click.ClickException("GATEWAY_API_KEY holds characters that no key has")
    secure = url.startswith("https:")
    try:
        with httpx.Client(
            base_url=url,
            headers={"authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(None, connect=10),
            # Loading the system's certificates takes longer than most commands.
            verify=ssl.create_default_context(cafile=settings.ca_file)
            if secure
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=False,
        ) as http:
            yield Api(http)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise click.ClickException(f"cannot reach the gateway at {url}: {error}") from None


@contextmanager
def _private_gateway(settings: Settings, generator: bool) -> Iterator[tuple[str, str]]:
    from gateway import hosting, server
    from gateway.core.telemetry import configure_logging
    from gateway.installation import running_stack
    from gateway.services import Services

    configure_logging(settings, quiet=True)
    with running_stack(settings, generator=generator) as running:
        local = server.local_access()
        app = server.create_app(Services(running), local)
        with hosting.serving_in_thread(app, hosting.listen("127.0.0.1", 0)) as url:
            yield url, local.token
