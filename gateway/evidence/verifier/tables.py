"""Checking the tables that steer the gateway against the entries that vouch for their rows."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from uuid import UUID

import psycopg

from gateway.access import keys
from gateway.audit import recovery
from gateway.audit.facts import Fact, digest_row, digest_rows
from gateway.core.database import Connection
from gateway.corpus import facts as corpus
from gateway.evidence import erasure
from gateway.evidence.verifier.report import Findings
from gateway.evidence.verifier.rows import stream
from gateway.policy import store
from gateway.proofs.entries import Header, parse_header
from gateway.proofs.errors import InvalidProof

FACTS = {
    fact.name: fact
    for fact in (*keys.FACTS, *store.FACTS, *corpus.FACTS, *erasure.FACTS, *recovery.FACTS)
}
_BATCH = 500

_PURGED = "select digest from purged_rows where row_entry_id = %s and fact = %s"


class Tables:
    def __init__(self, connection: Connection, findings: Findings) -> None:
        self._connection = connection
        self._findings = findings
        self._expected: dict[str, dict[UUID, tuple[str, int | None]]] = defaultdict(dict)

    def expect(self, header: Header, position: int | None) -> None:
        """Have the rows that an authentic header vouches for read again, in a later batch."""
        for name, digest in header.facts.items():
            if name not in FACTS:
                detail = f"the entry vouches for {name}, which takes a newer verifier"
                self._findings.add("table", header.id, position, detail)
                continue
            self._expected[name][header.id] = digest, position
            if len(self._expected[name]) >= _BATCH:
                self._compare(name)

    def finish(self) -> None:
        for name in list(self._expected):
            self._compare(name)
        for fact in FACTS.values():
            self._find_unvouched(fact)

    def _compare(self, name: str) -> None:
        expected = self._expected.pop(name)
        found = self._digests(FACTS[name], list(expected))
        for entry_id, (digest, position) in expected.items():
            if found.get(entry_id) != digest:
                detail = f"rows of {name} are not as this entry wrote them"
                self._findings.add("table", entry_id, position, detail)

    def _digests(self, fact: Fact, ids: Sequence[UUID]) -> dict[UUID, str]:
        """An entry is left out if its rows hold a value that the gateway can't have written."""
        try:
            return self._read_digests(fact, ids)
        except (psycopg.DataError, ValueError, OverflowError, RecursionError):
            if len(ids) == 1:
                return {}
            middle = len(ids) // 2
            return self._digests(fact, ids[:middle]) | self._digests(fact, ids[middle:])

    def _read_digests(self, fact: Fact, ids: Sequence[UUID]) -> dict[UUID, str]:
        purged = self._connection.execute(
            """select distinct row_entry_id from purged_rows
            where row_entry_id = any(%b) and fact = %s""",
            [ids, fact.name],
        ).fetchall()
        unread, digests = {entry_id for (entry_id,) in purged}, {}

        def digest(entry_id: UUID, rows: list[bytes]) -> None:
            if entry_id in unread:
                unread.remove(entry_id)
                rows += (row[0] for row in stream(self._connection, _PURGED, [entry_id, fact.name]))
            digests[entry_id] = digest_rows(rows)

        query = f"{fact.query} and {fact.entry_column} = any(%b) order by 1"
        for entry_id, rows in groupby(stream(self._connection, query, [ids]), itemgetter(0)):
            digest(entry_id, [digest_row(row) for row in rows])
        for entry_id in list(unread):
            digest(entry_id, [])
        return digests

    def _find_unvouched(self, fact: Fact) -> None:
        query = f"""
            select named, position, header from (
                select distinct {fact.entry_column} as named from {fact.table or fact.name}
                where {fact.condition}
            ) naming
            left join entries on id = named left join leaves on entry_id = named
        """
        for entry_id, position, header in stream(self._connection, query):
            with suppress(InvalidProof):
                if header and fact.name in parse_header(header).facts:
                    continue
            if entry_id is None:
                fault = "no entry"
            else:
                fault = "this entry, which " + ("wrote none" if header else "is not in the log")
            self._findings.add("table", entry_id, position, f"rows of {fact.name} name {fault}")
