import asyncio
import functools
import json
from contextlib import aclosing
from pathlib import Path

import pytest
from click.testing import CliRunner
from structlog.testing import capture_logs

from gateway.core import perimeter
from gateway.core.settings import Settings
from gateway.inference import breaker
from gateway.inference.generator import Generator, Sampling
from ops import generator_check
from tests.support.model_server import PASSAGE, ModelServer

RECORDED = Path(__file__).parents[3] / "shared/data/vllm/responses.json"
THREE = ["Claims close monthly.", "Receipts are required.", "Managers approve claims."]
ONE = Sampling(1, 64, 0.7)
AMPLE = 30


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


def connect(*servers, model="stand-in", **settings):
    return aclosing(Generator(Settings(**settings), [server.url for server in servers], model))


def ask(generator, sampling=ONE, deadline=AMPLE, tenant="bank"):
    return generator.generate("the canary prompt", sampling, deadline, tenant)


def until(server, condition):
    return asyncio.to_thread(server.wait_for, condition)


@pytest.fixture
def server():
    with ModelServer(lambda prompt: THREE) as server:
        yield server


@pytest.fixture
def clock(monkeypatch):
    now = [1.0]
    monkeypatch.setattr(breaker, "monotonic", lambda: now[0])
    return now


@pytest.fixture
def recorded():
    if not RECORDED.exists():
        pytest.skip("the recorded vLLM replies are absent")
    return json.loads(RECORDED.read_text())


@in_loop
async def test_vllm_gets_one_request_with_n_the_cap_and_a_salt_for_each_tenant(server):
    async with connect(server, generator_api_key="key") as generator:
        generation = await ask(generator, Sampling(3, 64, 0.7, 5))
        await ask(generator)
        await ask(generator, tenant="insurer")
    assert [passage.text for passage in generation.passages] == THREE
    assert (generation.failure, generation.completion_tokens) == (None, 9)
    first, second, third = server.requests
    assert [first[k] for k in ("n", "seed", "max_tokens", "max_completion_tokens")] == [
        3,
        5,
        64,
        64,
    ]
    assert "seed" not in second
    assert first["cache_salt"] == second["cache_salt"] != third["cache_salt"]
    assert server.headers[0]["Authorization"] == "Bearer key"


@pytest.mark.parametrize("dialect", ["ollama", "llama"])
@in_loop
async def test_a_server_without_n_is_asked_for_each_passage_and_remembered(server, dialect):
    server.dialect = dialect
    async with connect(server) as generator:
        for _ in range(2):
            server.requests.clear()
            generation = await ask(generator, Sampling(3, 64, 0.7, 5))
            assert {passage.text for passage in generation.passages} == set(THREE)
            assert {body["seed"] for body in server.requests} == {5, 6, 7}
    assert [body["n"] for body in server.requests] == [1, 1, 1]


@in_loop
async def test_temperature_zero_asks_for_one_passage(server):
    async with connect(server) as generator:
        generation = await ask(generator, Sampling(3, 64, 0.0))
    assert (generation.failure, len(generation.passages), len(server.requests)) == (None, 1, 1)


@in_loop
async def test_the_model_is_discovered_late_never_guessed_and_found_again(server):
    server.models = ["chat", "embedder"]
    async with connect(server, model=None) as generator:
        assert not server.headers
        assert (await ask(generator)).failure == "unknown_model"
        server.models = ["chat"]
        assert (await ask(generator)).model == "chat"
        server.models = ["newer"]
        assert (await ask(generator)).failure == "unknown_model"
        assert (await ask(generator)).model == "newer"


@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        (400, "rejected"),
        (401, "unauthorized"),
        (404, "unknown_model"),
        (429, "busy"),
        (500, "server_error"),
        (307, "bad_reply"),
        ("garbage", "bad_reply"),
        ("endless", "bad_reply"),
        ("disconnect", "unreachable"),
    ],
)
@in_loop
async def test_a_fault_is_named_and_the_prompt_is_repeated_nowhere(server, fault, failure):
    server.fault = fault
    async with connect(server) as generator:
        with capture_logs() as logs:
            generation = await ask(generator)
        assert (generation.failure, generation.passages) == (failure, ())
        assert [entry["failure"] for entry in logs] == [failure]
        assert "canary" not in repr((generation, logs))
        server.fault = None
        assert (await ask(generator)).failure is None


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"choices": []}', b'{"choices": [{"message": {"content": 7}}]}', b"[" * 99_999],
    ids=lambda body: repr(body[:20]),
)
@in_loop
async def test_a_reply_of_the_wrong_shape_is_a_bad_reply(server, body):
    server.raw = (200, {}, body)
    async with connect(server) as generator:
        with capture_logs() as logs:
            assert (await ask(generator)).failure == "bad_reply"
    assert [entry["event"] for entry in logs] == ["generator_failed"]


@in_loop
async def test_a_server_found_outside_the_perimeter_gets_nothing(server, monkeypatch):
    async with connect(server) as generator:
        monkeypatch.setattr(perimeter, "_PRIVATE", [])
        assert (await ask(generator)).failure == "outside_perimeter"
    assert not server.headers


@in_loop
async def test_dropped_passages_stay_beside_the_usable_ones(server):
    thought = {"message": {"content": None, "reasoning": "Hm"}, "finish_reason": "length"}
    server.reply = lambda prompt: [thought, "I can't help with that.", "Claims\ud800 close.\x00"]
    async with connect(server) as generator:
        generation = await ask(generator, Sampling(3, 64, 0.7))
        assert [passage.dropped for passage in generation.passages] == [
            "reasoning",
            "refusal",
            None,
        ]
        assert (generation.passages[2].text, generation.failure) == ("Claims close.", None)
        assert (await ask(generator, Sampling(2, 64, 0.7))).failure == "unusable"


@in_loop
async def test_a_server_that_ignores_the_cap_and_n_is_held_to_both(server):
    choice = {"message": {"content": "and so on " * 1000}, "finish_reason": "stop"}
    server.raw = (200, {}, json.dumps({"choices": [choice] * 9}).encode())
    async with connect(server) as generator:
        generation = await ask(generator, Sampling(2, 64, 0.7))
    assert [(len(p.text.split()), p.truncated) for p in generation.passages] == [(64, True)] * 2


@in_loop
async def test_the_deadline_cancels_upstream_and_keeps_what_had_finished(server):
    server.dialect = "ollama"
    server.fault = lambda body: "stall" if body["seed"] > 1 else None
    async with connect(server) as generator:
        generation = await ask(generator, Sampling(4, 64, 0.7, 0), deadline=2)
        assert (generation.failure, len(generation.passages)) == ("deadline", 2)
        await until(server, lambda: server.disconnects == 2)


@in_loop
async def test_generations_are_bounded_and_a_cancelled_one_frees_its_slot(server):
    server.fault = "stall"
    async with connect(server, generator_concurrency=2) as generator:
        first, second, queued = (asyncio.create_task(ask(generator)) for _ in range(3))
        await until(server, lambda: server.stalled == 2)
        assert (await ask(generator, deadline=0.2)).failure == "busy"
        assert len(server.requests) == 2

        first.cancel()
        await until(server, lambda: (server.disconnects, server.stalled) == (1, 2))
        server.fault = None
        assert [g.failure for g in await asyncio.gather(second, queued)] == [None, None]


@in_loop
async def test_the_circuit_opens_then_lets_one_probe_through(server, clock):
    server.fault = 500
    async with connect(server) as generator:
        failures = [(await ask(generator)).failure for _ in range(7)]
        assert failures == ["server_error"] * 5 + ["circuit_open"] * 2
        assert len(server.requests) == 5

        clock[0] += breaker.COOLDOWN_SECONDS
        assert [(await ask(generator)).failure for _ in "12"] == ["server_error", "circuit_open"]

        clock[0] += breaker.COOLDOWN_SECONDS
        server.fault = "stall"
        probe = asyncio.create_task(ask(generator))
        await until(server, lambda: server.stalled == 1)
        assert (await ask(generator)).failure == "circuit_open"
        server.fault = None
        assert (await probe).failure is None
        assert [g.failure for g in await asyncio.gather(ask(generator), ask(generator))] == [
            None
        ] * 2


@pytest.mark.parametrize(("fault", "last"), [("stall", "circuit_open"), (400, "rejected")])
@in_loop
async def test_stalls_open_the_circuit_and_rejected_prompts_do_not(server, clock, fault, last):
    server.fault = fault
    deadline = 0.05 if fault == "stall" else AMPLE
    async with connect(server) as generator:
        failures = [(await ask(generator, deadline=deadline)).failure for _ in range(6)]
    assert failures[-1] == last


@in_loop
async def test_one_policys_short_deadline_does_not_open_the_circuit_for_another(server, clock):
    server.fault = "stall"
    async with connect(server) as generator:
        failures = [(await ask(generator, deadline=0.05)).failure for _ in range(6)]
        server.fault = None
        assert (failures[-1], (await ask(generator)).failure) == ("circuit_open", None)


@in_loop
async def test_replicas_share_the_load_and_cover_for_each_other(server):
    with ModelServer() as other:
        async with connect(server, other) as generator:
            texts = [(await ask(generator)).passages[0].text for _ in range(4)]
            assert texts == [THREE[0], PASSAGE] * 2
            server.fault = "disconnect"
            assert [(await ask(generator)).failure for _ in range(12)] == [None] * 12
            other.fault = "disconnect"
            assert (await ask(generator)).failure == "unreachable"


@in_loop
async def test_real_vllm_replies_are_understood(server, recorded):
    def serve(name):
        server.raw = (recorded[name]["status"], {}, json.dumps(recorded[name]["response"]).encode())

    server.fault = lambda body: serve("two_choices" if body else "models")
    async with connect(server, model=None) as generator:
        generation = await ask(generator, Sampling(2, 48, 0.7, 1))
        assert generation.model == "HuggingFaceTB/SmolLM2-360M-Instruct"
        assert generation.fingerprint == "vllm-0.32.0-6c02acee"
        assert (generation.prompt_tokens, generation.completion_tokens) == (58, 96)
        choices = recorded["two_choices"]["response"]["choices"]
        for passage, choice in zip(generation.passages, choices, strict=True):
            assert passage.text == choice["message"]["content"].rsplit(" ", 1)[0]
            assert (passage.truncated, passage.dropped) == (True, None)

        server.fault = None
        for name, failure in (("over_context", "rejected"), ("unknown_model", "unknown_model")):
            serve(name)
            assert (await ask(generator)).failure == failure


@pytest.mark.parametrize("name", ["two_choices", "n_at_zero_temperature", "unknown_model"])
def test_the_stand_in_answers_as_real_vllm_did(server, recorded, name):
    def fits(ours, real):
        if isinstance(ours, dict):
            return all(key in real and fits(value, real[key]) for key, value in ours.items())
        if isinstance(ours, list):
            return len(ours) == len(real) and all(map(fits, ours, real))
        return ours is None or type(ours) is type(real)

    server.models = ["HuggingFaceTB/SmolLM2-360M-Instruct"]
    with perimeter.client(Settings()) as client:
        reply = client.post(f"{server.url}/chat/completions", json=recorded[name]["request"])
    assert reply.status_code == recorded[name]["status"]
    assert fits(reply.json(), recorded[name]["response"])


def test_the_contract_check_passes_a_sound_server_and_fails_one_that_ignores_the_cap(server):
    result = CliRunner().invoke(generator_check.main, [server.url])
    assert result.exit_code == 1
    assert [line for line in result.output.splitlines() if "FAILED" in line] == [
        "FAILED stops at the cap: 3 tokens for a cap of 16"
    ]

    server.reply = lambda prompt: [
        {"message": {"content": f"{text} And"}, "finish_reason": "length"} for text in THREE
    ]
    assert CliRunner().invoke(generator_check.main, [server.url]).exit_code == 0
