"""Searching on a PostgreSQL standby, when it has the revision that the primary named."""

import time
from collections.abc import Callable
from typing import TypeVar

from gateway.core.database import Database
from gateway.core.errors import Unavailable
from gateway.retrieval.search import Search

T = TypeVar("T")

REST_SECONDS = 5


class Replicas:
    def __init__(self, primary: Database, standby: Database | None) -> None:
        self.primary = primary
        self._standby = standby
        self._resting_until = 0.0

    def run(self, search: Search, step: Callable[[], T]) -> T:
        """Run a step of `search`. A standby that lags or fails costs time, never a result."""
        if self._standby and time.monotonic() >= self._resting_until:
            try:
                if _has_revision(self._standby, search):
                    search.database = self._standby
                    return step()
            except Unavailable:
                self._resting_until = time.monotonic() + REST_SECONDS
        search.database = self.primary
        return step()


def _has_revision(database: Database, search: Search) -> bool:
    collection = search.scope.collection
    with database.connection() as connection:
        found = connection.execute(
            "select from revisions where collection_id = %s and revision = %s",
            [collection.id, collection.revision],
        )
        return found.rowcount > 0
