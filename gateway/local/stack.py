"""The embedded stack: PostgreSQL with pgvector, and Ollama, under GATEWAY_HOME."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local import ollama, postgres
from gateway.local.artifacts import fetch, fetch_archive
from gateway.local.programs import packages
from gateway.local.service import HOST, running


class EmbeddedGenerator(msgspec.Struct, frozen=True):
    url: str
    model: str
    digest: str  # SHA-256 of the quantized weights being served


@contextmanager
def embedded_database(settings: Settings) -> Iterator[str]:
    """Start or join this home's PostgreSQL; yield the superuser's URL of the database `gateway`."""
    with ExitStack() as stack:
        with _explained("PostgreSQL", "GATEWAY_DATABASE_URL"):
            server = postgres.server(settings)
            url = postgres.url(server.folder, stack.enter_context(running(server)))
        yield url


@contextmanager
def embedded_generator(settings: Settings) -> Iterator[EmbeddedGenerator]:
    """Start or join this home's Ollama; yield once its model is loaded."""
    with ExitStack() as stack:
        with _explained("Ollama", "GATEWAY_GENERATOR_URL"):
            port, digest = stack.enter_context(ollama.serving(settings))
        yield EmbeddedGenerator(f"http://{HOST}:{port}/v1", ollama.MODEL, digest)


def fetch_stack(settings: Settings) -> None:
    """Download all that the two servers need into `settings.models`, and start nothing."""
    for package in (*packages("postgres"), *packages("ollama")):
        fetch_archive(package, settings)
    fetch(ollama.WEIGHTS, settings)


@contextmanager
def _explained(name: str, setting: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"could not set up the embedded {name} ({error}); check the permissions and free "
            f"space there, or set {setting} to use a server of your own"
        ) from None
