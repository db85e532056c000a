"""Holds parsed documents on disk until every file has had its say, so that memory stays flat."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from uuid import UUID

import msgspec

from gateway.corpus.documents import Document
from gateway.corpus.sync.messages import PAGE, Pair, key_of

_decoder = msgspec.json.Decoder(Document)


class Spool:
    def __init__(self) -> None:
        # With no name, SQLite makes a private file and unlinks it at once.
        self._db = sqlite3.connect("")
        self._db.executescript(
            """create table versions (document blob, file blob, body blob);
            create index by_document on versions (document, file);
            create index by_file on versions (file, document);"""
        )

    def close(self) -> None:
        self._db.close()

    def add(self, file: UUID, document: Document) -> None:
        row = key_of(document.id).bytes, file.bytes, msgspec.json.encode(document)
        self._db.execute("insert into versions values (?, ?, ?)", row)

    def has_document(self, document: UUID) -> bool:
        return self._count("select 1 from versions where document = ? limit 1", document) > 0

    def has(self, pair: Pair) -> bool:
        query = "select 1 from versions where document = ? and file = ? limit 1"
        return self._count(query, pair.document, pair.file) > 0

    def documents_in(self, file: UUID) -> int:
        return self._count("select distinct document from versions where file = ?", file)

    def mark_wanted(self) -> int:
        """Only the documents added so far are to be loaded. Returns how many they are."""
        self._db.execute(
            """create table wanted as
            select document from versions group by document order by min(rowid)"""
        )
        return self._count("select 1 from wanted")

    def wanted_keys(self) -> Iterator[list[UUID]]:
        rows = self._db.execute("select document from wanted")
        while page := rows.fetchmany(PAGE):
            yield [UUID(bytes=key) for (key,) in page]

    def wanted(self) -> Iterator[list[tuple[UUID, Document]]]:
        """Each wanted document's versions with their files, in the order first read."""
        rows = self._db.execute(
            """select document, file, body from wanted cross join versions using (document)
            order by wanted.rowid"""
        )
        for _, group in groupby(rows, key=lambda row: row[0]):
            yield [(UUID(bytes=file), _decoder.decode(body)) for _, file, body in group]

    def _count(self, query: str, *keys: UUID) -> int:
        rows = self._db.execute(f"select count(*) from ({query})", [key.bytes for key in keys])
        return int(rows.fetchone()[0])
