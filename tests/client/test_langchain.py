import asyncio

import pytest
from langchain_tests.integration_tests import RetrieversIntegrationTests
from pydantic import ValidationError

from gateway.client import Client, EndUser
from gateway.client.langchain import GatewayRetriever
from tests.compatible.library import HR, QUESTION, logged


@pytest.fixture(scope="module")
def client(library):
    with Client(library.url, library.app_key, trusted_keys=library.trusted_keys) as client:
        yield client


class TestLangChainsOwnSuite(RetrieversIntegrationTests):
    retriever_constructor = GatewayRetriever
    retriever_query_example = QUESTION

    @pytest.fixture(autouse=True)
    def _connect(self, client):
        self.client = client

    @property
    def retriever_constructor_params(self):
        return {"client": self.client, "collection": "docs"}


def test_documents_cite_their_trace_and_follow_the_user(client, library):
    retriever = GatewayRetriever(client=client, collection="docs", min_similarity=0.5)
    [document] = retriever.invoke(QUESTION)
    assert document.page_content == "Staff get 28 days of annual leave."
    assert (document.metadata["version"], document.metadata["owner"]) == ("2", "people team")
    for _ in range(2):  # each in an event loop of its own
        found = asyncio.run(retriever.ainvoke(QUESTION, on_behalf_of=EndUser("u-17", [HR])))
        assert {document.metadata["document_id"] for document in found} == {"leave", "pay"}
    assert logged(library, found[0].metadata["trace_id"])[1]["reader"]["user"] == "u-17"
    [travel] = retriever.invoke("When are rail fares repaid?")
    assert travel.metadata["trace_id"] != "forged"


def test_a_misspelt_option_is_never_ignored(client):
    with pytest.raises(ValidationError):
        GatewayRetriever(client=client, collection="docs", filters={})
    with pytest.raises(TypeError):
        GatewayRetriever(client=client, collection="docs").invoke(QUESTION, filters={})
