"""What pages say: in the ordinary case, after bad input, and when a trace is damaged."""

import html
import re

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.console import documents, traces
from gateway.console.differences import compare_texts
from ops import console as benchmark
from tests.support.console import evaluate, signed_in

HOME = "/console/collections/docs"


@pytest.fixture
def visitor(site):
    with signed_in(site.gateway, site.gateway.key) as visitor:
        yield visitor


def texts(reply, path):
    found = lxml.html.fromstring(reply.text).xpath(path)
    return [" ".join((e if isinstance(e, str) else e.text_content()).split()) for e in found]


def press(visitor, reply, label, **fields):
    """Submit the form of the button with this label, as a browser would."""
    (button,) = lxml.html.fromstring(reply.text).xpath(f"//button[starts-with(., '{label}')]")
    form = next(button.iterancestors("form"))
    own = {button.get("name"): button.get("value")} if button.get("name") else {}
    return visitor.post(form.action or reply.url, data=dict(form.form_values()) | own | fields)


def test_the_moves_are_those_between_an_unexpanded_and_an_expanded_reply(site, visitor):
    replies = [
        site.gateway.retrieve("costs for staff", k=3, expand=expand)
        for expand in ("never", "always")
    ]
    before, after = ([result["title"] for result in reply["results"]] for reply in replies)
    assert before != after
    page = visitor.get(f"/console/traces/{replies[1]['trace_id']}")
    left, right = (texts(page, f"//div[@class='moves']/ul[{n}]//bdi[1]") for n in (1, 2))
    assert (left[:3], right[:3]) == (before, after)
    ends = [re.findall(r"\d+", path) for path in texts(page, "//div[@class='moves']//path/@d")]
    assert [right[int(numbers[-1]) // 10] for numbers in ends] == left


def test_reads_and_playground_queries_are_logged_like_rest_calls(site, visitor):
    def count(kind):
        return site.gateway.sql("select count(*) from entries where kind = %s", [kind])[0][0]

    for name, kind in [("trace", "trace.read"), ("document", "document.read")]:
        before = count(kind)
        visitor.open(*site.pages[name])
        assert count(kind) == before + 1

    asked = {"query": "cash deposits on card 4111 1111 1111 1111", "expand": "always"}
    page = visitor.submit(f"{HOME}/playground", **asked, user="u-2", groups="a, b\r\ncompliance")
    assert texts(page, "//mark") == ["<CREDIT_CARD>"]
    assert "structuring alert" in page.text
    assert "overdrafts incur" not in page.text
    (link,) = texts(page, "//a[.='Open the trace']/@href")
    trace = site.gateway.call("GET", link.replace("/console", "/v1"))
    assert (trace["app"]["interface"], trace["groups"]) == ("console", ["a, b", "compliance"])


def test_why_not_compare_and_diff_name_what_changed(site, visitor):
    assert texts(visitor.open(*site.pages["why-not"]), "//td/span") == ["Superseded", "Returned"]
    compared = visitor.open(*site.pages["compare"])
    assert {"Now: not yet in force", "Then: superseded"} <= set(texts(compared, "//td"))
    diff = visitor.open(*site.pages["document-diff"])
    assert (texts(diff, "//del"), texts(diff, "//ins")) == (["9"], ["5"])


def test_paging_keeps_the_search_and_misses_nothing(site, visitor, monkeypatch):
    def walk(reply, label, path):
        found = texts(reply, path)
        more = f">{label}</button>" in reply.text
        return found + walk(press(visitor, reply, label), label, path) if more else found

    for module, label, url, fields in [
        (traces, "Older traces", "/console/traces", {"route": "first_pass"}),
        (documents, "Next page", f"{HOME}/documents", {"containing": "e"}),
    ]:
        whole = texts(visitor.submit(url, **fields), "//td/a/@href")
        assert len(whole) > 2
        monkeypatch.setattr(module, "PAGE", 2)
        assert walk(visitor.submit(url, **fields), label, "//td/a/@href") == whole


def test_bad_input_is_explained_and_what_was_typed_is_kept(site, visitor, subtests):
    trace = f"/console/traces/{site.trace_id}"
    for path, fields, status, cause in [
        (f"{HOME}/playground", {"query": "my question", "k": "0"}, 400, "k: Expected"),
        (f"{HOME}/playground", {"query": "my question", "filter": "{oops"}, 400, "not valid JSON"),
        (f"{HOME}/playground", {"query": "mine", "filter": "[" * 9999}, 400, "nested too deeply"),
        (f"{HOME}/playground", {"query": "my question", "groups": "staff"}, 400, "the end user"),
        (f"{HOME}/policy/review", {"policy": "gate:\n  opne_below: 1"}, 400, "open_below"),
        (
            f"{HOME}/policy/apply",
            {"policy": "name: b", "reason": "r", "replaces": 9},
            409,
            "active",
        ),
        ("/console/traces", {"user": "someone", "since": "2026-02-30"}, 400, "not a real date"),
        ("/console/traces", {"document_id": "leave"}, 400, "needs collection"),
        ("/console/traces/open", {"trace_id": "not-an-id"}, 400, "Invalid UUID"),
        (f"{trace}/why-not", {"document_id": "no-such-id"}, 404, "no document"),
        ("/console/log/verify", {"checkpoint": "x" * 100_001}, 400, "100000"),
    ]:
        with subtests.test(f"{path}: {cause}"):
            reply = visitor.submit(path, **fields)
            assert reply.status_code == status
            assert cause in texts(reply, "//*[@role='alert']")[0]
            assert next(iter(fields.values())) in html.unescape(reply.text)
    for path in (f"{HOME}/documents/versions?id=%00", f"{HOME}/policy?before={2**40}", trace[:-9]):
        reply = visitor.get(path)
        assert reply.is_client_error
        assert texts(reply, "//*[@role='alert']")


def test_an_operator_sees_why_a_scrubbing_change_is_not_theirs_to_apply(site):
    with signed_in(site.gateway, site.gateway.new_key("operator")) as visitor:
        page = visitor.submit(f"{HOME}/policy/review", policy="scrubbing:\n  deny: [kestrel]")
    assert "scrubbing.deny needs the role admin" in texts(page, "//*[@role='status']")[0]
    assert not texts(page, "//button[starts-with(., 'Apply')]")


def test_a_tuning_report_leads_to_a_review_of_its_policy(site, visitor):
    queries = [(f"days off {number}", "leave") for number in range(20)]
    report = f"{HOME}/evaluations/{evaluate(site.gateway, 'docs', queries, 'tunings')}"
    assert "<svg" in visitor.get(f"{report}/download").text
    assert "Apply as version" in press(visitor, visitor.get(report), "Review this policy").text


def test_the_benchmark_visits_every_page(gateway):
    pages = benchmark.grow(gateway, 300)
    assert gateway.services.tree.status().size >= 300
    assert all(len(times) == 1 for times in benchmark.time_pages(gateway, pages, 1).values())


def test_a_fallback_an_erasure_and_tampering_each_say_so(gateway, generator):
    with signed_in(gateway, gateway.key) as visitor:
        assert "No traces yet" in visitor.get("/console", follow_redirects=True).text
        gateway.load([{"id": "leave", "text": "Employees accrue paid leave."}])
        assert "No retrievals in this period" in visitor.get(f"{HOME}/gate").text
        generator.fault = 500
        fallback, erased, tampered = (
            gateway.retrieve("holiday allowance", expand="always")["trace_id"] for _ in range(3)
        )
        assert "gave nothing usable" in visitor.get(f"/console/traces/{fallback}").text
        kept = visitor.get("/console/log/checkpoint").text.replace("\n", "\r\n")
        assert "No findings" in visitor.submit("/console/log/verify", checkpoint=kept).text

        gateway.call("POST", "/v1/erasures", {"trace_id": erased})
        gateway.sql("alter table payloads disable trigger user")
        gateway.sql("update payloads set body = body || ' ' where entry_id = %s", [tampered])
        for trace_id, notice, verdict in [
            (erased, "This trace was erased", "Erased."),
            (tampered, "This trace fails its checks", "Tampered."),
        ]:
            page = visitor.get(f"/console/traces/{trace_id}").text
            assert (notice in page, "holiday" in page) == (True, False)
            assert verdict in visitor.submit(f"/console/traces/{trace_id}/replay").text
        listed = texts(visitor.get("/console/traces"), "//td[@class='lead']/span")
        assert listed == ["Tampered", "Erased"]
        assert tampered in visitor.submit("/console/log/verify").text


@given(st.text("ab 1.\n<中", max_size=40), st.text("ab 1.\n<中", max_size=40))
def test_a_diff_holds_both_texts_whole(old, new):
    runs = list(compare_texts(old, new))
    assert "".join(text for mark, text in runs if mark != "added") == old
    assert "".join(text for mark, text in runs if mark != "removed") == new


def test_a_diff_of_huge_unlike_texts_is_coarse_rather_than_costly():
    old, new = "a b " * 200_000, "b a " * 200_000
    assert list(compare_texts(old, new)) == [("removed", old), ("added", new)]
