"""Runs the whole demo, after set-up, in a network namespace that has only loopback.

    python -m ops.perimeter

strace records every address that any of its processes connects or sends to; all must be loopback.
Needs root, `unshare`, `ip` and `strace`.
"""

import ipaddress
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.gateways import environment, run_gateway

_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')
DNS = "53"


def attempts(command, env, folder):
    """Run `command` cut off from the network. Returns its output and the endpoints tried."""
    record = Path(folder) / "strace"
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "-qq", "--seccomp-bpf", "-s0", "-e", calls, "-o", record]
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    done = subprocess.run([*isolated, *strace, *command], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, {(host, port) for port, host in _ADDRESS.findall(record.read_text())}


def outside(endpoints):
    """A name look-up counts too, even through a resolver on loopback."""
    return {(h, p) for h, p in endpoints if p == DNS or not ipaddress.ip_address(h).is_loopback}


def run_demo(folder, command=(sys.executable, "-m", "gateway")):
    env = environment(GATEWAY_HOME=str(Path(folder) / "home"))
    run_gateway("models", "fetch", env=env)
    return attempts([*command, "demo", "--once"], env, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        output, tried = run_demo(scratch)
    print(output)
    print(f"Endpoints tried: {len(tried)}; outside loopback: {sorted(outside(tried)) or 'none'}")
    sys.exit(bool(outside(tried)))
