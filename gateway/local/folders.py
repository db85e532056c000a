"""Folders that appear whole or not at all, however many processes ask for them."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def lock_file(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold a `flock`, which the kernel releases however its holder ends."""
    with lock_file(path) as descriptor:
        fcntl.flock(descriptor, mode)
        yield descriptor


def build_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Return `folder`; if it is absent, first have `fill` write a draft and move that in place."""
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_name(f".{folder.name}.lock")):
        if not folder.is_dir():
            draft = folder.with_name(f".{folder.name}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                fill(draft)
                _flush(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def _flush(folder: Path) -> None:
    """Without this, a power cut could leave a finished folder of empty files."""

    def sync(path: Path) -> None:
        with path.open("rb") as file:
            os.fsync(file.fileno())

    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    # Concurrent syncs share the file system's journal commits.
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(sync, files))
