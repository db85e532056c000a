"""Making an installation ready: the embedded stack where no URL is set, and a log's secrets."""

import fcntl
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from psycopg.conninfo import make_conninfo
from pydantic import SecretStr

from gateway.audit.secrets import SIGNING_KEY, create_secrets, write_secret
from gateway.core.database import connect_once, one
from gateway.core.errors import SetupError
from gateway.core.schema import admit_login, migrate
from gateway.core.settings import Settings
from gateway.local.stack import embedded_database, embedded_generator

# A small model on a CPU needs several times as long as a large one on a GPU.
EMBEDDED_DEADLINE = 45.0
EMBEDDED_CONCURRENCY = 2


@contextmanager
def running_stack(settings: Settings, *, generator: bool = True) -> Iterator[Settings]:
    """Start the embedded server for each URL that is not set; yield settings that name them all."""
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            starts = []
            if settings.database_url is None:
                starts.append(pool.submit(stack.enter_context, _database(settings)))
            if generator and not settings.generator_url:
                starts.append(pool.submit(stack.enter_context, _generator(settings)))
        yield settings.model_copy(update={k: v for s in starts for k, v in s.result().items()})


def ensure_secrets(settings: Settings, url: str) -> None:
    """Make the secrets of a new log. A log that has entries must keep the ones it has."""
    if (settings.keys / SIGNING_KEY).exists():
        return
    with connect_once(url, "GATEWAY_DATABASE_URL") as connection:
        (used,) = one(connection.execute("select exists (select from entries)"))
    if used:
        raise SetupError(
            f"this database already holds a log, but its keys are not in {settings.keys}; "
            "restore them, or set GATEWAY_KEYS_DIR to where they are"
        )
    create_secrets(settings.keys)


@contextmanager
def _database(settings: Settings) -> Iterator[dict[str, Any]]:
    """The embedded database, served through a login as limited as in production."""
    with embedded_database(settings) as owner_url:
        with (settings.home / "setup.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            password = settings.home / "serving.password"
            if not password.exists():
                write_secret(password, secrets.token_hex(32))
            url = make_conninfo(
                owner_url, user="gateway_server", password=password.read_text().strip()
            )
            migrate(owner_url)
            admit_login(owner_url, url, "serving")
            ensure_secrets(settings, url)
        yield {"database_url": SecretStr(url)}


@contextmanager
def _generator(settings: Settings) -> Iterator[dict[str, Any]]:
    with embedded_generator(settings) as generator:
        suited = {
            "generator_deadline": EMBEDDED_DEADLINE,
            "generator_concurrency": EMBEDDED_CONCURRENCY,
        }
        yield {
            "generator_url": (generator.url,),
            "generator_model": generator.model,
            "generator_digest": generator.digest,
            **{
                name: value
                for name, value in suited.items()
                if name not in settings.model_fields_set
            },
        }
