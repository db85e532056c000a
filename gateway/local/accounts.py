"""The accounts that embedded servers run as when the gateway runs as root."""

import grp
import os
import pwd
from pathlib import Path

# Linux distributions and systemd hand out none of these, and rootless containers still map them.
_UNASSIGNED = range(60600, 61100)


def private_id(slot: int) -> int | None:
    """Return a user and group id that no account has, or None if we are not root.

    A shared account such as `nobody` would let its other processes into the server's memory
    and files. Each `slot` gets an id of its own.
    """
    if os.geteuid() != 0:
        return None
    taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
    return [number for number in _UNASSIGNED if number not in taken][slot]


def hand_over(folder: Path, owner: int | None) -> None:
    """Give `folder` to a private id. The top changes last, so an interrupted run is repeated."""
    if owner is not None and folder.stat().st_uid != owner:
        for path in (*folder.rglob("*"), folder):
            os.chown(path, owner, owner, follow_symlinks=False)


def make_readable(folder: Path) -> None:
    """Let a private id read and run what is in `folder`, whatever our umask."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
