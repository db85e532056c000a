"""A trace, a replay and a comparison as text for a terminal."""

import textwrap
from typing import Any

import click

from gateway.cli.audit_criteria import when
from gateway.cli.output import plain, print_table
from gateway.cli.search import citation

Reply = dict[str, Any]


def print_trace(trace: Reply) -> None:
    click.secho(f"Trace {trace['trace_id']}: {trace['status']}", bold=True)
    for name, value in _facts(trace).items():
        click.echo(f"{name:<11} {_line(value)}")
    for check in trace["checks"]:
        if check["outcome"] != "passed":
            click.echo(f"{check['outcome'].capitalize():<11} {check['detail']}")
    for passage in trace["hypotheticals"]:
        dropped = f", dropped as {passage['dropped']}" if passage["dropped"] else ""
        _passage(f"Hypothetical (not evidence{dropped})", passage["text"])
    for place, result in enumerate(trace["results"], start=1):
        if "withheld" in result:
            _passage(f"{place}. Chunk {result['chunk_id']}", f"Withheld: {result['withheld']}.")
        else:
            _passage(f"{place}. {citation(result)}", result["text"])


def print_replay(outcome: Reply) -> None:
    rows = [(check["name"], check["outcome"], check["detail"]) for check in outcome["checks"]]
    print_table(("Check", "Outcome", "Detail"), rows)
    if exact := outcome["exact_search"]:
        missed = len({miss["chunk_id"] for miss in exact["missed"]})
        effect = "would" if exact["changes_results"] else "would not"
        click.echo(
            f"\nThe index missed {missed} of the nearest chunks, which {effect} change the results."
            if missed
            else "\nAn exact search finds nothing that the index missed."
        )
    click.secho(f"Verdict: {outcome['verdict']}", bold=True)


def print_comparison(comparison: Reply) -> None:
    for name in ("then", "now"):
        side = comparison[name]
        click.echo(
            f"{name.capitalize():<5} revision {side['revision']}, as of {side['as_of']}, "
            f"policy {side['policy'][:12]}, {side['route']}"
        )
    click.echo(f"Changed: {', '.join(comparison['changed']) or 'nothing'}\n")
    if not comparison["differences"]:
        click.echo("The same passages come back, in the same order.")
        return
    fields = ("change", "document_id", "version", "chunk_id", "place_then", "place_now", "reason")
    print_table(
        ("Change", "Document", "Version", "Chunk", "Then", "Now", "Reason"),
        [[difference[field] for field in fields] for difference in comparison["differences"]],
    )


def _facts(trace: Reply) -> dict[str, str]:
    facts = {}
    if app := trace["app"]:
        facts["Time"] = f"{when(trace['time'])} UTC"
        facts["App"] = f"{app['name'] or 'unknown'} (key {app['key_id']})"
        facts["Collection"] = f"{trace['collection']}, revision {trace['revision']}"
    if request := trace["request"]:
        groups = "every document" if trace["all_documents"] else ", ".join(trace["groups"])
        facts["End user"] = f"{trace['user'] or 'none named'} ({groups or 'no groups'})"
        facts["Question"] = trace["query"]
        asked = {name: value for name, value in request.items() if value is not None}
        facts["Request"] = ", ".join(f"{name} {value}" for name, value in asked.items())
        facts["Gate"] = f"{trace['gate']['reason']}, so the route was {trace['route']}"
    if generation := trace["generation"]:
        facts["Generator"] = ", ".join(filter(None, (generation["model"], generation["failure"])))
    if policy := trace["policy"]:
        facts["Policy"] = f"{policy['name']} ({policy['digest'][:12]})"
    if proof := trace["proof"]:
        facts["Proof"] = f"position {proof['position']}, under a signed checkpoint"
    return facts


def _passage(heading: str, text: str) -> None:
    click.secho(f"\n{_line(heading)}", bold=True)
    click.echo(textwrap.indent(textwrap.fill(plain(text), 96), "   "))


def _line(text: str) -> str:
    """A line break in a caller's text must not pass for a line of the report."""
    return " ".join(plain(text).split())
