import json
from urllib.parse import quote

import pytest

from gateway.access.callers import Caller, EndUser, Role
from gateway.core.errors import NotFound
from gateway.corpus.catalogue import Catalogue

AWKWARD_IDS = [
    *("a/b", "a//b", "/a/b", "a/b/", "a/../b", "a/./b", ".", "..", "a.b", "a%2Fb", "100%", "a b"),
    *("a+b", "a?version=1", "a#b", "a&b=c", "a\\b", "규정/休暇 é", "documents/x", "{a}", "a'b"),
]


def version(start, text, **fields):
    return {"id": "leave", "effective_from": start, "text": text, **fields}


def test_history_tells_each_versions_state_and_text(docs):
    docs.load([version("2022-01-01", "Typo"), version("2999-01-01", "Future")])
    docs.load([version("2020-01-01", "Oldest"), version("2021-01-01", "Bad", version="bad")])
    docs.load([version("2022-01-01", "Fixed")])
    docs.call("DELETE", "/documents/leave", version="bad")
    docs.load([{**version("2020-01-01", "Lapsed", effective_to="2021-01-01"), "id": "lapsed"}])

    versions = json.loads(docs.run("documents", "history", "docs", "leave", "--json").stdout)
    seen = []
    for one in versions["versions"]:
        which = {name: one[name] for name in ("effective_from", "revision")}
        seen += [
            (one["state"], docs.call("GET", "/versions/text", document="leave", **which)["text"])
        ]
    assert seen == [
        ("future", "Future"),
        ("in_force", "Fixed"),
        ("corrected", "Typo"),
        ("withdrawn", "Bad"),
        ("superseded", "Oldest"),
    ]
    assert docs.sql("select count(*) from entries where kind = 'document.read'") == [(5,)]
    page = docs.call("GET", "/versions", document="leave", offset=2, limit=2)
    assert (page["versions"], page["next"]) == (versions["versions"][2:4], 4)
    assert docs.call("GET", "/versions", document="leave", offset=9)["versions"] == []
    assert docs.run("documents", "show", "docs", "leave").output == "Fixed\n"

    def states(**query):
        return {
            d["id"]: d["current"]["state"]
            for d in docs.call("GET", "/documents", **query)["documents"]
        }

    assert states() == {"lapsed": "expired", "leave": "in_force"}
    docs.run("documents", "withdraw", "docs", "leave")
    assert states() == {"lapsed": "expired"}
    assert states(withdrawn=True, containing="EAV") == {"leave": "withdrawn"}
    assert "lapsed" in docs.run("documents", "list", "docs").output


def test_restricted_documents_leave_no_trace_in_any_role(docs, subtests):
    docs.load([{"id": name, "text": f"Text {name}"} for name in "abcd"])
    docs.load([{"id": name, "text": "Now secret", "groups": ["hr"]} for name in "bd"])
    for role in ("editor", "auditor", "operator"):
        with subtests.test(role=role):
            http = docs.gateway.client(docs.gateway.new_key(role))
            first = http.get(f"{docs.path}/documents?limit=1").json()
            last = http.get(f"{docs.path}/documents?limit=1&after={first['next']}").json()
            assert (first["next"], last["documents"][0]["id"], last["next"]) == ("a", "c", None)
            for route in ("versions", "versions/text"):
                hidden, absent = (http.get(f"{docs.path}/{route}?document={i}") for i in "bz")
                assert (hidden.status_code, hidden.json()) == (404, absent.json())
            assert http.get(f"{docs.path}/documents?on_behalf_of=u&group=hr").status_code == 403
    for grant in ({"groups": ("hr",)}, {"all_documents": True}):
        http = docs.gateway.client(docs.gateway.new_key("auditor", **grant))
        assert len(http.get(f"{docs.path}/documents").json()["documents"]) == 4
    listed = docs.run("documents", "list", "docs", "--user", "u", "--group", "hr", "--json")
    assert len(json.loads(listed.stdout)["documents"]) == 4
    for key in (docs.gateway.new_key("app"), docs.gateway.new_key("editor", collections=("x",))):
        assert docs.gateway.client(key).get(f"{docs.path}/documents").status_code == 403


def test_an_app_fetches_only_chunks_that_it_could_find(docs):
    docs.load([{"id": "pay", "chunks": ["Bands", "Bonus"], "groups": ["hr"]}])
    app = Caller("key", "app", frozenset([Role.APP]), assert_users=True)

    def fetch(chunk_id, *groups, **options):
        catalogue = Catalogue(docs.gateway.services.log, app, "docs", EndUser("u", groups))
        return catalogue.chunk(chunk_id, **options).text

    assert (fetch(2, "hr"), fetch(2, "hr", whole_version=True)) == ("Bonus", "Bands\n\nBonus")
    with pytest.raises(NotFound):
        fetch(2, "staff")
    docs.load([{"id": "pay", "text": "Corrected"}])
    assert fetch(3, "hr") == "Corrected"
    docs.call("DELETE", "/documents/pay")
    for chunk_id in (2, 3, 4, 10**30):
        with pytest.raises(NotFound):
            fetch(chunk_id, "hr")


def test_any_id_works_in_every_route(docs):
    def listed():
        return {document["id"] for document in docs.call("GET", "/documents")["documents"]}

    for by_path in (True, False):
        docs.load([{"id": id_, "text": f"Text {id_}"} for id_ in AWKWARD_IDS])
        left = set(AWKWARD_IDS)
        for id_ in reversed(AWKWARD_IDS):
            if by_path:
                assert docs.call("GET", "/versions", document=id_)["id"] == id_
                assert docs.call("GET", "/versions/text", document=id_)["text"] == f"Text {id_}"
                docs.call("DELETE", f"/documents/{quote(id_, safe='').replace('.', '%2E')}")
            else:
                docs.call("DELETE", "/documents", document=id_)
            left.remove(id_)
            assert listed() == left
    docs.load([{"id": "a", "text": "Kept"}])
    for tail, status in {"a%00": 404, "a?versoin=1": 400, "a?version=": 404, "a/": 404}.items():
        assert docs.http.delete(f"{docs.path}/documents/{tail}").status_code == status, tail
    assert listed() == {"a"}


def test_a_listing_follows_the_end_user_in_the_header_not_the_keys_own_rights(docs):
    docs.load([{"id": "pay", "text": "Bands", "groups": ["hr"]}])
    http = docs.gateway.client(
        docs.gateway.new_key("editor", all_documents=True, assert_users=True)
    )
    assert "pay" in http.get(f"{docs.path}/documents").text
    asserted = {"x-on-behalf-of": '{"user": "u"}'}
    assert http.get(f"{docs.path}/documents", headers=asserted).json()["documents"] == []
