"""`gateway ingest`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.connection import Api, CallFailed, collection_path, connect
from gateway.cli.corpus import collection_options, progress_bar
from gateway.cli.output import json_option, plain, print_json

if TYPE_CHECKING:
    from gateway.corpus.sync.run import Progress
    from gateway.corpus.sync.state import Report


@click.command()
@click.argument("collection")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--manifest", type=click.Path(path_type=Path), help="A table of files and fields.")
@click.option("--column", "columns", multiple=True, metavar="THEIRS=OURS", help="Rename a column.")
@click.option("--encoding", help="Of text files, if not UTF-8.")
@click.option("--date-format", help="For ambiguous dates, such as DD/MM/YYYY.")
@click.option("--id", help="The document's id, for a single file.")
@click.option("--title")
@click.option("--version")
@click.option("--effective-from", metavar="DATE", help="The first day in force; today by default.")
@click.option("--effective-to", metavar="DATE", help="The first day not in force.")
@click.option("--groups", "--group", "groups", multiple=True, help="Restrict to these groups.")
@click.option("--public", is_flag=True, help="Lift restrictions that no file states.")
@click.option("--metadata", multiple=True, metavar="KEY=VALUE")
@click.option("--withdraw-missing", is_flag=True, help="Withdraw what has left these folders.")
@click.option("--allow-mass-withdrawal", is_flag=True, help="Even if that is over half a folder.")
@click.option("--origin", metavar="NAME", help="Know the folder by this name, not host and path.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@collection_options
@json_option
def ingest(collection: str, paths: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Load files or folders into a collection, creating it if need be.

    Unchanged files are skipped, so it can run every night, and again after an interruption.
    Fields given here apply where neither a manifest nor the file states them.
    """
    from gateway.corpus.sync.flags import pairs, read_options
    from gateway.corpus.sync.run import FolderSync
    from gateway.corpus.sync.state import Remote, SyncOptions

    names = ("id", "title", "version", "effective_from", "effective_to")
    metadata = pairs("--metadata", flags["metadata"])
    reading = read_options(
        fields={name: flags[name] for name in names}
        | {f"metadata.{key}": value for key, value in metadata.items()}
        | {"public": "true" if flags["public"] else None},
        **{n: flags[n] for n in ("groups", "columns", "date_format", "encoding", "manifest")},
    )
    options = SyncOptions(**{name: flags[name] for name in SyncOptions.__struct_fields__})
    path = collection_path(collection)
    with _stages(shown=not as_json) as progress:
        sync = FolderSync(paths, reading, options, progress)
        with connect() as api:
            if options.dry_run or not sync.report.files:
                exists = _exists(api, path)
            else:
                settings = {name: flags[name] for name in ("language", "timezone")}
                exists = bool(api.call("PUT", path, settings))
            report = sync.run(Remote(api.call, path) if exists else None)
    if as_json:
        print_json(report)
    else:
        _print(report)
    if report.problems:
        sys.exit(1)


def _exists(api: Api, path: str) -> bool:
    try:
        return bool(api.call("GET", path))
    except CallFailed as error:
        if error.status != 404:
            raise
        return False


@contextmanager
def _stages(shown: bool) -> "Iterator[Progress]":
    with progress_bar(shown) as bar:
        tasks: dict[str, Any] = {}

        def advance(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage, total=total)
            bar.update(tasks[stage], completed=done, total=total)

        yield advance


def _print(report: "Report") -> None:
    hidden = "(a document that this key may not read)"
    would = "would be " if report.dry_run else ""
    for id_ in report.would_change:
        click.echo(plain(f"would change: {id_}"))
    for gone in report.withdrawn:
        click.echo(plain(f"{would}withdrawn: {gone or hidden}"))
    for kept in report.kept:
        click.echo(
            plain(f"kept, as another file or a REST load still stands for it: {kept or hidden}")
        )
    for problem in report.unsupported:
        click.echo(plain(f"not read: {problem}"), err=True)
    for problem in report.problems:
        click.secho(plain(f"problem: {problem}"), fg="red", err=True)
    click.echo(
        f"Files: {report.files:,} found, {report.skipped:,} skipped as unchanged. "
        f"Documents: {report.changed:,} {would}added or changed, {report.unchanged:,} as they "
        f"were, {len(report.withdrawn):,} {would}withdrawn. Problems: {len(report.problems):,}."
    )
