"""The `gateway` command. A subcommand's module is imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from gateway.core.errors import GatewayError

# Each command's module in this package, and its line in the help.
COMMANDS = {
    "demo": ("demo", "Load a sample corpus, tour the gateway, and keep serving."),
    "serve": ("serve", "Serve the REST API and the console."),
    "search": ("search", "Retrieve passages from a collection."),
    "scrub": ("search", "Show what the scrubber would mask in a text."),
    "ingest": ("ingest", "Load files or folders into a collection."),
    "collections": ("corpus", "Create, list and re-embed collections."),
    "documents": ("corpus", "List, withdraw and purge documents and their versions."),
    "audit": ("audit", "Verify the log; search, replay, export and erase traces."),
    "eval": ("evaluation", "Compare retrieval strategies on labelled queries."),
    "tune": ("evaluation", "Choose gate and expansion settings, and write a policy."),
    "policy": ("policy", "Check, compare, apply and roll back policies."),
    "feedback": ("policy", "Export what apps reported as useful."),
    "doctor": ("doctor", "Check an installation and say how to fix each finding."),
    "keys": ("keys", "Create, list and revoke API keys."),
    "migrate": ("setup", "Set up or upgrade an external database's schema and roles."),
    "init": ("setup", "Make a new log's secrets and the first admin key."),
    "models": ("setup", "Download models, also for air-gapped installs."),
    "db": ("setup", "Reach the embedded database."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        attribute = "evaluate" if cmd_name == "eval" else cmd_name
        command: click.Command = getattr(
            import_module(f"{__name__}.{COMMANDS[cmd_name][0]}"), attribute
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GatewayError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands)
@click.version_option(package_name="hyde-gateway")
def main() -> None:
    """Audited, privacy-preserving HyDE retrieval.

    Commands call the gateway at GATEWAY_URL with GATEWAY_API_KEY. Without GATEWAY_URL they work on
    this machine's installation, whether or not it is serving.
    """
