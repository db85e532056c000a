"""`gateway search` and `gateway scrub`."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Any

import click

from gateway.cli.connection import collection_path, connect
from gateway.cli.output import json_option, plain, print_json


@click.command()
@click.argument("collection")
@click.argument("query")
@click.option("-k", "--k", default=5, show_default=True, help="How many passages.")
@click.option("--as-of", metavar="DATE", help="Search what was in force on this day.")
@click.option("--version", help="Search the versions of this name.")
@click.option("--filter", "filter_json", metavar="JSON", help="A metadata filter.")
@click.option("--user", help="Ask on behalf of this end user.")
@click.option("--group", "groups", multiple=True, help="A group of that user.")
@click.option("--expand", type=click.Choice(["auto", "always", "never"]), default="auto")
@json_option
def search(
    collection: str,
    filter_json: str | None,
    user: str | None,
    groups: tuple[str, ...],
    as_json: bool,
    **request: Any,
) -> None:
    """Retrieve passages from a collection. It is logged like any retrieval."""
    if groups and not user:
        raise click.UsageError("--group needs --user")
    if user:
        request["on_behalf_of"] = {"user": user, "groups": groups}
    try:
        request["filter"] = filter_json and json.loads(filter_json)
    except ValueError as error:
        raise click.UsageError(f"--filter is not valid JSON: {error}") from None
    with connect(generator=request["expand"] != "never") as api:
        reply = api.call("POST", f"{collection_path(collection)}/retrieve", request)
    if as_json:
        return print_json(reply)
    for place, result in enumerate(reply["results"], start=1):
        click.secho(plain(f"{place}. {citation(result)}"), bold=True)
        click.echo(textwrap.indent(textwrap.fill(plain(result["text"]), 96), "   ") + "\n")
    if not reply["results"]:
        click.echo("Nothing is in force that this reader may see and the filter passes.")
    return click.echo(f"Trace {reply['trace_id']} ({reply['route']}, revision {reply['revision']})")


def citation(result: dict[str, Any]) -> str:
    parts = [
        result["title"] or result["document_id"],
        f"version {result['version']}",
        result["section"],
        result["page"] and f"page {result['page']}",
        f"similarity {result['similarity']:.2f}",
    ]
    return ", ".join(part for part in parts if part)


@click.command()
@click.argument("text")
@click.option("--collection", help="Use this collection's active policy.")
@click.option("--policy", default="default", help="Use a shipped policy, or a policy file.")
@json_option
def scrub(text: str, collection: str | None, policy: str, as_json: bool) -> None:
    """Show what the scrubber would mask in TEXT (`-` reads it from standard input)."""
    text = sys.stdin.read().strip() if text == "-" else text
    if collection:
        with connect() as api:
            scrubbed = api.call("POST", f"{collection_path(collection)}/scrub", {"text": text})
    else:
        scrubbed = _scrub_here(text, policy)
    if as_json:
        return print_json(scrubbed)
    if scrubbed["refused"]:
        click.echo(f"The policy refuses this for: {', '.join(scrubbed['refused'])}", err=True)
    return click.echo(plain(scrubbed["text"]))


def _scrub_here(text: str, policy: str) -> Any:
    import msgspec

    from gateway.policy.files import parse_policy, shipped_policy
    from gateway.privacy.scrubber import Scrubber

    chosen = (
        parse_policy(Path(policy).read_bytes())
        if Path(policy).is_file()
        else shipped_policy(policy)
    )
    return msgspec.to_builtins(Scrubber().scrub(text, chosen.scrubbing))
