"""Setting up: `gateway migrate`, `init`, `models` and `db`."""

from pathlib import Path
from typing import Any

import click

from gateway.cli.connection import connect
from gateway.core import schema
from gateway.core.errors import SetupError
from gateway.core.settings import Settings, load_settings
from gateway.inference import embedders
from gateway.installation import ensure_secrets
from gateway.local import ollama
from gateway.local.stack import embedded_database, fetch_stack


@click.command()
@click.option("--sql", "print_sql", is_flag=True, help="Print the SQL for a DBA, and run nothing.")
@click.option("--since", metavar="REVISION", help="With --sql: the database's present revision.")
def migrate(print_sql: bool, since: str | None) -> None:
    """Set up or upgrade the schema and roles, as the owner in GATEWAY_MIGRATION_URL.

    The user in GATEWAY_DATABASE_URL gets the serving role, and is created if it doesn't exist.
    """
    if print_sql:
        return click.echo(schema.migration_sql(since))
    settings = load_settings()
    if settings.migration_url is None:
        raise SetupError(
            "set GATEWAY_MIGRATION_URL to the database owner's URL "
            "(the embedded database migrates itself)"
        )
    owner_url = settings.migration_url.get_secret_value()
    schema.migrate(owner_url)
    click.echo("The schema is up to date.")
    if settings.database_url is None:
        return click.echo("Set GATEWAY_DATABASE_URL and run this again to admit a serving user.")
    schema.admit_login(owner_url, settings.database_url.get_secret_value(), "serving")
    return click.echo("GATEWAY_DATABASE_URL's user has the serving role.")


@click.command()
def init() -> None:
    """Make a new log's secrets, and print the first admin key. A second run changes nothing."""
    settings = load_settings().model_copy(update={"url": None, "api_key": None})
    if settings.database_url:
        url = settings.database_url.get_secret_value()
        schema.check_ready_to_serve(url)
        ensure_secrets(settings, url)
    embedders.fetch_embedder(embedders.EmbedderSpec(), settings)
    with connect(settings=settings) as api:
        if api.call("GET", "/v1/keys")["keys"]:
            click.echo("Already set up; `gateway keys create` makes further keys.", err=True)
            return
        key = api.call("POST", "/v1/keys", {"name": "admin", "roles": ["admin"]})["key"]
    click.echo(f"The log's secrets are in {settings.keys}; back them up. Admin key:", err=True)
    click.echo(key)


@click.group()
def models() -> None:
    """Download models, also for air-gapped installs."""


@models.command("fetch")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--no-stack", is_flag=True, help="Leave out PostgreSQL, Ollama and its model.")
@click.option("--embedder", "model", metavar="MODEL", help="Fetch only this Hugging Face model.")
@click.option("--kind", type=click.Choice(["onnx", "sentence-transformers"]), default="onnx")
@click.option("--weights", type=click.Choice(["int8", "fp32"]), default="int8")
def fetch_models(folder: Path | None, no_stack: bool, model: str | None, **embedder: Any) -> None:
    """Fill FOLDER (default: GATEWAY_MODELS_DIR) with everything that set-up would download."""
    settings = load_settings()
    if folder:
        settings = settings.model_copy(update={"models_dir": folder.absolute()})
    if model:
        embedders.fetch_embedder(embedders.EmbedderSpec(model=model, **embedder), settings)
    else:
        embedders.fetch_embedder(embedders.EmbedderSpec(), settings)
        if not no_stack:
            fetch_stack(settings)
            ollama.imported(settings)
    click.echo(
        f"To use these without a network: GATEWAY_MODELS_DIR={settings.models} GATEWAY_OFFLINE=1"
    )


@click.group()
def db() -> None:
    """Reach the embedded database."""


@db.command()
def url() -> None:
    """Print the embedded database's superuser URL. It answers while a gateway runs here."""
    with embedded_database(_embedded_settings()) as superuser_url:
        click.echo(superuser_url)


def _embedded_settings() -> Settings:
    settings = load_settings()
    if settings.database_url:
        raise SetupError("GATEWAY_DATABASE_URL is set, so the embedded database is not in use")
    return settings
