"""A LangChain retriever. Needs `pip install 'hyde-gateway[langchain]'`."""

import asyncio
from datetime import date
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import ConfigDict, Field

from gateway.client.calls import Expand
from gateway.client.clients import Client
from gateway.client.replies import EndUser


class GatewayRetriever(BaseRetriever):
    """`invoke` takes any option of `Client.retrieve`, which then replaces the field of its name."""

    # A misspelt `filter` or `on_behalf_of` must not pass unnoticed.
    model_config = ConfigDict(extra="forbid")

    client: Client = Field(default_factory=Client)
    collection: str
    k: int = 4
    as_of: date | None = None
    version: str | None = None
    filter: dict[str, Any] | None = None
    min_similarity: float | None = None
    on_behalf_of: EndUser | dict[str, Any] | None = None
    end_user_token: str | None = Field(default=None, repr=False)
    expand: Expand | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return self._search(query, options)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        # A retriever outlives event loops, which an `AsyncClient`'s connections can't.
        return await asyncio.to_thread(self._search, query, options)

    def _search(self, query: str, options: dict[str, Any]) -> list[Document]:
        names = GatewayRetriever.model_fields.keys() - BaseRetriever.model_fields.keys()
        standing = {name: getattr(self, name) for name in names - {"client"}}
        # LangChain's own switch for its callbacks arrives among the options.
        options.pop("verbose", None)
        retrieval = self.client.retrieve(query=query, **standing | options)
        return [
            Document(result.text, id=str(result.chunk_id), metadata=retrieval.fields_of(result))
            for result in retrieval.results
        ]
