"""Evidence bundles."""

import io
import json
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

from gateway.evidence import bundles
from gateway.evidence.bundle_format import read_bundle, verify_bundle
from gateway.policy.schema import Policy
from gateway.privacy.rules import Scrubbing
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import SigningKey, parse_verifier_keys
from ops.replay import activate
from tests.support.gateways import environment, run_gateway
from tests.support.sample import COMPLIANCE

MARKUP = '<script>alert(1)</script><img src="x">'
FIRST_FORMAT = Path(__file__).parent / "version_1"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def export(client, *trace_ids):
    reply = client.post("/v1/bundles", json={"trace_ids": trace_ids}).raise_for_status()
    return read_bundle(io.BytesIO(reply.content))


def unpassed(verified):
    return [
        {check.name: check.outcome for check in trace.checks if check.outcome != "passed"}
        for trace in verified.traces
    ]


def test_a_bundle_verifies_offline_and_any_change_to_it_shows(desk, generator, tmp_path, subtests):
    keys = desk.gateway.services.log.secrets.trusted
    generator.reply = lambda _: [f"Fees are listed here {MARKUP}"]
    marked = {"id": MARKUP, "title": MARKUP, "version": MARKUP, "text": f"Fees {MARKUP}"}
    desk.gateway.load([marked | {"metadata": {"rate": 1.0, "名": [1e-7]}}])
    traces = [desk.ask(f"fees {MARKUP}", {"user": MARKUP}, "always"), desk.ask(), desk.ask("gone")]
    desk.post("erasures", trace_id=traces[2])
    path, report = tmp_path / "case.zip", tmp_path / "report.html"
    desk.run("bundle", "--collection", "docs", "-o", path)

    nothing = environment(GATEWAY_HOME=str(tmp_path / "none"), GATEWAY_DATABASE_CONNECTIONS="bad")
    arguments = ("audit", "verify-bundle", path, "--key", keys[0], "--report", report)
    assert "Verified: 3 traces" in run_gateway(*arguments, env=nothing).stdout
    assert not (tmp_path / "none").exists()
    page = Page(report.read_text())
    assert page.tags.isdisjoint({"script", "img"})
    assert all(text in page.text for text in (*traces, MARKUP, "within 30 days", "reproduced"))

    with path.open("rb") as file:
        files = read_bundle(file)
    erased = {"served": "skipped", "payload": "erased"}
    assert unpassed(verify_bundle(files, keys)) == [{}, {}, erased]
    assert str(keys[0]).split("+", 2)[2].encode() not in b"".join(files.values())
    impostor = SigningKey(keys[0].name).verifier
    assert "not trusted" in desk.run("verify-bundle", path, "--key", impostor, status=1)

    index = json.loads(files["bundle.json"])
    index["proofs"][traces[0]]["position"] ^= 1
    changes = {
        "report": {"report.html": files["report.html"].replace(b"30 days", b"90 days")},
        "added": {"readme.txt": b"Trust me"},
        "proof": {"bundle.json": json.dumps(index).encode()},
        "other export": {"report.html": export(desk.http, traces[0])["report.html"]},
        **{f"{name} removed": {name: None} for name in files},
        **{f"{name} edited": {name: data.replace(b"1", b"2")} for name, data in files.items()},
    }
    for name, change in changes.items():
        with subtests.test(name), pytest.raises(InvalidProof):
            verify_bundle({name: data for name, data in (files | change).items() if data}, keys)

    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("report.html", files["report.html"])
    assert "two files" in desk.run("verify-bundle", path, "--key", keys[0], status=1)
    assert "not a whole" in desk.run("verify-bundle", report, "--key", keys[0], status=1)


def test_a_bundle_withholds_what_its_exporter_may_not_see_and_says_so(desk, monkeypatch):
    keys = desk.gateway.services.log.secrets.trusted
    activate(desk.gateway, Policy(scrubbing=Scrubbing(deny=("Project Falcon",))))
    trace_id = desk.ask("cash deposits", COMPLIANCE)
    files = export(desk.auditor(), trace_id)
    assert not any(word in b"".join(files.values()) for word in (b"Falcon", b"onitoring", b"8,000"))
    assert unpassed(verify_bundle(files, keys)) == [{"policy": "skipped", "served": "skipped"}]

    full = desk.gateway.client(desk.gateway.new_key("auditor", "admin", all_documents=True))
    assert unpassed(verify_bundle(export(full, trace_id), keys)) == [{}]

    # Even the gateway's own signature on an export doesn't make other passages pass as served.
    encode = bundles._json
    monkeypatch.setattr(bundles, "_json", lambda value: encode(value).replace(b"8,000", b"9,000"))
    assert unpassed(verify_bundle(export(full, trace_id), keys)) == [{"served": "tampered"}]


def test_promise_5_a_bundle_of_the_first_format_still_verifies_and_recomputes():
    """Never regenerate these files: they are what an earlier release gave an auditor."""
    keys = parse_verifier_keys((FIRST_FORMAT / "trusted.pub").read_text())
    with (FIRST_FORMAT / "bundle.zip").open("rb") as file:
        verified = verify_bundle(read_bundle(file), keys)
    assert unpassed(verified) == [{}, {}]
    assert {"gate", "mean", "order"} <= {check.name for check in verified.traces[0].checks}
