"""The paths that a sync was given, and the names by which the gateway remembers their files."""

import os
import socket
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from uuid import UUID

from gateway.core.errors import InvalidInput
from gateway.corpus.files import SourceFile
from gateway.corpus.sync.messages import Link, key_of


class Folders:
    """A folder's origin is this machine and its path, unless it is given a name."""

    def __init__(self, paths: Sequence[Path], name: str | None) -> None:
        self._name = name
        self.whole = list(dict.fromkeys(path.resolve() for path in paths if path.is_dir()))
        parents = [path.absolute().parent.resolve() for path in paths if not path.is_dir()]
        self.all = list(dict.fromkeys([*self.whole, *parents]))
        if name is not None and len(self.all) > 1:
            raise InvalidInput("--origin names one folder; sync each folder by itself")

    def origin(self, folder: Path) -> UUID:
        return key_of(self._name) if self._name else key_of(socket.gethostname(), str(folder))

    def key(self, folder: Path, source: str) -> UUID:
        """Stands for a file or subfolder, by its path from `folder`."""
        return key_of(str(self.origin(folder)), source)

    def link(self, file: SourceFile) -> Link:
        """May raise OSError."""
        folder = self.folder_of(file)
        subfolders = list(PurePosixPath(file.source).parents)[:-1]
        return Link(
            self.key(folder, file.source),
            self.origin(folder),
            tuple(self.key(folder, str(subfolder)) for subfolder in subfolders),
            key_of(file.fingerprint()),
            None,
        )

    def folder_of(self, file: SourceFile) -> Path:
        folder = file.path.parents[file.source.count("/")]
        return folder if folder in self.all else folder.resolve()

    def empty_subfolders(self, folder: Path) -> list[str]:
        """An empty folder is what a share looks like when it isn't mounted."""
        return [
            unicodedata.normalize("NFC", Path(path).relative_to(folder).as_posix())
            for path, folders, files in os.walk(folder)
            if all(name.startswith(".") for name in (*folders, *files))
        ]
