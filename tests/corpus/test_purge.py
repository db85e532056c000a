import json

import psycopg
import pytest

from gateway.audit.facts import digest_rows, read_row_digests
from gateway.corpus import facts
from gateway.corpus.postings import pack
from gateway.corpus.purge import rebuild_indexes
from gateway.proofs.entries import parse_header
from tests.corpus.conftest import SERVED

NAME = "zorblat.md"


def purge(docs, id_):
    done = docs.run("documents", "purge", "docs", id_, "--reason", "In error", "--yes", "--json")
    return json.loads(done.stdout)


def tables_holding(docs, word):
    tables = docs.sql("select tablename from pg_tables where schemaname = 'public'")
    patterns = [f"%{word}%", f"%{word.encode().hex()}%"]
    return {
        table
        for (table,) in [*tables, ("pg_stats",)]
        if docs.sql(f"select 1 from {table} t where t::text ilike any(%s) limit 1", [patterns])
    }


def index_bytes(docs):
    docs.sql("checkpoint")
    query = "select pg_read_binary_file(pg_relation_filepath('vectors_1_hnsw'))"
    return docs.sql(query)[0][0]


def assert_the_log_vouches_for_every_row(docs):
    with psycopg.connect(docs.gateway.superuser_url) as connection:
        for (encoded,) in connection.execute("select header from entries").fetchall():
            header = parse_header(encoded)
            for fact in facts.FACTS:
                purged = connection.execute(
                    "select digest from purged_rows where (fact, row_entry_id) = (%s, %s)",
                    [fact.name, header.id],
                ).fetchall()
                rows = read_row_digests(connection, fact, header.id) + [d for (d,) in purged]
                assert header.facts.get(fact.name) == (digest_rows(rows) if rows else None)


def test_a_purge_leaves_nothing_of_the_document_and_the_log_whole(docs, folder):
    early = docs.load([{"id": "other", "text": "Salary policy for staff"}]) and docs.search()
    for text in ("Zorblat salary draft", "Zorblat salary"):
        (folder / NAME).write_text(f"---\nversion: zorblat\nowner: Zorblat\n---\n# Zorblat\n{text}")
        docs.ingest(folder)
    docs.run("collections", "reembed", "docs", "--kind", "openai", "--embedder", "second")
    docs.sql("analyze")
    late = docs.search()
    ((vector,),) = docs.sql("select halfvec_send(vector) from vectors_1 where chunk_id = 3")
    as_stored = b"".join(vector[i : i + 2][::-1] for i in range(4, len(vector), 2))
    assert as_stored in index_bytes(docs)
    assert {"documents", "versions", "chunks", "postings"} <= tables_holding(docs, "zorblat")

    # A reader that began before the purge would get the vector into a new index.
    with docs.gateway.services.database.snapshot() as reader:
        reader.execute("select 1")
        assert purge(docs, NAME)["index_rebuilt"] is False
    while not rebuild_indexes(docs.gateway.services.database):
        pass

    assert tables_holding(docs, "zorblat") == set()
    assert as_stored not in index_bytes(docs)
    assert docs.sql("select distinct chunk_id from vectors") == [(1,)]
    assert docs.sql("select count(*) from sync_links") == [(0,)]
    assert docs.sql("select chunk_id from purged_chunks order by 1") == [(2,), (3,)]
    postings = {row[:2]: row[2] for row in docs.sql("select term, block, records from postings")}
    assert postings == pack((i, t.split()) for i, t in docs.sql("select id, terms from chunks"))
    assert_the_log_vouches_for_every_row(docs)
    assert docs.texts().keys() == {"other"}
    verdicts = [
        docs.gateway.call("POST", f"/v1/traces/{reply['trace_id']}/replay", {})["verdict"]
        for reply in (early, late)
    ]
    assert verdicts == ["reproduced", "erased"]


def test_a_restriction_outlives_a_purge_until_it_is_lifted(docs):
    document = {"id": "pay", "text": "Bands"}
    docs.load([document | {"groups": ["hr"]}])
    purge(docs, "pay")
    docs.load([document])
    assert (docs.texts(), docs.texts(["hr"])) == ({}, {"pay": "Bands"})
    docs.load([document | {"public": True}])
    purge(docs, "pay")
    docs.load([document], embedder=SERVED)
    assert docs.texts() == {"pay": "Bands"}
    assert_the_log_vouches_for_every_row(docs)


def test_a_legal_hold_on_a_trace_keeps_what_it_returned(docs):
    docs.load([{"id": "served", "text": "One"}, {"id": "unseen", "text": "Two", "groups": ["hr"]}])
    terms = {"trace_id": docs.search()["trace_id"], "reason": "A dispute"}
    hold = docs.gateway.call("POST", "/v1/holds", terms)
    refusal = docs.http.post(f"{docs.path}/purges", json={"document": "served", "reason": "No"})
    assert (refusal.status_code, docs.texts()) == (409, {"served": "One"})
    purge(docs, "unseen")
    docs.gateway.call("DELETE", f"/v1/holds/{hold['id']}")
    purge(docs, "served")
    assert docs.texts(["hr"]) == {}


def test_only_an_admin_purges_and_only_with_an_entry(docs):
    docs.load([{"id": "a", "text": "One"}, {"id": "b", "text": "Two"}])
    editor = docs.gateway.client(docs.gateway.new_key("editor"))
    body = {"document": "b", "reason": "In error"}
    assert editor.post(f"{docs.path}/purges", json=body).status_code == 403
    assert docs.http.post(f"{docs.path}/purges", json=body | {"document": "z"}).status_code == 404
    earlier_entry = purge(docs, "a")["entry_id"]
    url = docs.gateway.settings.database_url.get_secret_value()
    with psycopg.connect(url) as serving, pytest.raises(psycopg.errors.InsufficientPrivilege):
        serving.execute("select purge_document(%s, id) from documents", [earlier_entry])
    assert docs.texts() == {"b": "Two"}


def test_a_legal_hold_also_keeps_what_its_trace_weighed_and_did_not_return(docs):
    docs.load([{"id": "one", "text": "One"}, {"id": "two", "text": "Two"}])
    reply = docs.call("POST", "/retrieve", {"query": "One", "k": 1, "expand": "never"})
    docs.gateway.call("POST", "/v1/holds", {"trace_id": reply["trace_id"], "reason": "A dispute"})
    [unreturned] = {"one", "two"} - {reply["results"][0]["document_id"]}
    refusal = docs.http.post(f"{docs.path}/purges", json={"document": unreturned, "reason": "No"})
    assert refusal.status_code == 409
