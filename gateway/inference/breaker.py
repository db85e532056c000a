"""A circuit breaker for one server, used from one event loop."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

FAILURES_TO_OPEN = 5
COOLDOWN_SECONDS = 5.0


class Load:
    """The calls that are under way, and when the last began."""

    def __init__(self) -> None:
        self.in_flight = 0
        self.last_call = 0.0

    @contextmanager
    def call(self) -> Iterator[None]:
        self.in_flight += 1
        self.last_call = monotonic()
        try:
            yield
        finally:
            self.in_flight -= 1


class Breaker(Load):
    """Opens after a run of failures; after each cooldown, lets one call through as a probe."""

    def __init__(self) -> None:
        super().__init__()
        self._failures = 0
        self._retry_at = 0.0

    @property
    def admits(self) -> bool:
        closed = self._failures < FAILURES_TO_OPEN
        return closed or (self.in_flight == 0 and monotonic() >= self._retry_at)

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        self._retry_at = monotonic() + COOLDOWN_SECONDS
