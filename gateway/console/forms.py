"""Reading forms. Every POST must prove that one of the console's own pages sent it."""

import hmac
from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec

from gateway.api.access import Call
from gateway.console import cookies, sessions
from gateway.core.decoding import explain
from gateway.core.errors import Forbidden, InvalidInput

T = TypeVar("T")

_MOST_FIELDS = 100


def csrf_token(request: Call, cookie: str) -> str:
    return sessions.derive(request.services, "csrf", cookie).hex()


async def receive(request: Call) -> None:
    """Runs before every handler. A blank field counts as left out."""
    if request.method != "POST":
        request.state.form = {name: value for name, value in request.query_params.items() if value}
        return
    try:
        body = (await request.body()).decode()
        pairs = parse_qsl(body, errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise InvalidInput("the body is not one of the console's forms") from None
    form = {name: value.replace("\r\n", "\n") for name, value in pairs}
    cookie = cookies.read(request, cookies.SESSION)
    if not cookie:
        raise Forbidden(
            "the browser sent no cookie; allow cookies, and use HTTPS unless the gateway is on "
            "this machine"
        )
    own = hmac.compare_digest(form.pop("csrf", "").encode(), csrf_token(request, cookie).encode())
    if not own or request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Forbidden("that form is not from this session; load its page again")
    request.state.form = form


def typed(request: Call) -> dict[str, str]:
    """The fields as they were sent."""
    form: dict[str, str] = request.state.get("form", {})
    return form


def read(request: Call, kind: type[T], **replaced: object) -> T:
    """The form as the type that the REST API takes, so that both have the same limits."""
    fields = {name: v for name, v in (typed(request) | replaced).items() if v is not None}
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        fault = explain(error, kind).replace("Object missing required field", "fill in")
        raise InvalidInput(fault.replace("`", "")) from None


def lines(text: str) -> list[str]:
    """A list that is typed one item a line, because an item may hold commas."""
    return [line.strip() for line in text.split("\n") if line.strip()]
