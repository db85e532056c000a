"""Shadow mode: a sample of new traces is searched again under a candidate, off the request path.

All gateways together do one run at a time, and rest after it for as long as it took.
"""

import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from gateway.access.callers import Caller
from gateway.audit.leaves import read_size
from gateway.audit.log import GATEWAY, AuditLog, new_entry_id
from gateway.core.database import Connection, Lock, lock, one
from gateway.core.errors import InvalidInput, NotFound
from gateway.core.jobs import Job
from gateway.core.telemetry import Stages
from gateway.corpus.collections import collection_at, open_collection
from gateway.evidence.records import parse_payload
from gateway.inference.embedders import Embedders
from gateway.policy import store
from gateway.policy.changes import authorize, differences
from gateway.policy.files import parse_policy
from gateway.policy.schema import Policy
from gateway.retrieval.hypotheticals import Writer, Written
from gateway.retrieval.search import Search
from gateway.retrieval.trace import RETRIEVAL
from gateway.tuning.derived import Served, read_served, record_about
from gateway.tuning.reruns import Comparison, Run, compare, rerun
from gateway.tuning.rollout import Decided

RUN = "shadow.run"
MAX_RUNS = 1000
POLL_SECONDS = 1.0
# Fewer than open the generator's circuit breaker, which production shares.
MAX_FAILURES = 3
# How long shadow runs leave the generator alone after it failed them or production.
YIELD_SECONDS = 30

# A gateway that dies in its turn holds up the others for this long.
_TURN_SECONDS = 330
# When runs can't keep up, traces further than this from the end of the log are passed over.
_WINDOW = 5000

_TRIALS = """
    select t.id, t.collection_id, p.body, t.sample, e.time, g.position, g.runs, g.failures,
        exists (select from trials where collection_id = t.collection_id and id > t.id) as stopped
    from trials t join policies p using (digest) join entries e on e.id = t.entry_id
    join trial_progress g on g.trial_id = t.id
"""

State = Literal["running", "finished", "stopped", "generator_failed"]


class Proposal(Decided, frozen=True):
    policy: str
    """A policy file's text."""
    sample: Annotated[float, Meta(gt=0, le=1)] = 0.1
    """The share of new traces to run again."""


class Report(msgspec.Struct, frozen=True):
    name: str
    digest: str
    sample: float
    started: datetime
    state: State
    yielded: int
    """Runs left out of the comparison, because production needed the generator."""
    comparison: Comparison | None


class _Trial(msgspec.Struct, frozen=True):
    id: int
    collection_id: int
    body: str
    sample: float
    started: datetime
    position: int
    runs: int
    failures: int
    stopped: bool

    @property
    def policy(self) -> Policy:
        return store.decode_policy(self.body)

    @property
    def state(self) -> State:
        if self.failures >= MAX_FAILURES:
            return "generator_failed"
        return "finished" if self.runs >= MAX_RUNS else "stopped" if self.stopped else "running"


class Shadow:
    def __init__(self, log: AuditLog, embedders: Embedders, writer: Writer) -> None:
        self._log = log
        self._database = log.database
        self._embedders = embedders
        self._writer = writer
        self.jobs = [Job("shadow", POLL_SECONDS, self.run_next, serving_only=True)]

    def start(self, caller: Caller, name: str, proposal: Proposal) -> Report:
        """Begin a trial, in place of the collection's last."""
        entry_id = new_entry_id()
        with self._database.connection() as connection:
            collection = open_collection(connection, caller, name)
        active = collection.policy
        policy = parse_policy(proposal.policy, active)
        authorize(caller, differences(active, policy, caller), "leave those out of the file")
        if policy.scrubbing != active.scrubbing:
            raise InvalidInput(
                "raw queries are not kept, so shadow mode can't try other scrubbing; leave that "
                "section out, and try it with `gateway scrub --policy`"
            )
        with self._database.transaction() as connection:
            lock(connection, Lock.POLICY, collection.id)
            store.store_policy(connection, policy, entry_id)
            connection.execute(
                """with trial as (
                    insert into trials (collection_id, digest, sample, entry_id)
                    values (%s, %s, %s, %s) returning id
                ) insert into trial_progress select id, %s from trial""",
                [collection.id, policy.digest, proposal.sample, entry_id, read_size(connection)],
            )
            self._log.append(
                connection,
                caller,
                "shadow.started",
                {"reason": proposal.reason, "sample": proposal.sample},
                entry_id=entry_id,
                facts=store.FACTS,
                collection=collection.id,
                policy=policy.digest,
            )
        return self.report(caller, name)

    def stop(self, caller: Caller, name: str) -> Report:
        entry_id = new_entry_id()
        with self._database.transaction() as connection:
            collection = open_collection(connection, caller, name)
            lock(connection, Lock.POLICY, collection.id)
            if not _last_trial(connection, collection.id).stopped:
                connection.execute(
                    "insert into trials (collection_id, entry_id) values (%s, %s)",
                    [collection.id, entry_id],
                )
                self._log.append(
                    connection,
                    caller,
                    "shadow.stopped",
                    {},
                    entry_id=entry_id,
                    facts=store.FACTS,
                    collection=collection.id,
                )
        return self.report(caller, name)

    def report(self, caller: Caller, name: str) -> Report:
        """The collection's last trial, from those of its runs that are not erased."""
        with self._database.connection() as connection:
            trial = _last_trial(connection, open_collection(connection, caller, name).id)
            rows = connection.execute(
                f"""select p.body from (
                    select id, time from entries where kind = '{RUN}' and collection_id = %s
                    and time >= %s order by time desc limit %s
                ) e join payloads p on p.entry_id = e.id order by e.time desc""",
                [trial.collection_id, trial.started, MAX_RUNS],
                binary=True,
            ).fetchall()
        runs = {}
        for payload in (parse_payload(body) for (body,) in rows):
            run = msgspec.json.decode(payload.record, type=Run)
            if payload.about and run.trial == trial.id:
                runs[payload.about] = run
        yielded = sum(run.route == "yielded" for run in runs.values())
        policy = trial.policy
        return Report(
            policy.name,
            policy.digest,
            trial.sample,
            trial.started,
            trial.state,
            yielded,
            compare(runs),
        )

    def run_next(self) -> None:
        """Run one sampled trace, if one waits and no gateway is running or resting."""
        with self._database.connection() as connection:
            rows = connection.execute(f"select * from ({_TRIALS}) t where not stopped")
            trials = [_Trial(*row) for row in rows]
        # The trial that is furthest behind goes first, so that none is crowded out.
        for trial in sorted(trials, key=lambda trial: trial.position):
            if trial.state == "running" and self._take_turn(trial):
                return

    def _take_turn(self, trial: _Trial) -> bool:
        with self._database.transaction() as connection:
            if not (trace_id := _claim(connection, trial)):
                return False
        began, rest = time.monotonic(), 0.0
        try:
            run = self._run(trial, trace_id)
            if run and run.generation and run.generation.failure not in (None, "unusable"):
                rest = YIELD_SECONDS
        finally:
            with self._database.connection() as connection:
                _postpone(connection, max(rest, time.monotonic() - began))
        return True

    def _run(self, trial: _Trial, trace_id: UUID) -> Run | None:
        with self._database.connection() as connection:
            if not (served := read_served(connection, [trace_id]).get(trace_id)):
                return None
            header = served.header
            collection = collection_at(connection, trial.collection_id, header.revision or 0)
        # An admin may have tightened the scrubbing since the trial began.
        policy = replace(trial.policy, scrubbing=collection.policy.scrubbing)
        stages, trace = Stages(trace_id), served.trace
        embedder, scope = collection.load_embedder(self._embedders), served.scope(collection)
        search = Search(self._database, embedder, scope, trace.searched, trace.k, stages)

        def write() -> Written | None:
            return self._write(trial, served, policy, collection.name)

        run = rerun(trial.id, served, search, stages, policy, write)
        with suppress(NotFound):
            fields = {"revision": header.revision, "policy": trial.policy.digest}
            record_about(self._log, GATEWAY, RUN, run, served, **fields)
        return run

    def _write(self, trial: _Trial, served: Served, policy: Policy, name: str) -> Written | None:
        with self._database.connection() as connection:
            if _production_falls_back(connection):
                return None
        tenant = self._log.secrets.keyed_hash("tenant", name).hex()
        written = self._writer.write_blocking(served.prompt_text, policy, tenant)
        with self._database.connection() as connection:
            connection.execute(
                """update trial_progress set failures = case when %s then 0 else failures + 1 end
                where trial_id = %s""",
                [written.generation.failure in (None, "unusable"), trial.id],
            )
        return written


def _last_trial(connection: Connection, collection_id: int) -> _Trial:
    query = f"{_TRIALS} where t.collection_id = %s order by t.id desc limit 1"
    if (row := connection.execute(query, [collection_id]).fetchone()) is None:
        raise NotFound("the collection has had no shadow trial; start one with a candidate policy")
    return _Trial(*row)


def _claim(connection: Connection, trial: _Trial) -> UUID | None:
    """Take the turn and the trial's next sampled trace, which no gateway is then given again."""
    size = read_size(connection)
    free = "select from shadow_turn where next_at <= now() for update skip locked"
    if size <= trial.position or not connection.execute(free).rowcount:
        return None
    (position,) = one(
        connection.execute("select position from trial_progress where trial_id = %s", [trial.id])
    )
    # The last bytes of a trace's id are random, and serve as its lot.
    found = connection.execute(
        f"""select l.position + 1, e.id from leaves l
        cross join lateral (select * from entries where id = l.entry_id limit 1) e
        where l.position >= %s and l.position < %s and e.kind = '{RETRIEVAL}'
            and e.collection_id = %s and e.time >= %s
            and ('x' || right(e.id::text, 7))::bit(28)::int < %s::float8 * 2 ^ 28
        order by l.position limit 1""",
        [max(position, size - _WINDOW), size, trial.collection_id, trial.started, trial.sample],
    ).fetchone()
    connection.execute(
        "update trial_progress set position = %s, runs = runs + %s where trial_id = %s",
        [found[0] if found else max(position, size), int(found is not None), trial.id],
    )
    if found is None:
        return None
    _postpone(connection, _TURN_SECONDS)
    trace_id: UUID = found[1]
    return trace_id


def _postpone(connection: Connection, seconds: float) -> None:
    connection.execute(
        "update shadow_turn set next_at = now() + make_interval(secs => %s)", [seconds]
    )


def _production_falls_back(connection: Connection) -> bool:
    """Whether a retrieval on any gateway lately had to do without the generator."""
    query = """select from leaves l
        cross join lateral (select * from entries where id = l.entry_id limit 1) e
        where l.position >= %s and e.route = 'fallback'
            and e.time > now() - make_interval(secs => %s) limit 1"""
    start = read_size(connection) - _WINDOW
    return bool(connection.execute(query, [start, YIELD_SECONDS]).rowcount)
