"""Where a visit begins, and the files that pages load."""

from pathlib import PurePath

from litestar import Response, Router, get
from litestar.params import FromPath

from gateway.access.callers import Role
from gateway.api.access import PUBLIC, Call, allow
from gateway.console.navigation import Visit
from gateway.console.pages import HEADERS, STATIC, Html, page, redirect
from gateway.core.errors import NotFound

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@get("/", opt=allow(*Role), sync_to_thread=True)
def home(request: Call) -> Html:
    visit: Visit = request.state.visit
    if not visit.sections:
        return page(request, "no_collections.html")
    return redirect(visit.sections[0].url(next(iter(visit.collections), None)))


@get("/static/{file:str}", opt=PUBLIC, sync_to_thread=False)
def static(file: FromPath[str]) -> Response[bytes]:
    if file not in STATIC:
        raise NotFound("the console has no such file")
    headers = HEADERS | {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(STATIC[file], media_type=_MEDIA_TYPES[PurePath(file).suffix], headers=headers)


router = Router("/", route_handlers=[home, static])
