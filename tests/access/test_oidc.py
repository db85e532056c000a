import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from gateway.access import provider as provider_module
from gateway.access.callers import EndUser
from gateway.access.oidc import Identity
from gateway.core.errors import SetupError, Unauthenticated, Unavailable
from gateway.core.settings import Settings
from tests.support.identity_provider import IdentityProvider

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:authlib")


@pytest.fixture(scope="module")
def running_provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.down, running_provider.published = False, None
    running_provider.requests.clear()
    return running_provider


@pytest.fixture
def overrides(provider):
    return provider.settings()


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(provider_module, "monotonic", lambda: now[0])
    return now


def identity_of(provider, **overrides):
    return Identity(Settings(**provider.settings(**overrides)))


def test_a_token_decides_roles_and_documents(gateway, provider):
    gateway.load([{"id": "open", "text": "Leave"}, {"id": "pay", "text": "Pay", "groups": ["hr"]}])

    def retrieve(key, user_token=None, **body):
        return gateway.client(key).post(
            "/v1/collections/docs/retrieve",
            json={"query": "pay", "expand": "never", **body},
            headers={"x-end-user-token": user_token} if user_token else {},
        )

    def found(*arguments):
        return {result["document_id"] for result in retrieve(*arguments).json()["results"]}

    hr = provider.token("ada.quill", groups=["staff", "hr"])
    staff = provider.token("bo.marsh", groups=["staff"])
    assert (found(hr), found(staff)) == ({"open", "pay"}, {"open"})
    wide_key = gateway.new_key("app", all_documents=True)
    assert (found(wide_key, hr), found(wide_key, staff)) == ({"open", "pay"}, {"open"})

    assert retrieve(provider.token("guest")).status_code == 403
    assert retrieve(staff, on_behalf_of={"user": "x", "groups": ["hr"]}).status_code == 403
    assert gateway.client(hr).delete("/v1/collections/docs/documents/pay").status_code == 403
    assert retrieve(wide_key, provider.token("ada.quill", client_id="payroll")).status_code == 401
    headers = b"".join(header for (header,) in gateway.sql("select header from entries"))
    assert (b'"key":"oidc"' in headers, b"quill" in headers) == (True, False)


def test_unsound_tokens_are_refused(provider, subtests):
    provider.publish("k1")
    identity, mint, now = identity_of(provider), provider.mint, int(time.time())
    assert identity.end_user(mint(aud=["other", "gateway"])) == EndUser("u-1")
    stranger = rsa.generate_private_key(65537, 2048)
    for cause, token in [
        ("expired", mint(exp=now - 120)),
        ("not valid yet", mint(nbf=now + 120)),
        ("another audience", mint(aud="payroll")),
        ("another issuer", mint(iss=provider.issuer[:-1])),
        *(("lacks", mint(**{claim: ...})) for claim in ("exp", "aud", "iss")),
        ("must be a name", mint(sub=...)),
        ("must be signed with", mint({"algorithm": "HS256", "key": "s" * 32})),
        ("must be signed with", mint({"algorithm": "none", "key": None})),
        ("not signed by", mint({"key": stranger})),
        ("not signed by", mint({"headers": {"kid": "k2"}})),
        *(("not a signed JWT", junk) for junk in ("a.b.c", ".", "é.é.é", "e30." * 20_000)),
        *(
            ("list of at most", mint(groups=groups))
            for groups in (7, True, {"hr": 1}, [["hr"]], ["hr", 7], [""], ["h\x00r"], ["g"] * 1001)
        ),
        ("points to its groups", mint(_claim_names={"groups": "src1"})),
    ]:
        with subtests.test(cause=cause), pytest.raises(Unauthenticated, match=cause):
            identity.end_user(token)
    with pytest.raises(Unauthenticated, match="another sign-in"):
        identity.end_user(mint(nonce="old"), nonce="new")


def test_claims_can_be_chosen(provider):
    provider.publish("k1", ec.generate_private_key(ec.SECP256R1()), "ES256")
    assert identity_of(provider).end_user(provider.mint(groups="hr staff")).groups == ("hr staff",)
    identity = identity_of(provider, oidc_user_claim="email", oidc_groups_claim="realm.roles")
    claims = {"email": "a@bank.example", "realm": {"roles": ["audit"]}, "groups": ["records"]}
    caller = identity.authenticate(provider.mint(**claims))
    assert (caller.roles, caller.reader().user) == ({"auditor"}, "a@bank.example")
    with pytest.raises(Unauthenticated, match="not verified"):
        identity.end_user(provider.mint(**claims, email_verified=False))


@pytest.mark.filterwarnings("ignore:The RSA key is")
def test_keys_rotate_and_outlast_a_short_outage(provider, clock):
    identity = identity_of(provider)
    provider.publish("old")
    old = provider.mint()
    identity.end_user(old)

    provider.publish("weak", rsa.generate_private_key(65537, 1024))
    weak = provider.mint()
    provider.publish("new", ed25519.Ed25519PrivateKey.generate(), "EdDSA", keep=True)
    provider.published.insert(0, {"kty": "RSA", "n": 7})
    new = provider.mint()
    clock[0] += 10
    assert identity.end_user(new).user == "u-1"
    for token in [old, weak] * 5:
        with pytest.raises(Unauthenticated):
            identity.end_user(token)
    assert provider.requests.count("/jwks") == 2

    provider.down = True
    clock[0] += 1800
    assert identity.end_user(new).user == "u-1"
    clock[0] += 3600
    with pytest.raises(Unavailable):
        identity.end_user(new)
    provider.down = False
    clock[0] += 10
    assert identity.end_user(new).user == "u-1"

    provider.published = []
    clock[0] += 301
    with pytest.raises(Unauthenticated):
        identity.end_user(new)


def test_settings_fail_closed(provider):
    token = provider.token("u-1")
    with pytest.raises(Unauthenticated, match="no identity provider"):
        Identity(Settings()).authenticate(token)
    with pytest.raises(SetupError, match="AUDIENCE"):
        identity_of(provider, oidc_audience=None)
    with pytest.raises(SetupError, match="the roles are"):
        identity_of(provider, oidc_roles={"root": ("it",)})
    with pytest.raises(Unavailable, match="calls itself"):
        identity_of(provider, oidc_issuer=provider.issuer + "/").end_user(token)

    assert identity_of(provider).discovery().token_endpoint == f"{provider.issuer}/oauth2/token"
    provider.requests.clear()
    identity_of(provider, oidc_jwks_url=f"{provider.issuer}/jwks").end_user(token)
    assert provider.requests == ["/jwks"]
