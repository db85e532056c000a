"""Each kind of trace search over REST, for `ops.large_log`.

Each is run for a common and for a rare value, and its first two pages are compared with a plain
scan of the tables.
"""

import csv
import time
from datetime import UTC, datetime, timedelta

from ops.log_fill import DEMO, user_name
from ops.timing import median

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
        yield name, matches, median(times)
