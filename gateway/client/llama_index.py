"""A LlamaIndex retriever. Needs `pip install 'hyde-gateway[llamaindex]'`."""

import asyncio
import inspect
from typing import Any

from llama_index.core.callbacks import CallbackManager
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import (
    NodeRelationship,
    NodeWithScore,
    QueryBundle,
    RelatedNodeInfo,
    TextNode,
)

from gateway.client.clients import Client
from gateway.client.replies import Result, Retrieval

_FOR_PROMPTS = {"title", "section", "version", "effective_from", "effective_to"}


class GatewayRetriever(BaseRetriever):
    """`options` are those of `Client.retrieve`. A node's score is its similarity."""

    def __init__(
        self,
        collection: str,
        *,
        client: Client | None = None,
        callback_manager: CallbackManager | None = None,
        **options: Any,
    ) -> None:
        super().__init__(callback_manager)
        self._client = client or Client()
        self._collection = collection
        self._options = options
        # Refuse a misspelt option now, and not at the first question.
        inspect.signature(self._client.retrieve).bind(collection, "", **options)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        retrieval = self._client.retrieve(self._collection, query_bundle.query_str, **self._options)
        return [
            NodeWithScore(node=self._node(retrieval, result), score=result.similarity)
            for result in retrieval.results
        ]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        # A retriever outlives event loops, which an `AsyncClient`'s connections can't.
        return await asyncio.to_thread(self._retrieve, query_bundle)

    def _node(self, retrieval: Retrieval, result: Result) -> TextNode:
        metadata = retrieval.fields_of(result)
        hidden = [name for name in metadata if name not in _FOR_PROMPTS]
        return TextNode(
            id_=f"{self._collection}#{result.chunk_id}",
            text=result.text,
            metadata=metadata,
            excluded_llm_metadata_keys=hidden,
            excluded_embed_metadata_keys=hidden,
            relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=result.document_id)},
        )
