"""The embedded Ollama: its model, imported once, and how it is run."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import msgspec

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local.accounts import hand_over, make_readable, private_id
from gateway.local.artifacts import HubModel, fetch
from gateway.local.download import announce
from gateway.local.folders import build_once
from gateway.local.programs import install
from gateway.local.service import HOST, Server, running, server_folder

MODEL = "smollm2-360m-instruct"
WEIGHTS = HubModel(
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    {
        "config.json": "224f72354f10d617a359cc82ad15a3c96e866b9b2ffadb81997eeea9e88e22ee",
        "generation_config.json": (
            "87b916edaaab66b3899b9d0dd0752727dff6666686da0504d89ae0a6e055a013"
        ),
        "model.safetensors": "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
        "special_tokens_map.json": (
            "2b7379f3ae813529281a5c602bc5a11c1d4e0a99107aaa597fe936c1e813ca52"
        ),
        "tokenizer.json": "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        "tokenizer_config.json": (
            "4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df"
        ),
    },
)
# Ollama's threads spin while they wait for each other. Given every core, it drops to about a token
# a second as soon as anything else runs.
_THREADS = min(8, max(1, (os.cpu_count() or 1) // 2))
_RECIPE = {
    "model": MODEL,
    "files": {name: f"sha256:{sha256}" for name, sha256 in WEIGHTS.files.items()},
    "quantize": "q8_0",
    # The model's default system message names its maker, whom passages then write about.
    "system": "You are a helpful assistant.",
    # Its own chat template, in Ollama's syntax.
    "template": (
        "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
        "<|im_start|>assistant\n"
    ),
    "parameters": {
        "stop": ["<|im_end|>", "<|im_start|>", "<|endoftext|>"],
        "num_ctx": 2048,
        "num_thread": _THREADS,
    },
}


class _Layer(msgspec.Struct, frozen=True, rename="camel"):
    media_type: str
    digest: str


class _Manifest(msgspec.Struct, frozen=True):
    layers: list[_Layer]


@contextmanager
def serving(settings: Settings) -> Iterator[tuple[int, str]]:
    """Run this home's Ollama with the model loaded; yield its port and the weights' digest."""
    store = imported(settings)
    with _running(_program(settings), server_folder("ollama", settings), store, warm=True) as port:
        yield port, _weights_digest(store)


def imported(settings: Settings) -> Path:
    """Return the imported model: beside the downloads, or in this home if those are read-only."""
    folder = server_folder("ollama", settings)
    program = _program(settings)
    recipe = msgspec.json.encode([_RECIPE, program.parents[1].name])
    name = f"{MODEL}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    shared = settings.models / "ollama" / name
    if shared.is_dir():
        return shared
    weights = fetch(WEIGHTS, settings)
    target = shared if os.access(settings.models, os.W_OK) else folder / name
    return build_once(target, lambda draft: _import(program, weights, folder / "import", draft))


def _program(settings: Settings) -> Path:
    return install("ollama", settings) / "bin" / "ollama"


def _import(program: Path, weights: Path, scratch: Path, store: Path) -> None:
    announce(f"Preparing {WEIGHTS.repo} for Ollama (once)")
    scratch.mkdir(exist_ok=True)
    hand_over(store, private_id(1))
    try:
        with _running(program, scratch, store, warm=False) as port, _client(port) as client:
            for name, sha256 in WEIGHTS.files.items():
                with (weights / name).open("rb") as file:
                    _check(client.post(f"/api/blobs/sha256:{sha256}", content=file), "read")
            _check(client.post("/api/create", json={**_RECIPE, "stream": False}), "import")
    except httpx.TransportError:
        raise SetupError(f"Ollama stopped while importing; see {scratch / 'log'}") from None
    shutil.rmtree(scratch)
    # The import leaves its unquantized copies behind.
    used = _manifest(store).read_text()
    for blob in (store / "blobs").iterdir():
        if blob.name.replace("-", ":") not in used:
            blob.unlink()
    hand_over(store, 0 if os.geteuid() == 0 else None)
    make_readable(store)


@contextmanager
def _running(program: Path, folder: Path, store: Path, warm: bool) -> Iterator[int]:
    owner = private_id(1)
    home = folder / "home"
    home.mkdir(exist_ok=True)
    hand_over(home, owner)
    # Both folders are inherited open, since a private id may be unable to reach them by path.
    models = os.open(store, os.O_RDONLY)

    def env(port: int) -> dict[str, str]:
        return {
            "HOME": "/proc/self/cwd",
            "TMPDIR": "/proc/self/cwd",
            "OLLAMA_MODELS": f"/proc/self/fd/{models}",
            "OLLAMA_HOST": f"{HOST}:{port}",
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_MAX_LOADED_MODELS": "1",
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NOPRUNE": "1",
            # Nothing can listen on port 0, so a request to pull or push a model goes nowhere.
            "HTTP_PROXY": f"http://{HOST}:0",
            "HTTPS_PROXY": f"http://{HOST}:0",
        }

    server = Server(
        name="Ollama",
        folder=folder,
        cwd=home,
        owner=owner,
        command=lambda _: [str(program), "serve"],
        env=env,
        ready=lambda port: _ready(port, warm),
        inherit=(models,),
    )
    try:
        with running(server) as port:
            yield port
    finally:
        os.close(models)


def _ready(port: int, warm: bool) -> bool:
    try:
        with _client(port) as client:
            if MODEL not in client.get("/api/ps").text and warm:
                request = {"model": MODEL, "prompt": "Hello", "options": {"num_predict": 1}}
                _check(client.post("/api/generate", json=request), "load")
    except httpx.TransportError:
        return False
    return True


def _client(port: int) -> httpx.Client:
    # Plain HTTP on loopback: loading certificates would be most of the cost of each poll.
    origin = f"http://{HOST}:{port}"
    return httpx.Client(base_url=origin, trust_env=False, verify=False, timeout=600)


def _check(reply: httpx.Response, action: str) -> None:
    if not reply.is_success:
        raise SetupError(f"Ollama could not {action} {WEIGHTS.repo}: {reply.text[:300]}")


def _manifest(store: Path) -> Path:
    (file,) = store.glob(f"manifests/*/library/{MODEL}/latest")
    return file


def _weights_digest(store: Path) -> str:
    layers = msgspec.json.decode(_manifest(store).read_bytes(), type=_Manifest).layers
    (weights,) = (layer for layer in layers if layer.media_type.endswith(".model"))
    return weights.digest.removeprefix("sha256:")
