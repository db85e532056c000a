"""A policy's history, and changing it. A candidate is shown as a diff before it is applied."""

from typing import Any

import msgspec
from litestar import Router, get, post
from litestar.params import FromPath
from msgspec.structs import replace

from gateway.access.callers import Role
from gateway.api.access import Call
from gateway.api.policies import OPERATORS, WRITERS
from gateway.console import forms
from gateway.console.navigation import POLICY, open_visited
from gateway.console.pages import Html, on_error, page, redirect
from gateway.policy.files import policy_yaml
from gateway.policy.schema import Cosine
from gateway.tuning import rollout, whatif
from gateway.tuning.rollout import Application, Candidate, Rollback, Version

HISTORY_PAGE = 20


class _Place(msgspec.Struct, frozen=True):
    before: Version | None = None
    changed: Version | None = None
    """The version that the visitor has just made."""


class _Threshold(msgspec.Struct, frozen=True):
    threshold: Cosine


@get("/", sync_to_thread=True)
def show(request: Call, name: FromPath[str]) -> Html:
    return page(request, "policy.html", **_state(request, name, forms.read(request, _Place)))


@get("/edit", opt=WRITERS, sync_to_thread=True)
def edit(request: Call, name: FromPath[str]) -> Html:
    active = rollout.show(request.services.log, request.caller, name)
    return page(request, "policy_edit.html", text=active.yaml)


@post("/review", opt=WRITERS, status_code=200, sync_to_thread=True)
def review(request: Call, name: FromPath[str]) -> Html:
    _keep_draft(request)
    return _review(request, name, forms.read(request, Candidate))


@post("/threshold", opt=OPERATORS, status_code=200, sync_to_thread=True)
def review_threshold(request: Call, name: FromPath[str]) -> Html:
    active = open_visited(request, name).policy
    gate = whatif.with_threshold(active.gate, forms.read(request, _Threshold).threshold)
    return _review(request, name, Candidate(policy_yaml(replace(active, gate=gate))))


@post("/apply", opt=WRITERS, sync_to_thread=True)
def apply(request: Call, name: FromPath[str]) -> Html:
    services = request.services
    _keep_draft(request)
    application = forms.read(request, Application)
    made = rollout.apply(services.log, services.scrubber, request.caller, name, application)
    return redirect(POLICY.url(name), changed=made.version)


@post("/rollback", opt=WRITERS, sync_to_thread=True)
def roll_back(request: Call, name: FromPath[str]) -> Html:
    services = request.services
    on_error(request, "policy.html", **_state(request, name, _Place()))
    rollback = forms.read(request, Rollback)
    made = rollout.roll_back(services.log, services.scrubber, request.caller, name, rollback)
    return redirect(POLICY.url(name), changed=made.version)


def _keep_draft(request: Call) -> None:
    on_error(request, "policy_edit.html", text=forms.typed(request).get("policy", ""))


def _state(request: Call, name: str, place: _Place) -> dict[str, Any]:
    log, caller = request.services.log, request.caller
    return {
        "active": rollout.show(log, caller, name),
        "history": rollout.history(log, caller, name, HISTORY_PAGE, place.before),
        "changed": place.changed,
    }


def _review(request: Call, name: str, candidate: Candidate) -> Html:
    services, caller = request.services, request.caller
    difference = rollout.check(services.log, services.scrubber, caller, name, candidate)
    effect = None
    if difference.changes and Role.OPERATOR in caller.roles:
        effect = whatif.what_if(services.log, caller, name, whatif.Question(candidate.policy))
    return page(
        request, "policy_review.html", text=candidate.policy, difference=difference, effect=effect
    )


router = Router(
    **POLICY.route, route_handlers=[show, edit, review, review_threshold, apply, roll_back]
)
