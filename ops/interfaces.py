"""The median time of each way in, on the demo's corpus and on ObliQA, with the gate closed.

    python -m ops.interfaces [COLLECTION ...]

Calls go over HTTP to a server process, and commands are timed from start to exit. Run nothing
beside it. Exits with 1 if `gateway --help` takes over 300 ms.
"""

import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import click
from msgspec.structs import replace

from gateway.client import Client
from gateway.core.settings import Settings
from gateway.core.telemetry import configure_logging
from gateway.policy.files import shipped_policy
from ops.relevance_sets import kept_bed
from ops.timing import Report, median
from ops.vector_cache import remembered_vectors
from tests.support import console
from tests.support.gateways import environment, gateway_process, local_client, run_gateway

BATCH = 100


def calls(post, client, visitor, name):
    """Each takes a query."""
    home = f"/v1/collections/{name}"

    def mcp(query):
        call = {"name": "search", "arguments": {"query": query, "k": 10}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        assert post(f"{home}/mcp", message).json()["result"]["structuredContent"]["results"]

    def playground(query):
        page = visitor.open(f"/console/collections/{name}/playground", {"query": query})
        assert page.status_code == 200

    return {
        "REST": lambda query: post(f"{home}/retrieve", {"query": query}),
        "REST, 200 results": lambda query: post(f"{home}/retrieve", {"query": query, "k": 200}),
        "REST, 2,000 characters": lambda query: post(
            f"{home}/retrieve", {"query": (f"{query} " * 2000)[:2000]}
        ),
        "OpenAI": lambda query: post(f"/v1/vector_stores/{name}/search", {"query": query}),
        "MCP": mcp,
        "Dify": lambda query: post("/v1/dify/retrieval", {"knowledge_id": name, "query": query}),
        "Python client, checking the receipt": lambda query: client.retrieve(name, query),
        "Console's playground": playground,
    }


def audits(http, post):
    """Each takes a reply."""

    def of_trace(action, body):
        return lambda reply: post(f"/v1/traces/{reply['trace_id']}/{action}", body(reply))

    return {
        "Read a trace": lambda r: http.get(f"/v1/traces/{r['trace_id']}").raise_for_status(),
        "Replay": of_trace("replay", lambda _: {}),
        "Compare with today": of_trace("compare", lambda _: {}),
        "Why": of_trace("why", lambda r: {"document_id": r["results"][-1]["document_id"]}),
    }


def measure(bed, folder, repeats):
    """Yield each interface's name and median milliseconds."""

    def timed(action, inputs, count=repeats):
        times = []
        for _, value in zip(range(count), inputs, strict=False):
            started = time.perf_counter()
            action(value)
            times.append(1000 * (time.perf_counter() - started))
        return median(times)

    def post(path, body):
        return http.post(path, json=body).raise_for_status()

    policy, key = shipped_policy("default"), bed.gateway.key
    bed.activate(replace(policy, gate=replace(policy.gate, expand="never")))
    queries, few = cycle(query.query for query in bed.queries()), max(1, repeats // 10)
    trusted = bed.gateway.services.log.secrets.trusted
    with (
        gateway_process(environment(bed.gateway.settings), folder / "log") as (_, url),
        local_client(url, headers={"authorization": f"Bearer {key}"}) as http,
        Client(url, key, trusted_keys="\n".join(map(str, trusted))) as client,
        console.signed_in(SimpleNamespace(url=url), key) as visitor,
    ):
        ways_in = calls(post, client, visitor, bed.name)
        replies = [ways_in["REST"](next(queries)).json() for _ in range(BATCH)]
        for name, call in ways_in.items():
            yield name, timed(call, queries)
        for name, call in audits(http, post).items():
            yield name, timed(call, replies)

        ids = [reply["trace_id"] for reply in replies]
        for name, path, body in [
            ("Replay", "/v1/traces/replay", {"collection": bed.name, "limit": BATCH}),
            ("Bundle", "/v1/bundles", {"trace_ids": ids}),
        ]:
            yield f"{name} of {BATCH} traces", timed(lambda a: post(*a), cycle([(path, body)]), few)

        env = environment(GATEWAY_URL=url, GATEWAY_API_KEY=key)
        for name, arguments in [
            ("gateway --help", cycle([["--help"]])),
            ("gateway search", (["search", bed.name, query] for query in queries)),
        ]:
            yield name, timed(lambda a: run_gateway(*a, env=env), arguments, few)


@click.command(help=__doc__)
@click.argument("collections", nargs=-1)
@click.option("--repeats", default=50, show_default=True)
def main(collections, repeats):
    configure_logging(Settings(), quiet=True)
    report = Report()
    for collection in collections or ("demo", "obliqa"):
        with remembered_vectors(), kept_bed(collection) as bed, tempfile.TemporaryDirectory() as at:
            for name, ms in measure(bed, Path(at), repeats):
                most = 300 if name == "gateway --help" else None
                report.figure(f"{collection}: {name}, ms", ms, at_most=most)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
