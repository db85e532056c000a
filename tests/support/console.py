"""Visiting the console, with a plain HTTP client or with Chromium."""

import json
import re
import shutil
from contextlib import contextmanager

import httpx

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LAPTOP = {"width": 1366, "height": 768}

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SUBMIT = """([action, fields]) => {
    const form = Object.assign(document.createElement("form"), {method: "post", action});
    fields.csrf = document.querySelector("[name=csrf]").value;
    for (const [name, value] of Object.entries(fields)) {
        form.append(Object.assign(document.createElement("input"), {type: "hidden", name, value}));
    }
    document.body.appendChild(form).submit();
}"""


class Visitor(httpx.Client):
    """Keeps cookies as a browser does, and follows no redirect."""

    def __init__(self, url):
        super().__init__(base_url=url, timeout=600, trust_env=False, verify=False)
        self.load_form()

    def load_form(self):
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/console/sign-in").text)[1]

    def submit(self, path, /, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields})

    def open(self, path, fields=None):
        return self.get(path) if fields is None else self.submit(path, **fields)


@contextmanager
def signed_in(gateway, key):
    visitor = Visitor(gateway.url)
    try:
        assert visitor.submit("/console/sign-in", key=key).status_code == 303
        visitor.load_form()
        yield visitor
    finally:
        visitor.close()


def evaluate(gateway, collection, queries, kind="evaluations", **options):
    """Run an evaluation or a tuning on (query, document id) pairs; return its report's id."""
    labelled = [
        {"id": f"q{number}", "query": query, "relevant": {document: 1}}
        for number, (query, document) in enumerate(queries)
    ]
    reply = gateway.http.post(
        f"/v1/collections/{collection}/{kind}", json={"queries": labelled, **options}
    )
    last = json.loads(reply.text.splitlines()[-1])
    assert "report" in last, last
    return last["report"]["id"]


def every_page(collection, trace_id, report_id, document, old_start):
    """By name, each page's path and, if a form leads to it, that form's fields."""
    home, trace = f"/console/collections/{collection}", f"/console/traces/{trace_id}"
    versions = httpx.URL(f"{home}/documents/versions", params={"id": document})
    return {
        "traces": ("/console/traces", None),
        "search": ("/console/traces", {"collection": collection, "document_id": document}),
        "trace": (trace, None),
        "replay": (f"{trace}/replay", {}),
        "compare": (f"{trace}/compare", {"as_of": old_start}),
        "why-not": (f"{trace}/why-not", {"document_id": document}),
        "log": ("/console/log", None),
        "overview": (f"{home}/overview?period=90d", None),
        "gate": (f"{home}/gate?period=90d", None),
        "policy": (f"{home}/policy", None),
        "policy-edit": (f"{home}/policy/edit", None),
        "policy-review": (f"{home}/policy/threshold", {"threshold": "0.33"}),
        "evaluations": (f"{home}/evaluations", None),
        "evaluation": (f"{home}/evaluations/{report_id}", None),
        "documents": (f"{home}/documents", None),
        "document": (str(versions), None),
        "document-diff": (f"{versions}&old_start={old_start}", None),
        "playground": (f"{home}/playground", None),
        "playground-reply": (f"{home}/playground", {"query": "expense claims", "expand": "never"}),
        "sign-in": ("/console/sign-in", None),
    }


@contextmanager
def running_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def signed_in_tab(browser, gateway, key, **options):
    """A tab that has signed in from the keyboard. `tab.errors` gathers CSP and script errors."""
    with browser.new_context(base_url=gateway.url, viewport=LAPTOP, **options) as context:
        context.set_default_timeout(120_000)
        tab = context.new_page()
        tab.errors = errors = []
        tab.on("pageerror", lambda error: errors.append(str(error)))
        tab.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
        tab.goto("/console")
        tab.get_by_label("API key").fill(key)
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        yield tab


def open_in_tab(tab, path, fields=None):
    """As `Visitor.open`; returns the status."""
    if fields is None:
        return tab.goto(path).status
    with tab.expect_navigation() as navigation:
        tab.evaluate(_SUBMIT, [path, fields])
    return navigation.value.status
