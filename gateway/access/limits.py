"""Rate limits, and the periodic count of calls that were turned away before they did anything."""

import threading
import time
from collections import Counter

from gateway.access.callers import Caller
from gateway.audit.log import GATEWAY, AuditLog
from gateway.core.errors import RateLimited
from gateway.core.jobs import Job
from gateway.core.settings import Settings

COUNT_SECONDS = 30


class Limits:
    """A key's allowance refills evenly and holds a minute's worth, in each process."""

    def __init__(self, log: AuditLog, settings: Settings) -> None:
        self.jobs = [Job("count_refusals", COUNT_SECONDS, self.record_counts, on_exit=True)]
        self._log = log
        self._default = settings.rate_limit
        self._lock = threading.Lock()
        self._allowances: dict[str, tuple[float, float]] = {}
        self._rate_limited: Counter[str] = Counter()
        self._failed_sign_ins = 0

    def admit(self, caller: Caller) -> None:
        limit = caller.rate_limit or self._default
        if limit is None:
            return
        with self._lock:
            now = time.monotonic()
            left, then = self._allowances.get(caller.key_id, (limit, now))
            left = min(limit, left + (now - then) * limit / 60)
            if left < 1:
                self._rate_limited[caller.key_id] += 1
                wait = (1 - left) * 60 / limit
                raise RateLimited(f"this key may make {limit} requests a minute", wait)
            self._allowances[caller.key_id] = (left - 1, now)

    def count_failed_sign_in(self) -> None:
        with self._lock:
            self._failed_sign_ins += 1

    def record_counts(self) -> None:
        """One entry for many refusals, so that a flood can't fill the log."""
        with self._lock:
            failed, limited = self._failed_sign_ins, self._rate_limited.copy()
        if not failed and not limited:
            return
        counts = {"failed_sign_ins": failed, "rate_limited": dict(limited)}
        self._log.record(GATEWAY, "refusal.counts", counts)
        with self._lock:
            self._failed_sign_ins -= failed
            self._rate_limited -= limited
