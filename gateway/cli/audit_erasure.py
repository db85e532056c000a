"""`gateway audit`: erasure, retention and legal holds."""

from typing import Any
from uuid import UUID

import click

from gateway.cli.audit_criteria import given, period_options, when
from gateway.cli.connection import connect
from gateway.cli.output import json_option, print_json, print_table
from gateway.core.wording import counted


@click.command()
@click.option("--trace", "trace_id", type=click.UUID, help="Erase this trace.")
@click.option("--user", help="Erase everything about this end user.")
@click.option("--reference", help="A ticket number, which stays in the log.")
@click.option("--skip-held", is_flag=True, help="Erase the rest if a hold covers some.")
@click.option("--yes", is_flag=True, help="Don't ask for confirmation.")
@json_option
def erase(yes: bool, as_json: bool, **subject: Any) -> None:
    """Erase a trace or an end user, with all that derives from them."""
    if (subject["trace_id"] is None) == (subject["user"] is None):
        raise click.UsageError("give exactly one of --trace and --user")
    if not yes:
        click.confirm("An erasure can't be undone. Go on?", abort=True, err=True)
    with connect() as api:
        outcome = api.call("POST", "/v1/erasures", subject)
    if as_json:
        print_json(outcome)
    else:
        entries = "".join(f", as entry {entry_id}" for entry_id in outcome["entry_ids"])
        erased = counted(outcome["erased"], "payload")
        click.echo(f"Erased {erased}{entries}; {outcome['held']} held.")
    raise SystemExit(int(outcome["held"] > 0))


@click.command()
@click.option("--days", type=int, help="Keep what is written from now on for this long.")
@click.option("--forever", is_flag=True, help="Keep everything, also what is already written.")
@json_option
def retention(days: int | None, forever: bool, as_json: bool) -> None:
    """Show or set how long payloads are kept. It never shortens for those already written."""
    if forever and days is not None:
        raise click.UsageError("give --days or --forever, not both")
    with connect() as api:
        if forever or days is not None:
            plan = api.call("PUT", "/v1/retention", {"days": days})
        else:
            plan = api.call("GET", "/v1/retention")
    if as_json:
        return print_json(plan)
    return print_table(
        ("Written from (UTC)", "Until", "Kept"),
        [
            (when(s["since"]), when(s["until"]), f"{s['days']} days" if s["days"] else "for ever")
            for s in plan["schedule"]
        ],
    )


@click.group()
def holds() -> None:
    """Place, list and release legal holds."""


@holds.command()
@click.option("--reason", required=True)
@click.option("--trace", "trace_id", type=click.UUID)
@click.option("--user", help="The end user.")
@period_options
@json_option
def place(as_json: bool, **terms: Any) -> None:
    """Hold the traces, past and future, that meet all the options: with none, every trace."""
    with connect() as api:
        hold = api.call("POST", "/v1/holds", given(terms))
    print_json(hold) if as_json else click.echo(hold["id"])


@holds.command("list")
@json_option
def list_holds(as_json: bool) -> None:
    """List every hold, released or not."""
    with connect() as api:
        listed = api.call("GET", "/v1/holds")
    if as_json:
        return print_json(listed)
    return print_table(
        ("Hold", "Placed (UTC)", "Released", "Terms"),
        [(h["id"], when(h["placed"]), when(h["released"]), _terms(h)) for h in listed["holds"]],
    )


@holds.command()
@click.argument("hold_id", type=click.UUID)
@json_option
def release(hold_id: UUID, as_json: bool) -> None:
    """Release a hold. What is past its retention then goes."""
    with connect() as api:
        hold = api.call("DELETE", f"/v1/holds/{hold_id}")
    print_json(hold) if as_json else click.echo(f"Released on {when(hold['released'])} UTC.")


def _terms(hold: dict[str, Any]) -> str:
    terms = hold["terms"] or {"terms": "erased"}
    return ", ".join(f"{name}: {value}" for name, value in terms.items() if value)


COMMANDS: list[click.Command] = [erase, retention, holds]
