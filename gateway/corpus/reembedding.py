"""Changing a collection's embedder."""

from gateway.audit.log import AuditLog
from gateway.core.jobs import Job
from gateway.inference.embedders import Embedders


class Reembedding:
    def __init__(self, log: AuditLog, embedders: Embedders) -> None:
        self.jobs: list[Job] = []
