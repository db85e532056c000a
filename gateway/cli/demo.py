"""`gateway demo`."""

import json
import shlex
import signal
from datetime import UTC, datetime, timedelta

import click

from gateway import hosting
from gateway.access.callers import Role
from gateway.access.keys import Grant
from gateway.cli.connection import calling
from gateway.core.settings import load_settings
from gateway.core.telemetry import configure_logging
from gateway.demo import COLLECTION, tour
from gateway.installation import running_stack
from gateway.server import create_app, local_access
from gateway.services import Services

KEY_DAYS = 30


@click.command()
@click.option("--once", is_flag=True, help="Stop after the tour.")
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 8000, or a free one]")
def demo(once: bool, port: int | None) -> None:
    """Load a sample corpus, tour the gateway, and keep serving."""
    settings = load_settings()
    configure_logging(settings, quiet=True)
    hosting.exit_cleanly_on_signals()
    click.echo(f"Starting the gateway in {settings.home}...")
    with running_stack(settings) as running:
        services = Services(running)
        services.warm_up()

        def new_key(name: str, *roles: Role) -> str:
            expires = datetime.now(UTC) + timedelta(days=KEY_DAYS)
            grant = Grant(name, roles, assert_users=Role.APP in roles, expires=expires)
            return services.keys.create(local_access().caller, grant).key

        staff_key = new_key("demo-staff", Role.APP, Role.EDITOR, Role.AUDITOR, Role.OPERATOR)
        listener = hosting.listen("127.0.0.1", port)
        with hosting.serving_in_thread(create_app(services), listener) as url:
            with calling(url, staff_key, settings) as api:
                tour.load_corpus(api.call)
                trace_id = tour.take_tour(api.call)
                if once:
                    return
                tour.add_traffic(api.call)
            _print_next_steps(url, new_key("demo-app", Role.APP), staff_key, trace_id)
            while True:
                signal.pause()


def _print_next_steps(url: str, app_key: str, staff_key: str, trace_id: str) -> None:
    body = shlex.quote(json.dumps({"query": "How long do I have to claim expenses?", "k": 3}))
    click.secho(f"\nServing at {url} until Ctrl-C. These keys last {KEY_DAYS} days.", bold=True)
    click.echo(
        f"""
Retrieve, as an app:
curl -s {url}{tour.PATH}/retrieve -H 'Authorization: Bearer {app_key}' -d {body}

Read a trace, with the staff key (app, editor, auditor and operator):
export GATEWAY_URL={url} GATEWAY_API_KEY={staff_key}
curl -s $GATEWAY_URL/v1/traces/{trace_id} -H "Authorization: Bearer $GATEWAY_API_KEY"

The collection is `{COLLECTION}`. API reference: {url}/docs
Console (sign in with the staff key): {url}/console"""
    )
