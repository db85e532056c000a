"""The published ways to search and to expand, each as settings of the one pipeline."""

from typing import Any, Literal, get_args

from msgspec.structs import replace

from gateway.policy.schema import Expand, Policy

Strategy = Literal[
    "hybrid", "dense", "bm25", "hyde-replace", "hyde-mean", "hyde-mean-as-query",
    "query2doc-bm25", "query2doc-dense", "hyde-hybrid", "hyde-fused", "policy",
]  # fmt: skip
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
BASELINE: Strategy = "hybrid"

_DENSE_ONLY = {"dense": "mean", "encode_as": "document", "lexical": "off", "first_pass_weight": 0}
_ONE_PASSAGE = _DENSE_ONLY | {"n": 1, "query_share": 0}
_PAPER = _DENSE_ONLY | {"query_share": None}
_QUERY2DOC = {"query_share": 1, "lexical": "concatenate", "query_repeats": 5}

# What each changes in a policy: when it expands, the dense leg's weight, and the expansion.
_CHANGES: dict[Strategy, tuple[Expand | None, float | None, dict[str, Any]]] = {
    "hybrid": ("never", None, {}),
    "dense": ("never", 1, {}),
    "bm25": ("never", 0, {}),
    "hyde-replace": ("always", 1, _ONE_PASSAGE),
    "hyde-mean": ("always", 1, _PAPER),
    "hyde-mean-as-query": ("always", 1, _PAPER | {"encode_as": "query"}),
    "query2doc-bm25": ("always", 0, _ONE_PASSAGE | _QUERY2DOC),
    "query2doc-dense": ("always", 1, _ONE_PASSAGE | {"dense": "concatenate", "query_repeats": 1}),
    "hyde-hybrid": ("always", None, {}),
    "hyde-fused": ("always", None, {"first_pass_weight": 0.5}),
    "policy": (None, None, {}),
}


def apply_strategy(strategy: Strategy, policy: Policy) -> Policy:
    """`policy` as it would serve that strategy."""
    expand, weight, expansion = _CHANGES[strategy]
    return replace(
        policy if weight is None else with_weight(policy, weight),
        gate=replace(policy.gate, expand=expand or policy.gate.expand),
        expansion=replace(policy.expansion, **expansion),
    )


def with_weight(policy: Policy, dense_weight: float) -> Policy:
    return replace(policy, ranking=replace(policy.ranking, dense_weight=dense_weight))
