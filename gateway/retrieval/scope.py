"""Which chunks a search may return. This is the one place where that is decided."""

import hashlib
from datetime import date
from operator import attrgetter
from typing import Any

import msgspec

from gateway.access.callers import Reader
from gateway.corpus.collections import Collection
from gateway.retrieval.filters import Filter, filter_sql


class Scope(msgspec.Struct, frozen=True):
    """A collection at a revision, a day (or a named version), a reader and a filter."""

    collection: Collection
    as_of: date
    reader: Reader
    filter: Filter | None = None
    version: str | None = None

    def conditions(self) -> tuple[dict[str, str], dict[str, Any]]:
        """By name, each test that a span `s` must pass; and their parameters."""
        parameters: dict[str, Any] = {
            "collection": self.collection.id,
            "revision": self.collection.revision,
            "as_of": self.as_of,
            "groups": list(self.reader.groups),
            "version": self.version,
        }
        of_version = "exists (select from versions where id = s.version_id and {})"
        tests = {
            "known": "s.began <= %(revision)s and (s.ended is null or s.ended > %(revision)s)",
            "not_withdrawn": "not s.withdrawn",
        }
        if self.version is None:
            tests["begun"] = "s.valid_from <= %(as_of)s"
            tests["not_ended"] = "(s.valid_to is null or s.valid_to > %(as_of)s)"
        else:
            tests["named_version"] = of_version.format("label = %(version)s")
        if not self.reader.all_documents:
            tests["access"] = "(s.groups is null or s.groups && %(groups)s::text[])"
        if self.filter:
            tests["filter"] = of_version.format(filter_sql(self.filter, parameters))
        return tests, parameters

    def sql(self) -> tuple[str, dict[str, Any]]:
        """All of `conditions` as one."""
        tests, parameters = self.conditions()
        return " and ".join(tests.values()), parameters

    def digest(self) -> bytes:
        """Names these conditions without holding a caller's words."""
        return hashlib.sha256(msgspec.json.encode(self.sql(), enc_hook=attrgetter("obj"))).digest()
