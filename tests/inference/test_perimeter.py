"""Nothing here resolves or connects off the machine: outside addresses are only ever compared."""

import asyncio
import datetime
import gzip
import socket
import ssl

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import SecretStr

from gateway.core import perimeter
from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from tests.support.model_server import ModelServer


@pytest.fixture(params=["sync", "async"])
def get(request):
    def get_sync(url, settings, **options):
        with perimeter.client(settings, **options) as client:
            return client.get(f"{url}/models")

    async def get_async(url, settings, **options):
        async with perimeter.async_client(settings, **options) as client:
            return await client.get(f"{url}/models")

    if request.param == "sync":
        return get_sync
    return lambda *args, **options: asyncio.run(get_async(*args, **options))


@pytest.fixture
def names(monkeypatch):
    """A resolver that knows only this table, and 127.0.0.1."""
    table, real = {"127.0.0.1": ["127.0.0.1"]}, socket.getaddrinfo

    def resolve(host, port, *args, **options):
        if host not in table:
            raise socket.gaierror
        return [info for address in table[host] for info in real(address, port, *args, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return table


@pytest.fixture
def loopback_is_outside(monkeypatch):
    """Let our own server play the outsider."""
    monkeypatch.setattr(perimeter, "_PRIVATE", [])


@pytest.mark.parametrize(
    ("address", "allowed", "expected"),
    [
        ("127.0.0.1", "", True),
        ("::1", "", True),
        ("10.1.2.3", "", True),
        ("172.31.255.255", "", True),
        ("192.168.0.9", "", True),
        ("fd12::1", "", True),
        ("::ffff:10.0.0.1", "", True),
        ("172.32.0.1", "", False),
        ("203.0.113.7", "", False),
        ("::ffff:203.0.113.7", "", False),
        ("2001:db8::1", "", False),
        ("0.0.0.0", "", False),
        ("100.64.0.1", "", False),
        ("203.0.113.7", "GPU.bank.test", True),
        ("203.0.113.7", "bank.test", False),
        ("203.0.113.7", "203.0.113.0/24", True),
        ("203.0.113.7", "203.0.113.8 2001:db8::/32", False),
        ("169.254.1.2", "gpu.bank.test", False),
        ("::ffff:169.254.1.2", "gpu.bank.test", False),
        ("fe80::1%1", "gpu.bank.test", False),
        ("fd00:ec2::1", "", False),
        ("169.254.1.2", "169.254.1.2", True),
    ],
)
def test_which_addresses_are_inside(address, allowed, expected):
    assert perimeter.permits("gpu.bank.test", address, Settings(allowed_hosts=allowed)) is expected


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:8000/v1",
        "ftp://127.0.0.1/v1",
        "http:///v1",
        "http://127.0.0.1:port/v1",
        "http://127.0.0.1:70000/v1",
        "http://user:hunter2@127.0.0.1/v1",
    ],
)
def test_a_malformed_url_is_refused_without_repeating_it(url, names):
    with pytest.raises(SetupError) as error:
        perimeter.check_url(url, Settings())
    assert "hunter2" not in str(error.value)


def test_a_name_that_turns_outward_after_start_up_is_stopped(get, names, loopback_is_outside):
    with ModelServer() as server:
        url = f"http://gpu.test:{server.port}/v1"
        perimeter.check_url(url, Settings())
        with pytest.raises(httpx.ConnectError, match="does not resolve"):
            get(url, Settings())

        names["gpu.test"] = ["127.0.0.1"]
        with pytest.raises(perimeter.OutsidePerimeter):
            get(url, Settings())
        with pytest.raises(SetupError, match="GATEWAY_ALLOWED_HOSTS"):
            perimeter.check_url(url, Settings())
        assert not server.headers

        assert get(url, Settings(allowed_hosts="gpu.test")).is_success
        assert server.headers[0]["Host"] == f"gpu.test:{server.port}"


def test_the_address_checked_is_the_address_used(get, names, monkeypatch):
    names["gpu.test"] = ["127.0.0.1"]
    permits = perimeter.permits

    def forget_the_name_once_checked(*args):
        del names["gpu.test"]
        return permits(*args)

    monkeypatch.setattr(perimeter, "permits", forget_the_name_once_checked)
    with ModelServer() as server:
        assert get(f"http://gpu.test:{server.port}/v1", Settings()).is_success


def test_redirects_and_ambient_proxies_are_not_followed(get, monkeypatch):
    with ModelServer() as other, ModelServer() as server:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        server.raw = (307, {"Location": f"{other.url}/models"}, b"")
        assert get(server.url, Settings(), api_key=SecretStr("key\n")).status_code == 307
        assert server.headers[0]["Authorization"] == "Bearer key"
        assert not other.headers


def test_replies_are_bounded(get):
    with ModelServer(raw=(200, {}, b"x" * 1000)) as server:
        assert len(get(server.url, Settings(), max_reply_bytes=1000).content) == 1000
        with pytest.raises(perimeter.ReplyTooLarge):
            get(server.url, Settings(), max_reply_bytes=999)

        server.raw = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 100_000))
        with pytest.raises(perimeter.ReplyTooLarge):
            get(server.url, Settings(), max_reply_bytes=1000)

        server.fault = "endless"
        with pytest.raises(perimeter.ReplyTooLarge):
            get(server.url, Settings())
        server.wait_for(lambda: server.disconnects == 1)


def write_certificate(path, host):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)


def test_a_private_ca_is_trusted_for_its_own_name_only(get, names, tmp_path):
    names["gpu.test"] = names["other.test"] = ["127.0.0.1"]
    write_certificate(tmp_path / "ca.pem", "gpu.test")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem")
    trusting = Settings(ca_file=tmp_path / "ca.pem")
    with ModelServer(tls=tls) as server:
        assert get(f"https://gpu.test:{server.port}/v1", trusting).is_success
        for host, settings in (("gpu.test", Settings()), ("other.test", trusting)):
            with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                get(f"https://{host}:{server.port}/v1", settings)
        with pytest.raises(SetupError, match="GATEWAY_CA_FILE"):
            get(server.url, Settings(ca_file=tmp_path / "absent.pem"))
