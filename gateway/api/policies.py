"""Reading, trying and changing policies, and the aggregates to judge them by."""

from typing import Annotated

import msgspec
from litestar import Router, delete, get, post, put
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from gateway.access.callers import Role
from gateway.api import feedback
from gateway.api.access import Call, allow
from gateway.policy import files
from gateway.tuning import rollout, whatif
from gateway.tuning.rollout import Application, Candidate, Difference, Event, PolicyView, Rollback
from gateway.tuning.shadow import Proposal, Report
from gateway.tuning.statistics import Summary
from gateway.tuning.tallies import Period
from gateway.tuning.whatif import Question, WhatIf

READERS = allow(Role.OPERATOR, Role.ADMIN, Role.AUDITOR)
WRITERS = allow(Role.OPERATOR, Role.ADMIN)
OPERATORS = allow(Role.OPERATOR)

Version = Annotated[int | None, QueryParameter(ge=1, lt=2**31)]


class Shipped(msgspec.Struct, frozen=True):
    name: str
    yaml: str


class ShippedList(msgspec.Struct, frozen=True):
    policies: list[Shipped]


class History(msgspec.Struct, frozen=True):
    versions: list[Event]


@get("/v1/policies", opt=READERS, sync_to_thread=True)
def list_shipped_policies() -> ShippedList:
    """The policy files that come with the gateway."""
    return ShippedList([Shipped(name, files.shipped_text(name)) for name in files.shipped_names()])


@get("/policy", opt=READERS, sync_to_thread=True)
def show_policy(request: Call, name: FromPath[str], version: Version = None) -> PolicyView:
    """The active policy, or an earlier version."""
    return rollout.show(request.services.log, request.caller, name, version)


@get("/policy/history", opt=READERS, sync_to_thread=True)
def policy_history(
    request: Call,
    name: FromPath[str],
    limit: Annotated[int, QueryParameter(ge=1, le=200)] = 50,
    before: Version = None,
) -> History:
    """Who changed what, when and why; newest first."""
    return History(rollout.history(request.services.log, request.caller, name, limit, before))


@post("/policy/check", opt=WRITERS, status_code=200, sync_to_thread=True)
def check_policy(request: Call, name: FromPath[str], data: JSONBody[Candidate]) -> Difference:
    """Validate a candidate, and say how it differs from the active policy."""
    services = request.services
    return rollout.check(services.log, services.scrubber, request.caller, name, data)


@put("/policy", opt=WRITERS, sync_to_thread=True)
def apply_policy(request: Call, name: FromPath[str], data: JSONBody[Application]) -> Difference:
    """Activate a policy on every replica. Scrubbing is an admin's to change; the rest is not."""
    services = request.services
    return rollout.apply(services.log, services.scrubber, request.caller, name, data)


@post("/policy/rollback", opt=WRITERS, status_code=200, sync_to_thread=True)
def roll_back_policy(request: Call, name: FromPath[str], data: JSONBody[Rollback]) -> Difference:
    """Activate an earlier version's policy, under the same rules as applying it."""
    services = request.services
    return rollout.roll_back(services.log, services.scrubber, request.caller, name, data)


@post("/policy/what-if", opt=OPERATORS, status_code=200, sync_to_thread=True)
def what_if(request: Call, name: FromPath[str], data: JSONBody[Question]) -> WhatIf:
    """What a candidate's gate would have decided on the newest traces."""
    return whatif.what_if(request.services.log, request.caller, name, data)


@put("/shadow", opt=OPERATORS, sync_to_thread=True)
def start_shadow(request: Call, name: FromPath[str], data: JSONBody[Proposal]) -> Report:
    """Run a sample of new traces again under a candidate, in the background."""
    return request.services.shadow.start(request.caller, name, data)


@get("/shadow", opt=OPERATORS, sync_to_thread=True)
def shadow_report(request: Call, name: FromPath[str]) -> Report:
    """How the last trial's candidate compares with what was served."""
    return request.services.shadow.report(request.caller, name)


@delete("/shadow", opt=OPERATORS, status_code=200, sync_to_thread=True)
def stop_shadow(request: Call, name: FromPath[str]) -> Report:
    """End the trial. Its report stays until the next one starts."""
    return request.services.shadow.stop(request.caller, name)


@get("/statistics", opt=OPERATORS, sync_to_thread=True)
def statistics(request: Call, name: FromPath[str], period: FromQuery[Period] = "24h") -> Summary:
    """Traffic, rates, tokens, latency, and what each gate threshold would expand."""
    return request.services.statistics.summary(request.caller, name, period)


_of_a_collection = Router(
    "/v1/collections/{name:str}",
    route_handlers=[
        show_policy,
        policy_history,
        check_policy,
        apply_policy,
        roll_back_policy,
        what_if,
        start_shadow,
        shadow_report,
        stop_shadow,
        statistics,
    ],
)
_policies = Router("/", route_handlers=[list_shipped_policies, _of_a_collection], tags=["Policies"])

router = Router("/", route_handlers=[_policies, feedback.router])
