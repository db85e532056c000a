"""The console in real Chromium."""

import csv
import json
import re

import pytest
from axe_playwright_python.base import AXE_SCRIPT

from gateway.evidence.bundle_format import read_bundle, verify_bundle
from gateway.proofs.keys import parse_verifier_keys
from tests.support import console

pytestmark = pytest.mark.skipif(console.CHROMIUM is None, reason="chromium is not on PATH")

_SERIOUS = """async options => (await axe.run(options)).violations
    .filter(violation => ["serious", "critical"].includes(violation.impact))
    .map(violation => [violation.id, violation.nodes.map(node => node.html)])"""
_COLOUR_RULES = {"runOnly": ["color-contrast", "link-in-text-block"]}


@pytest.fixture(scope="module")
def browser():
    with console.running_chromium() as browser:
        yield browser


def follow(tab, role, name):
    with tab.expect_navigation():
        tab.get_by_role(role, name=re.compile(rf"\b{name}\b")).first.click()


def download(tab, role, name):
    with tab.expect_download() as started:
        tab.get_by_role(role, name=name).click()
    return started.value.path()


def test_an_auditor_goes_from_sign_in_to_a_verified_bundle(site, browser):
    texts, urls = site.texts, []
    with console.signed_in_tab(browser, site.gateway, site.gateway.new_key("auditor")) as tab:
        tab.on("request", lambda request: urls.append(request.url))
        tab.get_by_label("End user").fill(texts["user"])
        tab.get_by_text("By app, document or question").click()
        tab.get_by_label("Question, exactly as asked").fill(texts["query"])
        follow(tab, "button", "Search")
        assert tab.locator("tbody tr").count() == 1
        with download(tab, "button", "CSV").open(encoding="utf-8-sig", newline="") as file:
            (row,) = csv.DictReader(file)
        assert (row["query"], row["user"]) == (f"'{texts['query']}", f"'{texts['user']}")
        assert row["results"].startswith("'=")

        follow(tab, "link", "money back after a journey")
        assert tab.locator(".query").inner_text() == texts["query"]
        written = tab.locator(".hypotheticals figure").first
        assert written.locator("p").inner_text() == texts["hypothetical"]
        assert "Model-written" in written.locator("figcaption").text_content()
        titles = [result["title"] for result in site.reply["results"]]
        assert texts["title"] in titles
        assert tab.locator(".passages summary strong").all_inner_texts() == titles
        final = tab.locator(".moves ul:last-of-type li:not(.out) .name > :first-child")
        assert final.all_inner_texts() == titles

        follow(tab, "button", "Replay")
        assert tab.get_by_role("status").inner_text().startswith("Reproduced")
        bundle = download(tab, "button", "Download bundle")
        follow(tab, "link", "Log health")
        keys = parse_verifier_keys(download(tab, "link", "Download public keys").read_text())
        with bundle.open("rb") as file:
            (checked,) = verify_bundle(read_bundle(file), keys).traces
        assert (str(checked.trace_id), checked.finding) == (site.trace_id, None)

        follow(tab, "button", "Sign out")
        tab.goto(f"/console/traces/{site.trace_id}")
        assert tab.locator("h1").inner_text() == "Sign in"
        assert tab.errors == []
    assert not [url for url in urls if "journey" in url or "user-7" in url]


def test_an_operator_goes_from_the_slider_to_an_applied_and_rolled_back_policy(site, browser):
    gateway = site.gateway

    def active():
        return gateway.call("GET", "/v1/collections/docs/policy")

    before = active()
    thresholds = gateway.call("GET", "/v1/collections/docs/statistics")["thresholds"]
    with console.signed_in_tab(browser, gateway, gateway.new_key("operator")) as tab:
        follow(tab, "link", "Gate")
        tab.get_by_role("slider").press("Home")
        at_first = tab.get_by_label("Share expanded").inner_text()
        tab.get_by_role("slider").press("End")
        tab.get_by_role("slider").press("ArrowLeft")
        shown = tab.locator("output").all_inner_texts()
        chosen = thresholds[99]
        expected = [f"{chosen['share_expanded']:.1%}", f"{chosen['tokens_per_query']:.1f}"]
        assert shown[:3] == ["0.99", *expected]
        assert shown[1] != at_first
        assert 0 < float(shown[3]) <= 100

        follow(tab, "button", "Review this threshold")
        assert "0.99" in tab.get_by_role("row", name="gate.open_below").inner_text()
        assert active() == before
        tab.get_by_label("Reason").fill(site.texts["title"])
        follow(tab, "button", "Apply")
        assert "open_below: 0.99" in active()["yaml"]
        assert site.texts["title"] in tab.locator(".timeline").inner_text()

        tab.get_by_label("Reason").fill("Too costly")
        follow(tab, "button", "Roll back")
        assert (active()["digest"], active()["version"]) == (
            before["digest"],
            before["version"] + 2,
        )
        assert "a roll back to version" in tab.locator(".timeline h3").first.inner_text()
        assert tab.errors == []


def test_every_page_keeps_text_as_text_fits_a_laptop_and_passes_axe(site, browser, subtests):
    pages = site.pages | {"error": ("/console/collections/none/policy", None)}
    with console.signed_in_tab(browser, site.gateway, site.gateway.key) as tab:
        tab.context.add_init_script(AXE_SCRIPT)
        for name in sorted(pages, key=lambda name: name == "sign-in"):
            with subtests.test(name):
                tab.emulate_media(color_scheme="light")
                assert console.open_in_tab(tab, *pages[name]) == (404 if name == "error" else 200)
                assert tab.locator("#planted").count() == 0
                assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
                tab.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
                found = tab.evaluate(_SERIOUS, {"resultTypes": ["violations"], "preload": False})
                tab.emulate_media(color_scheme="dark")
                found += tab.evaluate(_SERIOUS, _COLOUR_RULES | {"preload": False})
                assert not found, json.dumps(found, indent=1)
        assert tab.errors == []

        tab.evaluate("document.querySelector('main').append(document.createElement('input'))")
        assert [rule for rule, _ in tab.evaluate(_SERIOUS, {"runOnly": ["label"]})] == ["label"]
