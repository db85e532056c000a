"""Erasure notices: signed lists of entry ids, kept where a restored database can't undo them."""

from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

import msgspec

from gateway.audit.secrets import Secrets, sync_folder
from gateway.audit.store import write_once
from gateway.core.errors import Unavailable
from gateway.proofs.entries import canonical_json
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import verify_signature

SIGNING_CONTEXT = b"hyde-gateway erasure\n"


class Notice(msgspec.Struct, frozen=True):
    """It names nobody. It is signed so that writing to the folder is not a way to erase."""

    erasure: UUID
    payloads: Sequence[UUID]
    signature: bytes


class Notices:
    def __init__(self, checkpoints: Path, secrets: Secrets) -> None:
        self._folder = checkpoints / "erasures"
        self._secrets = secrets

    def write(self, erasure: UUID, payloads: Sequence[UUID]) -> None:
        notice = Notice(erasure, payloads, self._secrets.signer.sign(_signed(erasure, payloads)))
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            sync_folder(self._folder.parent)
            write_once(self._folder / f"{erasure}.json", msgspec.json.encode(notice))
        except OSError as error:
            raise Unavailable(
                f"cannot keep the erasure's notice ({error.strerror}): see GATEWAY_CHECKPOINTS_DIR"
            ) from None

    def names(self) -> set[str]:
        return {path.name for path in self._folder.glob("*.json")}

    def read(self, name: str) -> Notice:
        try:
            notice = msgspec.json.decode((self._folder / name).read_bytes(), type=Notice)
        except msgspec.DecodeError:
            raise InvalidProof("the notice is damaged") from None
        message = _signed(notice.erasure, notice.payloads)
        verify_signature(message, notice.signature, self._secrets.trusted)
        return notice


def _signed(erasure: UUID, payloads: Sequence[UUID]) -> bytes:
    return SIGNING_CONTEXT + canonical_json([erasure, payloads])
