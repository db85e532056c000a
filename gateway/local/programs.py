"""Installs the pinned conda-forge builds of PostgreSQL and Ollama."""

import asyncio
import hashlib
import os
import platform
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local.accounts import make_readable
from gateway.local.artifacts import CondaPackage, fetch_archive
from gateway.local.download import announce
from gateway.local.folders import build_once

# Root's servers run under other ids, which may be unable to reach GATEWAY_HOME by its path, and
# both insist on finding their own program by its real path. Nothing private goes here.
ROOT_PROGRAMS = Path("/var/cache/hyde-gateway")

# Conda writes a location of at most 255 bytes into the programs. Naming an open descriptor there
# lets the real path have any length, and lets a finished install be moved into place.
_PREFIX = "/proc/self/fd/9"
# Most of the files, which would each have to be synced to disk.
_UNNEEDED = ("include", "man", "share/doc", "share/man", "share/terminfo")


def command(installed: Path, program: str, *arguments: str) -> list[str]:
    """Return the command that runs `program` with its install open where it looks for it."""
    executable = str(installed / "bin" / program)
    return ["/bin/sh", "-c", 'exec "$@" 9<"$0"', str(installed), executable, *arguments]


def packages(name: str) -> list[CondaPackage]:
    pins = tomllib.loads(Path(__file__).with_name("packages.toml").read_text())[name]
    return [CondaPackage(Path(file).parent.name, Path(file).name, pins[file]) for file in pins]


def install(name: str, settings: Settings) -> Path:
    """Return the folder with `bin/` of the program `name`, installing it on first use."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError(
            "the embedded stack runs on x86-64 Linux only; set GATEWAY_DATABASE_URL and "
            "GATEWAY_GENERATOR_URL to use servers of your own"
        )
    pinned = packages(name)
    version = hashlib.sha256("".join(p.sha256 for p in pinned).encode()).hexdigest()[:12]
    # Also when installed already, so that a start leaves `settings.models` complete.
    archives = {fetch_archive(package, settings): package for package in pinned}
    parent = settings.home / "stack" / "programs"
    if os.geteuid() == 0:
        parent = ROOT_PROGRAMS
        if not parent.is_dir():
            parent.mkdir(parents=True, exist_ok=True)
            parent.chmod(0o755)

    def fill(draft: Path) -> None:
        announce(f"Installing {name}")
        # The caller's thread may already be running an event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, _link(archives, draft)).result()
        make_readable(draft)

    return build_once(parent / f"{name}-{version}", fill)


async def _link(archives: dict[Path, CondaPackage], folder: Path) -> None:
    import rattler

    cache = folder / ".cache"
    records = []
    for archive, package in archives.items():
        with archive.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != package.sha256:
                raise SetupError(f"{archive} is damaged; delete its folder and fetch it again")
        name, version, build = archive.stem.rsplit("-", 2)
        record = rattler.PackageRecord(name, version, rattler.BuildString(build), 0, package.subdir)
        url = archive.as_uri()
        records.append(rattler.RepoDataRecord(record, archive.name, url, archive.parent.as_uri()))
    await rattler.install(
        records,
        folder,
        cache_dir=cache,
        alternative_target_prefix=_PREFIX,
        execute_link_scripts=False,
        show_progress=False,
    )
    for unneeded in (cache, *(folder / part for part in _UNNEEDED)):
        shutil.rmtree(unneeded, ignore_errors=True)
