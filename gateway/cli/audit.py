"""`gateway audit`: each module adds its commands."""

import click

from gateway.cli import audit_log, audit_traces


@click.group(commands=[*audit_log.COMMANDS, *audit_traces.COMMANDS])
def audit() -> None:
    """Verify the log; search, replay, export and erase traces."""
