"""Which of a scope's tests each version fails. It runs the search's own SQL, test by test."""

from collections.abc import Iterable
from datetime import date, datetime

import msgspec

from gateway.core.database import Connection
from gateway.retrieval.scope import Scope

_FAILING = {
    "not_withdrawn": "withdrawn",
    "begun": "not_yet_in_force",
    "named_version": "other_version",
    "access": "no_access",
    "filter": "filtered",
}


class Standing(msgspec.Struct, frozen=True):
    """A version, and why a scope leaves it out. With no `reasons`, it could be returned."""

    version: str
    effective_from: date
    effective_to: date | None
    loaded_in: int
    """The revision that first held it."""
    loaded_at: datetime | None
    reasons: list[str]


def read_standings(
    connection: Connection, scope: Scope, version_ids: Iterable[int]
) -> dict[int, Standing]:
    """By version id, in order of date."""
    tests, parameters = scope.conditions()
    known = tests.pop("known")
    # A version's span is the newest that had begun by the revision, or failing that its first.
    rows = connection.execute(
        f"""select v.id, v.label, s.valid_from, s.valid_to,
            (select min(began) from spans where version_id = v.id),
            (select time from entries where id = v.entry_id),
            {known}, array[{", ".join(tests.values())}],
            exists (select from spans n where n.document_id = s.document_id
                and n.valid_from = s.valid_from and n.began = s.ended),
            exists (select from spans n where n.document_id = s.document_id
                and n.valid_from = s.valid_to and n.began <= %(revision)s)
        from versions v cross join lateral (
            select * from spans where version_id = v.id
            order by case when began <= %(revision)s then began end desc nulls last, began limit 1
        ) s where v.id = any(%(versions)s) order by s.valid_from, v.id""",
        parameters | {"versions": list(version_ids)},
    )
    standings = {}
    for id_, label, start, end, loaded_in, loaded_at, held, passed, replaced, followed in rows:
        if loaded_in > scope.collection.revision:
            reasons = ["not_yet_loaded"]
        elif not held:
            reasons = ["corrected" if replaced else "withdrawn"]
        else:
            names = _FAILING | {"not_ended": "superseded" if followed else "expired"}
            reasons = [names[test] for test, holds in zip(tests, passed, strict=True) if not holds]
        standings[id_] = Standing(label, start, end, loaded_in, loaded_at, reasons)
    return standings
