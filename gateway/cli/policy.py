"""`gateway policy` and `gateway feedback`."""

import re
from pathlib import Path
from typing import IO, Any

import click

from gateway.cli import policy_reports as reports
from gateway.cli.connection import Api, checked, collection_path, connect, encode_body
from gateway.cli.output import json_option, print_json, print_table

reason_option = click.option("--reason", required=True, help="Why, for the log.")
replaces_option = click.option(
    "--replaces", type=int, help="Change nothing unless this version is the active one."
)

# `show` starts a file with this line, from which `apply` knows what the file was made from.
_ORIGIN = "# {collection}, version {version}"


@click.group()
def policy() -> None:
    """Check, compare, apply and roll back policies.

    POLICY is a YAML file, `-` for standard input, or the name of a shipped policy.
    """


@policy.command("list")
@json_option
def list_shipped(as_json: bool) -> None:
    """List the shipped policies."""
    from gateway.policy.files import shipped_names, shipped_text

    shipped = [{"name": name, "yaml": shipped_text(name)} for name in shipped_names()]
    if as_json:
        return print_json({"policies": shipped})
    return print_table(["name", "about"], ([s["name"], _first_comment(s["yaml"])] for s in shipped))


@policy.command()
@click.argument("collection")
@click.option("--version", type=int, help="An earlier version, from the history.")
@json_option
def show(collection: str, version: int | None, as_json: bool) -> None:
    """Print a collection's policy, as a file to edit and apply."""
    with connect() as api:
        shown = api.call("GET", _path(collection), version=version)
    if as_json:
        return print_json(shown)
    if version is None:
        click.echo(_ORIGIN.format(collection=collection, version=shown["version"]))
    return click.echo(shown["yaml"].encode(), nl=False)


@policy.command()
@click.argument("source", metavar="POLICY")
@json_option
def check(source: str, as_json: bool) -> None:
    """Check that a policy is valid and its scrubber loads. Needs no gateway."""
    from gateway.policy.files import parse_policy
    from gateway.privacy.scrubber import Scrubber
    from gateway.tuning.rollout import require_scrubber

    parsed = parse_policy(read_policy(source))
    require_scrubber(Scrubber(), parsed)
    if as_json:
        return print_json({"name": parsed.name, "digest": parsed.digest})
    return click.echo("The policy is valid.")


@policy.command()
@click.argument("collection")
@click.argument("source", metavar="POLICY")
@click.option("--reason", help="Why, for the log.")
@json_option
def diff(collection: str, source: str, reason: str | None, as_json: bool) -> None:
    """Show what applying a policy would change. Exits with 1 if anything would."""
    candidate = {"policy": read_policy(source), "reason": reason}
    with connect() as api:
        difference = api.call("POST", f"{_path(collection)}/check", candidate)
    (print_json if as_json else reports.print_difference)(difference)
    raise SystemExit(int(bool(difference["changes"])))


@policy.command()
@click.argument("collection")
@click.argument("source", metavar="POLICY")
@reason_option
@replaces_option
@json_option
def apply(collection: str, source: str, reason: str, replaces: int | None, as_json: bool) -> None:
    """Make a policy the collection's own, on every replica.

    A file that `show` wrote replaces only the version that it showed, so that it can't undo
    someone else's change.
    """
    text = read_policy(source)
    origin = _ORIGIN.format(collection=re.escape(collection), version=r"(\d{1,9})\s")
    if replaces is None and (made_from := re.match(origin, text)):
        replaces = int(made_from[1])
    with connect() as api:
        body = {"policy": text, "reason": reason, "replaces": _active(api, collection, replaces)}
        difference = api.call("PUT", _path(collection), body)
    (print_json if as_json else reports.print_applied)(difference)


@policy.command()
@click.argument("collection")
@click.option("--to", type=int, help="A version from the history, instead of the one before.")
@click.option("--keep-scrubbing", is_flag=True, help="Leave scrubbing and require_end_user as is.")
@reason_option
@replaces_option
@json_option
def rollback(collection: str, replaces: int | None, as_json: bool, **body: Any) -> None:
    """Go back to the policy before this one. Run again, it goes further back."""
    with connect() as api:
        body["replaces"] = _active(api, collection, replaces)
        difference = api.call("POST", f"{_path(collection)}/rollback", body)
    (print_json if as_json else reports.print_applied)(difference)


@policy.command()
@click.argument("collection")
@click.option("--limit", type=int, help="How many versions.")
@click.option("--before", type=int, help="Start below this version.")
@json_option
def history(collection: str, as_json: bool, **page: int | None) -> None:
    """List who changed a collection's policy, when and why."""
    with connect() as api:
        reply = api.call("GET", f"{_path(collection)}/history", **page)
    (print_json if as_json else reports.print_history)(reply)


@policy.command("what-if")
@click.argument("collection")
@click.argument("source", metavar="POLICY")
@click.option("--traces", type=int, help="How many of the newest traces to judge.")
@json_option
def what_if(collection: str, source: str, traces: int | None, as_json: bool) -> None:
    """Show what a policy's gate would have decided on logged traffic."""
    body = {"policy": read_policy(source)} | ({} if traces is None else {"traces": traces})
    with connect() as api:
        reply = api.call("POST", f"{_path(collection)}/what-if", body)
    (print_json if as_json else reports.print_what_if)(reply)


@policy.command()
@click.argument("collection")
@click.option("--period", type=click.Choice(["1h", "24h", "7d", "30d", "90d"]), default="24h")
@json_option
def stats(collection: str, period: str, as_json: bool) -> None:
    """Show traffic, rates, tokens, latency, and what each threshold would expand."""
    with connect() as api:
        reply = api.call("GET", _path(collection, "statistics"), period=period)
    (print_json if as_json else reports.print_statistics)(reply)


@policy.group()
def shadow() -> None:
    """Try a policy on a sample of new traffic, without serving it."""


@shadow.command()
@click.argument("collection")
@click.argument("source", metavar="POLICY")
@click.option("--sample", type=float, help="The share of new traces to run again.")
@reason_option
@json_option
def start(collection: str, source: str, sample: float | None, reason: str, as_json: bool) -> None:
    """Start a trial, in place of the collection's last."""
    body = {"policy": read_policy(source), "reason": reason}
    _call_shadow("PUT", collection, as_json, body if sample is None else body | {"sample": sample})


@shadow.command()
@click.argument("collection")
@json_option
def report(collection: str, as_json: bool) -> None:
    """Compare the candidate with what was served."""
    _call_shadow("GET", collection, as_json)


@shadow.command()
@click.argument("collection")
@json_option
def stop(collection: str, as_json: bool) -> None:
    """End the trial."""
    _call_shadow("DELETE", collection, as_json)


@click.group()
def feedback() -> None:
    """Export what apps reported as useful."""


@feedback.command()
@click.argument("collection")
@click.option("--output", "-o", type=click.File("wb", lazy=True), default="-")
@click.option("--reason", help="Why, for the log.")
def export(collection: str, output: IO[bytes], reason: str | None) -> None:
    """Write query, positive and hard-negative triples as JSON Lines."""
    path, body, pages = _path(collection, "feedback/export"), {"reason": reason}, []
    with connect() as api:
        while body.get("before", True):
            reply = checked(api.http.post(path, content=encode_body(body)))
            pages.append(reply.content)
            body["before"] = reply.headers.get("x-next-before")
    # Written last, so that a failed export leaves an earlier file as it was.
    lines = b"".join(pages)
    output.write(lines)
    click.echo(f"Exported {len(lines.splitlines())} triples.", err=True)


def _path(collection: str, tail: str = "policy") -> str:
    return f"{collection_path(collection)}/{tail}"


def _active(api: Api, collection: str, given: int | None) -> int:
    return int(api.call("GET", _path(collection))["version"]) if given is None else given


def _call_shadow(method: str, collection: str, as_json: bool, body: object = None) -> None:
    with connect() as api:
        reply = api.call(method, _path(collection, "shadow"), body)
    (print_json if as_json else reports.print_shadow)(reply)


def read_policy(source: str) -> str:
    from gateway.policy.files import shipped_names, shipped_text

    if source in shipped_names() and not Path(source).is_file():
        return shipped_text(source)
    try:
        with click.open_file(source, encoding="utf-8-sig") as file:
            return str(file.read())
    except UnicodeError:
        raise click.ClickException(f"{source} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise click.ClickException(
            f"cannot read {source}: {error.strerror}; give a file, or one of the shipped policies: "
            f"{', '.join(shipped_names())}"
        ) from None


def _first_comment(text: str) -> str:
    return text.partition("\n")[0].lstrip("# ") if text.startswith("#") else ""
