"""An authenticated caller, and the reader whose groups decide what it is shown."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Annotated

import msgspec

from gateway.audit.log import Actor
from gateway.core.decoding import Label
from gateway.core.errors import Forbidden

Groups = Annotated[tuple[Label, ...], msgspec.Meta(max_length=1000)]


class Role(StrEnum):
    """None implies another."""

    APP = "app"
    EDITOR = "editor"
    AUDITOR = "auditor"
    OPERATOR = "operator"
    ADMIN = "admin"


class EndUser(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    user: Label
    groups: Groups = ()


class Reader(msgspec.Struct, frozen=True):
    user: str | None = None
    groups: tuple[str, ...] = ()
    all_documents: bool = False

    def may_read(self, document_groups: Sequence[str] | None) -> bool:
        if self.all_documents or document_groups is None:
            return True
        return not set(self.groups).isdisjoint(document_groups)


class Caller(Actor, frozen=True):
    roles: frozenset[Role]
    collections: tuple[str, ...] | None = None
    """The collections it may use; None for all."""
    groups: tuple[str, ...] = ()
    assert_users: bool = False
    all_documents: bool = False
    rate_limit: int | None = None
    end_user: EndUser | None = None
    """Set when an identity provider vouched for the person behind the call."""

    def require_role(self, roles: Collection[Role]) -> None:
        if self.roles.isdisjoint(roles):
            raise Forbidden(f"this needs a key with the role {' or '.join(sorted(roles))}")

    def may_use(self, collection: str) -> bool:
        return self.collections is None or collection in self.collections

    def require_collection(self, collection: str) -> None:
        if not self.may_use(collection):
            raise Forbidden("this key is limited to other collections")

    def require_all_collections(self) -> None:
        if self.collections is not None:
            raise Forbidden("this needs a key that is not limited to some collections")

    def reader(self, on_behalf_of: EndUser | None = None) -> Reader:
        """An end user reads with their own groups alone, whatever the key itself may see."""
        if on_behalf_of and not self.assert_users:
            raise Forbidden("only a key made with --assert-users may send on_behalf_of")
        if on_behalf_of and self.end_user:
            raise Forbidden("send either on_behalf_of or an end user's token, not both")
        if person := on_behalf_of or self.end_user:
            return Reader(person.user, person.groups)
        return Reader(None, self.groups, self.all_documents)
