"""One verification, from start to finish."""

import time
from datetime import UTC, datetime
from pathlib import Path

from gateway.audit.leaves import read_size
from gateway.audit.secrets import read_public_keys
from gateway.audit.store import CheckpointStore
from gateway.core.database import Connection
from gateway.core.errors import InvalidInput, SetupError
from gateway.evidence.verifier.entries import Entries
from gateway.evidence.verifier.history import Anchor, History
from gateway.evidence.verifier.postings import check_postings
from gateway.evidence.verifier.report import Findings, Inquiry, Report
from gateway.evidence.verifier.tables import Tables
from gateway.proofs.checkpoints import verify_checkpoint
from gateway.proofs.entries import Header, Receipt, verify_receipt
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey

_SNAPSHOT = """
    set transaction isolation level repeatable read, read only;
    set local statement_timeout = 0;
    set local idle_in_transaction_session_timeout = 0;
    set local cursor_tuple_fraction = 1;
    set local jit = off;
    set local timezone = 'UTC';
    -- Fails, rather than skips rows, if a policy hides some from this role.
    set local row_security = off
"""
_RECEIPT = """
    select (select header from entries where id = %(id)s),
        (select position from leaves where entry_id = %(id)s)
"""


def verify_log(
    connection: Connection, keys_file: Path, store_folder: Path | None, inquiry: Inquiry
) -> Report:
    """Check one snapshot of the database, while gateways go on writing to it.

    What the database alone can't show is that its history is the only one: that rests on the
    checkpoint store, and on what the auditor kept, being out of its superuser's reach.
    """
    started = time.monotonic()
    store = CheckpointStore(store_folder) if store_folder else None
    try:
        # Checkpoints from before the snapshot and keys from after it: it can't be behind the
        # one, or ahead of the other.
        newest_start = store.last_start() if store else None
        with connection.transaction():
            connection.execute(_SNAPSHOT)
            size = read_size(connection)
            keys = read_public_keys(keys_file)
            return _verify(connection, keys, store, newest_start, inquiry, size, started)
    except OSError as error:
        raise SetupError(f"cannot read {error.filename}: {error.strerror}") from None


def _verify(
    connection: Connection,
    keys: list[VerifierKey],
    store: CheckpointStore | None,
    newest_start: int | None,
    inquiry: Inquiry,
    size: int,
    started: float,
) -> Report:
    # 1. What the auditor brought must be genuine.
    kept = [_anchor(note, keys) for note in inquiry.checkpoints]
    since = None if inquiry.since is None else _anchor(inquiry.since, keys)
    receipts = [(_header(receipt, keys), receipt) for receipt in inquiry.receipts]

    # 2. The tree must agree with every checkpoint, and each entry with its leaf.
    findings = Findings()
    history, tables = History(connection, keys, store, findings), Tables(connection, findings)
    entries = Entries(connection, keys, tables, findings)
    history.begin(kept, since, newest_start)
    entries.check_sequenced(history, inquiry.all_signatures)
    history.finish()

    # 3. Nothing may stand outside the tree, but signed entries that wait for their position.
    entries.check_unsequenced()
    entries.check_strays()

    # 4. The tables must hold what the entries vouch for, and nothing else.
    tables.finish()
    if not history.start:
        check_postings(connection, findings)

    # 5. Every receipt's entry must be there.
    for header, receipt in receipts:
        ((stored, position),) = connection.execute(_RECEIPT, {"id": header.id})
        if stored != receipt.header.encode():
            detail = "the log does not hold the entry of this receipt"
            if position is not None and (recovery := entries.recovery_that_lost(position)):
                detail += f"; the recovery {recovery} stated it as lost"
            findings.add("receipt", header.id, position, detail)

    return Report(
        ok=not findings.count,
        finished=datetime.now(UTC),
        seconds=round(time.monotonic() - started, 3),
        start=history.start,
        size=size,
        checkpoint=history.agreed.note if history.agreed else None,
        checkpoints=history.checkpoints,
        receipts=len(receipts),
        entries=entries.count,
        uncovered=entries.uncovered,
        erased=entries.erased,
        lost=entries.lost,
        finding_count=findings.count,
        findings=findings.earliest(),
    )


def _anchor(note: str, keys: list[VerifierKey]) -> Anchor:
    try:
        return Anchor(note, verify_checkpoint(note, keys), "kept")
    except InvalidProof as error:
        raise InvalidInput(f"a kept checkpoint is not one of this log's: {error}") from None


def _header(receipt: Receipt, keys: list[VerifierKey]) -> Header:
    try:
        return verify_receipt(receipt, keys)
    except InvalidProof as error:
        raise InvalidInput(f"a kept receipt is not one of this log's: {error}") from None
