"""What `gateway policy` prints for a person."""

import json
from datetime import UTC, datetime
from typing import Any

import click

from gateway.cli.output import plain, print_table

_FLIPS_SHOWN = 20


def print_difference(difference: Any) -> None:
    if not difference["changes"]:
        return click.echo(f"It is the same as version {difference['version']}, the active one.")
    _print_changes(difference["changes"])
    if not difference["permitted"]:
        click.echo("\nThis key lacks a role that these changes need.")
    return None


def print_applied(difference: Any) -> None:
    if not difference["changes"]:
        return click.echo(f"Nothing changed: version {difference['version']} is still active.")
    _print_changes(difference["changes"])
    return click.echo(f"\nVersion {difference['version']} is active.")


def print_history(reply: Any) -> None:
    def changed(event: Any) -> str:
        settings = ", ".join(change["setting"] for change in event["changes"])
        return f"back to {event['restored']}: {settings}" if event["restored"] else settings

    print_table(
        ["version", "time (UTC)", "name", "by", "reason", "changed"],
        (
            [
                e["version"],
                _time(e["time"]),
                e["name"],
                e["actor"] or e["key_id"],
                e["reason"],
                changed(e),
            ]
            for e in reply["versions"]
        ),
    )


def print_what_if(reply: Any) -> None:
    if not reply["traces"]:
        return click.echo("The collection has no logged retrievals to judge.")
    click.echo(f"The newest {reply['traces']:,} traces, since {_time(reply['since'])} UTC:\n")
    print_table(
        ["policy", "expanded", "tokens a query", "refused"],
        (
            [side, f"{o['share_expanded']:.1%}", f"{o['tokens_per_query']:.1f}", o["refused"]]
            for side in ("active", "candidate")
            for o in [reply[side]]
        ),
    )
    _print_flips(reply["flips"])
    if reply["not_modelled"]:
        click.echo(f"\nThis leaves out the effect of {', '.join(reply['not_modelled'])}.")
    return None


def print_shadow(report: Any) -> None:
    click.echo(
        f"Trial of {plain(report['name'])} on {report['sample'] * 100:g}% of traces since "
        f"{_time(report['started'])} UTC: {report['state'].replace('_', ' ')}."
    )
    if report["yielded"]:
        click.echo(f"{report['yielded']} runs left the generator to production, and don't count.")
    if (found := report["comparison"]) is None:
        return click.echo("No runs to compare.")
    click.echo(
        f"{found['runs']} runs: {found['overlap']:.1%} of results shared, "
        f"{found['same_first']:.1%} with the same first result.\n"
    )
    print_table(
        ["policy", "expanded", "tokens a query", "median ms", "p95 ms"],
        (
            [side, f"{c['share_expanded']:.1%}", c["tokens_per_query"], c["median_ms"], c["p95_ms"]]
            for side in ("served", "candidate")
            for c in [found[side]]
        ),
    )
    if found["fallbacks"]:
        click.echo(f"\nThe candidate fell back{_counts(found['fallbacks'])}.")
    return _print_flips(found["flips"])


def print_statistics(summary: Any) -> None:
    if since := summary["uncounted_since"]:
        click.echo(f"Entries from {_time(since)} UTC on are still being counted.")
    period, refused = summary["period"], summary["refused"]
    click.echo(f"Last {period}: {summary['retrievals']:,} retrievals, and {refused:,} refused.")
    if not summary["retrievals"]:
        return
    click.echo(
        f"Expanded  {summary['expansion_rate']:.1%}\n"
        f"Fallback  {summary['fallback_rate']:.1%}{_counts(summary['fallbacks'])}\n"
        f"Masked    {summary['masking_rate']:.1%}{_counts(summary['masked'])}\n"
        f"Tokens    {summary['prompt_tokens']:,} read, {summary['completion_tokens']:,} written\n"
    )
    print_table(
        ["stage", "count", "median ms", "p95 ms"],
        ([name, s["count"], s["median_ms"], s["p95_ms"]] for name, s in summary["latency"].items()),
    )
    click.echo(f"\nThe gate opens below {summary['gate']['open_below']}. At other thresholds:")
    print_table(
        ["open_below", "expanded", "tokens a query"],
        (
            [f"{t['open_below']:.2f}", f"{t['share_expanded']:.1%}", t["tokens_per_query"]]
            for t in summary["thresholds"][10:81:5]
        ),
    )


def _print_changes(changes: list[Any]) -> None:
    def value(setting: object) -> str:
        return json.dumps(setting, ensure_ascii=False)

    print_table(
        ["setting", "from", "to", "role"],
        (
            [c["setting"], value(c["before"]), value(c["after"]), " or ".join(c["needs"])]
            for c in changes
        ),
    )


def _print_flips(flips: list[Any]) -> None:
    opening = sum(flip["opens"] for flip in flips)
    click.echo(f"\nDecisions that flip: {opening:,} open, {len(flips) - opening:,} close.")
    if flips:
        rows = ([f["trace_id"], f["before"], f["after"]] for f in flips[:_FLIPS_SHOWN])
        print_table(["trace", "before", "after"], rows)
    if len(flips) > _FLIPS_SHOWN:
        click.echo("--json lists them all.")


def _counts(counts: dict[str, int]) -> str:
    return f" ({', '.join(f'{name} {n:,}' for name, n in counts.items())})" if counts else ""


def _time(stamp: str) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone(UTC):%Y-%m-%d %H:%M}"
