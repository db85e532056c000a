"""`gateway audit show` and `gateway audit replay`."""

import textwrap
from typing import Any
from uuid import UUID

import click

from gateway.cli.connection import connect
from gateway.cli.output import json_option, plain, print_json, print_table
from gateway.cli.search import citation


@click.command()
@click.argument("trace_id", type=click.UUID)
@json_option
def show(trace_id: UUID, as_json: bool) -> None:
    """Show a trace: who asked what, and what they were given."""
    with connect() as api:
        trace = api.call("GET", f"/v1/traces/{trace_id}")
    (print_json if as_json else _print_trace)(trace)
    raise SystemExit(trace["status"] == "tampered")


@click.command()
@click.argument("trace_id", type=click.UUID)
@json_option
def replay(trace_id: UUID, as_json: bool) -> None:
    """Recompute a trace against the corpus at its revision."""
    with connect() as api:
        outcome = api.call("POST", f"/v1/traces/{trace_id}/replay", {})
    print_json(outcome) if as_json else print_table(
        ("Check", "Outcome", "Detail"), map(dict.values, outcome["checks"])
    )
    raise SystemExit(outcome["verdict"] in ("diverged", "tampered"))


def _print_trace(trace: dict[str, Any]) -> None:
    click.echo(plain(trace["query"]))
    for result in trace["results"]:
        click.echo(textwrap.fill(plain(result["text"] and citation(result))))


COMMANDS: list[click.Command] = [show, replay]
