"""Rendering pages and errors, and the headers that every reply carries."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import MediaType, Response

from gateway.api.access import Call
from gateway.api.problems import Problem, describe, problem_headers
from gateway.console import cookies, formats, forms
from gateway.console.navigation import ROOT, SECTIONS, Visit
from gateway.core.errors import Unauthenticated
from gateway.tuning.page import Axis

Html = Response[str]

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
}
STATIC = {path.name: path.read_bytes() for path in (Path(__file__).parent / "static").iterdir()}

# In each file's URL, so that browsers can keep it until an upgrade changes it.
_STATIC_VERSION = hashlib.sha256(b"".join(sorted(STATIC.values()))).hexdigest()[:12]


def page(request: Call, template: str, problem: Problem | None = None, **context: Any) -> Html:
    visit: Visit | None = request.state.get("visit")
    known = visit.collections if visit else []
    wanted = context.pop("collection", None) or (visit and request.path_params.get("name"))
    shared = {
        "visit": visit,
        "section": request.route_handler.opt.get("section") if visit else None,
        "collection": wanted if wanted in known else next(iter(known), None),
        "csrf": forms.csrf_token(request, cookies.read(request, cookies.SESSION)),
        "form": forms.typed(request),
        "problem": problem,
    }
    html = _environment().get_template(template).render(shared | context)
    status = problem.status if problem else 200
    return Response(html, status_code=status, media_type=MediaType.HTML, headers=dict(HEADERS))


def on_error(request: Call, template: str, **context: Any) -> None:
    """If the rest of the handler fails, show this page with the error and all that was typed."""
    request.state.fallback = template, context


def failed(request: Call, error: Exception) -> Html:
    template, context = request.state.get("fallback", ("error.html", {}))
    if isinstance(error, Unauthenticated) and template == "error.html":
        url = request.url
        wanted = f"{url.path}?{url.query}".rstrip("?") if request.method == "GET" else ROOT
        return redirect(f"{ROOT}/sign-in", next=None if wanted == ROOT else wanted)
    problem = describe(request, error)
    reply = page(request, template, problem, **context)
    reply.headers.update(problem_headers(problem, error))
    return reply


def redirect(url: str, **query: object) -> Html:
    if given := {name: value for name, value in query.items() if value is not None}:
        url += ("&" if "?" in url else "?") + urlencode(given)
    return Response(
        "", status_code=303, media_type=MediaType.HTML, headers=HEADERS | {"Location": url}
    )


def attachment(filename: str) -> dict[str, str]:
    """Headers for a download. The name is the gateway's own, never a caller's."""
    return HEADERS | {"Content-Disposition": f'attachment; filename="{filename}"'}


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("gateway.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= formats.FILTERS
    environment.globals |= {
        "root": ROOT,
        "sections": {section.slug: section for section in SECTIONS},
        "static": lambda name: f"{ROOT}/static/{name}?v={_STATIC_VERSION}",
        "Axis": Axis,
        "zip": zip,
    }
    return environment
