"""`gateway audit`: bundles, and the feed for a SIEM."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any
from uuid import UUID

import click

from gateway.cli.audit_criteria import every, given, trace_options
from gateway.cli.connection import Api, checked, connect, encode_body
from gateway.cli.output import json_option, plain, print_json
from gateway.core.wording import counted
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import parse_verifier_keys

OUTPUT = click.Path(dir_okay=False, path_type=Path)
FEED_PAGE = 2000
# Far longer than any line of the feed, whose headers hold at most 200 results.
_TAIL_BYTES = 2**18


@click.command()
@click.argument("trace_ids", type=click.UUID, nargs=-1)
@click.option("-o", "--output", type=OUTPUT, required=True, help="A new file, such as case.zip.")
@trace_options
def bundle(trace_ids: tuple[UUID, ...], output: Path, **options: Any) -> None:
    """Export traces, named or searched for, as one file that verifies offline."""
    from gateway.evidence.bundle_format import MAX_TRACES

    criteria = given(options)
    if bool(trace_ids) == bool(criteria):
        raise click.UsageError("give trace ids or search options, and not both")
    with connect() as api:
        found = every(api, "/v1/traces/search", criteria | {"limit": 500}, "traces")
        chosen = trace_ids or [trace["trace_id"] for trace in islice(found, MAX_TRACES + 1)]
        if not 0 < len(chosen) <= MAX_TRACES:
            many = f"a bundle holds up to {MAX_TRACES:,} traces; narrow the search"
            raise click.ClickException(many if chosen else "no trace matches")
        download(api, "/v1/bundles", {"trace_ids": chosen}, output)
    click.echo(f"Wrote {plain(output)} with {counted(len(set(chosen)), 'trace')}.")


@click.command("verify-bundle")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--key",
    "keys",
    multiple=True,
    required=True,
    help="A public key that you got apart from the bundle, or a file of them.",
)
@click.option("--report", type=OUTPUT, help="Write the verified HTML report to this new file.")
@json_option
def verify_bundle(
    file: IO[bytes], keys: tuple[str, ...], report: Path | None, as_json: bool
) -> None:
    """Verify a bundle. It needs no gateway, database, settings or network."""
    from gateway.evidence import bundle_format

    try:
        # `os.path`, unlike `Path`, takes a text too long to be a file's name.
        texts = [Path(key).read_text() if os.path.isfile(key) else key for key in keys]  # noqa: PTH113
        trusted = parse_verifier_keys("\n".join(texts))
    except (InvalidProof, UnicodeError, OSError) as fault:
        raise click.UsageError(f"--key is neither a key nor a file of keys: {fault}") from None
    try:
        files = bundle_format.read_bundle(io.BytesIO(file.read(bundle_format.MAX_BYTES)))
        verified = bundle_format.verify_bundle(files, trusted)
    except InvalidProof as fault:
        if as_json:
            print_json({"verified": False, "fault": str(fault)})
        raise click.ClickException(plain(f"the bundle does not verify: {fault}")) from None
    holds = all(trace.finding in (None, "erased") for trace in verified.traces)
    if holds and report:
        with new_file(report) as target:
            target.write(files[bundle_format.REPORT])
    if as_json:
        print_json({"verified": holds, "bundle": verified})
    else:
        for trace in verified.traces:
            for check in trace.checks:
                if check.outcome != "passed":
                    click.echo(f"{trace.trace_id} {check.name} {check.outcome}: {check.detail}")
        click.echo(
            f"{'Verified' if holds else 'NOT verified'}: {counted(len(verified.traces), 'trace')} "
            f"and the report, exported on {verified.exported:%Y-%m-%d} "
            f"by key {verified.exported_by} "
            f"from {verified.origin} at {verified.checkpoint_size} entries."
        )
    raise SystemExit(int(not holds))


@click.command()
@click.option("-o", "--output", type=OUTPUT, help="Append to this file, after its last line.")
@click.option(
    "--start", type=click.IntRange(0), default=0, help="The first position, unless resuming."
)
def feed(output: Path | None, start: int) -> None:
    """Write the log's signed headers as JSON Lines, up to the newest checkpoint."""
    faults = 0
    try:
        target = click.open_file(str(output or "-"), "a+b" if output else "wb")
    except OSError as error:
        raise click.FileError(str(output), error.strerror) from None
    with target as file, connect() as api:
        position = _resume(file, start) if output else start
        while True:
            query = {"start": position, "limit": FEED_PAGE}
            page = checked(api.http.get("/v1/feed", params=query)).content
            file.write(page)
            file.flush()
            lines = page.splitlines()
            faults += sum("fault" in json.loads(line) for line in lines)
            position += len(lines)
            if len(lines) < FEED_PAGE:
                break
    if faults:
        raise click.ClickException(f"{faults} lines report a fault: run `gateway audit verify`")


def download(api: Api, path: str, body: object, output: Path) -> None:
    headers = {"content-type": "application/json"}
    with (
        new_file(output) as file,
        api.http.stream("POST", path, content=encode_body(body), headers=headers) as reply,
    ):
        file.writelines(checked(reply).iter_bytes())


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """A file for its owner alone. Evidence is never overwritten, nor left half written."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
    except BaseException:
        path.unlink()
        raise


def _resume(file: IO[bytes], start: int) -> int:
    """The position after the file's last whole line. A line that a crash cut short is dropped."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _TAIL_BYTES))
    *whole, torn = file.read().split(b"\n")
    opening = b'{"position":'
    try:
        if not opening.startswith(torn[: len(opening)]):
            raise ValueError
        position = int(json.loads(whole[-1])["position"]) + 1 if whole else start
    except (ValueError, KeyError, TypeError):
        raise click.ClickException("--output holds something other than this feed") from None
    file.truncate(size - len(torn))
    return position


COMMANDS: list[click.Command] = [bundle, verify_bundle, feed]
