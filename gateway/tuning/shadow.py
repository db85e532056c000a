"""Shadow mode."""

from gateway.audit.log import AuditLog
from gateway.core.jobs import Job
from gateway.inference.embedders import Embedders
from gateway.retrieval.hypotheticals import Writer


class Shadow:
    def __init__(self, log: AuditLog, embedders: Embedders, writer: Writer) -> None:
        self.jobs: list[Job] = []
