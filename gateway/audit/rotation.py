"""Replacing the signing key. Earlier keys stay trusted, so their signatures still verify."""

import msgspec

from gateway.audit.log import Actor, AuditLog
from gateway.audit.secrets import SIGNING_KEY, TRUSTED_KEYS, sync_folder, write_secret
from gateway.core.database import Lock, lock
from gateway.core.errors import Conflict
from gateway.proofs.entries import Receipt
from gateway.proofs.keys import SigningKey

NEXT_KEY = "next.key"
# Within the sequencer's class of locks, whose key 0 is the sequencer's own.
_ROTATING = 1


class Rotation(msgspec.Struct, frozen=True):
    key: str
    """The new public key."""
    in_use: bool
    receipt: Receipt
    """Of the entry that names the new key, signed by the old."""


def rotate_key(log: AuditLog, actor: Actor, *, prepare: bool = False) -> Rotation:
    """Trust a new key and, unless only asked to `prepare`, sign with it from now on.

    A prepared key is the one that the next rotation takes into use.
    """
    secrets = log.secrets
    pending = secrets.folder / NEXT_KEY
    with log.database.transaction() as connection:
        lock(connection, Lock.SEQUENCER, _ROTATING)
        secrets.refresh()
        try:
            if not pending.exists():
                write_secret(pending, SigningKey(secrets.origin).export())
            key = str(SigningKey.parse(pending.read_text()).verifier)
            record = {"key": key, "previous": str(secrets.signer.verifier)}
            receipt = log.record(
                actor, "log.key_prepared" if prepare else "log.key_rotated", record
            )
            trusted = dict.fromkeys([*map(str, secrets.trusted), key])
            write_secret(secrets.folder / TRUSTED_KEYS, "\n".join(trusted))
            if not prepare:
                pending.replace(secrets.folder / SIGNING_KEY)
                sync_folder(secrets.folder)
        except OSError as error:
            raise Conflict(
                f"cannot write to GATEWAY_KEYS_DIR ({error.strerror}); rotate on a writable copy "
                "of it, first with --prepare, and hand each result to the replicas"
            ) from None
    secrets.refresh()
    return Rotation(key, not prepare, receipt)
