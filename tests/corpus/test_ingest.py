import json
import shutil

import pytest

from gateway.corpus.sync import run
from tests.corpus.conftest import SERVED


def write(path, text, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    front = "".join(f"{name}: {value}\n" for name, value in fields.items())
    path.write_text(f"---\n{front}---\n{text}" if fields else text)


def lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def sources(report):
    return {problem["source"] for problem in report["problems"]}


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that have been parsed."""
    names, read = [], run.read
    monkeypatch.setattr(run, "read", lambda file: names.append(file.source) or read(file))
    return names


def test_a_first_load_creates_the_collection_and_a_dry_run_does_not(docs, folder):
    (folder / "frais.txt").write_bytes("Les dépenses sont remboursées.".encode("cp1252"))
    flags = ["--encoding", "cp1252", "--effective-from", "03/04/2020", "--language", "french"]
    flags += ["--groups", "hr", "--metadata", "floor=3"]
    assert "03/04/2020" in docs.run("ingest", "fr", folder, *flags, status=1).output
    flags += ["--date-format", "DD/MM/YYYY"]
    assert "would change: frais.txt" in docs.run("ingest", "fr", folder, *flags, "--dry-run").output
    assert docs.http.get("/v1/collections/fr").status_code == 404

    assert "1 added or changed" in docs.run("ingest", "fr", folder, *flags).output
    (result,) = docs.search("dépense", ["hr"], collection="fr")["results"]
    assert (result["effective_from"], result["metadata"]) == ("2020-04-03", {"floor": 3})
    assert docs.search("dépense", collection="fr")["results"] == []
    assert "no value" in docs.run("ingest", "fr", folder, "--groups", "", status=1).output


def test_unchanged_files_are_not_parsed_unless_their_documents_changed(docs, folder, parsed):
    names = ["edited.md", "kept.md", "overwritten.md", "purged.md", "shut.md", "sub/withdrawn.md"]
    for name in names:
        write(folder / name, f"Policy {name}", public="true")
    assert docs.ingest(folder)["changed"] == 6
    parsed.clear()
    assert (docs.ingest(folder)["skipped"], parsed) == (6, [])

    write(folder / "edited.md", "A new text")
    docs.load([{"id": "overwritten.md", "text": "By REST"}])
    shut = {"id": "shut.md", "text": "Policy shut.md", "title": "shut", "source": "shut.md"}
    docs.load([shut | {"groups": ["hr"]}])
    docs.call("DELETE", "/documents/sub/withdrawn.md")
    docs.call("POST", "/purges", {"document": "purged.md", "reason": "a test"})
    before = docs.call("GET", "")["revision"]
    assert len(docs.ingest(folder, "--dry-run")["would_change"]) == 5
    assert docs.call("GET", "")["revision"] == before

    parsed.clear()
    assert docs.ingest(folder)["changed"] == 5
    assert parsed == [name for name in names if name != "kept.md"]
    assert docs.texts() == {name: f"Policy {name}" for name in names} | {"edited.md": "A new text"}
    assert docs.ingest(folder)["skipped"] == 6
    assert docs.ingest(folder, "--metadata", "site=leeds")["changed"] == 6


def test_only_changed_chunks_are_embedded_again(docs, folder):
    sections = [f"## Part {n}\n\n" + f"Rule {n} applies to staff. " * 20 + "End." for n in range(4)]
    write(folder / "long.md", "\n\n".join(sections))
    docs.ingest(folder)
    write(folder / "long.md", "\n\n".join([*sections, "## Last\n\nA new rule."]))
    docs.embedder.requests.clear()
    docs.ingest(folder)
    embedded = [text for request in docs.embedder.requests for text in request["input"]]
    assert [text[-11:] for text in embedded] == ["A new rule."]


def test_bad_documents_are_named_on_every_run_and_the_rest_load(docs, folder):
    write(folder / "good.md", "Sound")
    write(folder / "lapsed.md", "Over", effective_to="2001-01-01")
    write(folder / "rejected.md", "Poison")
    write(folder / "rival-1.md", "One", id="rival")
    write(folder / "rival-2.md", "Two", id="rival")
    write(folder / "picture.png", "x")
    (folder / "broken.pdf").write_bytes(b"%PDF-1.7 and no more")
    lines(folder / "faq.jsonl", {"id": "faq", "text": "Cards are free."}, {"id": "no-text"})
    docs.embedder.fault = lambda body: 400 if "Poison" in str(body) else None
    for _ in range(2):
        report = docs.ingest(folder, status=1)
        bad = {"lapsed.md", "rejected.md", "rival-1.md", "rival-2.md", "broken.pdf", "faq.jsonl"}
        assert sources(report) == bad
        assert [problem["source"] for problem in report["unsupported"]] == ["picture.png"]
        assert docs.texts().keys() == {"good.md", "faq"}


def test_an_interrupted_run_is_finished_by_the_next(docs, folder, monkeypatch):
    monkeypatch.setattr(run, "BATCH_DOCUMENTS", 2)
    write(folder / "a.md", "First")
    lines(folder / "b.jsonl", *({"id": f"b{n}", "text": f"Record {n}"} for n in range(5)))
    docs.embedder.fault = lambda body: 503 if "Record 3" in str(body) else None
    assert "embedding server" in docs.run("ingest", "docs", folder, status=1).output
    assert docs.texts().keys() == {"a.md", "b0", "b1", "b2"}
    docs.embedder.fault = None
    report = docs.ingest(folder)
    assert (report["skipped"], report["unchanged"], report["changed"]) == (1, 3, 2)
    assert docs.ingest(folder)["skipped"] == 2


def test_access_follows_the_latest_version_in_any_order_and_is_never_open(
    docs, folder, monkeypatch
):
    monkeypatch.setattr(run, "BATCH_DOCUMENTS", 1)
    stated = [{"public": "true"}, {"groups": "hr"}, {"groups": "legal"}, {}]
    for id_, order in {"up": "abcd", "down": "dcba", "mixed": "cadb"}.items():
        for year, (letter, access) in enumerate(zip(order, stated, strict=True), start=2020):
            fields = {"id": id_, "effective_from": f"{year}-01-01", **access}
            write(folder / f"{letter}-{id_}.md", f"Rule of {year}", **fields)
    docs.ingest(folder)
    # An old version changes, while the one that decides is skipped as unchanged.
    write(folder / "a-up.md", "Corrected", id="up", effective_from="2020-01-01", public="true")
    assert docs.ingest(folder)["changed"] == 1
    assert docs.ingest(folder)["skipped"] == 12

    (folder / "c-up.md").write_bytes(b"\xff\xfe")
    write(folder / "a-up.md", "Again", id="up", effective_from="2020-01-01", public="true")
    assert sources(docs.ingest(folder, status=1)) == {"a-up.md", "c-up.md"}
    assert docs.sql("select distinct groups from spans") == [(["legal"],)]


def test_neither_a_flag_nor_an_unreadable_file_opens_a_restricted_document(docs, folder):
    write(folder / "flag/1.md", "Old", id="flag", effective_from="2020-01-01", groups="hr")
    write(folder / "flag/2.md", "New", id="flag", effective_from="2021-01-01")
    docs.ingest(folder / "flag", "--public")
    write(folder / "listed/1.md", "Old")
    write(folder / "listed/2.pdf", "Not a PDF")
    manifest = "file,id,effective_from,groups\n1.md,pay,2020-01-01,\n2.pdf,pay,2021-01-01,hr\n"
    write(folder / "listed/manifest.csv", manifest)
    assert sources(docs.ingest(folder / "listed", status=1)) == {"2.pdf"}
    assert (docs.texts(), docs.texts(["hr"])) == ({}, {"flag": "New", "pay": "Old"})


def test_an_old_public_file_does_not_open_a_later_restricted_version(docs, folder):
    write(folder / "pay.md", "Old bands", public="true", effective_from="2020-01-01")
    docs.ingest(folder)
    later = {"id": "pay.md", "text": "New bands", "effective_from": "2024-01-01"}
    docs.load([later | {"groups": ["hr"]}])
    assert "later version is restricted" in docs.run("ingest", "docs", folder, status=1).output
    assert (docs.texts(), docs.texts(["hr"])) == ({}, {"pay.md": "New bands"})


def test_only_what_has_gone_from_this_folder_is_withdrawn(docs, folder, tmp_path):
    for name in ("gone", "broken", "linked", "stays", "shared", "taken-over", "share/inside"):
        write(folder / f"{name}.md", name)
    write(folder / "secret.md", "Pay", groups="hr")
    write(folder / "before.md", "Moved", id="renamed")
    write(folder / "v1.md", "Old", id="dated", effective_from="2020-01-01")
    write(folder / "v2.md", "New", id="dated", effective_from="2021-01-01")
    lines(folder / "faq.jsonl", {"id": "q1", "text": "One"}, {"id": "q2", "text": "Two"})
    write(tmp_path / "other/shared.md", "shared")
    write(tmp_path / "other/elsewhere.md", "elsewhere")
    docs.ingest(folder)
    docs.ingest(tmp_path / "other")
    docs.load([{"id": "rest", "text": "By REST"}, {"id": "taken-over.md", "text": "By REST"}])
    before = docs.texts(["hr"]).keys()

    for name in ("gone", "linked", "shared", "taken-over", "share/inside", "secret", "v1"):
        (folder / f"{name}.md").unlink()
    (folder / "linked.md").symlink_to(folder / "stays.md")
    (folder / "broken.md").write_bytes(b"\xff\xfe")
    (folder / "before.md").rename(folder / "after.md")
    lines(folder / "faq.jsonl", {"id": "q1", "text": "One"})
    foreseen = docs.ingest(folder, "--withdraw-missing", "--dry-run", status=1)
    assert docs.ingest(folder, status=1)["withdrawn"] == []
    assert docs.texts(["hr"]).keys() == before

    report = docs.ingest(folder, "--withdraw-missing", status=1)
    assert report["withdrawn"] == foreseen["withdrawn"] == ["gone.md", "q2", None]
    assert report["kept"] == ["dated", "renamed", "shared.md", "taken-over.md"]
    assert sources(report) == {"broken.md", "share"}
    assert before - docs.texts(["hr"]).keys() == {"gone.md", "q2", "secret.md"}

    (folder / "share").rmdir()
    assert docs.ingest(folder, "--withdraw-missing", status=1)["withdrawn"] == ["share/inside.md"]


def test_nothing_is_withdrawn_in_doubt(docs, folder):
    for n in range(12):
        write(folder / f"{n}.md", f"Rule {n}", id=f"rule-{n}")
    docs.ingest(folder)

    def cause(*arguments):
        report = docs.ingest(*arguments, "--withdraw-missing", status=1)
        assert report["withdrawn"] == []
        return report["problems"][-1]["cause"]

    assert docs.ingest(folder / "1.md", "--withdraw-missing")["withdrawn"] == []
    (folder / "0.md").rename(folder / "renamed.md").write_bytes(b"\xff\xfe")
    assert "may be here" in cause(folder)
    shutil.rmtree(folder)
    docs.run("ingest", "docs", folder, "--withdraw-missing", status=2)
    folder.mkdir()
    assert "unmounted" in cause(folder, "--allow-mass-withdrawal")
    write(folder / "README.txt", "The share is mounted here.")
    assert "more than half" in cause(folder)
    assert len(docs.texts()) == 13
    docs.ingest(folder, "--withdraw-missing", "--allow-mass-withdrawal")
    assert docs.texts().keys() == {"README.txt"}


def test_a_named_folder_can_move(docs, folder):
    write(folder / "a.md", "One")
    write(folder / "b.md", "Two")
    docs.ingest(folder, "--origin", "policies")
    moved = folder.rename(folder.with_name("moved"))
    (moved / "b.md").unlink()
    report = docs.ingest(moved, "--origin", "policies", "--withdraw-missing")
    assert (report["skipped"], report["withdrawn"]) == (1, ["b.md"])


def test_uploads(docs, subtests):
    def upload(content, query):
        return docs.http.post(f"{docs.path}/files?{query}", content=content)

    query = "file=hr/pay.txt&groups=hr&groups=legal&version=2&site=7&encoding=cp1252"
    assert upload("Payé".encode("cp1252"), query).json()["documents"] == ["hr/pay.txt"]
    (result,) = docs.search(groups=["legal"])["results"]
    assert (result["text"], result["version"], result["metadata"]) == ("Payé", "2", {"site": 7})

    records = '{"id": "a", "text": "One"}\n{"id": "b", "text": "x", "effective_to": "2001-01-01"}'
    reply = upload(records, "file=faq.jsonl").json()
    assert (reply["documents"], reply["problems"][0]["place"]) == (["a"], "document b")

    for content, query, status, word in [
        (b"Text", "file=a.md&group=hr", 400, "groups"),
        (b"Text", "file=a.md&groups=", 400, "no value"),
        (b"Text", "file=a.md&id=a&id=b", 400, "more than once"),
        (b"Text", "file=a.md&encoding=klingon", 400, "encoding"),
        (b"Text", "file=a%00.md", 400, "NUL"),
        (b"Text", "file=a.exe", 400, "format"),
        (b"", "file=a.md", 400, "empty"),
        (b"%PDF-1.7", "file=a.pdf", 400, "a.pdf"),
        (b"x" * (32 * 2**20 + 1), "file=a.md", 413, "larger"),
    ]:
        with subtests.test(query=query):
            reply = upload(content, query)
            assert (reply.status_code, word in reply.json()["detail"]) == (status, True), reply.text
    form = docs.http.post(f"{docs.path}/files?file=a.md", files={"file": b"Text"})
    assert "--data-binary" in form.json()["detail"]
    assert docs.texts().keys() == {"a"}


def test_a_bulk_load_reads_few_rows_and_leaves_fresh_statistics(docs, folder):
    others = [{"id": f"d{n}", "text": f"Other {n}"} for n in range(500)]
    docs.load(others, "other", embedder=SERVED)
    lines(folder / "many.jsonl", *({"id": f"d{n}", "text": f"Rule {n}"} for n in range(1500)))
    docs.ingest(folder)
    tables = ["documents", "versions", "spans", "chunks", "sync_links", "vectors_1"]
    estimates = docs.sql("select reltuples from pg_class where relname = any(%s)", [tables])
    assert [estimate >= 1000 for (estimate,) in estimates] == [True] * len(tables)

    docs.ingest(folder)
    # A connection reports what it has read at the latest when it ends.
    docs.sql(
        """select pg_terminate_backend(pid, 10000) from pg_stat_activity
        where datname = current_database() and usename <> current_user"""
    )
    read = docs.sql(
        """select relname, seq_tup_read + idx_tup_fetch from pg_stat_user_tables
        where relname = any(%s)""",
        [tables],
    )
    assert [(table, rows) for table, rows in read if not 1500 <= rows < 30_000] == []
