"""The log's health, its checkpoints and its verifications."""

from typing import Any

from litestar import MediaType, Response, Router, get, post

from gateway.api.access import Call
from gateway.console import forms
from gateway.console.navigation import LOG
from gateway.console.pages import Html, attachment, on_error, page
from gateway.evidence.verifier.report import Inquiry, Report


@get("/", sync_to_thread=True)
def show(request: Call) -> Html:
    return page(request, "log.html", **_state(request))


@post("/verify", status_code=200, sync_to_thread=True)
def verify(request: Call) -> Html:
    request.caller.require_all_collections()
    on_error(request, "log.html", **_state(request))
    kept = forms.typed(request).get("checkpoint", "").strip()
    notes = [f"{kept}\n"] if kept else []
    inquiry = forms.read(request, Inquiry, checkpoint=None, checkpoints=notes)
    report = request.services.verification.run(request.caller, inquiry)
    return page(request, "log.html", **_state(request, report))


@get("/checkpoint", sync_to_thread=True)
def download_checkpoint(request: Call) -> Response[str]:
    newest = request.services.tree.checkpoint()
    name = f"checkpoint-{newest.checkpoint.size}.txt"
    return Response(newest.note, media_type=MediaType.TEXT, headers=attachment(name))


@get("/keys", sync_to_thread=False)
def download_keys(request: Call) -> Response[str]:
    keys = "".join(f"{key}\n" for key in request.services.log.secrets.trusted)
    return Response(keys, media_type=MediaType.TEXT, headers=attachment("trusted.pub"))


def _state(request: Call, report: Report | None = None) -> dict[str, Any]:
    services, whole_log = request.services, request.caller.collections is None
    return {
        "status": services.tree.status(),
        "keys": services.log.secrets.trusted,
        "whole_log": whole_log,
        "report": (report or services.verification.latest()) if whole_log else None,
    }


router = Router(**LOG.route, route_handlers=[show, verify, download_checkpoint, download_keys])
