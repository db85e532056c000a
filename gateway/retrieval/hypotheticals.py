"""Getting scrubbed hypotheticals for a query, from the generator or from a bounded cache."""

import asyncio
from collections.abc import Iterable

import msgspec
from cachetools import TTLCache
from msgspec.structs import replace

from gateway.core.errors import Unavailable
from gateway.core.workers import Workers
from gateway.inference.generator import Generator, Passage, Sampling
from gateway.policy.schema import Policy
from gateway.privacy.scrubber import Scrubber
from gateway.retrieval.expansion import write_prompt
from gateway.retrieval.trace import Generation, Hypothetical

CACHED_QUERIES = 4096
CACHE_SECONDS = 3600


class Written(msgspec.Struct, frozen=True):
    generation: Generation
    hypotheticals: tuple[Hypothetical, ...]

    @property
    def usable(self) -> list[str]:
        return [passage.searched for passage in self.hypotheticals if not passage.dropped]


class Writer:
    """Used from the event loop. Nothing unscrubbed leaves it or stays in it."""

    def __init__(
        self, generator: Generator, scrubber: Scrubber, workers: Workers, default_deadline: float
    ) -> None:
        self._generator = generator
        self._scrubber = scrubber
        self._workers = workers
        self._default_deadline = default_deadline
        self._loop: asyncio.AbstractEventLoop | None = None
        self._cache: TTLCache[tuple[str, str, str], Written] = TTLCache(
            CACHED_QUERIES, CACHE_SECONDS
        )

    def attach(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    async def write_cached(self, query: str, policy: Policy, tenant: str) -> Written:
        key = (tenant, policy.digest, query)
        cache = self._cache
        if held := cache.get(key):
            free = replace(held.generation, cached=True, prompt_tokens=0, completion_tokens=0)
            return replace(held, generation=free)
        written = await self.write(query, policy, tenant)
        if written.generation.failure is None:
            cache[key] = written
        return written

    async def write(self, query: str, policy: Policy, tenant: str) -> Written:
        """Never raises: `generation.failure` says what went wrong. `query` is already scrubbed."""
        expansion = policy.expansion
        prompt = write_prompt(query, expansion)
        deadline = expansion.deadline or self._default_deadline
        sampling = Sampling(
            expansion.n, expansion.max_tokens, expansion.temperature, expansion.seed
        )
        reply = await self._generator.generate(prompt, sampling, deadline, tenant)
        hypotheticals = await self._workers.run(lambda: self.scrub(reply.passages, policy))
        unusable = all(hypothetical.dropped for hypothetical in hypotheticals)
        generation = Generation(
            prompt=prompt,
            deadline=deadline,
            failure=reply.failure or ("unusable" if unusable else None),
            model=reply.model,
            digest=reply.digest,
            fingerprint=reply.fingerprint,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
            sampling=msgspec.structs.asdict(sampling),
        )
        return Written(generation, hypotheticals)

    def write_blocking(self, query: str, policy: Policy, tenant: str) -> Written:
        """`write`, for a thread of a gateway that is running."""
        if self._loop is None:
            raise Unavailable("the gateway is not running")
        call = self.write(query, policy, tenant)
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    def scrub(self, passages: Iterable[Passage], policy: Policy) -> tuple[Hypothetical, ...]:
        return tuple(self._scrub(passage, policy) for passage in passages)

    def forget(self) -> None:
        """Empty the cache, as an erasure requires. Any thread may call this."""
        self._cache = TTLCache(CACHED_QUERIES, CACHE_SECONDS)

    def _scrub(self, passage: Passage, policy: Policy) -> Hypothetical:
        try:
            scrubbed = self._scrubber.scrub(passage.text, policy.scrubbing)
        except Unavailable:
            return Hypothetical("", dropped="scrubber_failed")
        says_something = any(map(str.isalnum, scrubbed.search_text))
        return Hypothetical(
            text=scrubbed.text,
            search_text=None if scrubbed.search_text == scrubbed.text else scrubbed.search_text,
            finish_reason=passage.finish_reason,
            truncated=passage.truncated,
            dropped=passage.dropped or (None if says_something else "empty"),
        )
