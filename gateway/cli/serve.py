"""`gateway serve`."""

import click
import structlog

from gateway import hosting
from gateway.core.settings import load_settings
from gateway.core.telemetry import configure_logging
from gateway.installation import running_stack
from gateway.services import Services

log = structlog.get_logger()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 8000, or a free one]")
@click.option("--workers", type=click.IntRange(1), default=1, help="Processes: up to one a core.")
def serve(host: str, port: int | None, workers: int) -> None:
    """Serve the REST API and the console, starting the embedded stack for each URL not set."""
    settings = load_settings()
    configure_logging(settings)
    hosting.exit_cleanly_on_signals()
    # A port that is taken should be reported before any download, not after.
    hosting.listen(host, port).close()
    with running_stack(settings) as running:
        services = Services(running) if workers == 1 else None
        if services:
            services.warm_up()
        listener = hosting.listen(host, port)
        log.info("serving", url=hosting.url_of(listener, secure=settings.tls_cert is not None))
        if services:
            hosting.serve_here(services, listener)
        else:
            hosting.serve_in_workers(running, listener, workers)
