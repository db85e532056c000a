import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from gateway.core.errors import InvalidInput, SetupError, Unavailable
from gateway.core.settings import Settings
from gateway.inference.embedders import ARTIFACTS, Embedders, EmbedderSpec, fetch_embedder
from tests.support.model_server import ModelServer, hashed_vector

QUESTION = "how long do I have to claim travel costs?"
PASSAGES = ["Expense claims are due within 30 days of a trip.", "Passwords expire every quarter."]
SERVED = EmbedderSpec("openai", "nomic-embed-text:v1.5")


@pytest.fixture(scope="module")
def embedders():
    return Embedders(Settings())


@pytest.fixture(scope="module")
def default(embedders):
    return embedders.get(EmbedderSpec())


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


def served(server, spec=SERVED):
    return Embedders(Settings(embedder_url=server.url, embedder_api_key="key")).get(spec)


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "../../etc"},
        {"model": "owner/.."},
        {"model": "/srv/model"},
        {"model": "owner/model\n"},
        {"kind": "openai", "model": "http://127.0.0.1/v1"},
        {"kind": "openai", "weights": "fp32"},
        {"url": "http://127.0.0.1/v1"},
        {"query_prefix": "\x00"},
        {"max_tokens": 0},
    ],
)
def test_a_spec_holds_no_url_path_or_nonsense(fields):
    with pytest.raises((InvalidInput, msgspec.ValidationError)):
        msgspec.convert(fields, EmbedderSpec)


@pytest.mark.parametrize(
    ("spec", "command"),
    [
        (EmbedderSpec(model="owner/model"), "--embedder owner/model`"),
        (EmbedderSpec(weights="fp32"), "--weights fp32`"),
        (EmbedderSpec("sentence-transformers", "owner/model"), "--kind sentence-transformers`"),
    ],
)
def test_choosing_an_embedder_never_downloads_it(server, tmp_path, spec, command):
    with pytest.raises(InvalidInput, match=f"gateway models fetch .*{command}"):
        Embedders(Settings(models_dir=tmp_path, hub_url=server.url)).get(spec)
    assert not server.headers


def test_the_default_is_pinned_and_finds_the_passage(embedders, default):
    assert embedders.get(EmbedderSpec()) is default
    assert (default.identity.dimension, default.window) == (384, 254)
    assert default.identity.digest == ARTIFACTS[0].files["onnx/model_quantized.onnx"]
    vectors = default.embed(PASSAGES, "document")
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1])
    right, wrong = vectors @ default.embed([QUESTION], "query")[0]
    assert right > 0.5 > 0.3 > wrong
    assert default.embed([], "query").shape == (0, 384)


def test_a_vector_depends_on_neither_its_batch_nor_its_thread(default):
    texts = [f"Rule {number} " + "applies " * (number % 5) for number in range(20)]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: default.embed([text], "document")[0], texts))
    assert np.array_equal(default.embed(texts, "document"), alone)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has priorities for threads")
def test_an_ingest_runs_below_the_priority_of_queries(default):
    own = os.getpriority(os.PRIO_PROCESS, 0)
    default.embed(["text"] * 20, "document")
    workers = [t.native_id for t in threading.enumerate() if t.name.startswith("embed")]
    assert min(own + 10, 19) in {os.getpriority(os.PRIO_PROCESS, worker) for worker in workers}
    assert os.getpriority(os.PRIO_PROCESS, 0) == own


def test_the_window_is_exactly_what_reaches_the_model(embedders, default):
    embedder = embedders.get(EmbedderSpec(document_prefix="passage: ", max_tokens=32))
    assert embedder.window == 32 - 2 - 2
    assert embedder.count_tokens(["", "fee " * 5000]) == [0, 5000]
    full = "fee " * (embedder.window - 1)
    last, other, overlong = embedder.embed(
        [full + "loan", full + "card", full + "loan " + "card " * 5000], "document"
    )
    assert np.array_equal(last, overlong)
    assert not np.array_equal(last, other)
    assert np.array_equal(last, default.embed([f"passage: {full}loan"], "query")[0])


def test_a_window_is_held_to_the_models_limit_and_a_prefix_to_the_window(embedders):
    embedder = embedders.get(EmbedderSpec(max_tokens=8192))
    assert embedder.window == 510
    assert embedder.embed(["fee " * 600], "query").shape == (1, 384)
    with pytest.raises(InvalidInput, match="no room"):
        embedders.get(EmbedderSpec(query_prefix="a " * 20, max_tokens=32))


def test_an_operators_own_folder_is_loaded_and_a_damaged_one_explained(default, tmp_path):
    (tmp_path / "embedders/broken").mkdir(parents=True)
    (tmp_path / "embedders/own").symlink_to(fetch_embedder(EmbedderSpec(), Settings()))
    embedders = Embedders(Settings(models_dir=tmp_path))
    first_token = embedders.get(EmbedderSpec(model="own", pooling="cls"))
    assert first_token.identity.digest == default.identity.digest
    assert (
        0.2
        < first_token.embed([QUESTION], "query")[0] @ default.embed([QUESTION], "query")[0]
        < 0.9
    )
    with pytest.raises(SetupError, match="do not load"):
        embedders.get(EmbedderSpec(model="broken"))


def test_a_server_gets_prefixed_batches_and_its_vectors_keep_their_order(server):
    embedder = served(server, EmbedderSpec("openai", "e5", "query: ", "passage: "))
    assert (embedder.identity.dimension, embedder.identity.digest) == (16, None)
    texts = [f"text {number}" for number in range(70)]
    expected = np.array([hashed_vector(f"passage: {text}") for text in texts])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert embedder.embed(texts, "document") == pytest.approx(expected, abs=1e-6)
    assert [len(body["input"]) for body in server.requests[1:]] == [32, 32, 6]
    embedder.embed(["text"], "query")
    assert server.requests[-1]["input"] == ["query: text"]
    assert server.headers[-1]["Authorization"] == "Bearer key"


def test_the_estimate_for_a_server_is_not_below_a_real_count(server, default):
    texts = [*PASSAGES, "劳动合同应当以书面形式订立。", "Rule 3.2.1(a)(iv): AML/CFT, USD 1,250,000"]
    pairs = zip(served(server).count_tokens(texts), default.count_tokens(texts), strict=True)
    assert all(real <= estimate <= 2 * real for estimate, real in pairs)


def test_a_long_query_succeeds_even_if_the_server_counts_bytes(server):
    embedder = served(server)
    embedder.embed(["劳动 contract " * 2000], "query")
    assert embedder.count_tokens(server.requests[-1]["input"])[0] <= embedder.window

    server.fault = lambda body: 400 if len(body["input"][0].encode()) > 254 else None
    assert embedder.embed(["劳动 contract " * 2000], "query").shape == (1, 16)
    with pytest.raises(Unavailable, match="max_tokens"):
        embedder.embed(["contract " * 50], "document")


@pytest.mark.parametrize(
    "change",
    [
        {"fault": 500},
        {"fault": 400},
        {"fault": "garbage"},
        {"fault": "disconnect"},
        {"fault": "endless"},
        {"embed": lambda text: [0.0] * 16},
        {"embed": lambda text: [float("nan")] * 16},
        {"embed": lambda text: [1.0] * 8},
        {"embed": lambda text: [1.0] * len(text)},
        {"raw": (200, {}, json.dumps({"data": [{"index": 0, "embedding": [1] * 16}]}).encode())},
    ],
)
def test_a_failing_server_is_unavailable_and_the_text_is_not_repeated(server, change):
    embedder = served(server)
    vars(server).update(change)
    with pytest.raises(Unavailable) as error:
        embedder.embed(["canary", "another canary"], "query")
    assert "canary" not in str(error.value)


def test_a_server_that_was_down_at_first_is_tried_again(server):
    with pytest.raises(SetupError, match="GATEWAY_EMBEDDER_URL"):
        Embedders(Settings()).get(SERVED)
    embedders = Embedders(Settings(embedder_url=server.url))
    server.fault = 503
    with pytest.raises(Unavailable):
        embedders.get(SERVED)
    server.fault = None
    assert embedders.get(SERVED).identity.dimension == 16


def test_sentence_transformers_matches_across_languages(embedders, monkeypatch):
    for switch in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(switch, "1")
    pytest.importorskip("sentence_transformers", reason="the optional extra is not installed")
    model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    spec = EmbedderSpec("sentence-transformers", model)
    fetch_embedder(spec, Settings())
    embedder = embedders.get(spec)
    assert (embedder.identity.dimension, embedder.window) == (384, 126)
    assert len(embedder.identity.digest) == 64

    vectors = embedder.embed([*PASSAGES, "fee " * 500, *["fee"] * 16], "document")
    assert np.argmax(vectors @ embedder.embed(["出差费用多久内必须报销？"], "query")[0]) == 0
    assert vectors[1] == pytest.approx(embedder.embed(PASSAGES[1:], "document")[0], abs=1e-4)
    assert embedder.count_tokens(["the " * 500, ""]) == [500, 0]
