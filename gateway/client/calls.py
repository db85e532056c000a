"""The calls, written once: each yields requests and is sent their replies, and does no I/O."""

import os
from collections.abc import Generator, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar
from urllib.parse import quote

import msgspec

from gateway.client.errors import CallFailed, ClientError
from gateway.client.replies import EndUser, Retrieval, TrustedKeys, parse_keys, read_retrieval
from gateway.proofs.checkpoints import parse_checkpoint
from gateway.proofs.errors import InvalidProof
from gateway.proofs.inclusion import Consistency, Inclusion, verify_entry, verify_growth
from gateway.proofs.keys import VerifierKey

if TYPE_CHECKING:
    import httpx


class Outgoing(TypedDict):
    method: str
    url: str
    content: bytes | None
    headers: dict[str, str]


T = TypeVar("T")
Steps = Generator[Outgoing, "httpx.Response", T]
Expand = Literal["auto", "always", "never"]


class _Problem(msgspec.Struct, frozen=True):
    type: str
    detail: str


class Calls:
    def __init__(self, url: str | None, key: str | None, trusted_keys: TrustedKeys | None) -> None:
        url = url or os.environ.get("GATEWAY_URL", "")
        key = (key or os.environ.get("GATEWAY_API_KEY", "")).strip()
        if not url.startswith(("http://", "https://")):
            raise ClientError("give url, or set GATEWAY_URL, starting with http:// or https://")
        if not _is_token(key):
            raise ClientError(
                "give key, or set GATEWAY_API_KEY, as `gateway keys create` prints it"
            )
        self._url = url.rstrip("/")
        self._headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        self._trusted = None if trusted_keys is None else parse_keys(trusted_keys)

    def _retrieve(
        self,
        collection: str,
        query: str,
        *,
        k: int | None = None,
        as_of: date | str | None = None,
        version: str | None = None,
        filter: Mapping[str, Any] | None = None,
        min_similarity: float | None = None,
        on_behalf_of: EndUser | Mapping[str, Any] | None = None,
        end_user_token: str | None = None,
        expand: Expand | None = None,
    ) -> Steps[Retrieval]:
        """Search a collection. With trusted keys, a reply is returned only if its receipt holds."""
        options = {
            "k": k,
            "as_of": as_of,
            "version": version,
            "filter": filter,
            "min_similarity": min_similarity,
            "on_behalf_of": on_behalf_of,
            "expand": expand,
        }
        # The gateway would take an empty token for none, and answer with the key's own access.
        if end_user_token is not None and not _is_token(end_user_token):
            raise ClientError("end_user_token is empty, or holds characters that no token has")
        body = yield from self._send(
            "POST",
            f"/v1/collections/{quote(collection, safe='')}/retrieve",
            {"query": query} | {name: v for name, v in options.items() if v is not None},
            {"x-end-user-token": end_user_token} if end_user_token else {},
        )
        return read_retrieval(body, self._trusted)

    def _verify_inclusion(self, retrieval: Retrieval) -> Steps[Inclusion]:
        """Return the proof that a signed checkpoint of the log includes this retrieval.

        Keep its `checkpoint`: with `verify_growth`, that later shows that the entry is still there.
        """
        keys = self._required_keys()
        checked = read_retrieval(retrieval.body, keys)
        body = yield from self._send("GET", f"/v1/log/entries/{checked.trace_id}/proof")
        inclusion = _proof(body, Inclusion)
        verify_entry(checked.receipt.header.encode(), inclusion, keys)
        return inclusion

    def _verify_growth(self, checkpoint: str) -> Steps[str]:
        """Return the log's newest checkpoint if the log has only grown since `checkpoint`."""
        keys, size = self._required_keys(), parse_checkpoint(checkpoint).size
        body = yield from self._send("GET", f"/v1/log/consistency?size={size}")
        consistency = _proof(body, Consistency)
        verify_growth(checkpoint, consistency, keys)
        return consistency.checkpoint

    def _required_keys(self) -> list[VerifierKey]:
        if self._trusted is None:
            raise ClientError("a proof is checked against trusted_keys; give them to the client")
        return self._trusted

    def _send(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Steps[bytes]:
        try:
            content = None if body is None else msgspec.json.encode(body)
        except UnicodeEncodeError:
            raise ClientError("an argument holds a lone surrogate; remove it") from None
        reply = yield Outgoing(
            method=method,
            url=self._url + path,
            content=content,
            headers=self._headers | (headers or {}),
        )
        if not reply.is_success:
            raise _failure(reply)
        return reply.content


def _proof(body: bytes, expected: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=expected)
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidProof("the reply is not a proof") from None


def _is_token(text: str) -> bool:
    return text.isascii() and text.isprintable() and text.split() == [text]


def _failure(reply: "httpx.Response") -> CallFailed:
    try:
        problem = msgspec.json.decode(reply.content, type=_Problem)
    except (msgspec.DecodeError, UnicodeError):
        problem = _Problem("unknown", "this error did not come from a gateway; check the URL")
    wait = reply.headers.get("retry-after", "")
    code = problem.type.rpartition(":")[2]
    return CallFailed(
        reply.status_code, code, problem.detail, float(wait) if wait.isdecimal() else None
    )
