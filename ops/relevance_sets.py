"""The labelled collections of `ops.relevance`, each loaded once into a gateway under OPS_CACHE."""

import hashlib
import json
import shutil
from bisect import bisect_right
from contextlib import contextmanager
from pathlib import Path

import msgspec
from psycopg.conninfo import conninfo_to_dict

import gateway as package
from gateway.audit.log import GATEWAY, new_entry_id
from gateway.corpus.chunking import chunk_document
from gateway.corpus.documents import Document
from gateway.corpus.files import ReadOptions, discover, read
from gateway.inference.embedders import EmbedderSpec
from gateway.policy import store
from gateway.policy.files import shipped_policy
from gateway.tuning.labels import read_labels, with_passages
from gateway.tuning.reports import Event
from ops.vector_cache import CACHE
from tests.support.gateways import DATA, running_cluster, running_gateway
from tests.support.model_server import ModelServer

PACKAGE = Path(package.__file__).parent
BATCH = 250
MULTILINGUAL = {
    "kind": "sentence-transformers",
    "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
SETTINGS = {"stard-zh": {"language": "chinese", "embedder": MULTILINGUAL}}
# ObliQA has recorded passages for only its first test queries.
FIRST = {"obliqa": 330}


class Bed:
    """A gateway that holds one collection, with a stand-in generator for recorded passages."""

    def __init__(self, gateway, generator, name, limit=None):
        self.gateway, self.generator, self.name = gateway, generator, name
        self.limit = limit or FIRST.get(name)

    def queries(self, generator=None):
        if self.name == "demo":
            return read_labels(PACKAGE / "demo/questions.csv")[: self.limit]
        folder = DATA / self.name.removesuffix("-published")
        queries = read_labels(folder)[: self.limit]
        if generator:
            return with_passages(queries, folder / f"hypotheticals-{generator}.jsonl")
        return queries

    def load(self, small=False):
        """With `small`, only the documents that are judged for the queries."""
        call, path = self.gateway.call, f"/v1/collections/{self.name}"
        judged = {id_ for query in self.queries() for id_ in query.relevant}
        documents = [d for d in self._documents() if not small or d.id in judged]
        if self.name.endswith("-published"):
            embedder = self.gateway.services.embedders.get(EmbedderSpec())
            documents = [_one_chunk(document, embedder) for document in documents]
        call("PUT", path, SETTINGS.get(self.name, {}))
        for start in range(0, len(documents), BATCH):
            body = msgspec.json.encode({"documents": documents[start : start + BATCH]})
            call("POST", f"{path}/documents", json.loads(body))
        self.gateway.sql("analyze")

    def activate(self, policy):
        log, entry_id = self.gateway.services.log, new_entry_id()
        with log.database.transaction() as connection:
            query = "select id from collections where name = %s"
            (id_,) = connection.execute(query, [self.name]).fetchone()
            store.activate(connection, id_, policy, entry_id)
            fields = {"facts": store.FACTS, "collection": id_, "policy": policy.digest}
            log.append(connection, GATEWAY, "policy.applied", {}, entry_id=entry_id, **fields)

    def run(self, route, queries, **options):
        """The report of an evaluation or a tuning. Passages are scrubbed afresh."""
        body = {"queries": msgspec.to_builtins(queries), "dataset": self.name, "fresh": True}
        reply = self.gateway.http.post(
            f"/v1/collections/{self.name}/{route}", json=body | options, timeout=None
        )
        assert reply.is_success, reply.text
        last = msgspec.json.decode(reply.content.splitlines()[-1], type=Event)
        assert last.report, last.error
        return last.report

    def _documents(self):
        if self.name == "demo":
            files = discover([PACKAGE / "demo/corpus"], ReadOptions())
            return [document for file in files for document in read(file)]
        lines = (DATA / self.name.removesuffix("-published") / "corpus.jsonl").read_bytes()
        rows = map(json.loads, lines.splitlines())
        return [
            Document(r["_id"], r["text"], r["title"] or None) for r in rows if r["text"].strip()
        ]


@contextmanager
def kept_bed(name):
    """The collection is loaded again only when the schema or the way it is indexed has changed."""
    sources = [*PACKAGE.glob("migrations/sql/*/*.sql"), *PACKAGE.glob("demo/corpus/*")]
    sources += [PACKAGE / f"corpus/{module}.py" for module in ("chunking", "terms", "postings")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
    home = CACHE / "relevance" / name
    loaded = home / f"loaded-{digest[:16]}"
    if home.exists() and not loaded.exists():
        shutil.rmtree(home)
    with running_cluster(home) as cluster, ModelServer() as generator:
        # A kept cluster's login still has the password of the run that made it.
        login = conninfo_to_dict(cluster.url("gateway", "serving"))
        cluster.execute(f"alter role {login['user']} password '{login['password']}'")
        settings = cluster.install(home, "gateway", generator_url=(generator.url,))
        with running_gateway(settings, cluster.url("gateway")) as gateway:
            bed = Bed(gateway, generator, name)
            if not loaded.exists():
                bed.load()
                loaded.touch()
            bed.activate(shipped_policy("default"))
            yield bed


def _one_chunk(document, embedder):
    """The document cut after its last word that fits the embedder's window."""
    if len(chunk_document(document, embedder.count_tokens, embedder.window)) == 1:
        return document
    words = f"{document.title or ''} {document.text}".split()
    kept = bisect_right(
        range(1, len(words) + 1),
        embedder.window,
        key=lambda count: embedder.count_tokens([" ".join(words[:count])])[0],
    )
    return Document(document.id, chunks=(" ".join(words[:kept]),))
