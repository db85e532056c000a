"""Verifying the log."""

from gateway.audit.log import AuditLog
from gateway.core.jobs import Job
from gateway.core.settings import Settings


class Verification:
    def __init__(self, log: AuditLog, settings: Settings) -> None:
        self.jobs: list[Job] = []
