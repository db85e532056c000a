"""Generate passages within a deadline, whatever the model servers do."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress

import structlog
from cachetools import LRUCache, cached
from msgspec import Struct
from msgspec.structs import replace

from gateway.core import perimeter
from gateway.core.settings import Settings
from gateway.inference.breaker import Breaker, Load
from gateway.inference.chat import ChatFailed, ChatServer, Completion, Failure, Sampling
from gateway.inference.passages import Passage

__all__ = ["Failure", "Generation", "Generator", "Passage", "Sampling"]

log = structlog.get_logger()

# A generation that starts later than this share of its deadline would likely waste the GPU.
_QUEUE_SHARE = 0.5

Breakers = dict[ChatServer, Breaker]


class Generation(Struct, frozen=True):
    """`failure` is None only if every passage arrived and one is usable.

    Passages that arrived before a failure are kept. Token counts are the servers' own.
    """

    passages: tuple[Passage, ...] = ()
    failure: Failure | None = None
    model: str | None = None
    fingerprint: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    digest: str | None = None


class Generator:
    """A client for replicas of one model, used from one event loop. Making it calls no server."""

    def __init__(
        self, settings: Settings, urls: Sequence[str], model: str | None, digest: str | None = None
    ) -> None:
        for url in urls:
            perimeter.check_url(url, settings)
        self._model = model
        self._digest = digest
        self._client = perimeter.async_client(
            settings, api_key=settings.generator_api_key, timeout=None
        )
        self._servers = [ChatServer(self._client, url, model) for url in urls]
        self._slots = asyncio.Semaphore(settings.generator_concurrency)
        self._load = {server: Load() for server in self._servers}

        # A policy that asks too much in too little time must not shut a server for the others.
        @cached(LRUCache(256))
        def breakers(deadline: float, n: int, max_tokens: int) -> Breakers:
            return {server: Breaker() for server in self._servers}

        self._breakers = breakers

    async def generate(
        self, prompt: str, sampling: Sampling, deadline: float, tenant: str
    ) -> Generation:
        """Return within `deadline` seconds, queueing included; never raise.

        Tenants don't share the server's prefix cache. At temperature 0 every passage would be
        the same, so one is asked for.
        """
        if sampling.temperature == 0:
            sampling = replace(sampling, n=1)
        done: list[Completion] = []
        ends_at = asyncio.get_running_loop().time() + deadline
        breakers = self._breakers(deadline, sampling.n, sampling.max_tokens)
        failure = await self._take_slot(breakers, deadline * _QUEUE_SHARE)
        if failure is None:
            try:
                failure = await self._try_servers(breakers, prompt, sampling, tenant, ends_at, done)
            finally:
                self._slots.release()

        passages = tuple(passage for completion in done for passage in completion.passages)
        if failure is None and all(passage.dropped for passage in passages):
            failure = "unusable"
        return Generation(
            passages=passages,
            failure=failure,
            model=done[0].model if done else self._model,
            fingerprint=done[0].fingerprint if done else None,
            prompt_tokens=sum(completion.prompt_tokens for completion in done),
            completion_tokens=sum(completion.completion_tokens for completion in done),
            digest=self._digest,
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _take_slot(self, breakers: Breakers, patience: float) -> Failure | None:
        if self._choose(breakers) is None:
            return "circuit_open" if self._servers else "unreachable"
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._slots.acquire()
                return None
        return "busy"

    def _choose(self, breakers: Breakers) -> ChatServer | None:
        """Pick the least busy server that its breaker admits; take turns among equals."""
        return min(
            (server for server, breaker in breakers.items() if breaker.admits),
            key=lambda server: (self._load[server].in_flight, self._load[server].last_call),
            default=None,
        )

    async def _try_servers(
        self,
        breakers: Breakers,
        prompt: str,
        sampling: Sampling,
        tenant: str,
        ends_at: float,
        done: list[Completion],
    ) -> Failure | None:
        failure: Failure = "circuit_open"
        untried = dict(breakers)
        while failure not in ("deadline", "rejected") and (server := self._choose(untried)):
            breaker, had = untried.pop(server), len(done)
            try:
                salt = hashlib.sha256(tenant.encode()).hexdigest()
                with breaker.call(), self._load[server].call():
                    # Cancelling closes the connections, which is what stops a server generating.
                    async with asyncio.timeout_at(ends_at):
                        await server.complete(prompt, sampling, salt, done)
            except TimeoutError:
                failure = "deadline"
            except ChatFailed as error:
                failure = error.failure
            except Exception as error:
                log.error("generator_call_crashed", error=type(error).__name__)
                failure = "bad_reply"
            else:
                breaker.succeeded()
                return None

            log.warning("generator_failed", server=self._servers.index(server), failure=failure)
            if len(done) > had:
                breaker.succeeded()
            # One caller's over-long prompts must not shut the generator for the others.
            elif failure != "rejected":
                breaker.failed()
                if failure != "deadline":
                    server.forget()
        return failure
