"""Grow a test log quickly, for benchmarks that need a large one.

Real retrievals are the patterns. Each new entry repeats one with its own id, time, key and end
user, and is signed, sequenced and covered by a checkpoint, so the log verifies.
"""

import csv
import random
import re
import time
from datetime import UTC, datetime
from importlib.resources import files
from itertools import accumulate

import msgspec
import psycopg
from msgspec.structs import replace

from gateway.access.callers import Role
from gateway.access.keys import Grant
from gateway.audit.leaves import Leaf, append_leaves, read_frontier, read_size
from gateway.audit.log import GATEWAY, Actor, encode_payload, id_at, lookup_columns
from gateway.audit.sequencer import BATCH
from gateway.core.database import Lock, lock
from gateway.proofs.checkpoints import Checkpoint, sign_checkpoint
from gateway.proofs.entries import digest_bytes, parse_header, sign_header
from gateway.proofs.merkle import hash_leaf
from gateway.retrieval.trace import RETRIEVAL, Trace

DEMO = files("gateway.demo")
EXPANDED_EVERY = 5

_ENTRIES = "entries (id, header, signature, kind, time, key_id, collection_id, route, chunk_ids)"
_ENTRY_TYPES = ["uuid", "bytea", "bytea", "text", "timestamptz", "text", "int4", "text", "int4[]"]
_PAYLOADS = "payloads (entry_id, body, user_hash, query_hash)"


class Pattern(msgspec.Struct):
    """The payload of a real retrieval."""

    query_hash: bytes
    record: Trace


def demo_sentences():
    texts = (path.read_text() for path in sorted((DEMO / "corpus").iterdir(), key=str))
    found = (re.findall(r"[A-Z][^.:#|\n]{40,160}\.", text) for text in texts)
    return list(dict.fromkeys(sentence for sentences in found for sentence in sentences))


def full_length_passages(prompt):
    """For the stand-in generator: demo text as long as the default token cap allows."""
    words = " ".join(demo_sentences()).split()
    chance = random.Random(prompt)
    return [" ".join(words[start : start + 52]) for start in chance.sample(range(2000), 2)]


def make_patterns(gateway, *, documents=400, questions=60, collection="docs"):
    """Load sentences of the demo corpus and ask its questions; one in five is expanded."""
    sentences = demo_sentences()[:documents]
    gateway.load([{"id": f"doc-{n}", "text": t} for n, t in enumerate(sentences)], collection)
    rows = list(csv.DictReader((DEMO / "questions.csv").read_text().splitlines()))
    for number, row in enumerate(rows[:questions]):
        gateway.retrieve(
            row["query"],
            collection,
            expand="never" if (number + 1) % EXPANDED_EVERY else "always",
            on_behalf_of={"user": user_name(number), "groups": ["staff"]},
        )


def read_patterns(gateway, limit=2000):
    """The header and payload of the log's newest retrievals, oldest first."""
    rows = gateway.sql(
        """select header, body from entries join payloads on entry_id = id
        where kind = %s order by id desc limit %s""",
        [RETRIEVAL, limit],
    )
    return [(parse_header(h), msgspec.json.decode(body, type=Pattern)) for h, body in rows[::-1]]


def user_name(number):
    return f"user-{number:05}@example.com"


def fill_log(gateway, size, *, days=90, users=20_000, apps=20, seed=0):
    """Grow the log of a `tests.support.gateways.Gateway` to `size` entries over the last `days`.

    The patterns are the retrievals that the log holds, or else those of `make_patterns`. Patterns,
    apps and users (see `user_name`) each follow Zipf's law, so that there are common and rare ones.
    """
    if not read_patterns(gateway, 1):
        make_patterns(gateway)
    services, chance = gateway.services, random.Random(seed)
    secrets, tree = services.log.secrets, services.tree
    grants = [Grant(f"app-{number}", (Role.APP,), assert_users=True) for number in range(apps)]
    actors = [Actor(services.keys.create(GATEWAY, grant).id, grant.name) for grant in grants]
    people = [(name, secrets.keyed_hash("user", name)) for name in map(user_name, range(users))]
    draws = [_zipf(chance, choices) for choices in (read_patterns(gateway), actors, people)]

    with tree.sequencer.turn, psycopg.connect(gateway.superuser_url, autocommit=True) as connection:
        tree.catch_up()
        first = read_size(connection)
        began, step = time.time() - days * 86400, days * 86400 / max(size - first, 1)
        while (start := read_size(connection)) < size:
            moments = [began + (n - first) * step for n in range(start, min(start + BATCH, size))]
            chosen = zip(moments, *(draw(len(moments)) for draw in draws), strict=True)
            _write(connection, services, [_entry(secrets, *choice) for choice in chosen])
        connection.execute("vacuum analyze entries, payloads, leaves")
        tree.catch_up()


def _zipf(chance, choices):
    weights = list(accumulate(1 / rank for rank in range(1, len(choices) + 1)))
    return lambda count: chance.choices(choices, cum_weights=weights, k=count)


def _entry(secrets, moment, pattern, actor, person):
    (header, source), (user, user_hash) = pattern, person
    record = replace(source.record, reader=replace(source.record.reader, user=user))
    payload = encode_payload(actor, record, user_hash, source.query_hash, None)
    header = replace(
        header,
        id=id_at(moment),
        time=datetime.fromtimestamp(moment, UTC),
        key=actor.key_id,
        payload=digest_bytes(payload),
    )
    receipt = sign_header(header, secrets.signer)
    return (
        (header.id, receipt.header.encode(), receipt.signature, *lookup_columns(header)),
        (header.id, payload, user_hash, source.query_hash),
    )


def _write(connection, services, rows):
    entries, payloads = zip(*rows, strict=True)
    leaves = [Leaf(entry[0], RETRIEVAL, hash_leaf(entry[1])) for entry in entries]
    with connection.transaction():
        lock(connection, Lock.SEQUENCER)
        # These entries get their positions at once, so they need not be queued.
        connection.execute("alter table entries disable trigger queue")
        _copy(connection, _ENTRIES, _ENTRY_TYPES, entries)
        connection.execute("alter table entries enable always trigger queue")
        _copy(connection, _PAYLOADS, ["uuid", "bytea", "bytea", "bytea"], payloads)
        frontier = read_frontier(connection, read_size(connection))
        append_leaves(connection, frontier, leaves)
    secrets = services.log.secrets
    checkpoint = Checkpoint(secrets.origin, frontier.size, frontier.root)
    services.tree.store.publish(sign_checkpoint(checkpoint, secrets.signer), checkpoint, leaves)


def _copy(connection, target, types, rows):
    with connection.cursor().copy(f"copy {target} from stdin binary") as copy:
        copy.set_types(types)
        for row in rows:
            copy.write_row(row)
