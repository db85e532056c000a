"""Keys, their limits, and what is logged of refusals."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import psycopg
import pytest

from tests.support.sample import COMPLIANCE, DOCUMENTS

RETRIEVE = "/v1/collections/docs/retrieve"
ASK = {"query": "structuring alert", "expand": "never"}


def records(gateway, kind):
    query = "select body from entries join payloads on entry_id = id where kind = %s order by id"
    return [msgspec.json.decode(body)["record"] for (body,) in gateway.sql(query, [kind])]


def test_a_key_works_until_it_is_revoked_or_expires(gateway):
    grant = {"name": "n", "roles": ["app"], "expires": "2999-01-01T00:00:00Z"}
    revoked, expired = (gateway.call("POST", "/v1/keys", grant) for _ in range(2))

    def refusal(key):
        reply = gateway.client(key).get("/v1/collections")
        return reply.is_error and (reply.status_code, reply.json()["detail"].split()[-1])

    assert not refusal(revoked["key"])
    assert refusal(revoked["key"][:-4] + "0000") == (401, "here")
    assert refusal(None)[0] == 401
    gateway.call("DELETE", f"/v1/keys/{revoked['id']}")
    gateway.sql("update keys set expires = now() where id = %s", [expired["id"]])
    assert refusal(revoked["key"]) == (401, "revoked")
    assert refusal(expired["key"]) == (401, "expired")

    gateway.services.limits.record_counts()
    assert sum(counts["failed_sign_ins"] for counts in records(gateway, "refusal.counts")) == 4


def test_what_a_key_may_see(gateway):
    gateway.load(DOCUMENTS)

    def sees_restricted(options=None, **grant):
        reply = gateway.client(gateway.new_key("app", **grant)).post(
            RETRIEVE, json=ASK | (options or {})
        )
        return reply.status_code if reply.is_error else "monitoring" in reply.text

    nobody = {"on_behalf_of": {"user": "u"}}
    assert sees_restricted() is False
    assert sees_restricted(groups=("compliance",)) is True
    assert sees_restricted(all_documents=True) is True
    assert sees_restricted(nobody, all_documents=True, assert_users=True) is False
    assert sees_restricted({"on_behalf_of": COMPLIANCE}) == 403
    assert sees_restricted(collections=("other",)) == 403
    assert len(records(gateway, "refusal")) == 2

    limited_admin = gateway.client(gateway.new_key("admin", collections=("docs",)))
    assert limited_admin.post("/v1/keys", json={"name": "n", "roles": ["app"]}).status_code == 403


def test_a_rate_limit_is_for_one_key_and_is_logged_as_a_count(gateway):
    limited = gateway.client(gateway.new_key("app", rate_limit=2))
    replies = [limited.get("/v1/collections") for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 429, 429]
    assert 1 < int(replies[-1].headers["retry-after"]) <= 30
    assert gateway.http.get("/v1/collections").status_code == 200
    gateway.services.limits.record_counts()
    counts = records(gateway, "refusal.counts")
    assert sum(n for count in counts for n in count["rate_limited"].values()) == 2


@pytest.mark.parametrize("overrides", [{"threads": 1, "queue": 0}])
def test_overload_is_refused_rather_than_queued(gateway):
    gateway.load(DOCUMENTS)
    waiting = "select count(*) from pg_locks where not granted and relation = 'payloads'::regclass"
    with psycopg.connect(gateway.superuser_url) as blocker, ThreadPoolExecutor() as pool:
        blocker.execute("lock payloads in share mode")
        held = pool.submit(gateway.retrieve, **ASK)
        while not held.done() and gateway.sql(waiting) == [(0,)]:
            pass
        refused = gateway.http.post(RETRIEVE, json=ASK)
        blocker.rollback()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert "overloaded" in refused.json()["detail"]
    assert held.result()["results"]
