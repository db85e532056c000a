"""The checkpoint store: a folder outside the database, whose files are written once.

A checkpoint's file is named after the size that it extends. So looking for a newer one is a single
look-up, and of two histories that extend the same tree only one can ever be published. Beside it
is the list of the leaves that it added, from which a recovery continues the same tree.
"""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from gateway.audit.leaves import Leaf
from gateway.audit.secrets import sync_folder
from gateway.core.errors import SetupError
from gateway.proofs.checkpoints import Checkpoint, verify_checkpoint
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey

_SHELF_DEPTH = 3


class Published(msgspec.Struct, frozen=True):
    """A stored checkpoint with a valid signature. It added the leaves from position `start`."""

    start: int
    note: str
    checkpoint: Checkpoint
    time: datetime


class CheckpointStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def require_writable(self) -> None:
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder.is_dir() and os.access(self.folder, os.R_OK | os.W_OK | os.X_OK)):
            raise SetupError(
                f"cannot write checkpoints to {self.folder}: set GATEWAY_CHECKPOINTS_DIR to a "
                "writable folder that all replicas share"
            )

    def read(self, start: int, keys: Sequence[VerifierKey]) -> Published | None:
        """The checkpoint that extends the tree of size `start`, if there is one yet."""
        path = self._path(start)
        try:
            note = path.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return None
        try:
            checkpoint = verify_checkpoint(note, keys)
            if checkpoint.size <= start:
                raise InvalidProof("it is not the checkpoint that its name says")
        except InvalidProof as error:
            raise InvalidProof(f"the checkpoint store's {path.name} is invalid: {error}") from None
        return Published(start, note, checkpoint, datetime.fromtimestamp(path.stat().st_mtime, UTC))

    def has(self, start: int) -> bool:
        return self._path(start).exists()

    def starts(self, within: range) -> Iterator[int]:
        """Where each checkpoint begins, in the order of `within`. Folders are listed as reached."""
        low, high = sorted((within[0], within[-1])) if within else (1, 0)

        def walk(folder: Path, prefix: str) -> Iterator[int]:
            on_shelf = len(prefix) == 3 * _SHELF_DEPTH
            pattern = re.compile(
                rf"after-{prefix}(\d{{3}})\.checkpoint" if on_shelf else r"(\d{3})"
            )
            names = sorted((path.name for path in folder.iterdir()), reverse=within.step < 0)
            for name in filter(None, map(pattern.fullmatch, names)):
                digits = prefix + name[1]
                if int(digits.ljust(12, "0")) <= high and int(digits.ljust(12, "9")) >= low:
                    yield from [int(digits)] if on_shelf else walk(folder / name[0], digits)

        return walk(self.folder, "") if self.folder.exists() else iter(())

    def last_start(self, position: int = 10**12) -> int | None:
        """Where the last checkpoint begins, of those that begin at or before `position`."""
        return next(self.starts(range(position, -1, -1)), None)

    def covering(self, position: int, keys: Sequence[VerifierKey]) -> Published | None:
        start = self.last_start(position)
        return None if start is None else self.read(start, keys)

    def newest(self, keys: Sequence[VerifierKey]) -> Published | None:
        start = self.last_start()
        return None if start is None else self.read(start, keys)

    def leaves(self, published: Published) -> list[Leaf]:
        """The leaves that a checkpoint added. Only recomputing its root shows them to be right."""
        path = self._leaves_path(published.start, published.checkpoint)
        try:
            leaves = msgspec.json.decode(path.read_bytes(), type=list[Leaf])
        except (FileNotFoundError, msgspec.DecodeError):
            leaves = []
        if len(leaves) != published.checkpoint.size - published.start:
            raise InvalidProof(f"the checkpoint store's {path.name} is missing or damaged")
        return leaves

    def publish(self, note: str, checkpoint: Checkpoint, leaves: Sequence[Leaf]) -> None:
        """Store a checkpoint durably, unless another already extends the same tree."""
        start = checkpoint.size - len(leaves)
        shelf = self._path(start).parent
        if not shelf.is_dir():
            shelf.mkdir(parents=True, exist_ok=True)
            for parent in shelf.parents[: _SHELF_DEPTH + 1]:
                sync_folder(parent)
        write_once(self._leaves_path(start, checkpoint), msgspec.json.encode(leaves))
        write_once(self._path(start), note.encode())

    def _path(self, start: int) -> Path:
        digits = f"{start:012}"
        return self.folder / f"{digits[:3]}/{digits[3:6]}/{digits[6:9]}/after-{digits}.checkpoint"

    def _leaves_path(self, start: int, checkpoint: Checkpoint) -> Path:
        return self._path(start).with_suffix(f".{checkpoint.root[:8].hex()}.leaves")


def write_once(path: Path, data: bytes) -> None:
    """Make `path` appear whole and durably. If it exists, it stays as it is."""
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        # Write-once storage may refuse, and a draft that stays does no harm.
        with suppress(OSError):
            draft.unlink()
    sync_folder(path.parent)
