"""`gateway audit`: the commands about the log as a whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

import click
import msgspec

from gateway.cli.connection import checked, connect
from gateway.cli.output import json_option, plain, print_json, print_table
from gateway.core.settings import Settings, load_settings
from gateway.core.wording import counted
from gateway.evidence.verifier.report import Inquiry, Report
from gateway.proofs.entries import Receipt

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class _Reply(msgspec.Struct, frozen=True):
    receipt: Receipt


@click.command()
@click.option("--checkpoint", "kept", type=FILE, multiple=True, help="A checkpoint that you kept.")
@click.option("--receipts", type=FILE, multiple=True, help="Receipts or replies, as JSON (Lines).")
@click.option("--since", type=FILE, help="Skip the entries of this checkpoint, verified earlier.")
@click.option("--all-signatures", is_flag=True, help="Also those that a checkpoint covers (slow).")
@click.option(
    "--database-url",
    envvar="GATEWAY_AUDIT_URL",
    show_envvar=True,
    help="Read this database directly; a read-only role is enough.",
)
@click.option("--keys", type=FILE, help="The log's public keys, one a line.")
@click.option("--store", type=FOLDER, help="The checkpoint store, or a copy of it.")
@json_option
def verify(
    kept: tuple[Path, ...],
    receipts: tuple[Path, ...],
    since: Path | None,
    all_signatures: bool,
    database_url: str | None,
    keys: Path | None,
    store: Path | None,
    as_json: bool,
) -> None:
    """Check checkpoints, tree, entries, payloads and tables, and name the first bad entry.

    With --database-url and --keys this relies on no gateway. With neither, it verifies this
    machine's installation, or asks the gateway at GATEWAY_URL to verify itself.
    """
    inquiry = Inquiry(
        tuple(map(_read_text, kept)),
        tuple(receipt for path in receipts for receipt in _read_receipts(path)),
        _read_text(since) if since else None,
        all_signatures,
    )
    settings = load_settings()
    if database_url:
        if not keys or not (store or kept or since):
            raise click.UsageError("--database-url needs --keys, and --store or a --checkpoint")
        report = _verify_directly(database_url, keys, store, inquiry)
    elif settings.url:
        if keys or store:
            raise click.UsageError(
                "a gateway verifies with its own keys and store: add --database-url"
            )
        with connect(settings=settings) as api:
            report = msgspec.convert(api.call("POST", "/v1/log/verifications", inquiry), Report)
    else:
        with _installation(settings, keys) as (url, keys):
            report = _verify_directly(url, keys, store or settings.checkpoints, inquiry)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if not report.ok:
        raise SystemExit(1)


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the log's size, its newest checkpoint, and whether it is halted."""
    with connect() as api:
        state = api.call("GET", "/v1/log")
    if as_json:
        print_json(state)
    else:
        shown = {name: value for name, value in state.items() if name != "checkpoint"}
        print_table(
            ["log", shown.pop("origin")], [*(shown | {"halted": state["halted"] or "no"}).items()]
        )
    if state["halted"] or state["rejected"]:
        raise SystemExit(1)


@click.command()
def checkpoint() -> None:
    """Print the newest checkpoint. Keep it where the database's owner can't reach."""
    with connect() as api:
        click.echo(checked(api.http.get("/v1/log/checkpoint")).content, nl=False)


@click.command("public-keys")
def public_keys() -> None:
    """Print the log's public keys, one a line."""
    with connect() as api:
        click.echo(plain("\n".join(api.call("GET", "/v1/log/keys")["keys"])))


@click.command()
@click.argument("entry_id", type=click.UUID)
def prove(entry_id: UUID) -> None:
    """Print, as JSON, the proof that an entry or trace is in the log."""
    with connect() as api:
        print_json(api.call("GET", f"/v1/log/entries/{entry_id}/proof"))


@click.command("rotate-key")
@click.option("--prepare", is_flag=True, help="Only trust the new key; the next run signs with it.")
@json_option
def rotate_key(prepare: bool, as_json: bool) -> None:
    """Sign with a new key from now on, and print its public half. Old signatures stay valid."""
    with connect() as api:
        rotation = api.call("POST", "/v1/log/keys", {"prepare": prepare})
    if as_json:
        return print_json(rotation)
    click.echo("Back up the keys again, and give your auditors this one:", err=True)
    return click.echo(plain(rotation["key"]))


@click.command()
@click.option("--reason", help="Why the database was restored. It is logged.")
@json_option
def recover(reason: str | None, as_json: bool) -> None:
    """After a restore: say what was lost and, given a --reason, log that and go on."""
    with connect() as api:
        body = {"reason": reason or "dry run", "dry_run": not reason}
        recovery = api.call("POST", "/v1/log/recoveries", body)
    if as_json:
        print_json(recovery)
    else:
        _print_loss(recovery["loss"])
    if not reason:
        raise click.ClickException("nothing was changed; to accept this loss, give a --reason")
    click.echo("The log goes on, and erasures are applied again. Redo the lost changes.", err=True)


@contextmanager
def _installation(settings: Settings, keys: Path | None) -> Iterator[tuple[str, Path]]:
    from gateway.audit.secrets import TRUSTED_KEYS
    from gateway.core.telemetry import configure_logging
    from gateway.installation import running_stack

    keys = keys or settings.keys / TRUSTED_KEYS
    if not keys.exists():
        raise click.ClickException(f"there is no {keys}: set GATEWAY_HOME, or give --keys")
    configure_logging(settings, quiet=True)
    with running_stack(settings, generator=False) as running:
        assert running.database_url
        yield running.database_url.get_secret_value(), keys


def _verify_directly(url: str, keys: Path, store: Path | None, inquiry: Inquiry) -> Report:
    from gateway.core.database import connect_once
    from gateway.evidence.verifier.run import verify_log

    with connect_once(url, "the database's URL") as connection:
        return verify_log(connection, keys, store, inquiry)


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _read_receipts(path: Path) -> list[Receipt]:
    try:
        values = msgspec.json.Decoder().decode_lines(_read_text(path))
        items = [item for value in values for item in (value if type(value) is list else [value])]
        return [
            msgspec.convert(item, _Reply).receipt
            if isinstance(item, dict) and "receipt" in item
            else msgspec.convert(item, Receipt)
            for item in items
        ]
    except msgspec.DecodeError as error:
        raise click.ClickException(f"{path} does not hold receipts: {error}") from None


def _print_report(report: Report) -> None:
    click.echo(
        f"Read {counted(report.entries, 'entry', 'entries')} from position {report.start:,}, "
        f"{counted(report.checkpoints, 'checkpoint')} and {counted(report.receipts, 'receipt')}."
    )
    for count, remark in (
        (report.uncovered, "entries are in no checkpoint yet, so their order is not checked"),
        (report.erased, "payloads were taken by logged erasures"),
        (report.lost, "entries were lost in a restore, as a logged recovery states"),
    ):
        if count:
            click.echo(f"{count:,} {remark}.")
    if report.ok:
        click.echo("The log verifies. `gateway audit replay` checks what each trace served.")
        return
    first = report.findings[0]
    named = f" The first bad entry is {first.entry_id}." if first.entry_id else ""
    click.echo(f"The log does NOT verify: {report.finding_count:,} findings.{named}")
    print_table(
        ["position", "entry", "check", "finding"],
        [(f.position, f.entry_id, f.check, f.detail) for f in report.findings],
    )


def _print_loss(loss: dict[str, Any]) -> None:
    when = f", made from {loss['earliest']} to {loss['latest']}" if loss["entries"] else ""
    click.echo(plain(f"The restore kept {loss['restored_size']:,} positions."))
    click.echo(plain(f"It lost {loss['entries']:,} published entries{when}."))
    if loss["kinds"]:
        print_table(["kind", "lost"], sorted(loss["kinds"].items()))
    click.echo("Entries made after the newest checkpoint are not counted; receipts show them.")


COMMANDS: list[click.Command] = [
    verify,
    status,
    checkpoint,
    public_keys,
    prove,
    rotate_key,
    recover,
]
