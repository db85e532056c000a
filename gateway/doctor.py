"""Checks an installation, and says how to fix each finding."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import Literal

import httpx
import msgspec

from gateway.audit.secrets import HASH_KEY, SIGNING_KEY, Secrets
from gateway.audit.sequencer import Behind, frontier_of
from gateway.audit.store import CheckpointStore
from gateway.core import perimeter
from gateway.core.database import Connection, connect_once, one
from gateway.core.errors import GatewayError
from gateway.core.schema import check_ready_to_serve
from gateway.core.settings import Settings
from gateway.inference import embedders
from gateway.privacy.rules import Scrubbing
from gateway.privacy.scrubber import Scrubber
from gateway.proofs.entries import verify_header
from gateway.proofs.errors import InvalidProof

OLDEST_POSTGRES = 15
OLDEST_PGVECTOR = (0, 7, 0)
SAFE_PGVECTOR = (0, 8, 4)

Status = Literal["ok", "note", "fail"]
Verdicts = Iterator[tuple[Status, str]]


class Finding(msgspec.Struct, frozen=True):
    check: str
    status: Status
    detail: str
    """For a note or a failure, this includes the fix."""


def examine(settings: Settings) -> list[Finding]:
    """`settings` name the database in use, embedded or not."""
    assert settings.database_url is not None
    url = settings.database_url.get_secret_value()

    def on_database(check: Callable[[Connection], Verdicts]) -> Verdicts:
        with connect_once(url, "GATEWAY_DATABASE_URL") as connection:
            yield from check(connection)

    checks = {
        "postgres": on_database(_postgres),
        "pgvector": on_database(_pgvector),
        "privileges": on_database(lambda connection: _privileges(connection, url)),
        "durability": on_database(_durability),
        "database log": on_database(_database_log),
        "keys": on_database(lambda connection: _keys(connection, settings)),
        "checkpoints": _checkpoints(settings),
        "log": on_database(lambda connection: _log(connection, settings)),
        "models": _models(settings),
        "perimeter": _perimeter(settings),
        "generator": _generator(settings),
    }
    return [finding for name, check in checks.items() for finding in _run(name, check)]


def _run(name: str, check: Verdicts) -> Iterator[Finding]:
    try:
        for status, detail in check:
            yield Finding(name, status, detail)
    except GatewayError as error:
        yield Finding(name, "fail", str(error))


def _setting(connection: Connection, name: str) -> str:
    return str(one(connection.execute("select current_setting(%s)", [name]))[0])


def _postgres(connection: Connection) -> Verdicts:
    version, encoding = (
        connection.info.server_version // 10_000,
        _setting(connection, "server_encoding"),
    )
    if version < OLDEST_POSTGRES:
        yield "fail", f"version {version}; upgrade to {OLDEST_POSTGRES} or later"
    elif encoding != "UTF8":
        yield "fail", f"the encoding is {encoding}; create the database with ENCODING 'UTF8'"
    else:
        yield "ok", f"version {version}"


def _pgvector(connection: Connection) -> Verdicts:
    row = connection.execute(
        "select extversion from pg_extension where extname = 'vector'"
    ).fetchone()
    if row is None:
        yield "fail", "not installed in this database; install it and run `gateway migrate`"
        return
    version = tuple(map(int, row[0].split(".")))
    (vacuumed,) = one(
        connection.execute(
            """select count(*) from pg_index i
            join pg_class x on x.oid = i.indexrelid join pg_am a on a.oid = x.relam
            join pg_class t on t.oid = i.indrelid
            where a.amname = 'hnsw'
                and not coalesce(t.reloptions && '{vacuum_index_cleanup=off}', false)"""
        )
    )
    avoided = not vacuumed and _setting(connection, "max_parallel_maintenance_workers") == "0"
    if version >= SAFE_PGVECTOR:
        yield "ok", f"version {row[0]}"
    elif version >= OLDEST_PGVECTOR and avoided:
        yield (
            "note",
            (
                f"version {row[0]} has faults in parallel index builds and in vacuum, and this "
                "server's settings avoid both; use 0.8.4 or later in production"
            ),
        )
    else:
        yield (
            "fail",
            (
                f"version {row[0]} can corrupt vector indexes; install 0.8.4 or later, "
                "then run ALTER EXTENSION vector UPDATE"
            ),
        )


def _privileges(connection: Connection, url: str) -> Verdicts:
    check_ready_to_serve(url)
    unguarded = connection.execute(
        """select name from unnest('{entries,payloads,leaves}'::text[]) name where not exists (
            select from pg_trigger
            where tgrelid = name::regclass and tgname = 'append_only' and tgenabled = 'A'
        )"""
    ).fetchall()
    for (table,) in unguarded:
        yield (
            "fail",
            (
                f"the append-only trigger on {table} is off; run `gateway audit verify`, then "
                f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER append_only"
            ),
        )
    if not unguarded:
        yield "ok", "the serving user can't change the log"


def _durability(connection: Connection) -> Verdicts:
    off = [name for name in ("fsync", "full_page_writes") if _setting(connection, name) == "off"]
    for name in off:
        yield "fail", f"{name} is off, so a crash can lose traces; ALTER SYSTEM SET {name} = on"
    if _setting(connection, "synchronous_commit") == "off":
        yield "note", "synchronous_commit is off; the gateway turns it on for its own commits"
    elif not off:
        yield "ok", "commits are flushed before they are acknowledged"


def _database_log(connection: Connection) -> Verdicts:
    logs_statements = _setting(connection, "log_statement") in ("mod", "all") or (
        _setting(connection, "log_min_duration_statement") != "-1"
    )
    if (logs_statements and _setting(connection, "log_parameter_max_length") != "0") or (
        _setting(connection, "log_parameter_max_length_on_error") != "0"
    ):
        yield (
            "fail",
            (
                "PostgreSQL logs statements' parameters, a copy of traces that no erasure reaches; "
                "set log_parameter_max_length and log_parameter_max_length_on_error to 0"
            ),
        )
    else:
        yield "ok", "holds no parameters"


def _keys(connection: Connection, settings: Settings) -> Verdicts:
    secrets = Secrets(settings.keys)
    for path in (settings.keys / SIGNING_KEY, settings.keys / HASH_KEY):
        if path.stat().st_mode & stat.S_IRWXO:
            yield "fail", f"other users can read a secret; chmod o= {path}"
    newest = connection.execute("select header, signature from entries order by id desc limit 1")
    try:
        for header, signature in newest:
            verify_header(header, signature, secrets.trusted)
    except InvalidProof as error:
        yield "fail", f"the newest entry fails ({error}); is GATEWAY_KEYS_DIR this log's?"
    else:
        yield "ok", f"log {secrets.origin}"


def _checkpoints(settings: Settings) -> Verdicts:
    folder = settings.checkpoints
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        yield "fail", f"{folder} can't be written; set GATEWAY_CHECKPOINTS_DIR to one that can"
    elif settings.checkpoints_dir is None:
        yield (
            "note",
            (
                f"kept in {folder}; in production point GATEWAY_CHECKPOINTS_DIR at storage "
                "that is write-once, shared by replicas and closed to database administrators"
            ),
        )
    else:
        yield "ok", f"kept in {folder}"


def _log(connection: Connection, settings: Settings) -> Verdicts:
    """The comparison that halts a serving gateway, without its side effects."""
    try:
        newest = CheckpointStore(settings.checkpoints).newest(Secrets(settings.keys).trusted)
        if newest is None:
            yield "ok", "no checkpoint has been published yet"
            return
        frontier_of(connection, newest.checkpoint)
        yield "ok", "the database agrees with the newest checkpoint"
    except Behind as error:
        advice = "after a restore, run `gateway audit recover`"
        yield "fail", f"{error}, so retrievals are refused; {advice}"
    except InvalidProof as error:
        yield "fail", f"{error}; run `gateway audit verify`"
    except OSError as error:
        yield "fail", f"cannot read the checkpoints ({error.strerror}); see GATEWAY_CHECKPOINTS_DIR"


def _models(settings: Settings) -> Verdicts:
    offline = settings.model_copy(update={"offline": True})
    embedders.Embedders(offline).get(embedders.EmbedderSpec())
    Scrubber().prepare(Scrubbing())
    yield "ok", "the default embedder and the scrubber load without a download"


def _perimeter(settings: Settings) -> Verdicts:
    others = (
        settings.embedder_url,
        settings.oidc_issuer,
        settings.oidc_jwks_url,
        settings.otlp_url,
    )
    for url in filter(None, (*settings.generator_url, *others)):
        perimeter.check_url(url, settings)
    yield "ok", "no configured URL is outside it"


def _generator(settings: Settings) -> Verdicts:
    if not settings.generator_url:
        yield "ok", "the embedded one starts with the gateway"
    with perimeter.client(settings, api_key=settings.generator_api_key, timeout=5) as client:
        for number, url in enumerate(settings.generator_url, start=1):
            where = f"URL {number} of GATEWAY_GENERATOR_URL"
            try:
                listed = client.get(f"{url.rstrip('/')}/models").raise_for_status().json()
                names = [model["id"] for model in listed["data"]]
            except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
                yield (
                    "fail",
                    (
                        f"{where} lists no models ({type(error).__name__}); check that it is "
                        "up, that the URL ends in /v1, and GATEWAY_GENERATOR_API_KEY"
                    ),
                )
                continue
            wanted = settings.generator_model
            if {wanted, f"{wanted}:latest"} & set(names) or (wanted is None and len(names) == 1):
                yield "ok", f"{where} serves {wanted or names[0]}"
            else:
                yield "fail", f"set GATEWAY_GENERATOR_MODEL to one of {', '.join(names)} ({where})"
