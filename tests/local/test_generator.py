import hashlib
import os
import pwd
import shutil
import subprocess
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import psycopg
import pytest

from gateway.local import ollama
from gateway.local.stack import embedded_generator, fetch_stack
from tests.local.processes import eventually, find, kill, processes


def call(url, path, **body):
    origin = url.removesuffix("/v1")
    method = "POST" if body else "GET"
    return httpx.request(method, origin + path, json=body or None, trust_env=False, timeout=120)


def loaded(url):
    with suppress(httpx.TransportError):
        return [model["name"] for model in call(url, "/api/ps").json()["models"]]


def chat(text):
    return {"model": ollama.MODEL, "messages": [{"role": "user", "content": text}]}


def test_serves_the_loaded_model_with_its_own_template_and_logs_no_text(local):
    with embedded_generator(local) as generator:
        url = generator.url
        assert loaded(url) == [f"{generator.model}:latest"]
        question = chat("What is the capital of France?")
        reply = call(url, "/v1/chat/completions", **question, temperature=0, max_tokens=40)
        (choice,) = reply.json()["choices"]
        assert "Paris" in choice["message"]["content"]
        assert choice["finish_reason"] == "stop"
        prompt = call(url, "/api/chat", **chat("Hi"), stream=False, _debug_render_only=True)
        assert prompt.json()["_debug_info"]["rendered_template"] == (
            "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
            "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
        )
        assert call(url, "/api/status").json()["cloud"]["disabled"]
        assert Path(f"/proc/{find(local.home, 'ollama serve')}").stat().st_uid != 0
    assert not processes(local.home)
    log = (local.home / "stack/ollama/log").read_text()
    assert "/v1/chat/completions" in log
    assert "France" not in log
    assert "Paris" not in log
    weights = max((ollama.imported(local) / "blobs").iterdir(), key=lambda p: p.stat().st_size)
    with weights.open("rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == generator.digest


def test_restarts_on_the_same_port_and_ends_the_orphaned_runner(local):
    with embedded_generator(local) as generator:
        runner = find(local.home, "ollama runner")
        kill(find(local.home, "supervisor.py"), find(local.home, "ollama serve"))
        eventually(lambda: runner not in processes(local.home))
        eventually(lambda: loaded(generator.url))


@pytest.fixture
def ordinary_user():
    """Options that run a command as someone other than root."""
    if os.geteuid() != 0:
        return {"env": {}}
    account = pwd.getpwnam("daemon")
    options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    path = f"{Path(__file__).parents[2]}:{sysconfig.get_path('purelib')}"
    python, env = "/usr/bin/python3", {"PYTHONPATH": path}
    probe = [python, "-c", "import gateway.local.stack, rattler"]
    if not Path(python).exists() or subprocess.run(probe, env=env, cwd="/", **options).returncode:
        pytest.skip(f"an ordinary user cannot import the project with {python}")
    return {"python": python, "env": env, **options}


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def test_an_ordinary_user_runs_it_offline_from_a_read_only_copy(local, command, ordinary_user):
    fetch_stack(local)
    store = ollama.imported(local)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        models, home = scratch / "copied models", scratch / ("a long name " * 20) / "home"
        for part in (local.models / "packages", store):
            target = models / part.relative_to(local.models)
            ignore = shutil.ignore_patterns(".*")
            shutil.copytree(part, target, copy_function=link_or_copy, ignore=ignore)
        for folder, _, _ in os.walk(models):
            Path(folder).chmod(0o555)
        user = ordinary_user.get("user", os.geteuid())
        os.chown(scratch, user, -1)
        ordinary_user["env"] |= {"GATEWAY_HOME": str(home), "GATEWAY_MODELS_DIR": str(models)}

        process, addresses = command("generator", **ordinary_user)
        with psycopg.connect(addresses["database"]) as connection:
            connection.execute("create extension vector")
            connection.execute("set timezone = 'Asia/Tokyo'")
        assert loaded(addresses["generator"])
        for words in ("bin/postgres -D", "ollama serve"):
            assert Path(f"/proc/{find(home, words)}").stat().st_uid == user
        assert home.stat().st_mode & 0o777 == 0o700
        process.kill()
        eventually(lambda: not processes(home))
