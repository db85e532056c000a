"""A typed client for apps. It needs nothing of the server but the formats in `gateway.proofs`."""

from gateway.client.clients import AsyncClient, Client
from gateway.client.errors import CallFailed, ClientError, Unreachable
from gateway.client.replies import EndUser, Result, Retrieval, read_retrieval
from gateway.proofs.errors import InvalidProof

__all__ = [
    "AsyncClient",
    "CallFailed",
    "Client",
    "ClientError",
    "EndUser",
    "InvalidProof",
    "Result",
    "Retrieval",
    "Unreachable",
    "read_retrieval",
]
