"""One OpenAI-compatible chat server: what is sent to it, and what it turns out to support."""

import asyncio
import json
import re
from typing import Annotated, Any, Literal, TypeVar

import httpx
import msgspec
from msgspec import Meta, Struct

from gateway.core.perimeter import OutsidePerimeter, ReplyTooLarge
from gateway.inference.passages import Passage, read_passage

Failure = Literal[
    "deadline",
    "circuit_open",
    "busy",
    "unreachable",
    "outside_perimeter",
    "unauthorized",
    "unknown_model",
    "rejected",
    "server_error",
    "bad_reply",
    "unusable",
]

_STATUS_FAILURES: dict[int, Failure] = {
    400: "rejected",
    401: "unauthorized",
    403: "unauthorized",
    404: "unknown_model",
    413: "rejected",
    422: "rejected",
    429: "busy",
}
_NAME = re.compile(r"[\w.:/@+-]{1,200}", re.ASCII)
_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_Reply = TypeVar("_Reply")


class Sampling(Struct, frozen=True):
    """`max_tokens` is for each passage. With a seed, passage i is sampled with `seed + i`."""

    n: int
    max_tokens: int
    temperature: float
    seed: int | None = None


class Completion(Struct, frozen=True):
    """The reply to one request."""

    passages: tuple[Passage, ...]
    model: str
    fingerprint: str | None
    prompt_tokens: int
    completion_tokens: int


class ChatFailed(Exception):
    """Carries a fixed reason only, because a server's error text can repeat the prompt."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Message(Struct, frozen=True):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(Struct, frozen=True):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct, frozen=True):
    prompt_tokens: _Count | None = None
    completion_tokens: _Count | None = None


class _ChatReply(Struct, frozen=True):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    system_fingerprint: str | None = None
    usage: _Usage | None = None


class _Model(Struct, frozen=True):
    id: str
    root: str | None = None
    parent: str | None = None


class _ModelList(Struct, frozen=True):
    data: list[_Model] | None = None


class ChatServer:
    def __init__(self, client: httpx.AsyncClient, url: str, model: str | None) -> None:
        self._client = client
        self._url = url.rstrip("/")
        self._configured_model = model
        self.forget()

    def forget(self) -> None:
        """Drop what was learnt: a server that failed may come back as another."""
        self._model = self._configured_model
        self._takes_n = True
        self._takes_effort = True

    async def complete(
        self, prompt: str, sampling: Sampling, salt: str, done: list[Completion]
    ) -> None:
        """Add to `done` until it holds `sampling.n` passages, or raise `ChatFailed`.

        Replies are added as they arrive, so the caller keeps them if it cancels the rest.
        """
        model = self._model = self._model or await self._discover_model()

        def count() -> int:
            return sum(len(completion.passages) for completion in done)

        async def ask(position: int, n: int, effort: bool) -> None:
            body = _request(model, prompt, sampling, salt, position, n, effort)
            reply = await self._call("chat/completions", body, _ChatReply)
            done.append(_read(reply, model, n, sampling.max_tokens))

        if self._takes_n:
            had = count()
            wanted = sampling.n - had
            try:
                await ask(had, wanted, self._takes_effort)
            except ChatFailed as error:
                if error.failure != "rejected":
                    raise
                # llama-server rejects an `n` above its slots, and some servers the effort "none".
                await ask(had, 1, effort=False)
                self._takes_n = self._takes_effort = False
            if wanted > 1 and count() == had + 1:
                self._takes_n = False

        rest = (ask(position, 1, self._takes_effort) for position in range(count(), sampling.n))
        for outcome in await asyncio.gather(*rest, return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _discover_model(self) -> str:
        """Return the one model served, aliases and adapters aside; never guess among several."""
        listed = (await self._call("models", None, _ModelList)).data or []
        models = [model for model in listed if model.parent is None]
        if len({model.root or model.id for model in models}) != 1:
            raise ChatFailed("unknown_model")
        if not _NAME.fullmatch(models[0].id):
            raise ChatFailed("bad_reply")
        return models[0].id

    async def _call(self, path: str, body: dict[str, Any] | None, kind: type[_Reply]) -> _Reply:
        try:
            response = await self._client.request(
                "POST" if body else "GET", f"{self._url}/{path}", json=body
            )
        except OutsidePerimeter:
            raise ChatFailed("outside_perimeter") from None
        except ReplyTooLarge:
            raise ChatFailed("bad_reply") from None
        except httpx.HTTPError:
            raise ChatFailed("unreachable") from None
        if not response.is_success:
            other: Failure = "server_error" if response.is_server_error else "bad_reply"
            raise ChatFailed(_STATUS_FAILURES.get(response.status_code, other))
        try:
            # msgspec's own parser would refuse a whole reply for one lone surrogate.
            return msgspec.convert(json.loads(response.text), kind)
        except (ValueError, RecursionError):
            raise ChatFailed("bad_reply") from None


def _request(
    model: str, prompt: str, sampling: Sampling, salt: str, position: int, n: int, effort: bool
) -> dict[str, Any]:
    # The cap and the thinking switch go under both names: vLLM reads one of each, Ollama the other.
    body = {
        "model": model,
        "messages": [{"role": "user", "content": prompt}],
        "n": n,
        "max_tokens": sampling.max_tokens,
        "max_completion_tokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "top_p": 1.0,
        "chat_template_kwargs": {"enable_thinking": False},
        "cache_salt": salt,
    }
    if effort:
        body["reasoning_effort"] = "none"
    if sampling.seed is not None:
        body["seed"] = sampling.seed + position
    return body


def _read(reply: _ChatReply, model: str, n: int, max_tokens: int) -> Completion:
    passages = tuple(
        read_passage(
            choice.message.content or "",
            choice.finish_reason,
            max_tokens,
            reasoned=bool(choice.message.reasoning or choice.message.reasoning_content),
            refused=bool(choice.message.refusal),
        )
        for choice in reply.choices[:n]
    )
    fingerprint = _NAME.fullmatch(reply.system_fingerprint or "")
    usage = reply.usage or _Usage()
    return Completion(
        passages,
        model,
        fingerprint[0] if fingerprint else None,
        usage.prompt_tokens or 0,
        usage.completion_tokens or 0,
    )
