"""`gateway eval` and `gateway tune`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from gateway.cli.connection import checked, collection_path, connect, encode_body
from gateway.cli.output import json_option, plain, print_json, print_table
from gateway.cli.policy import read_policy
from gateway.core.tables import DEFAULT_ENCODING
from gateway.tuning.labels import LabelledQuery, read_labels, with_passages
from gateway.tuning.reports import Event, Report
from gateway.tuning.strategies import STRATEGIES

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
# Without a terminal, progress is a line for each of this many parts.
_PROGRESS_LINES = 10


def _study_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("collection"),
        click.argument("dataset", required=False, type=click.Path(exists=True, path_type=Path)),
        click.option("--feedback", is_flag=True, help="Use apps' feedback in place of DATASET."),
        click.option("--queries", "topics", type=_FILE, help="The queries, if DATASET is qrels."),
        click.option("--split", default="test", show_default=True, help="Of a BEIR folder."),
        click.option("--encoding", default=DEFAULT_ENCODING, help="Of DATASET, if not UTF-8."),
        click.option("--limit", type=click.IntRange(min=1), help="Only the first so many queries."),
        click.option("--passages", type=_FILE, help="Recorded passages, in place of generating."),
        click.option("--fresh", is_flag=True, help="Don't reuse earlier runs' passages."),
        click.option("--policy", help="Vary this file or shipped policy, not the active one."),
        click.option("--as-of", metavar="DATE", help="Search what was in force on this day."),
        click.option("--group", "groups", multiple=True, help="Search as a user in this group."),
        click.option(
            "--reports",
            type=click.Path(file_okay=False, writable=True, path_type=Path),
            default="gateway-reports",
            show_default=True,
            help="The folder for the JSON and HTML reports.",
        ),
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _share(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise click.BadParameter("give a share such as 30% or 0.3")
    return share


@click.command("eval")
@_study_options
@click.option("--arm", "arms", multiple=True, type=click.Choice(STRATEGIES), help="Default: all.")
@click.option("--seeds", default=3, show_default=True, help="Draws of passages for each query.")
@click.option("-k", "--k", default=10, show_default=True, help="The k of recall@k.")
def evaluate(
    collection: str,
    arms: tuple[str, ...],
    seeds: int,
    k: int,
    reports: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare retrieval strategies on labelled queries.

    DATASET is a BEIR folder, TREC qrels, or a CSV or XLSX file with the columns query and
    document_id. Run it again to resume. Exits with 1 if the policy does worse than its first pass.
    """
    study = _study(collection, **options) | {"arms": arms, "seeds": seeds, "k": k}
    generates = not arms or not set(arms) <= {"hybrid", "dense", "bm25"}
    report = _run(collection, "evaluations", study, generates and not options["passages"])
    _show(report, reports, as_json)
    if any(arm.name == "policy" and arm.ndcg.gain.high < 0 for arm in report.arms):
        sys.exit(1)


@click.command()
@_study_options
@click.option("--max-expanded", metavar="SHARE", callback=_share, help="Such as 30%.")
@click.option("--max-tokens", type=click.FloatRange(min=0), help="For the average query.")
@click.option(
    "-o",
    "--output",
    type=_NEW_FILE,
    help="The policy file to write. Default: beside the reports.",
)
def tune(
    collection: str,
    max_expanded: float | None,
    max_tokens: float | None,
    output: Path | None,
    reports: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Choose gate and expansion settings by cross-validation, and write a policy file.

    DATASET is as for `gateway eval`. Without labels, the gate's threshold is set so that
    --max-expanded of logged traffic would be expanded. Nothing is applied.
    """
    if options["dataset"] or options["feedback"]:
        budget = {"expanded": 1 if max_expanded is None else max_expanded, "tokens": max_tokens}
        study = _study(collection, **options) | {"budget": budget}
        report = _run(collection, "tunings", study, not options["passages"])
        assert report.tuning
        policy, output = report.tuning.policy, output or _path(reports, report, "yaml")
        _show(report, reports, as_json)
    elif max_expanded is None:
        raise click.UsageError("give DATASET, --feedback, or --max-expanded for logged traffic")
    elif max_tokens is not None or options["policy"] or options["passages"]:
        raise click.UsageError("--max-tokens, --policy and --passages need labelled queries")
    else:
        policy = _calibrate(collection, max_expanded, as_json)
        output = output or reports / f"{collection}-calibrated.yaml"
    _write(output, policy)
    click.echo(f"Apply it with: gateway policy apply {collection} {output} --reason ...", err=True)


def _calibrate(collection: str, share: float, as_json: bool) -> str:
    with connect() as api:
        found = api.call("POST", f"{collection_path(collection)}/calibrations", {"expanded": share})
    if as_json:
        print_json(found)
    else:
        click.echo(
            f"This gate would have expanded {found['expanded']:.0%} of the last {found['traces']} "
            "retrievals. Without labels, nothing shows whether that helps."
        )
    return str(found["policy"])


def _study(
    collection: str,
    dataset: Path | None,
    feedback: bool,
    policy: str | None,
    groups: tuple[str, ...],
    as_of: str | None,
    fresh: bool,
    **reading: Any,
) -> dict[str, Any]:
    if (dataset is None) != feedback:
        raise click.UsageError("give either DATASET or --feedback")
    if feedback and (reading["passages"] or reading["limit"]):
        raise click.UsageError("--passages and --limit go with DATASET")
    study: dict[str, Any] = {"as_of": as_of, "fresh": fresh}
    if dataset:
        study |= {"dataset": dataset.resolve().name, "queries": _queries(dataset, **reading)}
    if groups:
        study["on_behalf_of"] = {"user": f"evaluation:{collection}", "groups": groups}
    if policy:
        study["policy"] = read_policy(policy)
    return study


def _queries(
    dataset: Path,
    topics: Path | None,
    split: str,
    encoding: str,
    limit: int | None,
    passages: Path | None,
) -> list[LabelledQuery]:
    labelled = read_labels(dataset, topics, split, encoding)
    if passages is None:
        return labelled[:limit]
    queries = [query for query in with_passages(labelled, passages) if query.passages]
    if not queries:
        raise click.ClickException("no query_id in --passages is the id of a labelled query")
    if left_out := len(labelled) - len(queries):
        click.echo(f"Left out {left_out} queries that have no recorded passage.", err=True)
    return queries[:limit]


def _run(collection: str, route: str, study: dict[str, Any], generates: bool) -> Report:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        connect(generator=generates) as api,
        api.http.stream(
            "POST",
            f"{collection_path(collection)}/{route}",
            content=encode_body(study),
            headers={"content-type": "application/json"},
        ) as reply,
        Progress(*columns, console=console, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task("Queries", total=None)
        for line in checked(reply).iter_lines():
            event = msgspec.json.decode(line, type=Event)
            if event.error:
                raise click.ClickException(event.error)
            progress.update(task, completed=event.done, total=event.total)
            if event.report:
                return event.report
            step = max(_PROGRESS_LINES, (event.total or 0) // _PROGRESS_LINES)
            if not console.is_terminal and (event.done or 0) % step == 0:
                click.echo(f"{event.done} of {event.total} queries", err=True)
    raise click.ClickException("the gateway stopped before the end; run this again to resume")


def _show(report: Report, folder: Path, as_json: bool) -> None:
    from gateway.tuning.page import render_report

    if as_json:
        print_json(report)
    else:
        print_table(*report.table())
        click.echo(plain("\n".join(["", *report.notes, report.verdict])))
    _write(_path(folder, report, "json"), msgspec.json.encode(report).decode())
    _write(_path(folder, report, "html"), render_report(report))


def _path(folder: Path, report: Report, suffix: str) -> Path:
    return folder / f"{report.collection}-{report.kind}-{report.time:%Y%m%d-%H%M%S}.{suffix}"


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"Wrote {path}", err=True)
