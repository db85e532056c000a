"""The OpenAPI document, the page made from it, and whether the gateway keeps to it."""

import base64
import hashlib
import re

import lxml.html
import pytest
import schemathesis
from litestar import Response, get

from gateway import server
from gateway.api.access import PUBLIC
from gateway.api.problems import Problem
from ops.api_schema import fuzz
from tests.compatible.routes import endpoints


def test_the_document_and_its_page_cover_every_call(gateway):
    document = gateway.client().get("/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    operations = {
        (method.upper(), path): operation
        for path, item in document["paths"].items()
        for method, operation in item.items()
    }
    for endpoint in endpoints(server.create_app(gateway.services)):
        if endpoint.path.startswith("/v1/"):
            operation = operations[endpoint.method, endpoint.path]
            assert operation["x-roles"] == sorted(endpoint.opt["roles"])
            shape = "application/json" if "error" in endpoint.opt else "application/problem+json"
            for status in ("400", "401", "403", "429", "503"):
                assert shape in operation["responses"][status]["content"]
    request = document["components"]["schemas"]["Request"]
    assert request["additionalProperties"] is False
    assert "time zone" in request["properties"]["as_of"]["description"]

    reply = gateway.client().get("/docs")
    page, policy = lxml.html.fromstring(reply.text), reply.headers["content-security-policy"]
    ids = set(page.xpath("//@id"))
    assert {operation["operationId"] for operation in operations.values()} <= ids
    links = set(page.xpath("//@href | //@src")) - {"openapi.json", "data:,"}
    assert links <= {f"#{id_}" for id_ in ids}
    assert not page.xpath("//script | //@style")
    [style] = page.xpath("//style/text()")
    assert not re.search(r"url\(|@import", style)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")


def test_schemathesis_finds_nothing(gateway):
    findings, statuses = fuzz(gateway, examples=3)
    assert not findings, "\n".join(findings)
    assert not any(401 in seen for seen in statuses.values())
    assert sum(200 in seen for seen in statuses.values()) > len(statuses) / 3


@get("/faulty/crash", opt=PUBLIC)
async def crash() -> str:
    raise RuntimeError


@get("/faulty/shape", opt=PUBLIC)
async def wrong_shape() -> Response[Problem]:
    return Response({"status": "fine"})


@pytest.fixture
def with_faulty_routes(monkeypatch):
    monkeypatch.setattr(server, "ROUTERS", [*server.ROUTERS, crash, wrong_shape])


def test_schemathesis_would_find_a_crash_and_a_wrong_shape(with_faulty_routes, gateway):
    findings = "\n".join(fuzz(gateway, examples=1, only="/faulty/")[0])
    assert "GET /faulty/crash: Server error" in findings
    assert "GET /faulty/shape: Response violates schema" in findings
