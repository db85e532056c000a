"""How long a page of each kind of trace search takes over REST, in a large log.

python -m ops.trace_search [--entries 1000000] [--repeats 20]

Each search is run for a common and for a rare value, and its first two pages are compared with a
plain scan of the tables. `blocks` is how many 8 KB pages of the database finding one page touched,
which other work on the machine doesn't change. Exits 1 if a median is 100 ms or more.
"""

import argparse
import csv
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import psycopg

from gateway.core.telemetry import configure_logging
from gateway.evidence.search import Criteria, Finder
from gateway.server import local_access
from ops.log_fill import DEMO, fill_log, full_length_passages, user_name
from tests.support.gateways import running_cluster, temporary_gateway
from tests.support.model_server import ModelServer

TARGET_MS = 100

_RETURNED = """
    select d.name, e.id from entries e
    join chunks c on c.collection_id = e.collection_id and c.id = any(e.chunk_ids)
    join versions v on v.id = c.version_id join documents d on d.id = v.document_id
"""
_PLAIN = {
    "since": "time >= %(since)s::timestamptz",
    "until": "time < %(until)s::timestamptz",
    "app": "key_id in (select id from keys where name = %(app)s)",
    "collection": "collection_id in (select id from collections where name = %(collection)s)",
    "route": "route = %(route)s",
    "user": "user_hash = %(user_hash)s",
    "question": "query_hash = %(query_hash)s",
    "document_id": """chunk_ids && array(select c.id from chunks c
        join versions v on v.id = c.version_id join documents d on d.id = v.document_id
        where d.name = %(document_id)s)""",
}


def searches(gateway):
    questions = [
        r["query"] for r in csv.DictReader((DEMO / "questions.csv").read_text().split("\n"))
    ]
    by_count = gateway.sql(f"select name from ({_RETURNED}) r group by 1 order by count(*) desc, 1")
    day = datetime.now(UTC) - timedelta(days=60)
    past = {"since": day.isoformat(), "until": (day + timedelta(days=1)).isoformat()}

    def returned(share):
        return {"collection": "docs", "document_id": by_count[int(share * (len(by_count) - 1))][0]}

    return {
        "newest": {},
        "one day": past,
        "collection": {"collection": "docs"},
        "busiest app": {"app": "app-0"},
        "quietest app, one day": {"app": "app-19", **past},
        "route": {"route": "expanded"},
        "route that none took": {"route": "fallback"},
        "busiest user": {"user": user_name(0)},
        "busiest user, one day": {"user": user_name(0), **past},
        "occasional user": {"user": user_name(500)},
        "commonest question": {"question": questions[0]},
        "question and user": {"question": questions[1], "user": user_name(3)},
        "question never asked": {"question": "never asked"},
        "most returned document": returned(0),
        "median document": returned(0.5),
        "document at the 25th percentile": returned(0.25),
        "least returned document": returned(1),
        "median document, one day": returned(0.5) | past,
        "median document and user": returned(0.5) | {"user": user_name(20)},
        "most returned document, route none took": returned(0) | {"route": "fallback"},
    }


def scanned(gateway, criteria, count):
    """The same search, written without regard to any index."""
    keyed_hash = gateway.services.log.secrets.keyed_hash
    hashes = {
        "user_hash": keyed_hash("user", criteria.get("user")),
        "query_hash": keyed_hash("query", criteria.get("question")),
    }
    rows = gateway.sql(
        f"""select id::text, count(*) over () from entries left join payloads on entry_id = id
        where {" and ".join(["kind = 'retrieval'", *map(_PLAIN.get, criteria)])}
        order by time desc, id desc limit {count}""",
        criteria | hashes,
    )
    return [id_ for id_, _ in rows], rows[0][1] if rows else 0


def blocks_touched(gateway, criteria, limit):
    counted = """select sum(pg_stat_get_xact_blocks_fetched(oid))::bigint from pg_class
        where relnamespace = 'public'::regnamespace"""
    wanted, secrets = msgspec.convert(criteria, Criteria), gateway.services.log.secrets
    with psycopg.connect(gateway.superuser_url) as connection:
        Finder(connection, secrets, local_access().caller, wanted).page(connection, limit + 1, None)
        return connection.execute(counted).fetchone()[0]


def measure(gateway, repeats, limit=50):
    for name, criteria in searches(gateway).items():
        body = criteria | {"limit": limit}
        pages = [gateway.call("POST", "/v1/traces/search", body)]
        if after := pages[0]["next"]:
            pages.append(gateway.call("POST", "/v1/traces/search", body | {"after": after}))
        expected, matches = scanned(gateway, criteria, 2 * limit)
        assert [trace["trace_id"] for page in pages for trace in page["traces"]] == expected, name
        times = []
        for _ in range(repeats):
            started = time.perf_counter()
            gateway.call("POST", "/v1/traces/search", body)
            times.append(1000 * (time.perf_counter() - started))
        blocks = blocks_touched(gateway, criteria, limit)
        yield name, matches, blocks, statistics.median(times), max(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        running_cluster(Path(home)) as cluster,
        ModelServer(full_length_passages) as generator,
        temporary_gateway(
            cluster, Path(home, "gateway"), generator_url=(generator.url,)
        ) as gateway,
    ):
        configure_logging(gateway.settings, quiet=True)
        fill_log(gateway, arguments.entries)
        print(f"{'search':<42}{'matches':>9}{'blocks':>8}{'median ms':>11}{'worst ms':>10}")
        slowest = 0
        for name, matches, blocks, median, worst in measure(gateway, arguments.repeats):
            print(f"{name:<42}{matches:>9}{blocks:>8}{median:>11.1f}{worst:>10.1f}", flush=True)
            slowest = max(slowest, median)
    raise SystemExit(int(slowest >= TARGET_MS))


if __name__ == "__main__":
    main()
