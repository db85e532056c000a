"""The table that says which file holds which document, and as of which revision."""

from collections.abc import Iterable, Mapping, Sequence
from uuid import UUID

from psycopg.types.json import Jsonb

from gateway.core.database import Connection
from gateway.corpus.sync.messages import PAGE, Item, Known, KnownQuery, Pair, key_of

_PAIRS = "unnest(%(files)b::uuid[], %(documents)b::uuid[])"


def unchanged_files(
    connection: Connection, collection_id: int, fingerprints: Mapping[UUID, UUID]
) -> list[UUID]:
    """Files all of whose documents were loaded from this content, and not touched since."""
    rows = connection.execute(
        """select f.file from unnest(%b::uuid[], %b::uuid[]) f (file, fingerprint) where (
            select count(*) = min(l.documents) and count(*) = count(l.documents) from sync_links l
            where (l.collection_id, l.file, l.fingerprint) = (%s, f.file, f.fingerprint)
                and l.revision >= (
                    select max(coalesce(ended, began)) from spans where document_id = l.document_id
                )
        )""",
        [list(fingerprints), list(fingerprints.values()), collection_id],
        prepare=False,
    )
    return [file for (file,) in rows]


def holders(connection: Connection, collection_id: int, documents: list[UUID]) -> list[Pair]:
    rows = connection.execute(
        """select l.* from unnest(%b::uuid[]) wanted, lateral (
            select file, document from sync_links
            where collection_id = %s and document = wanted offset 0
        ) l""",
        [documents, collection_id],
        prepare=False,
    )
    return [Pair(*row) for row in rows]


def known(connection: Connection, collection_id: int, query: KnownQuery) -> list[Known]:
    after = query.after or Pair(UUID(int=0), UUID(int=0))
    rows = connection.execute(
        """select file, document, folders, fingerprint from sync_links
        where collection_id = %s and origin = %s and (file, document) > (%s, %s)
        order by file, document limit %s""",
        [collection_id, query.origin, after.file, after.document, PAGE],
        prepare=False,
    )
    return [Known(*row) for row in rows]


def remember(
    connection: Connection, collection_id: int, revision: int, items: Iterable[Item]
) -> None:
    rows = {
        (link.file, item.id): {"name": item.id, "document": key_of(item.id), "link": link}
        for item in items
        for link in item.links
    }
    connection.execute(
        """insert into sync_links
        select %(collection)s, l.file, r.document,
            (select id from documents where collection_id = %(collection)s and name = r.name),
            l.origin, l.folders, l.fingerprint, l.documents, %(revision)s
        from jsonb_to_recordset(%(rows)s) r (name text, document uuid, link jsonb),
            jsonb_to_record(r.link)
                l (file uuid, origin uuid, folders uuid[], fingerprint uuid, documents int)
        on conflict (collection_id, file, document) do update
        set (fingerprint, documents, revision)
            = (excluded.fingerprint, excluded.documents, excluded.revision)""",
        {"collection": collection_id, "revision": revision, "rows": Jsonb(list(rows.values()))},
        prepare=False,
    )


def orphans(connection: Connection, collection_id: int, gone: Sequence[Pair]) -> dict[str, bool]:
    """For each document that loses a file: whether it has no other, and came from files alone."""
    rows = connection.execute(
        f"""select d.name,
            g.lost = (select count(*) from sync_links where document_id = d.id) and not exists (
                select from spans s
                join versions v on v.id = s.version_id join entries e on e.id = v.entry_id
                where s.document_id = d.id and s.ended is null and e.kind <> 'corpus.synced'
            )
        from (
            select document_id, count(*) as lost from sync_links
            where collection_id = %(collection)s and (file, document) in (select * from {_PAIRS})
            group by document_id
        ) g join documents d on d.id = g.document_id order by d.name""",
        _parameters(collection_id, gone),
        prepare=False,
    )
    return dict(rows.fetchall())


def forget(connection: Connection, collection_id: int, gone: Sequence[Pair]) -> None:
    connection.execute(
        f"""delete from sync_links
        where collection_id = %(collection)s and (file, document) in (select * from {_PAIRS})""",
        _parameters(collection_id, gone),
        prepare=False,
    )


def _parameters(collection_id: int, pairs: Sequence[Pair]) -> dict[str, object]:
    return {
        "collection": collection_id,
        "files": [pair.file for pair in pairs],
        "documents": [pair.document for pair in pairs],
    }
