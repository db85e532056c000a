"""Threads for blocking work, behind a bounded queue."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gateway.core.errors import Unavailable

T = TypeVar("T")


class Workers:
    """Used from one event loop."""

    def __init__(self, name: str, threads: int, queue: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._capacity = threads + queue
        self._pending = 0

    def require_room(self) -> None:
        """Refuse a new request at once rather than let every request get slower."""
        if self._pending >= self._capacity:
            raise Unavailable("the gateway is overloaded; try again shortly")

    async def run(self, work: Callable[[], T]) -> T:
        self._pending += 1
        try:
            context = contextvars.copy_context()
            return await asyncio.get_running_loop().run_in_executor(self._pool, context.run, work)
        finally:
            self._pending -= 1

    def close(self) -> None:
        self._pool.shutdown()
