"""Spots field names that were probably meant to restrict a document.

Only `groups` restricts one. A name such as `acl` or `gruops`, filed as plain metadata, would leave
the document open to all, so callers refuse it unless access is also stated properly.
"""

import re
import unicodedata
from functools import lru_cache

from rapidfuzz.distance import OSA

_PEOPLE = "(group|role|user|team|reader|viewer|member|principal|department)s?"
_RIGHTS = (
    "(access|allow|allowed|deny|denied|permitted|permission|authori[sz]ed|restricted|security"
    "|acl|read|reader|view|viewer|ad|ldap|entra|okta|idp|sso)"
)
_RULE = re.compile(
    "groups|acls?|rbac|permissions?|entitlements?|allowed|allowlist|denylist"
    "|access(control(list)?|list|rights?|rules?|restrictions?)?"
    "|(visible|restricted|restrict|limited|accessible)to|(readable|viewable|accessible)by"
    f"|sharedwith|(who)?can(read|view|see|access)|{_RIGHTS}{_PEOPLE}(ids?|names?)?"
    f"|{_PEOPLE}(allowed|access|acl|permissions?|withaccess)"
)
_HINT = re.compile(
    "(user|owner)?(group|grp|role)s?(ids?|names?|list|[0-9]+)?|(is)?(public|private|restricted)"
    "|(is)?confidential|internalonly|readers?|viewers?|principals|visibility|restrictions?"
    "|clearance|security|gruppen?|groupes?|grupos?|gruppi|groepen|zugriff|berechtigung(en)?"
    "|グループ|权限|権限"
)
_HINT_WORDS = frozenset(
    {"groups", "acl", "acls", "access", "permission", "permissions", "allowed", "restricted"}
)
_OFTEN_MISTYPED = ("groups", "access", "permissions", "allowedgroups", "accessgroups")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Real words one keystroke away from the names above.
_NOT_TYPOS = frozenset({"group", "grouped", "grouts", "grounds", "croup", "emissions"})


@lru_cache(maxsize=1024)
def names_access(name: str) -> bool:
    """Whether a name can hardly be anything but an access rule: `acl`, but not `group`."""
    letters = _letters(name)
    return bool(_RULE.fullmatch(letters)) or _mistyped(letters, _OFTEN_MISTYPED)


@lru_cache(maxsize=1024)
def hints_at_access(name: str) -> bool:
    """Whether a name typed by a person, where `groups` could have stood, may be an access rule."""
    letters = _letters(name)
    return (
        names_access(name)
        or bool(_HINT.fullmatch(letters))
        or any(word.lower() in _HINT_WORDS for word in _WORD.findall(name))
        or _mistyped(letters, ("group", "public", "restricted", "visibility"))
        or (sorted(letters) == sorted("groups"))
    )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _mistyped(letters: str, names: tuple[str, ...]) -> bool:
    return letters not in _NOT_TYPOS and any(
        OSA.distance(letters, name, score_cutoff=1) <= 1 for name in names
    )
