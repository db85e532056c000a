"""Everything that one gateway process shares between its requests, made once."""

import gc

from gateway.access.keys import Keys
from gateway.access.limits import Limits
from gateway.access.oidc import Identity
from gateway.audit.log import AuditLog
from gateway.audit.secrets import Secrets
from gateway.audit.tree import Tree
from gateway.core.database import Database
from gateway.core.errors import SetupError, Unavailable
from gateway.core.schema import check_ready_to_serve
from gateway.core.settings import Settings
from gateway.core.telemetry import tracer_provider
from gateway.core.workers import Workers
from gateway.corpus.changes import Corpus
from gateway.corpus.reembedding import Reembedding
from gateway.evidence.erasure import Erasure
from gateway.evidence.verification import Verification
from gateway.inference.embedders import Embedders, EmbedderSpec
from gateway.inference.generator import Generator
from gateway.privacy.rules import Scrubbing
from gateway.privacy.scrubber import Scrubber
from gateway.retrieval.hypotheticals import Writer
from gateway.retrieval.pipeline import Pipeline
from gateway.retrieval.standby import Replicas
from gateway.tuning.evaluations import Evaluations
from gateway.tuning.shadow import Shadow
from gateway.tuning.statistics import Statistics

STANDBY_WAIT_SECONDS = 0.25


class Services:
    """Needs settings whose URLs are set: see `gateway.installation.running_stack`."""

    def __init__(self, settings: Settings) -> None:
        if settings.database_url is None:
            raise SetupError("GATEWAY_DATABASE_URL is not set")
        url = settings.database_url.get_secret_value()
        check_ready_to_serve(url)
        secrets = Secrets(settings.keys)

        self.settings = settings
        self.generator = Generator(
            settings, settings.generator_url, settings.generator_model, settings.generator_digest
        )
        self.scrubber = Scrubber()
        self.embedders = Embedders(settings)
        self.database = Database(url, settings)
        self._primary = Database(url, settings)
        self.log = AuditLog(self.database, secrets, self._primary)
        self.corpus = Corpus(self.log, self.embedders)
        self.limits = Limits(self.log, settings)
        self.spans = tracer_provider(settings)

        # Retrievals have threads and connections of their own, which no load or export can use up.
        self.workers = Workers("retrieval", settings.threads, settings.queue)
        self.writer = Writer(
            self.generator, self.scrubber, self.workers, settings.generator_deadline
        )
        self._standby = None
        if settings.standby_url:
            standby_url = settings.standby_url.get_secret_value()
            self._standby = Database(standby_url, settings, wait=STANDBY_WAIT_SECONDS)
        self.keys = Keys(self.log, self._primary)
        self.pipeline = Pipeline(
            self.log,
            Replicas(self._primary, self._standby),
            self.workers,
            self.scrubber,
            self.embedders,
            self.writer,
            self.spans.get_tracer("hyde-gateway") if self.spans else None,
        )

        self.identity = Identity(settings)
        self.tree = Tree(self.log, settings)
        self.verification = Verification(self.log, settings)
        self.erasure = Erasure(self.log, settings, self.writer)
        self.reembedding = Reembedding(self.log, self.embedders)
        self.shadow = Shadow(self.log, self.embedders, self.writer)
        self.statistics = Statistics(self.log)
        self.evaluations = Evaluations(self.log, self.embedders, self.scrubber, self.writer)
        self.jobs = [
            *self.tree.jobs,
            *self.limits.jobs,
            *self.verification.jobs,
            *self.erasure.jobs,
            *self.reembedding.jobs,
            *self.shadow.jobs,
            *self.statistics.jobs,
            *self.evaluations.jobs,
        ]

    def warm_up(self) -> None:
        """Load the default models, so that the first request is as quick as the rest."""
        self.embedders.get(EmbedderSpec())
        self.scrubber.prepare(Scrubbing())
        # What is loaded by now stays, and scanning it would stall a request at each collection.
        gc.freeze()

    def check_ready(self) -> None:
        """Raise `Unavailable` unless a retrieval could be recorded now."""
        if self.log.halted:
            raise Unavailable(self.log.halted)
        with self._primary.connection() as connection:
            connection.execute("select from entries limit 0")

    async def aclose(self) -> None:
        await self.generator.aclose()
        self.workers.close()
        for database in filter(None, (self.database, self._primary, self._standby)):
            database.close()
        if self.spans:
            self.spans.shutdown()
