import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.core.settings import Settings
from gateway.local.artifacts import fetch_archive
from gateway.local.programs import packages
from tests.local.processes import eventually, processes

ROOT = Path(__file__).parents[2]
MODELS = Path(os.environ.get("GATEWAY_MODELS_DIR") or "~/.cache/hyde-gateway-tests").expanduser()


@pytest.fixture(scope="module")
def module_home(tmp_path_factory):
    """A home with spaces, longer than a socket's path or conda's prefix may be, under 0700."""
    return tmp_path_factory.mktemp("stack").resolve() / ("a long name " * 12) / ("é'" * 60) / "home"


@pytest.fixture
def local(module_home):
    """Settings for that home. Each test must leave no process in it."""
    yield Settings(home=module_home, models_dir=MODELS)
    eventually(lambda: not processes(module_home))


@pytest.fixture
def command(local):
    """Start `user.py` as a command of its own; return the process and the addresses it got."""
    started = []

    def start(*arguments, python=sys.executable, env=None, **options):
        process = subprocess.Popen(
            [python, Path(__file__).with_name("user.py"), *arguments],
            env={
                "PYTHONPATH": str(ROOT),
                "GATEWAY_HOME": str(local.home),
                "GATEWAY_MODELS_DIR": str(local.models),
                "GATEWAY_OFFLINE": "1",
                **(env or {}),
            },
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        started.append(process)
        return process, json.loads(process.stdout.readline())

    for package in packages("postgres"):
        fetch_archive(package, local)
    yield start
    for process in started:
        with process:
            process.kill()
