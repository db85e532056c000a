"""Trying a query. It is a retrieval like any other, with a trace."""

import asyncio

import msgspec
from litestar import Router, get, post
from litestar.params import FromPath

from gateway.api.access import Call
from gateway.console import forms
from gateway.console.navigation import PLAYGROUND, open_visited
from gateway.console.pages import Html, on_error, page
from gateway.core.errors import InvalidInput
from gateway.retrieval.pipeline import Request


@get("/", sync_to_thread=True)
def show(request: Call, name: FromPath[str]) -> Html:
    open_visited(request, name)
    return page(request, "playground.html", reply=None)


@post("/", status_code=200)
async def retrieve(request: Call, name: FromPath[str]) -> Html:
    services = request.services
    on_error(request, "playground.html", reply=None)
    asked = _read_request(request)
    reply = await services.pipeline.retrieve(request.caller, name, asked, "console")

    def render() -> Html:
        scrubbing = open_visited(request, name).policy.scrubbing
        scrubbed = services.scrubber.scrub(asked.query, scrubbing)
        return page(request, "playground.html", reply=reply, scrubbed=scrubbed)

    return await asyncio.to_thread(render)


def _read_request(request: Call) -> Request:
    form = forms.typed(request)
    user, groups = form.get("user"), forms.lines(form.get("groups", ""))
    if groups and not user:
        raise InvalidInput("name the end user whose groups these are")
    try:
        filter_ = msgspec.json.decode(form.get("filter", "null"))
    except msgspec.DecodeError:
        raise InvalidInput("the filter is not valid JSON") from None
    person = {"user": user, "groups": groups} if user else None
    return forms.read(request, Request, user=None, groups=None, on_behalf_of=person, filter=filter_)


router = Router(**PLAYGROUND.route, route_handlers=[show, retrieve])
