"""The tour. Everything it prints is read from the gateway's own replies."""

import csv
import textwrap
from collections.abc import Callable
from typing import Any

import click

from gateway.core.errors import SetupError
from gateway.corpus import files
from gateway.demo import COLLECTION, CORPUS, QUESTIONS

Call = Callable[[str, str, object], Any]

PATH = f"/v1/collections/{COLLECTION}"
EXPENSES = "How many days do I have to submit an expense claim after travel?"
PERSONAL = "Can we refund an overdraft fee for Marlene Okafor, card 4111 1111 1111 1111?"
VAGUE = "what do we charge when someone goes into the red"
RESTRICTED = "structuring alert threshold for cash deposits"


def load_corpus(call: Call) -> None:
    found = files.discover([CORPUS], files.ReadOptions())
    items = [i for f in found for i in (files.read(f) if isinstance(f, files.SourceFile) else [f])]
    if any(isinstance(item, files.Problem) for item in items):
        raise SetupError("the sample corpus is damaged; install the package again")
    click.echo(f"Loading {len(items)} policy versions of Examplebank, a fictional bank...")
    call("PUT", PATH, {})
    call("POST", f"{PATH}/documents", {"documents": items})


def take_tour(call: Call) -> str:
    """Show five retrievals and a replay. Returns the id of the trace that was replayed."""
    _heading("1. Personal data is masked before anything else sees the query")
    trace = _ask(call, PERSONAL, expand="never")
    _line("Logged as", trace["query"])

    _heading("2. A strong first pass keeps the gate closed: no model is called")
    _ask(call, EXPENSES, show_text=True)

    _heading("3. The same question as of 2024 gets the version that has since been superseded")
    _ask(call, EXPENSES, show_text=True, as_of="2024-06-01")

    _heading("4. A restricted policy is found only for a user in its group")
    for group in ("branch", "compliance"):
        _ask(call, RESTRICTED, expand="never", on_behalf_of={"user": "demo", "groups": [group]})

    _heading("5. A weak first pass opens the gate: the model writes hypothetical answers")
    trace = _ask(call, VAGUE)
    for hypothetical in trace["hypotheticals"]:
        _line("Hypothetical", f"(model-written, for auditors only) {hypothetical['text']}")

    _heading("6. An auditor replays that trace, without the model")
    trace_id: str = trace["trace_id"]
    verdict = call("POST", f"/v1/traces/{trace_id}/replay", {})["verdict"]
    _line("Trace", trace_id)
    _line("Verdict", verdict)
    if verdict != "reproduced":
        raise SetupError("the replay should have been reproduced; run `gateway audit verify`")
    return trace_id


def add_traffic(call: Call) -> None:
    """Ask the sample questions, so that the console has traces and gate signals to show."""
    version = call("GET", f"{PATH}/policy", None)["version"]
    shut = {"policy": "gate: {expand: never}", "reason": "Collect gate signals without the model"}
    call("PUT", f"{PATH}/policy", shut | {"replaces": version})
    try:
        with QUESTIONS.open(encoding="utf-8", newline="") as file:
            for number, row in enumerate(csv.DictReader(file)):
                user = {"user": f"staff-{number % 7 + 1}", "groups": ["branch"]}
                call(
                    "POST",
                    f"{PATH}/retrieve",
                    {"query": row["query"], "k": 5, "on_behalf_of": user},
                )
    finally:
        undo = {"reason": "The sample traffic is in", "replaces": version + 1}
        call("POST", f"{PATH}/policy/rollback", undo)


def _ask(call: Call, query: str, show_text: bool = False, **options: Any) -> dict[str, Any]:
    groups = options.get("on_behalf_of", {}).get("groups")
    _line("Asked", f"{query} (as a member of {groups[0]})" if groups else query)
    reply = call("POST", f"{PATH}/retrieve", {"query": query, "k": 3, **options})
    trace: dict[str, Any] = call("GET", f"/v1/traces/{reply['trace_id']}", None)
    if "expand" not in options:
        gate = trace["gate"]
        why = f"{gate['reason']}, best similarity {gate['signals']['top_similarity']:.2f}"
        _line("Gate", f"{'open' if gate['open'] else 'closed'} ({why}); route: {reply['route']}")
    if reply["route"] == "fallback":
        _line("Fell back", trace["generation"]["failure"])
    best = reply["results"][0]
    _line("Found", f"{best['title']}, version {best['version']}, from {best['effective_from']}")
    if show_text:
        _line("", textwrap.shorten(best["text"], 170, placeholder="..."))
    return trace | {"trace_id": reply["trace_id"]}


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _line(label: str, text: str) -> None:
    printable = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    click.echo(
        textwrap.fill(printable, 100, initial_indent=f"   {label:<13}", subsequent_indent=" " * 16)
    )
