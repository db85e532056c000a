"""Listing the entries that are not retrievals: changes, refusals, erasures and auditors' reads."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec

from gateway.core.decoding import Label
from gateway.corpus.collections import list_collections, open_collection
from gateway.evidence.auditor import Auditor
from gateway.evidence.listing import MAX_PAGE
from gateway.evidence.passages import readable_document
from gateway.evidence.periods import Period
from gateway.evidence.records import Opened, open_record, read_records
from gateway.evidence.search import DocumentId, entry_time
from gateway.retrieval.trace import RETRIEVAL

# Records of other kinds can quote what a key may not see, such as a restricted document's name.
_READABLE = (
    "bundle.", "collection.", "corpus.", "document.", "entries.", "erasure", "feed.", "hold.",
    "key.", "log.", "reembedding.", "refusal", "retention.", "trace.", "traces.",
)  # fmt: skip
_CHUNKS = """select c.id from versions v join chunks c on c.version_id = v.id
    where v.document_id = %(document)s"""


class EntrySearch(Period, frozen=True, kw_only=True):
    kind: Label | None = None
    key_id: Label | None = None
    collection: Label | None = None
    about: UUID | None = None
    """Entries that derive from this trace: who read it, its feedback, its holds."""
    document_id: DocumentId | None = None
    """Entries that served this document outside a retrieval. Needs `collection`."""
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)] = 50
    after: UUID | None = None
    """The `next` of the page before."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.document_id and not self.collection:
            raise ValueError("document_id needs collection")


class Entry(msgspec.Struct, frozen=True):
    id: UUID
    status: Literal["signed", "erased", "tampered"]
    kind: str
    time: datetime | None = None
    key_id: str | None = None
    actor: str | None = None
    collection: str | None = None
    revision: int | None = None
    policy: str | None = None
    record: Any = None


class EntryPage(msgspec.Struct, frozen=True):
    entries: list[Entry]
    next: UUID | None


def list_entries(auditor: Auditor, search: EntrySearch) -> EntryPage:
    """Newest first. A key that is limited to some collections sees only their entries."""
    caller, log = auditor.caller, auditor.log
    values = msgspec.structs.asdict(search)
    tests = [f"kind <> '{RETRIEVAL}'", *search.sql("time")]
    tests += [f"{column} = %({column})s" for column in ("kind", "key_id") if values[column]]
    if search.about:
        tests.append("id in (select entry_id from payloads where about = %(about)s)")
    with log.database.connection() as connection:
        if search.collection or caller.collections is not None:
            collections = (
                [open_collection(connection, caller, search.collection)]
                if search.collection
                else list_collections(connection, caller)
            )
            values["collections"] = [collection.id for collection in collections]
            tests.append("collection_id = any(%(collections)s)")
        if search.document_id:
            (owner,) = values["collections"]
            values["document"] = readable_document(
                connection, auditor.reader, owner, search.document_id
            )
            tests.append(f"chunk_ids && array({_CHUNKS})")
        if search.after:
            values["time"] = entry_time(connection, search.after)
            tests.append("(time, id) < (%(time)s, %(after)s)")
        rows = connection.execute(
            f"""select id from entries where {" and ".join(tests)}
            order by time desc, id desc limit %(limit)s + 1""",
            values,
            prepare=False,
        ).fetchall()
        ids = [id_ for (id_,) in rows[: search.limit]]
        records = read_records(connection, ids)
    entries = [_entry(open_record(records[id_], log.secrets.trusted)) for id_ in ids]
    # A document's name stays out of the log, so that a purge can remove it.
    asked = {name: value for name, value in values.items() if name != "document_id"}
    log.record(caller, "entries.listed", asked)
    return EntryPage(entries, ids[-1] if len(rows) > search.limit else None)


def _entry(opened: Opened) -> Entry:
    record, header, payload = opened.record, opened.header, opened.payload
    if header is None:
        return Entry(record.id, opened.status, record.kind)
    readable = header.kind.startswith(_READABLE)
    return Entry(
        header.id,
        opened.status,
        header.kind,
        header.time,
        header.key,
        payload.actor if payload else None,
        record.collection,
        header.revision,
        header.policy,
        msgspec.json.decode(payload.record) if payload and readable else None,
    )
