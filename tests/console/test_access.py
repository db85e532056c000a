"""Roles, sessions, cookies and CSRF."""

import re
from contextlib import closing
from datetime import timedelta

from gateway import server
from gateway.access.callers import Role
from gateway.console import sessions
from tests.compatible.routes import endpoints
from tests.support.console import Visitor, signed_in

HOME = "/console/collections/docs"
# Written apart from the routes, so that widening one takes two edits. The first match counts.
ROLES = {
    r"/console/(sign-in|sign-out|static).*": None,
    r"/console": set(Role),
    r"/console/traces.*": {"auditor"},
    r"/console/log.*": {"auditor", "operator", "admin"},
    r".*/(overview|gate|evaluations.*|policy/threshold)": {"operator"},
    r".*/policy": {"auditor", "operator", "admin"},
    r".*/policy/.*": {"operator", "admin"},
    r".*/documents.*": {"editor", "auditor", "operator"},
    r".*/playground": {"app"},
}


def console_routes(gateway):
    routes = endpoints(server.create_app(gateway.services))
    return [route for route in routes if route.path.startswith("/console")]


def sent_to_sign_in(reply):
    return reply.status_code == 303 and reply.headers["location"].startswith("/console/sign-in")


def test_each_route_declares_the_roles_of_its_rest_counterpart(site):
    """tests/api/test_roles.py holds every route to what it declares."""
    for route in console_routes(site.gateway):
        roles = next(ROLES[path] for path in ROLES if re.fullmatch(path, route.path))
        assert route.opt["roles"] == roles, route


def test_every_post_needs_this_sessions_token_and_this_site(site, subtests):
    gateway = site.gateway
    with signed_in(gateway, gateway.key) as visitor, signed_in(gateway, gateway.key) as other:
        for route in console_routes(gateway):
            if route.method != "POST":
                continue
            with subtests.test(route.path):
                for fields, headers in [
                    ({}, {}),
                    ({"csrf": other.csrf}, {}),
                    ({"csrf": visitor.csrf}, {"sec-fetch-site": "same-site"}),
                ]:
                    reply = visitor.post(route.url(site.trace_id), data=fields, headers=headers)
                    assert reply.status_code == 403
                    assert "not from this session" in reply.text


def test_no_logged_text_shows_without_the_auditor_role(site):
    gateway, secrets = site.gateway, ("money back after a journey", "user-7", "overdrafts incur")

    def seen_by(*roles):
        with signed_in(gateway, gateway.new_key(*roles)) as visitor:
            text = "".join(visitor.open(*page).text for page in site.pages.values())
        return [secret for secret in secrets if secret in text]

    assert seen_by("app", "editor", "operator", "admin") == []
    assert seen_by("auditor") == list(secrets)


def test_pages_follow_a_keys_groups_and_collections(site):
    gateway = site.gateway
    restricted = f"{HOME}/documents/versions?id=monitoring"
    with signed_in(gateway, gateway.new_key("editor")) as visitor:
        assert "monitoring" not in visitor.get(f"{HOME}/documents").text
        assert visitor.get(restricted).status_code == 404
    with signed_in(gateway, gateway.new_key("editor", groups=("compliance",))) as visitor:
        assert "structuring alert" in visitor.get(restricted).text
    with signed_in(gateway, gateway.new_key(*Role, collections=("other",))) as visitor:
        open_to_it = {n for n, page in site.pages.items() if visitor.open(*page).is_success}
        assert open_to_it == {"traces", "log", "sign-in"}
        assert "No traces yet" in visitor.get("/console/traces").text
        assert visitor.submit("/console/log/verify").status_code == 403


def test_cookies_are_secure_everywhere_but_on_plain_loopback(site):
    def cookie(**headers):
        reply = site.gateway.client().get("/console/sign-in", headers=headers)
        name, *attributes = reply.headers["set-cookie"].lower().split("; ")
        return name.partition("=")[0], set(attributes)

    plain = {"httponly", "path=/", "samesite=lax"}
    assert cookie() == ("gateway-session", plain)
    assert cookie(host="gateway.example") == ("__host-gateway-session", plain | {"secure"})


def test_a_session_ends_at_sign_out_at_revocation_and_when_idle(site, monkeypatch):
    gateway = site.gateway

    def revoke(_, key):
        gateway.call("DELETE", f"/v1/keys/{key.split('_')[1]}")

    def idle(*_):
        gateway.sql("update console_sessions set expires = now()")

    def swap_rows(*_):
        with signed_in(gateway, gateway.key):
            gateway.sql(
                """update console_sessions
                set sealed = (select sealed from console_sessions order by expires desc limit 1)"""
            )

    for end in (lambda visitor, _: visitor.submit("/console/sign-out"), revoke, idle, swap_rows):
        key = gateway.new_key("auditor")
        with signed_in(gateway, key) as visitor:
            copy = {"cookie": f"gateway-session={visitor.cookies['gateway-session']}"}
            assert gateway.client().get("/console/log", headers=copy).status_code == 200
            end(visitor, key)
            assert sent_to_sign_in(gateway.client().get("/console/log", headers=copy))

    monkeypatch.setattr(sessions, "KEY_LIFETIME", timedelta(0))
    with signed_in(gateway, gateway.key) as visitor:
        assert sent_to_sign_in(visitor.get("/console/log"))


def test_signing_in_changes_the_cookie_and_leads_only_to_the_console(site):
    wanted = f"{HOME}/gate?period=7d"
    with closing(Visitor(site.gateway.url)) as visitor:
        assert f'value="{wanted}"' in visitor.get(wanted, follow_redirects=True).text
        refused = visitor.submit("/console/sign-in", key="hgw_mistyped")
        assert (refused.status_code, "hgw_mistyped" in refused.text) == (401, False)
        for given in (wanted, "//example.com/console/", "/console/../docs", "/console/\\a\r\nb: c"):
            before = visitor.cookies["gateway-session"]
            reply = visitor.submit("/console/sign-in", key=site.gateway.key, next=given)
            assert reply.headers["location"] == (wanted if given == wanted else "/console")
            assert visitor.cookies["gateway-session"] != before
            visitor.load_form()


def test_each_role_lands_on_a_page_of_its_own(site):
    landings = {}
    for role in Role:
        with signed_in(site.gateway, site.gateway.new_key(role)) as visitor:
            reply = visitor.get("/console/", follow_redirects=True).raise_for_status()
            landings[role] = reply.url.path.rpartition("/")[2]
    assert list(landings.values()) == ["playground", "documents", "traces", "overview", "policy"]


def test_pages_and_errors_forbid_caching_framing_and_inline_code(site):
    with signed_in(site.gateway, site.gateway.key) as visitor:
        for page in [*site.pages.values(), (f"{HOME}/gate?period=1y", None)]:
            reply = visitor.open(*page)
            policy = reply.headers["content-security-policy"]
            assert reply.headers["cache-control"] == "no-store"
            assert "default-src 'none'" in policy
            assert "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy
