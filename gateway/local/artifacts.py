"""Models and packages, downloaded once into `settings.models`.

Each lands in a folder named after its pins and holding no absolute path, so the whole of
`settings.models` can be copied to an air-gapped machine and be read-only there.
"""

import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import msgspec

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local.download import download, get
from gateway.local.folders import build_once


class HubModel(msgspec.Struct, frozen=True):
    """Files of a Hugging Face repository, each with its SHA-256, or None if unpinned."""

    repo: str
    files: Mapping[str, str | None]


class CondaPackage(msgspec.Struct, frozen=True):
    subdir: str
    filename: str
    sha256: str


Artifact = HubModel | CondaPackage


class _Sibling(msgspec.Struct, frozen=True):
    rfilename: str


class _Listing(msgspec.Struct, frozen=True):
    siblings: list[_Sibling]


def fetch(artifact: Artifact, settings: Settings) -> Path:
    """Return the folder with a model's files or an unpacked package, downloading it if absent."""
    if isinstance(artifact, HubModel):
        pins = msgspec.json.encode(sorted(artifact.files.items()))
        return obtain(
            f"{_hub_folder(artifact.repo)}-{hashlib.sha256(pins).hexdigest()[:12]}",
            settings,
            lambda draft: _download_model(artifact, draft, settings),
        )

    def unpack(draft: Path) -> None:
        from rattler.package_streaming import extract

        archive = _download_package(artifact, draft, settings)
        extract(archive, draft)
        archive.unlink()

    return obtain(f"unpacked/{_package_folder(artifact)}", settings, unpack)


def fetch_archive(package: CondaPackage, settings: Settings) -> Path:
    """Return a package's archive, for an installer."""
    folder = obtain(
        f"packages/{_package_folder(package)}",
        settings,
        lambda draft: _download_package(package, draft, settings),
    )
    return folder / package.filename


def fetch_repo(repo: str, settings: Settings) -> Path:
    """Return a folder with the configuration, tokenizer and safetensors weights of any model."""

    def fill(draft: Path) -> None:
        with get(f"{settings.hub_url.rstrip('/')}/api/models/{repo}", repo, settings) as reply:
            try:
                listing = msgspec.json.decode(reply.read(), type=_Listing)
            except msgspec.DecodeError:
                raise SetupError(f"GATEWAY_HUB_URL did not list the files of {repo}") from None
        names = [file.rfilename for file in listing.siblings]
        # Pickled weights and Python files are left out: loading them runs their author's code.
        wanted = [n for n in names if n.endswith((".json", ".txt", ".model", ".safetensors"))]
        if not any(name.endswith(".safetensors") for name in wanted):
            raise SetupError(f"{repo} has no safetensors weights; choose a model that has")
        _download_model(HubModel(repo, dict.fromkeys(wanted)), draft, settings)

    return obtain(_hub_folder(repo), settings, fill)


def obtain(name: str, settings: Settings, fill: Callable[[Path], object]) -> Path:
    """Return the folder `name` of `settings.models`, which `fill` makes from downloads."""
    folder = settings.models / name
    try:
        if folder.is_dir():
            return folder
        if settings.offline:
            raise SetupError(
                f"{name} is not in {settings.models} and GATEWAY_OFFLINE is set; run "
                "`gateway models fetch` on a connected machine and copy its folder here"
            )
        if folder.is_relative_to(settings.home):
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return build_once(folder, fill)
    except OSError as error:
        raise SetupError(
            f"could not store {name} in {settings.models} ({error.strerror}); set "
            "GATEWAY_MODELS_DIR to a writable folder, or to one filled by `gateway models fetch`"
        ) from None


def _hub_folder(repo: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", repo, re.ASCII):
        raise SetupError("a Hugging Face model is named like `owner/model`")
    return f"hub/{repo.replace('/', '--')}"


def _package_folder(package: CondaPackage) -> str:
    stem = package.filename.removesuffix(".conda").removesuffix(".tar.bz2")
    return f"{stem}-{package.sha256[:12]}"


def _download_model(model: HubModel, folder: Path, settings: Settings) -> None:
    for name, sha256 in model.files.items():
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise SetupError(f"{model.repo} names a file outside its own folder")
        url = f"{settings.hub_url.rstrip('/')}/{model.repo}/resolve/main/{quote(name)}"
        download(url, folder / name, sha256, f"{model.repo}/{name}", settings)


def _download_package(package: CondaPackage, folder: Path, settings: Settings) -> Path:
    # Imported here because only set-up needs it, and it is slow to load.
    from rattler import Channel

    channel = Channel(settings.conda_channel).base_url.rstrip("/")
    archive = folder / package.filename
    url = f"{channel}/{package.subdir}/{package.filename}"
    download(url, archive, package.sha256, package.filename, settings)
    return archive
