"""The demo, from a wheel installed outside the checkout, on the real embedded stack."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from ops import perimeter
from tests.local.processes import eventually, processes
from tests.support.gateways import environment, run_gateway

ROOT = Path(__file__).parents[2]

needs_a_namespace = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ("unshare", "ip", "strace"))),
    reason="a network namespace needs root, unshare, ip and strace",
)


@pytest.fixture
def installed(tmp_path):
    """The command of a new environment that holds the wheel, and borrows only our dependencies."""
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    [wheel] = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, packages, "zip")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return tmp_path / "env/bin/python", "-P", "-m", "gateway"


@needs_a_namespace
def test_the_installed_demo_tours_without_reaching_outside(installed, tmp_path):
    output, tried = perimeter.run_demo(tmp_path, installed)
    tour = " ".join(output.split())
    assert "for <PERSON>, card <CREDIT_CARD>?" in tour
    assert "closed (strong_first_pass" in tour
    assert "within 30 days" in tour.partition("within 60 days")[0]
    assert "within 60 days" in tour
    assert "route: expanded" in tour
    assert "Verdict reproduced" in tour
    assert tried
    assert perimeter.outside(tried) == set()

    env = environment(GATEWAY_HOME=str(tmp_path / "home"))
    assert "pgvector" in run_gateway("doctor", env=env).stdout
    eventually(lambda: not processes(tmp_path / "home"))


def test_an_address_beyond_loopback_or_a_name_look_up_counts_as_outside():
    tried = {("127.0.0.1", "5432"), ("::1", "80"), ("127.0.0.53", "53"), ("192.0.2.1", "443")}
    assert perimeter.outside(tried) == {("127.0.0.53", "53"), ("192.0.2.1", "443")}
