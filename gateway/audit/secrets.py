"""The log's secrets. They are files outside the database, which every replica shares."""

import hmac
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.core.errors import SetupError
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import SigningKey, VerifierKey, parse_verifier_keys

SIGNING_KEY = "signing.key"
TRUSTED_KEYS = "trusted.pub"
HASH_KEY = "hash.key"


class Secrets:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._texts = ("", "")
        self.refresh()
        with self._reading():
            self._hash_key = bytes.fromhex((folder / HASH_KEY).read_text())

    def refresh(self) -> None:
        """Pick up a rotation. The signing key is read first, since a rotation writes it last."""
        with self._reading():
            texts = (
                (self.folder / SIGNING_KEY).read_text(),
                (self.folder / TRUSTED_KEYS).read_text(),
            )
            if texts == self._texts:
                return
            signer, trusted = SigningKey.parse(texts[0]), parse_verifier_keys(texts[1])
        if str(signer.verifier) not in map(str, trusted):
            raise SetupError(f"add the line {signer.verifier} to {self.folder / TRUSTED_KEYS}")
        self.trusted, self.signer, self._texts = trusted, signer, texts

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SetupError(
                f"cannot read {error.filename}: run `gateway init` for a new log, or set "
                "GATEWAY_KEYS_DIR to the folder that holds this log's keys"
            ) from None
        except (InvalidProof, ValueError) as error:
            raise SetupError(f"a key in {self.folder} is damaged: {error}") from None

    @property
    def origin(self) -> str:
        """The log's name, which each of its keys carries."""
        return self.signer.verifier.name

    def keyed_hash(self, purpose: str, text: str) -> bytes:
        """A hash by which equal texts can be found, but only with the gateway's help."""
        return hmac.digest(self._hash_key, f"{purpose}\n{text}".encode(), "sha256")


def read_public_keys(path: Path) -> list[VerifierKey]:
    try:
        return parse_verifier_keys(path.read_text(encoding="utf-8-sig", errors="replace"))
    except InvalidProof as error:
        raise SetupError(f"{path} is not a list of public keys: {error}") from None


def create_secrets(folder: Path) -> None:
    """Make a new log's secrets. The signing key comes last: with it, the set is complete."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    signer = SigningKey(f"hyde-gateway/{secrets.token_hex(8)}")
    write_secret(folder / HASH_KEY, secrets.token_hex(32))
    write_secret(folder / TRUSTED_KEYS, str(signer.verifier))
    write_secret(folder / SIGNING_KEY, signer.export())


def write_secret(path: Path, text: str) -> None:
    """Replace `path` whole and durably with a file that only its owner can read."""
    draft = path.with_suffix(".new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in `folder` durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
