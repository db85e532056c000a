"""`gateway keys`."""

from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import click

from gateway.cli.connection import Api, connect
from gateway.cli.output import json_option, print_json, print_table
from gateway.core.errors import SetupError
from gateway.core.settings import Settings, load_settings

ROLES = ("app", "editor", "auditor", "operator", "admin")


def _connect() -> AbstractContextManager[Api]:
    """Where the log's secrets are at hand no key is needed, so a lost admin key can be replaced."""
    settings = load_settings()
    if settings.url is None or _names_this_installation(settings):
        settings = settings.model_copy(update={"url": None, "api_key": None})
    return connect(settings=settings)


def _names_this_installation(settings: Settings) -> bool:
    """Whether GATEWAY_URL serves the log at hand. With no key to ask it, that is assumed."""
    from gateway.audit.secrets import Secrets

    try:
        origin = Secrets(settings.keys).origin
    except SetupError:
        return False
    if settings.database_url is None and not (settings.home / "stack/postgres").is_dir():
        return False
    if settings.api_key is None:
        click.echo("GATEWAY_API_KEY is not set: using this machine's installation.", err=True)
        return True
    try:
        with connect(settings=settings) as api:
            return bool(api.call("GET", "/v1/log/keys")["origin"] == origin)
    except click.ClickException as error:
        raise click.ClickException(
            f"{error.message}; unset GATEWAY_URL to work on this machine's installation"
        ) from None


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command()
@click.argument("name")
@click.option("--role", "roles", type=click.Choice(ROLES), multiple=True, required=True)
@click.option("--assert-users", is_flag=True, help="May send on_behalf_of.")
@click.option("--collection", "collections", multiple=True, help="Limit it to these collections.")
@click.option("--group", "groups", multiple=True, help="May read documents of these groups.")
@click.option("--all-documents", is_flag=True, help="May read every document, whatever its groups.")
@click.option("--rate-limit", type=int, help="Requests a minute.")
@click.option("--expires", type=click.DateTime(), help="When it stops working, in UTC.")
def create(collections: tuple[str, ...], expires: datetime | None, **grant: Any) -> None:
    """Make a key and print it. It can't be shown again."""
    grant |= {
        "collections": collections or None,
        "expires": expires and expires.replace(tzinfo=UTC),
    }
    with _connect() as api:
        click.echo(api.call("POST", "/v1/keys", grant)["key"])


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List keys, without their secrets."""
    with _connect() as api:
        reply = api.call("GET", "/v1/keys")
    if as_json:
        return print_json(reply)
    return print_table(
        ["id", "name", "roles", "collections", "expires", "revoked"],
        (
            [
                key["id"],
                key["grant"]["name"],
                ", ".join(key["grant"]["roles"]),
                ", ".join(key["grant"]["collections"] or ["all"]),
                key["grant"]["expires"],
                "yes" if key["revoked"] else "",
            ]
            for key in reply["keys"]
        ),
    )


@keys.command()
@click.argument("key_id")
def revoke(key_id: str) -> None:
    """Revoke the key with this id."""
    with _connect() as api:
        api.call("DELETE", f"/v1/keys/{quote(key_id, safe='')}")
    click.echo(f"Revoked {key_id}.")
