"""The log as JSON Lines for a SIEM: signed headers in the tree's order, and never a payload."""

from typing import Any
from uuid import UUID

import msgspec

from gateway.audit.sequencer import verify_stored
from gateway.evidence.auditor import Auditor
from gateway.proofs.errors import InvalidProof

FEED_READ = "feed.read"
MAX_LINES = 5000


def read_feed(auditor: Auditor, start: int, limit: int) -> bytes:
    """One line for each position from `start` that a published checkpoint covers."""
    auditor.caller.require_all_collections()
    auditor.tree.catch_up()
    end = min(start + limit, auditor.tree.checkpoint().checkpoint.size)
    with auditor.log.database.connection() as connection:
        rows = connection.execute(
            """select wanted, l.entry_id, e.header, e.signature, (
                select entry_id from losses where wanted between first_position and last_position
                limit 1
            ) from generate_series(%s::bigint, %s::bigint - 1) wanted
            left join lateral (select * from leaves where position = wanted limit 1) l on true
            left join lateral (select * from entries where id = l.entry_id limit 1) e on true
            order by wanted""",
            [start, end],
            binary=True,
        ).fetchall()
    lines = [_line(auditor, *row) for row in rows]
    # Logging a read of nothing but earlier reads would keep an idle log growing for ever.
    if any(line.get("entry", {}).get("kind") != FEED_READ for line in lines):
        auditor.log.record(auditor.caller, FEED_READ, {"start": start, "end": end})
    return msgspec.json.Encoder().encode_lines(lines)


def _line(
    auditor: Auditor,
    position: int,
    entry_id: UUID,
    header: bytes | None,
    signature: bytes,
    recovery: UUID | None,
) -> dict[str, Any]:
    line: dict[str, Any] = {"position": position, "id": entry_id}
    if header is None and recovery:
        return line | {"lost": recovery}
    try:
        entry = verify_stored(entry_id, header, signature, auditor.log.secrets.trusted)
    except InvalidProof as fault:
        return line | {"fault": str(fault)}
    signed = {"header": (header or b"").decode(), "signature": signature}
    return line | {"entry": msgspec.to_builtins(entry)} | signed
