"""Evaluation runs."""

from gateway.audit.log import AuditLog
from gateway.core.jobs import Job
from gateway.inference.embedders import Embedders
from gateway.privacy.scrubber import Scrubber
from gateway.retrieval.hypotheticals import Writer


class Evaluations:
    def __init__(
        self, log: AuditLog, embedders: Embedders, scrubber: Scrubber, writer: Writer
    ) -> None:
        self.jobs: list[Job] = []
