"""The server's own verifications: on a schedule and on request, each recorded in the log."""

import threading
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import structlog
from prometheus_client import Gauge

from gateway.audit.log import GATEWAY, Actor, AuditLog
from gateway.audit.secrets import TRUSTED_KEYS
from gateway.audit.sequencer import verify_stored
from gateway.core.errors import Conflict
from gateway.core.jobs import Job
from gateway.core.settings import Settings
from gateway.evidence.verifier.apart import Task, verify_apart
from gateway.evidence.verifier.report import Inquiry, Report
from gateway.proofs.entries import verify_payload
from gateway.proofs.errors import InvalidProof

LOOK_SECONDS = 30.0

OK = Gauge(
    "gateway_log_verification_ok",
    "0 if the newest full verification had a finding.",
    multiprocess_mode="livemostrecent",
)
VERIFIED = Gauge(
    "gateway_log_verified_timestamp_seconds",
    "When the newest full verification finished; 0 before the first.",
    multiprocess_mode="max",
)

_LATEST = """
    select id, header, signature, body from entries join payloads on entry_id = id
    where kind = 'log.verified' order by time desc limit 1
"""

logger = structlog.get_logger()


class _Recorded(msgspec.Struct, frozen=True):
    record: Report


class Verification:
    def __init__(self, log: AuditLog, settings: Settings) -> None:
        interval = min(settings.verify_interval, LOOK_SECONDS)
        self.jobs = [Job("verification", interval, self.run_if_due, serving_only=True)]
        self._log = log
        self._settings = settings
        self._started = datetime.now(UTC)
        self._on_request = threading.Lock()
        # A halted log records nothing, and whoever tampers with one can remove a record.
        self._own: Report | None = None
        self._measure()

    def latest(self) -> Report | None:
        """The newest full verification by any replica."""
        reports = filter(None, (self._own, self._recorded()))
        return max(reports, key=lambda report: report.finished, default=None)

    def run(self, actor: Actor = GATEWAY, inquiry: Inquiry | None = None) -> Report:
        """Verify now. This takes as long as the log is large, and holds no pooled connection."""
        if not self._on_request.acquire(blocking=False):
            raise Conflict("another requested verification is running; ask again when it ends")
        try:
            report = self._verify(actor, inquiry or Inquiry(), alone=False)
        finally:
            self._on_request.release()
        assert report is not None
        return report

    def run_if_due(self) -> None:
        latest = self._measure()
        waited = datetime.now(UTC) - (latest.finished if latest else self._started)
        if waited.total_seconds() >= self._settings.verify_interval:
            self._verify(GATEWAY, Inquiry(), alone=True)

    def _verify(self, actor: Actor, inquiry: Inquiry, *, alone: bool) -> Report | None:
        settings = self._settings
        assert settings.database_url
        url = settings.database_url.get_secret_value()
        paths = str(settings.keys / TRUSTED_KEYS), str(settings.checkpoints)
        report = verify_apart(Task(url, *paths, inquiry, alone))
        if report is None:
            return None
        if report.findings:
            first = report.findings[0]
            logger.error(
                "verification_failed",
                findings=report.finding_count,
                check=first.check,
                entry_id=first.entry_id and str(first.entry_id),
            )
        if not report.start:
            self._own = report
            self._measure()
        if not self._log.halted:
            self._log.record(
                actor, "log.verified_since" if report.start else "log.verified", report
            )
        return report

    def _recorded(self) -> Report | None:
        with self._log.database.connection() as connection:
            row = connection.execute(_LATEST, binary=True).fetchone()
        if row:
            entry_id, encoded, signature, payload = row
            with suppress(InvalidProof):
                header = verify_stored(entry_id, encoded, signature, self._log.secrets.trusted)
                verify_payload(header, payload)
                if header.kind == "log.verified":
                    return msgspec.json.decode(payload, type=_Recorded).record
        return None

    def _measure(self) -> Report | None:
        latest = self.latest()
        OK.set(latest is None or latest.ok)
        VERIFIED.set(latest.finished.timestamp() if latest else 0)
        return latest
