"""The embedded stack: PostgreSQL with pgvector, and Ollama, under GATEWAY_HOME."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local import postgres
from gateway.local.service import running


@contextmanager
def embedded_database(settings: Settings) -> Iterator[str]:
    """Start or join this home's PostgreSQL; yield the superuser's URL of the database `gateway`."""
    with ExitStack() as stack:
        with _explained("PostgreSQL", "GATEWAY_DATABASE_URL"):
            server = postgres.server(settings)
            url = postgres.url(server.folder, stack.enter_context(running(server)))
        yield url


@contextmanager
def _explained(name: str, setting: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"could not set up the embedded {name} ({error}); check the permissions and free "
            f"space there, or set {setting} to use a server of your own"
        ) from None
