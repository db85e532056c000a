"""Signing in through a real OpenID provider."""

import hashlib
from base64 import urlsafe_b64encode
from contextlib import closing
from urllib.parse import parse_qs

import httpx
import pytest

from tests.support import sample
from tests.support.console import Visitor
from tests.support.identity_provider import IdentityProvider

DOCUMENTS = "/console/collections/docs/documents"


@pytest.fixture
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def overrides(provider):
    return provider.settings()


def test_single_sign_on(gateway, provider, subtests):
    gateway.load(sample.DOCUMENTS[-2:])
    sent = []
    gateway.services.identity.provider.http.event_hooks["request"].append(sent.append)

    def begin(visitor):
        reply = visitor.get("/console/sign-in/provider", params={"next": DOCUMENTS})
        return httpx.URL(reply.headers["location"])

    def finish(visitor, url, groups=("audit",)):
        return visitor.get(provider.sign_in(str(url), "person-1", groups=list(groups)))

    with subtests.test("groups give roles and documents"), closing(Visitor(gateway.url)) as visitor:
        assert "single sign-on" in visitor.get("/console/sign-in").text
        url = begin(visitor)
        # Far more than a cookie could hold.
        groups = ["audit", "compliance", *(f"group-{number:030}" for number in range(300))]
        assert finish(visitor, url, groups).headers["location"] == DOCUMENTS
        assert "gateway-sign-in" not in visitor.cookies
        listed = visitor.get(DOCUMENTS).text
        assert "person-1" in listed
        assert "Transaction monitoring" in listed
        assert visitor.get("/console/collections/docs/gate").status_code == 403
        assert b"person-1" not in gateway.sql("select sealed from console_sessions")[0][0]

        (redeemed,) = (request for request in sent if request.method == "POST")
        (verifier,) = parse_qs(redeemed.content)[b"code_verifier"]
        challenge = urlsafe_b64encode(hashlib.sha256(verifier).digest()).rstrip(b"=").decode()
        assert url.params["code_challenge"] == challenge
        assert url.params["code_challenge_method"] == "S256"

    for fault, status, cause, attempt in [
        ("state", 401, "not begun", lambda v: finish(v, begin(v).copy_set_param("state", "x"))),
        ("nonce", 401, "another sign", lambda v: finish(v, begin(v).copy_set_param("nonce", "x"))),
        ("browser", 401, "not begun", lambda v: finish(gateway.client(), begin(v))),
        ("no role", 403, "has a role", lambda v: finish(v, begin(v), ["canteen"])),
    ]:
        with subtests.test(fault), closing(Visitor(gateway.url)) as visitor:
            reply = attempt(visitor)
            assert (reply.status_code, cause in reply.text) == (status, True)
            assert visitor.get(DOCUMENTS).status_code == 303

    with subtests.test("provider down"), closing(Visitor(gateway.url)) as visitor:
        back = provider.sign_in(str(begin(visitor)), "person-1", groups=["audit"])
        provider.down = True
        assert visitor.get(back).status_code == 503
