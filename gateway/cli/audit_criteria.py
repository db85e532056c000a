"""The options by which `gateway audit` commands choose traces, and reading every page."""

import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import click

from gateway.cli.connection import Api

Command = TypeVar("Command", bound=Callable[..., Any])


class _Moment(click.ParamType[datetime]):
    name = "time"

    def convert(self, value: Any, param: Any, ctx: Any) -> datetime:
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            self.fail("write it like 2026-03-03 or 2026-03-03T09:00+01:00", param, ctx)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_PERIOD = (
    click.option("--since", type=_Moment(), help="From this date or time (UTC unless it says)."),
    click.option("--until", type=_Moment(), help="Before this date or time."),
    click.option("--on", type=_Moment(), metavar="DATE", help="The 24 hours from this date."),
    click.option("--collection"),
)
_TRACES = (
    click.option("--user", help="The end user."),
    click.option("--app", help="The key's name or id."),
    click.option("--route", type=click.Choice(["first_pass", "expanded", "fallback"])),
    click.option("--document", "document_id", help="It was returned. Needs --collection."),
    click.option("--version", help="Of that document."),
    click.option("--question", help="Exactly as it was asked; `-` reads standard input."),
)


def period_options(command: Command) -> Command:
    for option in reversed(_PERIOD):
        command = option(command)
    return command


def trace_options(command: Command) -> Command:
    for option in reversed(_TRACES):
        command = option(command)
    return period_options(command)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as a request's body."""
    body = {name: value for name, value in options.items() if value is not None}
    if day := body.pop("on", None):
        if body.keys() & {"since", "until"}:
            raise click.UsageError("give --on, or --since and --until")
        body |= {"since": day, "until": day + timedelta(days=1)}
    if body.get("question") == "-":
        body["question"] = sys.stdin.read().removesuffix("\n")
    return body


def every(api: Api, path: str, body: dict[str, Any], field: str) -> Iterator[Any]:
    """The items in `field` of each page."""
    while True:
        page = api.call("POST", path, body)
        yield from page[field]
        if page["next"] is None:
            return
        body = body | {"after": page["next"]}


def hint_at_more(page: dict[str, Any]) -> None:
    if page["next"]:
        click.echo(f"There are more: add --after {page['next']}", err=True)


def when(time: str | None) -> str:
    return (time or "")[:19].replace("T", " ")
