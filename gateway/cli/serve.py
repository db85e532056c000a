"""`gateway serve`."""

import click
import structlog

from gateway import server
from gateway.core.settings import load_settings
from gateway.core.telemetry import configure_logging
from gateway.installation import running_stack
from gateway.services import Services

log = structlog.get_logger()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 8000, or a free one]")
def serve(host: str, port: int | None) -> None:
    """Serve the REST API and the console, starting the embedded stack for each URL not set."""
    settings = load_settings()
    configure_logging(settings)
    listener = server.listen(host, port)
    with running_stack(settings) as running:
        services = Services(running)
        services.warm_up()
        log.info("serving", url=server.url_of(listener))
        server.http_server(server.create_app(services)).run([listener])
