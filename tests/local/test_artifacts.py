import hashlib
import io
import json
import shutil
import ssl
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local.artifacts import CondaPackage, HubModel, fetch, fetch_repo

WEIGHTS = b"weights" * 1000
PATH = "/acme/tiny/resolve/main/onnx/model.onnx"
MODEL = HubModel("acme/tiny", {"onnx/model.onnx": hashlib.sha256(WEIGHTS).hexdigest()})


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"") + self.server.missing))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.files, server.asked, server.missing = {PATH: WEIGHTS}, [], 0
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mirror(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with serving() as server:
        yield server


@pytest.fixture
def mirrored(tmp_path, mirror):
    """Make settings that point at the mirror."""
    base = {"hub_url": mirror.url, "conda_channel": f"{mirror.url}/channel", "offline": False}
    return lambda **more: Settings(home=tmp_path / "home", **{"models_dir": None, **base, **more})


def test_concurrent_fetches_download_once_with_progress_on_stderr(mirror, mirrored, capsys):
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(lambda _: fetch(MODEL, mirrored()), range(4)))
    assert (folder / "onnx/model.onnx").read_bytes() == WEIGHTS
    assert mirror.asked == [PATH]
    assert mirrored().home.stat().st_mode & 0o777 == 0o700
    output = capsys.readouterr()
    assert output.out == ""
    assert "acme/tiny/onnx/model.onnx" in output.err


def test_offline_names_the_fix_and_accepts_a_copied_folder(mirror, mirrored, tmp_path):
    offline = mirrored(models_dir=tmp_path / "copy", offline=True)
    with pytest.raises(SetupError, match="gateway models fetch"):
        fetch(MODEL, offline)
    assert not mirror.asked
    fetch(MODEL, mirrored())
    shutil.move(mirrored().models, offline.models)
    assert (fetch(MODEL, offline) / "onnx/model.onnx").read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("files", "missing", "cause"),
    [({PATH: b"other"}, 0, "SHA-256"), ({}, 0, "HTTP 404"), ({PATH: WEIGHTS}, 9, "Protocol")],
)
def test_a_failed_download_leaves_nothing_and_hides_the_password(
    mirror, mirrored, files, missing, cause
):
    settings = mirrored(hub_url=mirror.url.replace("//", "//user:hunter2@"))
    mirror.files, mirror.missing = files, missing
    with pytest.raises(SetupError, match=cause) as failure:
        fetch(MODEL, settings)
    assert "hunter2" not in str(failure.value)
    assert not list(settings.models.rglob("*.onnx"))
    mirror.files, mirror.missing = {PATH: WEIGHTS}, 0
    assert (fetch(MODEL, settings) / "onnx/model.onnx").read_bytes() == WEIGHTS


def test_a_changed_pin_is_not_served_from_the_old_folder(mirror, mirrored):
    fetch(MODEL, mirrored())
    mirror.files[PATH] = b"new"
    newer = HubModel(MODEL.repo, {"onnx/model.onnx": hashlib.sha256(b"new").hexdigest()})
    assert (fetch(newer, mirrored()) / "onnx/model.onnx").read_bytes() == b"new"


def test_a_conda_package_is_unpacked(mirror, mirrored):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        member = tarfile.TarInfo("share/weights")
        member.size = len(WEIGHTS)
        tar.addfile(member, io.BytesIO(WEIGHTS))
    mirror.files["/channel/noarch/tiny-1-0.tar.bz2"] = archive.getvalue()
    digest = hashlib.sha256(archive.getvalue()).hexdigest()
    folder = fetch(CondaPackage("noarch", "tiny-1-0.tar.bz2", digest), mirrored())
    assert [path.name for path in folder.iterdir()] == ["share"]
    assert (folder / "share/weights").read_bytes() == WEIGHTS


def list_repo(mirror, *names):
    listing = {"siblings": [{"rfilename": name} for name in names]}
    mirror.files["/api/models/acme/tiny"] = json.dumps(listing).encode()
    mirror.files |= {f"/acme/tiny/resolve/main/{name}": b"x" for name in names}


def test_a_whole_repository_comes_without_code_or_pickles(mirror, mirrored):
    list_repo(mirror, "1_Pooling/config.json", "model.safetensors", "pytorch_model.bin", "code.py")
    folder = fetch_repo("acme/tiny", mirrored())
    assert {p.name for p in folder.rglob("*.*")} == {"config.json", "model.safetensors"}
    assert fetch_repo("acme/tiny", mirrored(offline=True)) == folder


def test_names_cannot_leave_the_models_folder(mirror, mirrored):
    list_repo(mirror, "../model.safetensors")
    with pytest.raises(SetupError, match="outside its own folder"):
        fetch_repo("acme/tiny", mirrored())
    with pytest.raises(SetupError, match="owner/model"):
        fetch_repo("../tiny", mirrored())


def test_an_ambient_proxy_is_used(mirror, mirrored, monkeypatch):
    with serving() as proxy:
        proxy.files = {mirror.url + PATH: WEIGHTS}
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        fetch(MODEL, mirrored())
    assert (proxy.asked, mirror.asked) == ([mirror.url + PATH], [])


@pytest.mark.parametrize("setting", ["GATEWAY_CA_FILE", "SSL_CERT_FILE"])
def test_a_private_ca_is_trusted_only_when_named(mirrored, tmp_path, monkeypatch, setting):
    certificate, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mirror -addext"
    subprocess.run(
        [*request.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(tls) as private:
        with pytest.raises(SetupError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(MODEL, mirrored(hub_url=private.url))
        monkeypatch.setenv(setting, str(certificate))
        assert fetch(MODEL, mirrored(hub_url=private.url)).is_dir()
