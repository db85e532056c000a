"""Erasing payloads."""

from gateway.audit.log import AuditLog
from gateway.core.jobs import Job
from gateway.core.settings import Settings
from gateway.retrieval.hypotheticals import Writer


class Erasure:
    def __init__(self, log: AuditLog, settings: Settings, writer: Writer) -> None:
        self.jobs: list[Job] = []
