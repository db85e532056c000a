import asyncio
import socket

import pytest
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine

from gateway.client import Client, EndUser
from gateway.client.llama_index import GatewayRetriever
from tests.compatible.library import HR, QUESTION, logged


@pytest.fixture
def client(library, monkeypatch):
    """LlamaIndex may fetch tokenizer data when first used; here that would fail the test."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    with Client(library.url, library.app_key, trusted_keys=library.trusted_keys) as client:
        yield client


def test_a_query_engine_is_given_passages_but_no_trace_fields(client, library):
    retriever = GatewayRetriever("docs", client=client, k=1)
    # This model answers with its prompt.
    answer = RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query(QUESTION)
    [source] = answer.source_nodes
    trace_id = source.metadata["trace_id"]
    assert "Staff get 28 days of annual leave." in answer.response
    assert "version: 2" in answer.response
    assert trace_id not in answer.response
    assert source.node.ref_doc_id == "leave"
    assert [source.score] == logged(library, trace_id)[1]["similarities"]


def test_it_retrieves_asynchronously_for_an_end_user(client):
    retriever = GatewayRetriever("docs", client=client, k=2, on_behalf_of=EndUser("u", [HR]))
    nodes = asyncio.run(retriever.aretrieve(QUESTION))
    assert {node.metadata["document_id"] for node in nodes} == {"leave", "pay"}
    with pytest.raises(TypeError, match="filters"):
        GatewayRetriever("docs", client=client, filters={})
