"""Fuzz every operation in the OpenAPI document with Schemathesis, on a gateway of its own.

    python -m ops.api_schema [--examples 50] [--seed 1] [--only REGEX]

A finding is a 5xx, or a status, content type or body that the document doesn't describe.
"""

import argparse
import re
import tempfile
from collections import Counter
from pathlib import Path

import hypothesis
import schemathesis
from hypothesis import strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from gateway.core.settings import Settings
from gateway.core.telemetry import configure_logging
from tests.support.gateways import running_cluster, temporary_gateway
from tests.support.model_server import ModelServer

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
DOCUMENTS = [
    {"id": "leave", "text": "Staff get 28 days of leave.", "metadata": {"owner": "people"}},
    {"id": "pay", "text": "Directors get a bonus.", "groups": ["hr"]},
]
# These come last, so that the others still find something to work on.
REMOVING = re.compile("^DELETE|purges|erasures|withdraw")


def fuzz(gateway, examples, seed=1, only=""):
    """Return the findings, and by operation how often each status came back."""
    gateway.load(DOCUMENTS)
    trace_id = gateway.retrieve("leave", expand="always")["trace_id"]
    real = {"name": "docs", "document": "leave", "chunk_id": 1}
    real |= {"trace_id": trace_id, "entry_id": trace_id}
    real |= {"collection": "docs", "knowledge_id": "docs", "document_id": "leave"}
    document = gateway.call("GET", "/openapi.json")
    # Told of the key, the fuzzer would spend many of its cases on leaving it out.
    del document["security"]
    schema = schemathesis.openapi.from_dict(document)
    operations = [result.ok() for result in schema.get_all_operations()]
    findings, statuses = {}, {}
    for operation in sorted(operations, key=lambda found: bool(REMOVING.search(found.label))):
        if not re.search(only, operation.label):
            continue
        seen = statuses[operation.label] = Counter()
        for number, case in enumerate(_cases(operation, examples, seed)):
            # Made-up names mostly get 404, so three cases in four name things that exist.
            if number % 4 != 3:
                for given in (case.path_parameters, case.query, case.body):
                    if isinstance(given, dict):
                        given.update({name: real[name] for name in given.keys() & real.keys()})
            reply = case.call(
                base_url=gateway.url,
                headers={"Authorization": f"Bearer {gateway.key}"},
                timeout=600,
            )
            seen[reply.status_code] += 1
            try:
                case.validate_response(reply, checks=CHECKS)
            except FailureGroup as failures:
                for failure in failures.exceptions:
                    findings.setdefault(
                        (operation.label, failure.title),
                        f"{operation.label}: {failure.title}: {failure.message[:400]}\n"
                        f"  sent {case.path_parameters} {case.query} {case.body!r:.400}\n"
                        f"  got {reply.status_code} {reply.text:.300}",
                    )
    return list(findings.values()), statuses


def _cases(operation, examples, seed):
    """Valid and invalid requests. Drawn first, since calls change the gateway's state."""
    cases = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        strategies.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])
    )
    def draw(case):
        cases.append(case)

    draw()
    return cases


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--examples", type=int, default=50, help="for each operation")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern such as 'POST /v1/traces'")
    given = parser.parse_args()
    configure_logging(Settings(), quiet=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        running_cluster(Path(folder) / "cluster") as cluster,
        ModelServer() as generator,
        temporary_gateway(
            cluster, Path(folder) / "home", generator_url=(generator.url,)
        ) as gateway,
    ):
        findings, statuses = fuzz(gateway, given.examples, given.seed, given.only)
    for label, seen in statuses.items():
        print(f"{label:70} {dict(sorted(seen.items()))}")
    requests = sum(seen.total() for seen in statuses.values())
    print(
        *findings,
        f"{len(statuses)} operations, {requests} requests, {len(findings)} findings",
        sep="\n",
    )
    raise SystemExit(bool(findings))


if __name__ == "__main__":
    main()
