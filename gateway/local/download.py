"""HTTP downloads for set-up: the only code that may reach outside the perimeter."""

import hashlib
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import httpx
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from gateway.core.errors import SetupError
from gateway.core.settings import Settings

# A mirror may stay silent while it fills its own cache.
_TIMEOUT = httpx.Timeout(300, connect=15)
# A terminal has room for one live bar.
_terminal = Lock()


@contextmanager
def get(url: str, what: str, settings: Settings) -> Iterator[httpx.Response]:
    """Stream a successful reply. Errors leave out the URL, which may hold a mirror's password."""
    try:
        trust = _trust(settings)
        with httpx.stream(
            "GET", url, verify=trust, timeout=_TIMEOUT, follow_redirects=True
        ) as reply:
            if not reply.is_success:
                raise _failure(what, f"HTTP {reply.status_code} from {reply.url.host}")
            yield reply
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _failure(what, f"{type(error).__name__}: {error}") from None


def download(url: str, target: Path, sha256: str | None, what: str, settings: Settings) -> None:
    """Write `url` to `target`, showing progress; refuse content other than the pinned one."""
    digest = hashlib.sha256()
    target.parent.mkdir(parents=True, exist_ok=True)
    with get(url, what, settings) as reply, target.open("wb") as file:
        size = int(reply.headers.get("content-length", 0))
        with _progress(what, size) as advance:
            for block in reply.iter_bytes(1 << 20):
                file.write(block)
                digest.update(block)
                advance(len(block))
    if sha256 is not None and digest.hexdigest() != sha256:
        raise _failure(what, f"its SHA-256 is {digest.hexdigest()}, not the pinned {sha256}")


def announce(message: str) -> None:
    # One write, so that lines from several threads stay whole.
    sys.stderr.write(f"{message}\n")


def _trust(settings: Settings) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if settings.ca_file:
        try:
            context.load_verify_locations(settings.ca_file)
        except OSError as error:
            raise SetupError(f"GATEWAY_CA_FILE must be a readable PEM file: {error}") from None
    return context


def _failure(what: str, cause: str) -> SetupError:
    return SetupError(
        f"could not download {what} ({cause}); check the name, the network or proxy, and the "
        "mirrors in GATEWAY_HUB_URL and GATEWAY_CONDA_CHANNEL"
    )


@contextmanager
def _progress(what: str, size: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        announce(f"Downloading {what}" + (f" ({size / 1e6:.1f} MB)" if size else ""))
        yield lambda _: None
        return
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), DownloadColumn(), TransferSpeedColumn()
    with _terminal, Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(what, total=size or None)
        yield lambda count: bar.advance(task, count)
