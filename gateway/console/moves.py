"""How expansion reordered a trace's first pass. Pure."""

import msgspec

from gateway.evidence.views import Candidate, PassView, TraceView
from gateway.policy.schema import Policy
from gateway.retrieval.fusion import Pass, rank

MOST_ROWS = 10


class Move(msgspec.Struct, frozen=True):
    """Ranks count from 1, and are None where a pass did not find the passage."""

    candidate: Candidate
    before: int | None
    after: int | None
    returned: bool
    entered: bool
    """It was returned, and the first pass alone would have left it out."""

    @property
    def direction(self) -> str:
        if self.before == self.after:
            return "same"
        return "up" if _place(self.after) < _place(self.before) else "down"


def find_moves(trace: TraceView) -> tuple[list[Move], list[Move]]:
    """The passages that led either ranking: in the first pass's order, and in the final one."""
    if not (trace.passes and trace.policy and trace.request):
        return [], []
    settings = {name: trace.policy.settings[name] for name in ("ranking", "expansion")}
    policy, passes = msgspec.convert(settings, Policy), list(map(_scores, trace.passes))
    first, final = (
        {chunk_id: place for place, (chunk_id, _) in enumerate(rank(some, policy), start=1)}
        for some in (passes[:1], passes)
    )
    rows = min(trace.request.k, MOST_ROWS)
    candidates = {each.chunk_id: each for searched in trace.passes for each in searched.candidates}
    returned = {result.chunk_id for result in trace.results}
    entered = returned.difference(list(first)[: trace.request.k])
    moves = [
        Move(candidates[id_], first.get(id_), final.get(id_), id_ in returned, id_ in entered)
        for id_ in dict.fromkeys([*list(first)[:rows], *list(final)[:rows]])
    ]
    return (
        sorted(moves, key=lambda move: _place(move.before)),
        sorted(moves, key=lambda move: _place(move.after)),
    )


def _scores(searched: PassView) -> Pass:
    found = searched.candidates
    return Pass(
        searched.vector,
        (),
        tuple(each.chunk_id for each in found),
        tuple(each.dense for each in found),
        tuple(each.lexical for each in found),
    )


def _place(position: int | None) -> float:
    return float("inf") if position is None else position
