"""The stack that a team would assemble, served by the same HTTP server as the gateway.

Stock Presidio, sentence-transformers, LangChain's `PGVector` with an HNSW index, and one log
INSERT. With `"expand": "always"`, LangChain's `HypotheticalDocumentEmbedder` writes one passage
of up to 256 tokens. `ops.speed` starts this with the variables below.
"""

import os

# First, so that Presidio downloads no suffix list.
from ops.stock_presidio import stock_analyzer

# isort: split

import msgspec
import sqlalchemy
from langchain_classic.chains import HypotheticalDocumentEmbedder
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_huggingface import HuggingFaceEmbeddings
from langchain_openai import ChatOpenAI
from langchain_postgres import PGVector
from litestar import Litestar, get, post
from litestar.params import JSONBody
from presidio_anonymizer import AnonymizerEngine
from psycopg.conninfo import conninfo_to_dict

from gateway.core.settings import Settings
from gateway.local.artifacts import fetch_repo

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Request(msgspec.Struct):
    query: str
    k: int = 10
    expand: str = "never"


def open_store(url, embeddings):
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", connect_args=conninfo_to_dict(url), pool_size=16, max_overflow=16
    )
    return engine, PGVector(embeddings, connection=engine, embedding_length=384)


def create_app():
    analyzer, anonymizer = stock_analyzer(Settings()), AnonymizerEngine()
    embeddings = HuggingFaceEmbeddings(model_name=str(fetch_repo(MODEL, Settings())))
    engine, store = open_store(os.environ["PEER_DATABASE_URL"], embeddings)
    model = ChatOpenAI(
        base_url=os.environ["PEER_GENERATOR_URL"],
        model=os.environ["PEER_GENERATOR_MODEL"],
        api_key="none",
        extra_body={"max_tokens": 256},
    )
    hyde = HypotheticalDocumentEmbedder.from_llm(model, embeddings, "web_search")

    @get("/health/ready")
    async def ready() -> str:
        return "ready"

    @post("/retrieve", status_code=200, sync_to_thread=True)
    def retrieve(data: JSONBody[Request]) -> dict:
        query = anonymizer.anonymize(data.query, analyzer.analyze(data.query, "en")).text
        tokens = 0
        if data.expand == "never":
            vector = embeddings.embed_query(query)
        else:
            with get_usage_metadata_callback() as usage:
                vector = hyde.embed_query(query)
            tokens = sum(used["output_tokens"] for used in usage.usage_metadata.values())
        found = store.similarity_search_with_score_by_vector(vector, data.k)
        results = [{"text": d.page_content, "score": score, **d.metadata} for d, score in found]
        with engine.begin() as connection:
            connection.execute(
                sqlalchemy.text("insert into peer_log (query, ids) values (:query, :ids)"),
                {"query": query, "ids": [document.id for document, _ in found]},
            )
        return {"results": results, "tokens": tokens}

    return Litestar([ready, retrieve], logging_config=None)


def fill(url, rows):
    """Load (document id, text, vector) rows, and index them."""
    engine, store = open_store(url, None)
    for start in range(0, len(rows), 2000):
        ids, texts, vectors = zip(*rows[start : start + 2000], strict=True)
        store.add_embeddings(texts, vectors, [{"document_id": id_} for id_ in ids])
    with engine.begin() as connection:
        connection.exec_driver_sql(
            """create index on langchain_pg_embedding using hnsw (embedding vector_cosine_ops);
            create table peer_log (id bigserial primary key, at timestamptz default now(),
                query text, ids text[]);
            analyze"""
        )
    engine.dispose()
