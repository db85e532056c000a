"""Aggregates of traffic."""

from gateway.audit.log import AuditLog
from gateway.core.jobs import Job


class Statistics:
    def __init__(self, log: AuditLog) -> None:
        self.jobs: list[Job] = []
