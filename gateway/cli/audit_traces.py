"""`gateway audit`: finding traces, and asking about them."""

from collections import Counter
from pathlib import Path
from typing import Any
from uuid import UUID

import click
import msgspec

from gateway.cli import audit_erasure, audit_exports
from gateway.cli.audit_criteria import (
    every,
    given,
    hint_at_more,
    period_options,
    trace_options,
    when,
)
from gateway.cli.audit_printing import print_comparison, print_replay, print_trace
from gateway.cli.connection import connect
from gateway.cli.output import json_option, print_json, print_table

_FINDINGS = ("diverged", "tampered")

_limit_option = click.option("--limit", default=50, show_default=True, help="Rows on a page.")
_after_option = click.option("--after", type=click.UUID, help="Go on from the page before.")


@click.command()
@trace_options
@_limit_option
@_after_option
@click.option("--csv", "output", type=audit_exports.OUTPUT, help="Write all matches to a new file.")
@json_option
def search(
    limit: int, after: UUID | None, output: Path | None, as_json: bool, **options: Any
) -> None:
    """Find traces, newest first."""
    criteria = given(options)
    with connect() as api:
        if output:
            return audit_exports.download(api, "/v1/traces/csv", criteria, output)
        page = api.call("POST", "/v1/traces/search", criteria | {"limit": limit, "after": after})
    if as_json:
        print_json(page)
    else:
        fields = ("app", "user", "collection", "route", "status", "query")
        print_table(
            ("Trace", "Time (UTC)", "App", "User", "Collection", "Route", "Status", "Question"),
            [(t["trace_id"], when(t["time"]), *map(t.get, fields)) for t in page["traces"]],
        )
        hint_at_more(page)
    raise SystemExit(int(any(trace["status"] == "tampered" for trace in page["traces"])))


@click.command()
@click.argument("trace_id", type=click.UUID)
@json_option
def show(trace_id: UUID, as_json: bool) -> None:
    """Show a trace: who asked what, and what they were given."""
    with connect() as api:
        trace = api.call("GET", f"/v1/traces/{trace_id}")
    (print_json if as_json else print_trace)(trace)
    raise SystemExit(int(trace["status"] == "tampered"))


@click.command()
@click.argument("trace_id", type=click.UUID, required=False)
@trace_options
@click.option("--all", "everything", is_flag=True, help="Every trace in the log.")
@click.option(
    "--exact-search/--no-exact-search",
    default=None,
    help="Look for what the index missed. The default for one trace, and not for a range.",
)
@click.option("--check-vectors/--no-check-vectors", default=True, help="Embed the texts again.")
@json_option
def replay(
    trace_id: UUID | None,
    everything: bool,
    exact_search: bool | None,
    check_vectors: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Recompute a trace, or all that the options find, against the corpus as it then was."""
    criteria = given(options)
    depth = given({"exact_search": exact_search, "check_vectors": check_vectors})
    if [trace_id is not None, bool(criteria), everything].count(True) != 1:
        raise click.UsageError("give one of a trace id, search options and --all")
    if trace_id is None:
        raise SystemExit(int(_replay_range(criteria | depth, as_json)))
    with connect() as api:
        outcome = api.call("POST", f"/v1/traces/{trace_id}/replay", depth)
    (print_json if as_json else print_replay)(outcome)
    raise SystemExit(int(outcome["verdict"] in _FINDINGS))


def _replay_range(body: dict[str, Any], as_json: bool) -> bool:
    """Print replays as they arrive, as JSON Lines or else only the findings. True if any."""
    verdicts: Counter[str] = Counter()
    with connect() as api:
        for outcome in every(api, "/v1/traces/replay", body, "replays"):
            verdict, exact = outcome["verdict"], outcome["exact_search"]
            verdicts[verdict] += 1
            if as_json:
                click.echo(msgspec.json.encode(outcome))
            elif verdict in _FINDINGS:
                cause = next(c["detail"] for c in outcome["checks"] if c["outcome"] == verdict)
                click.echo(f"{outcome['trace_id']} {verdict}: {cause}")
            elif exact and exact["changes_results"]:
                click.echo(f"{outcome['trace_id']}: an exact search gives other results")
    summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    click.echo(summary or "No trace matches.", err=as_json)
    return any(verdicts[finding] for finding in _FINDINGS)


@click.command()
@click.argument("trace_id", type=click.UUID)
@click.argument("document_id")
@click.option("--version", help="Only the versions of this name.")
@json_option
def why(trace_id: UUID, as_json: bool, **question: Any) -> None:
    """Say why each version of a document was or wasn't returned."""
    with connect() as api:
        answer = api.call("POST", f"/v1/traces/{trace_id}/why", question)
    if as_json:
        return print_json(answer)
    fields = ("version", "effective_from", "reason", "explanation")
    return print_table(
        ("Version", "From", "Reason", "Explanation"),
        [[fate[field] for field in fields] for fate in answer["versions"]],
    )


@click.command()
@click.argument("trace_id", type=click.UUID)
@click.option("--as-of", metavar="DATE", help="Search what is in force on this day.")
@json_option
def compare(trace_id: UUID, as_of: str | None, as_json: bool) -> None:
    """Show what a trace's request returns today, and what changed."""
    with connect() as api:
        comparison = api.call("POST", f"/v1/traces/{trace_id}/compare", {"as_of": as_of})
    (print_json if as_json else print_comparison)(comparison)


@click.command()
@period_options
@click.option("--kind", help="Such as corpus.loaded, key.created, refusal or erasure.")
@click.option("--document", "document_id", help="Fetches of it. Needs --collection.")
@click.option("--key-id", help="The key that acted.")
@click.option("--about", type=click.UUID, metavar="TRACE_ID", help="What derives from a trace.")
@_limit_option
@_after_option
@json_option
def entries(as_json: bool, **options: Any) -> None:
    """List the entries that are not retrievals, newest first."""
    with connect() as api:
        page = api.call("POST", "/v1/entries/search", given(options))
    if as_json:
        print_json(page)
    else:
        fields = ("kind", "actor", "collection", "revision", "status")
        print_table(
            ("Entry", "Time (UTC)", "Kind", "By", "Collection", "Revision", "Status"),
            [(e["id"], when(e["time"]), *map(e.get, fields)) for e in page["entries"]],
        )
        hint_at_more(page)
    raise SystemExit(int(any(entry["status"] == "tampered" for entry in page["entries"])))


COMMANDS: list[click.Command] = [
    search,
    show,
    replay,
    why,
    compare,
    entries,
    *audit_exports.COMMANDS,
    *audit_erasure.COMMANDS,
]
