import asyncio
import json
import pickle
import subprocess
import sys
from datetime import date

import msgspec
import pytest

from gateway.client import (
    AsyncClient,
    CallFailed,
    Client,
    ClientError,
    EndUser,
    InvalidProof,
    Unreachable,
    read_retrieval,
)
from gateway.proofs.checkpoints import parse_checkpoint
from gateway.proofs.keys import SigningKey
from tests.compatible.library import HR, OFF_TOPIC, QUESTION, UNRESTRICTED
from tests.support.model_server import ModelServer


@pytest.fixture(scope="module")
def client(library):
    with Client(library.url, library.app_key, trusted_keys=library.trusted_keys) as client:
        yield client


def ids(retrieval):
    return {result.document_id for result in retrieval.results}


def test_each_option_reaches_the_gateway(client):
    def retrieve(query=QUESTION, **options):
        return client.retrieve("docs", query, **options)

    plain = retrieve()
    assert (plain.verified, plain.route, ids(plain)) == (True, "first_pass", UNRESTRICTED)
    assert plain.results[0].effective_from == date(2024, 1, 1)
    assert ids(retrieve(k=1)) == {"leave"}
    assert retrieve(as_of=date(2021, 1, 1)).results[0].effective_to == date(2024, 1, 1)
    assert "25 days" in retrieve(version="1").results[0].text
    assert ids(retrieve(filter={"type": "eq", "key": "rank", "value": 2.5})) == {"travel"}
    assert "pay" in ids(retrieve(on_behalf_of=EndUser("u", [HR])))
    assert retrieve(expand="always").route == "expanded"
    assert retrieve(OFF_TOPIC, min_similarity=0.3).results == []
    with pytest.raises(CallFailed):
        retrieve(end_user_token="not.a.token")
    with pytest.raises(ClientError, match="empty"):
        retrieve(end_user_token="")


def test_the_async_client_answers_alike(client, library, monkeypatch):
    for name, value in library.environment().items():
        monkeypatch.setenv(name, value)

    async def use():
        async with AsyncClient(trusted_keys=library.trusted_keys) as other:
            with pytest.raises(CallFailed, match="404"):
                await other.retrieve("missing", QUESTION)
            return await asyncio.gather(*(other.retrieve("docs", QUESTION) for _ in range(2)))

    one, two = asyncio.run(use())
    assert one.verified
    assert one.trace_id != two.trace_id
    assert one.results == two.results == client.retrieve("docs", QUESTION).results


def test_any_change_to_a_reply_fails_its_receipt(client, library, subtests):
    retrieval, other = client.retrieve("docs", QUESTION), client.retrieve("docs", QUESTION)
    sent = json.loads(retrieval.body)
    first, *rest = sent["results"]
    assert read_retrieval(json.dumps(sent).encode(), library.trusted_keys).verified
    changes = {
        "text": {"results": [first | {"text": "Staff get 99 days."}, *rest]},
        "date": {"results": [first | {"effective_from": "1999-01-01"}, *rest]},
        "metadata": {"results": [first | {"metadata": {}}, *rest]},
        "order": {"results": [*rest, first]},
        "emptied": {"results": []},
        "beyond canonical JSON": {"results": [first | {"chunk_id": 2**60}, *rest]},
        "trace": {"trace_id": str(other.trace_id)},
        "revision": {"revision": 99},
        "route": {"route": "expanded"},
        "receipt": {"receipt": json.loads(other.body)["receipt"]},
        "header": {"receipt": sent["receipt"] | {"header": other.receipt.header}},
    }
    for name, change in changes.items():
        with subtests.test(name), pytest.raises(InvalidProof):
            read_retrieval(json.dumps(sent | change).encode(), library.trusted_keys)


def test_inclusion_and_growth_are_proved_and_a_wrong_proof_fails(client, library):
    first = client.retrieve("docs", QUESTION)
    kept = client.verify_inclusion(first).checkpoint
    second = client.retrieve("docs", QUESTION)
    proof = client.verify_inclusion(second)
    assert parse_checkpoint(client.verify_growth(kept)).size > proof.position
    assert proof.position >= parse_checkpoint(kept).size

    with (
        ModelServer(raw=(200, {}, msgspec.json.encode(proof))) as liar,
        Client(liar.url, "key", trusted_keys=library.trusted_keys) as deceived,
    ):
        assert deceived.verify_inclusion(second) == proof
        with pytest.raises(InvalidProof):
            deceived.verify_inclusion(first)
        liar.raw = (200, {}, msgspec.json.encode({"hashes": [], "checkpoint": proof.checkpoint}))
        with pytest.raises(InvalidProof):
            deceived.verify_growth(kept)


def test_only_trusted_keys_verify(library):
    stranger = [SigningKey("elsewhere").verifier]
    with (
        Client(library.url, library.app_key, trusted_keys=stranger) as client,
        pytest.raises(InvalidProof, match="not trusted"),
    ):
        client.retrieve("docs", QUESTION)
    with pytest.raises(ClientError, match="empty"):
        Client(library.url, library.app_key, trusted_keys="")
    with Client(library.url, library.app_key) as client:
        assert not client.retrieve("docs", QUESTION).verified


def test_failures_name_their_cause(client, monkeypatch):
    with pytest.raises(CallFailed, match="blank") as caught:
        client.retrieve("docs", " ")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status, copy.code, copy.retry_after) == (400, "invalid_input", None)
    with pytest.raises(ClientError, match="surrogate"):
        client.retrieve("docs", "\ud800")

    with ModelServer(raw=(503, {"retry-after": "7"}, b"<html>")) as proxy:
        misdirected = Client(proxy.url, "key")
        with pytest.raises(CallFailed, match="check the URL") as caught:
            misdirected.retrieve("docs", QUESTION)
        assert caught.value.retry_after == 7
        proxy.raw = (200, {}, b"{}")
        with pytest.raises(ClientError, match="check the URL"):
            misdirected.retrieve("docs", QUESTION)
        proxy.raw, proxy.fault = None, "disconnect"
        with misdirected, pytest.raises(Unreachable):
            misdirected.retrieve("docs", QUESTION)

    monkeypatch.delenv("GATEWAY_URL", raising=False)
    with pytest.raises(ClientError, match="GATEWAY_URL"):
        Client()


def test_importing_it_loads_nothing_heavy():
    code = "import sys, gateway.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    own = {name.split(".")[1] for name in loaded if name.startswith("gateway.")}
    assert own == {"client", "proofs"}
    assert not loaded & {"httpx", "numpy", "pydantic", "litestar", "langchain_core", "llama_index"}
