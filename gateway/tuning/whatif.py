"""What another gate would have decided on logged traffic. Nothing is searched or generated."""

from bisect import bisect_right
from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog
from gateway.core.database import Database
from gateway.core.errors import Conflict, InvalidInput
from gateway.corpus.collections import Collection, open_collection
from gateway.policy.changes import differences
from gateway.policy.files import parse_policy
from gateway.policy.schema import Gate, Policy
from gateway.retrieval.gate import Decision, Reason, decide
from gateway.tuning.rollout import Candidate
from gateway.tuning.traffic import Logged, newest_traces, token_use, tokens_per_expansion

DEFAULT_TRACES = 2000
MAX_TRACES = 10_000
MIN_TRACES_TO_CALIBRATE = 20

_THRESHOLDS = [step / 1000 for step in range(-1000, 1001)]


class Question(Candidate, frozen=True):
    traces: Annotated[int, Meta(ge=1, le=MAX_TRACES)] = DEFAULT_TRACES
    """How many of the newest traces to judge."""


class Outcome(msgspec.Struct, frozen=True):
    expanded: int
    share_expanded: float
    tokens_per_query: float
    """Generated tokens, estimated from how much of their cap logged generations used."""
    refused: int
    """Retrievals that `require_end_user` turns down."""


class Flip(msgspec.Struct, frozen=True):
    trace_id: UUID
    opens: bool
    """Whether it is the candidate that expands."""
    before: Reason
    after: Reason


class WhatIf(msgspec.Struct, frozen=True):
    traces: int
    since: datetime | None
    active: Outcome
    candidate: Outcome
    flips: list[Flip]
    """Where the candidate and the active policy disagree, newest first."""
    not_modelled: list[str]
    """Changed settings whose effect recorded signals can't show."""


class Calibration(msgspec.Struct, frozen=True):
    policy: Policy
    """The active policy with another gate. Show it only through `policy_yaml`."""
    traces: int
    share_expanded: float
    tokens_per_query: float


def what_if(log: AuditLog, caller: Caller, name: str, question: Question) -> WhatIf:
    """Judge the newest traces' recorded signals under the active policy and the candidate."""
    with log.database.connection() as connection:
        collection = open_collection(connection, caller, name)
    active, candidate = collection.policy, parse_policy(question.policy, collection.policy)
    traces = _traffic(log.database, collection, question.traces)
    decisions = zip(traces, _decide(traces, active), _decide(traces, candidate), strict=True)
    changed = [change.setting for change in differences(active, candidate, caller)]
    record = {"reason": question.reason, "changed": changed, "traces": len(traces)}
    log.record(caller, "policy.what_if", record, collection=collection.id, policy=candidate.digest)
    modelled = ("name", "require_end_user", "gate.", "expansion.n", "expansion.max_tokens")
    return WhatIf(
        traces=len(traces),
        since=traces[-1].time if traces else None,
        active=_outcome(traces, active),
        candidate=_outcome(traces, candidate),
        flips=[
            Flip(trace.trace_id, after.open, before.reason, after.reason)
            for trace, before, after in decisions
            if before.open != after.open
        ],
        not_modelled=[setting for setting in changed if not setting.startswith(modelled)],
    )


def threshold_for_rate(
    database: Database, collection: Collection, rate: float, limit: int = DEFAULT_TRACES
) -> Calibration:
    """The gate that expands as much of the newest traffic as it can without passing `rate`.

    Only requests that ask for `expand: always` can keep the share above it.
    """
    if not 0 <= rate <= 1:
        raise InvalidInput("the share to expand must be from 0 to 1")
    traces = _traffic(database, collection, limit)
    if len(traces) < MIN_TRACES_TO_CALIBRATE:
        raise Conflict(
            f"the collection has {len(traces)} logged retrievals, and setting a threshold takes "
            f"{MIN_TRACES_TO_CALIBRATE}; send it some traffic, or give labelled queries"
        )

    def share(gate: Gate) -> float:
        return _outcome(traces, replace(collection.policy, gate=gate)).share_expanded

    gate = replace(collection.policy.gate, calibrated=True)
    if share(with_threshold(gate, _THRESHOLDS[0])) > rate:
        # Short queries alone would pass the target, whatever the threshold.
        gate = replace(gate, short_query_words=0)
    within = bisect_right(_THRESHOLDS, rate, key=lambda t: share(with_threshold(gate, t)))
    if rate and within:
        gate = with_threshold(gate, _THRESHOLDS[within - 1])
    else:
        gate = replace(collection.policy.gate, expand="never")
    policy = replace(collection.policy, gate=gate)
    outcome = _outcome(traces, policy)
    return Calibration(policy, len(traces), outcome.share_expanded, outcome.tokens_per_query)


def with_threshold(gate: Gate, threshold: float) -> Gate:
    """`gate`, opening below this similarity. A higher threshold never expands less."""
    strong_from = max(gate.strong_from, threshold)
    return replace(gate, expand="auto", open_below=threshold, strong_from=strong_from)


def _traffic(database: Database, collection: Collection, limit: int) -> list[Logged]:
    with database.connection() as connection:
        return newest_traces(connection, collection.id, limit)


def _decide(traces: list[Logged], policy: Policy) -> list[Decision]:
    return [decide(t.measures.gate.signals, policy.gate, t.measures.expand) for t in traces]


def _outcome(traces: list[Logged], policy: Policy) -> Outcome:
    expanded = sum(decision.open for decision in _decide(traces, policy))
    share = expanded / len(traces) if traces else 0.0
    use = token_use(trace.measures.generation for trace in traces)
    return Outcome(
        expanded=expanded,
        share_expanded=share,
        tokens_per_query=round(share * tokens_per_expansion(policy.expansion, *use), 2),
        refused=sum(not trace.has_end_user for trace in traces) if policy.require_end_user else 0,
    )
