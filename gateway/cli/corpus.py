"""`gateway collections` and `gateway documents`."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import click
from rich import progress
from rich.console import Console

from gateway.cli.connection import Api, collection_path, connect
from gateway.cli.output import json_option, plain, print_json, print_table

F = TypeVar("F", bound=Callable[..., Any])


def _options(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            option(command)
        return command

    return decorate


collection_options = _options(
    click.option("--language", help="A new collection's, for stemming; english by default."),
    click.option("--timezone", help="Where a new collection's days begin; UTC by default."),
)
_embedder_options = _options(
    click.option("--embedder", "model", metavar="MODEL", help="The embedding model's name."),
    click.option("--kind", type=click.Choice(["onnx", "openai", "sentence-transformers"])),
    click.option("--max-tokens", type=int, help="The embedder's window."),
    click.option("--query-prefix"),
    click.option("--document-prefix"),
    click.option("--weights", type=click.Choice(["int8", "fp32"])),
    click.option("--pooling", type=click.Choice(["mean", "cls"])),
)
_reader_options = _options(
    click.option("--user", "on_behalf_of", help="See what this end user may see."),
    click.option("--group", multiple=True, help="A group of that user."),
)


def progress_bar(shown: bool) -> progress.Progress:
    """On standard error, and only if that is a terminal."""
    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        disable=not (shown and console.is_terminal),
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@click.group()
def collections() -> None:
    """Create, list and re-embed collections."""


@collections.command()
@click.argument("name")
@collection_options
@_embedder_options
@json_option
def create(name: str, language: str, timezone: str, as_json: bool, **embedder: Any) -> None:
    """Create a collection, unless it exists with these settings."""
    settings = {"language": language, "timezone": timezone, "embedder": _given(embedder) or None}
    with connect() as api:
        reply = api.call("PUT", collection_path(name), settings)
    return print_json(reply) if as_json else _print_collections([reply])


@collections.command("list")
@json_option
def list_collections(as_json: bool) -> None:
    """List the collections that this key may use."""
    with connect() as api:
        reply = api.call("GET", "/v1/collections")
    return print_json(reply) if as_json else _print_collections(reply["collections"])


def _print_collections(found: list[Any]) -> None:
    names = ["name", "revision", "language", "timezone", "policy"]
    print_table(
        [*names, "embedder"],
        ([*(one[name] for name in names), one["embedder"]["spec"]["model"]] for one in found),
    )


@collections.command()
@click.argument("name")
@_embedder_options
@click.option("--wait/--no-wait", default=True, help="Without waiting, `gateway serve` must run.")
@click.option("--cancel", is_flag=True, help="Stop, and keep the present embedder.")
@json_option
def reembed(name: str, wait: bool, cancel: bool, as_json: bool, **embedder: Any) -> None:
    """Change a collection's embedder, or resume doing so. With no embedder, show the progress."""
    path, spec = f"{collection_path(name)}/reembedding", _given(embedder)
    with connect() as api:
        if cancel or not spec:
            state = api.call("DELETE" if cancel else "GET", path)
        else:
            state = api.call("POST", path, {"embedder": spec})
            state = _awaited(api, path, state, shown=not as_json) if wait else state
    if as_json:
        print_json(state)
    else:
        click.echo(f"{state['embedder']['spec']['model']}: {state['state']}, {state['percent']}%")
        if share := state["split_percent"]:
            click.echo(f"{share}% of the chunks exceed its window, and were embedded in pieces.")
    if state["error"]:
        raise click.ClickException(f"paused, and a serving gateway will retry: {state['error']}")
    if spec and state["state"] == "cancelled" and not cancel:
        raise click.ClickException("the change was cancelled meanwhile")


def _awaited(api: Api, path: str, state: Any, shown: bool) -> Any:
    with progress_bar(shown) as bar:
        task = bar.add_task("Embedding", total=100)
        while state["state"] == "running" and not state["error"]:
            time.sleep(0.5)
            state = api.call("GET", path)
            bar.update(task, completed=state["percent"])
    return state


@click.group()
def documents() -> None:
    """List, withdraw and purge documents and their versions."""


def _pages(api: Api, path: str, cursor: str, **query: Any) -> Iterator[Any]:
    while True:
        yield (page := api.call("GET", path, limit=1000, **query))
        if page["next"] is None:
            return
        query[cursor] = page["next"]


_VERSION_COLUMNS = ["version", "effective_from", "effective_to", "state", "revision", "title"]


@documents.command("list")
@click.argument("collection")
@click.option("--containing", metavar="TEXT", help="Only where the id or title holds this.")
@click.option("--withdrawn", is_flag=True, help="Include withdrawn documents.")
@_reader_options
@json_option
def list_documents(collection: str, as_json: bool, **query: Any) -> None:
    """List the documents that the reader may see, each with its current version."""
    with connect() as api:
        pages = _pages(api, f"{collection_path(collection)}/documents", "after", **query)
        found = [document for page in pages for document in page["documents"]]
    if as_json:
        return print_json({"documents": found})
    return print_table(
        ["id", "groups", *_VERSION_COLUMNS],
        (
            [one["id"], ", ".join(one["groups"] or ()), *map(one["current"].get, _VERSION_COLUMNS)]
            for one in found
        ),
    )


@documents.command()
@click.argument("collection")
@click.argument("document")
@_reader_options
@json_option
def history(collection: str, as_json: bool, **query: Any) -> None:
    """List every version of a document, the latest first."""
    with connect() as api:
        pages = list(_pages(api, f"{collection_path(collection)}/versions", "offset", **query))
    versions = [version for page in pages for version in page["versions"]]
    if as_json:
        return print_json(
            {"id": pages[0]["id"], "groups": pages[0]["groups"], "versions": versions}
        )
    return print_table(_VERSION_COLUMNS, ([*map(one.get, _VERSION_COLUMNS)] for one in versions))


@documents.command()
@click.argument("collection")
@click.argument("document")
@click.option("--effective-from", metavar="DATE", help="The version that begins on this day.")
@click.option("--revision", type=int, help="That version as loaded then, before a correction.")
@_reader_options
@json_option
def show(collection: str, as_json: bool, **query: Any) -> None:
    """Print the text of the version in force, or of another. The read is logged."""
    with connect() as api:
        reply = api.call("GET", f"{collection_path(collection)}/versions/text", **query)
    return print_json(reply) if as_json else click.echo(plain(reply["text"]))


@documents.command()
@click.argument("collection")
@click.argument("document")
@click.option("--version", help="Withdraw only this version, which leaves a gap.")
@json_option
def withdraw(collection: str, as_json: bool, **query: Any) -> None:
    """Hide a document at every date. Past traces still replay, and it can be loaded again."""
    with connect() as api:
        reply = api.call("DELETE", f"{collection_path(collection)}/documents", **query)
    if as_json:
        return print_json(reply)
    done = f"Withdrawn at revision {reply['revision']}."
    return click.echo(done if reply["changed"] else "It was withdrawn already.")


@documents.command()
@click.argument("collection")
@click.argument("document")
@click.option("--reason", required=True, help="For the log; don't name the document in it.")
@click.confirmation_option(prompt="Delete every version for good?")
@json_option
def purge(collection: str, as_json: bool, **body: Any) -> None:
    """Delete a document's name, text, vectors and postings for good."""
    with connect() as api:
        reply = api.call("POST", f"{collection_path(collection)}/purges", body)
    if as_json:
        return print_json(reply)
    if not reply["index_rebuilt"]:
        click.echo("A serving gateway will rebuild the vector index, which still holds a copy.")
    return click.echo(
        f"Purged at revision {reply['revision']} (entry {reply['entry_id']}). "
        "If it came from a file, remove that too, or the next ingest will load it again."
    )
