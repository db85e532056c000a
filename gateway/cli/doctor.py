"""`gateway doctor`."""

import sys

import click

from gateway.cli.output import json_option, print_json, print_table
from gateway.core.settings import load_settings
from gateway.core.telemetry import configure_logging
from gateway.doctor import Finding, examine
from gateway.installation import running_stack


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check this machine's installation, and say how to fix each finding."""
    settings = load_settings()
    configure_logging(settings, quiet=True)
    with running_stack(settings, generator=False) as running:
        findings = examine(running)
    if settings.database_url is None:
        which = f"GATEWAY_DATABASE_URL is not set, so this is the embedded one in {settings.home}"
        findings.insert(0, Finding("database", "note", which))
    passed = all(finding.status != "fail" for finding in findings)
    if as_json:
        print_json({"ok": passed, "findings": findings})
    else:
        print_table(
            ["check", "status", "detail"], ((f.check, f.status, f.detail) for f in findings)
        )
    sys.exit(not passed)
