"""Finds the files under the paths given, with what applies to each, without parsing any."""

import hashlib
import io
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from gateway.core.errors import InvalidInput, TooLarge
from gateway.corpus.documents import Document
from gateway.corpus.files.fields import Fields, combine, parse_fields
from gateway.corpus.files.manifest import MANIFEST_SUFFIXES, Manifest
from gateway.corpus.files.options import Problem, ReadOptions, check_encoding
from gateway.corpus.files.reading import check_size, read_stream, unsupported

# Raise this when a reader's output changes, so that the next sync reads unchanged files again.
_READER_VERSION = 2
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


class SourceFile(msgspec.Struct, frozen=True):
    """`source` is the file's path from the folder given, and its document's default id."""

    path: Path
    source: str
    flags: Fields
    listed: Fields
    options: ReadOptions

    def fingerprint(self) -> str:
        """A digest that changes whenever `read` could give something else. May raise OSError."""
        options = self.options
        settings = _READER_VERSION, options.renames, options.date_format, options.encoding
        digest = hashlib.sha256(
            msgspec.json.encode((self.source, self.flags, self.listed, settings), order="sorted")
        )
        with self.path.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: digest).hexdigest()


def discover(paths: Iterable[Path], options: ReadOptions) -> Iterator[SourceFile | Problem]:
    """Yield the files under `paths` in a stable order.

    Unusable flags or an unusable `options.manifest` raise InvalidInput before anything is yielded.
    """
    roots = [path.resolve() if path.is_dir() else path.absolute() for path in paths]
    finder = _Finder(roots, options)
    for root in roots:
        if root.is_dir():
            yield from finder.walk(root, root)
        elif not root.name.startswith("~$"):
            yield from finder.file(root, root.parent)
    yield from finder.unmatched_rows()


def read(file: SourceFile) -> Iterator[Document | Problem]:
    return read_stream(
        lambda: file.path.open("rb"), file.source, file.flags, file.listed, file.options
    )


def read_bytes(data: bytes, file_name: str, options: ReadOptions) -> Iterator[Document | Problem]:
    """Read an upload. Unusable `options.defaults` raise InvalidInput; no manifest applies."""
    # The fields sent with an upload are about that one file, as a manifest's row is.
    listed = parse_fields(options.defaults, options.date_format)
    source = unicodedata.normalize("NFC", file_name)
    if problem := unsupported(source):
        return iter([problem])
    return read_stream(lambda: io.BytesIO(data), source, Fields(), listed, options)


class _Finder:
    def __init__(self, roots: list[Path], options: ReadOptions) -> None:
        self._options = options
        self._flags = parse_fields(options.defaults, options.date_format)
        if self._flags.id and (len(roots) > 1 or any(root.is_dir() for root in roots)):
            raise InvalidInput("an id can be given for a single file only; use a manifest")
        self._paths: set[Path] = set()
        self._sources: set[str] = set()
        self._given: list[Manifest] = []
        # Each folder's own manifests, or why they can't be used.
        self._found: dict[Path, list[Manifest] | str] = {}
        if options.manifest:
            folders = list(dict.fromkeys(root if root.is_dir() else root.parent for root in roots))
            self._given.append(Manifest(options.manifest.absolute(), folders, options))
            self._paths.add(options.manifest.resolve())

    def walk(self, folder: Path, root: Path) -> Iterator[SourceFile | Problem]:
        try:
            children = sorted(path for path in folder.iterdir() if not _is_ignored(path.name))
            links = {path for path in children if path.is_symlink()}
        except OSError as error:
            yield Problem(_source(folder, root), f"the folder can't be read: {error.strerror}")
            return
        for path in children:
            if path in links:
                # Its target may lie outside the folder, or under other access rules.
                yield Problem(_source(path, root), "links are not followed", "unsupported")
            elif path.is_dir():
                yield from self.walk(path, root)
            else:
                yield from self.file(path, root)

    def file(self, path: Path, root: Path) -> Iterator[SourceFile | Problem]:
        source = _source(path, root)
        try:
            size = path.stat().st_size
            if (real := path.resolve()) in self._paths:
                return
            self._paths.add(real)
            if _is_manifest(path):
                self._manifests_in(path.parent)
            elif problem := unsupported(source):
                yield problem
            elif not path.is_file():
                yield Problem(source, "this is not a regular file", "unsupported")
            else:
                check_size(source, size)
                yield self._source_file(path, root, source)
        except (InvalidInput, TooLarge) as error:
            yield Problem(source, str(error))
        except OSError as error:
            yield Problem(source, f"the file can't be read: {error.strerror}")

    def unmatched_rows(self) -> Iterator[Problem]:
        for manifests in (self._given, *self._found.values()):
            if not isinstance(manifests, str):
                yield from (problem for one in manifests for problem in one.problems)

    def _source_file(self, path: Path, root: Path, source: str) -> SourceFile:
        if "\ufffd" in source:
            raise InvalidInput("the file's name is not valid UTF-8; rename it")
        if source in self._sources:
            raise InvalidInput("another path given has a file of this name; give their parent")
        self._sources.add(source)
        folders = [folder for folder in path.parents if folder.is_relative_to(root)]
        manifests = self._given + [one for folder in folders for one in self._manifests_in(folder)]
        entries = [one.entry(path) for one in manifests]
        encoding = next((name for _, name in entries if name), self._options.encoding)
        check_encoding(encoding)
        options = msgspec.structs.replace(self._options, encoding=encoding)
        return SourceFile(path, source, self._flags, combine([one for one, _ in entries]), options)

    def _manifests_in(self, folder: Path) -> list[Manifest]:
        """A forgotten --manifest must not open a folder's files, so its manifest always applies."""
        if folder not in self._found:
            given = [one.path.resolve() for one in self._given]
            paths = sorted(filter(_is_manifest, folder.iterdir()))
            try:
                self._found[folder] = [
                    Manifest(path, [], self._options)
                    for path in paths
                    if path.resolve() not in given
                ]
            except InvalidInput as error:
                self._found[folder] = str(error)
        found = self._found[folder]
        if isinstance(found, str):
            raise InvalidInput(found)
        return found


def _source(path: Path, root: Path) -> str:
    name = path.relative_to(root).as_posix()
    # In an ASCII locale, Python hands over a UTF-8 name as escaped bytes.
    name = name.encode(errors="surrogateescape").decode(errors="replace")
    return unicodedata.normalize("NFC", name)


def _is_manifest(path: Path) -> bool:
    return path.stem.lower() == "manifest" and path.suffix.lower() in MANIFEST_SUFFIXES


def _is_ignored(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES
