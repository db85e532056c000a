"""Who a browser's cookie stands for. Sessions are rows, so a sign-out holds on every replica."""

import secrets
from datetime import UTC, datetime, timedelta

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.access.callers import Caller, EndUser
from gateway.core.errors import Forbidden, Unauthenticated
from gateway.services import Services

IDLE = timedelta(minutes=30)
KEY_LIFETIME = timedelta(hours=8)
# A key is checked on every request, but the identity provider is asked only at sign-in.
PERSON_LIFETIME = timedelta(hours=1)

# Each session's key seals one message, so the nonce needn't vary.
_NONCE = bytes(12)


class _Session(msgspec.Struct, frozen=True):
    key_id: str
    person: EndUser | None
    ends: datetime


def new_token() -> str:
    return secrets.token_urlsafe(32)


def derive(services: Services, purpose: str, token: str) -> bytes:
    """A secret of this browser's that only a gateway can work out."""
    return services.log.secrets.keyed_hash(f"console {purpose}", token)


def begin(services: Services, caller: Caller) -> str:
    """Start a session, and return the token for its cookie."""
    if not caller.roles:
        raise Forbidden("none of your groups has a role here; ask an administrator for one")
    token, lifetime = new_token(), PERSON_LIFETIME if caller.end_user else KEY_LIFETIME
    session = _Session(caller.key_id, caller.end_user, datetime.now(UTC) + lifetime)
    sealed = _cipher(services, token).encrypt(_NONCE, msgspec.json.encode(session), None)
    with services.database.connection() as connection:
        connection.execute("delete from console_sessions where expires < now()")
        connection.execute(
            "insert into console_sessions values (%s, %s, now() + %s)",
            [derive(services, "session", token), sealed, IDLE],
        )
    return token


def resume(services: Services, token: str) -> Caller:
    with services.database.connection() as connection:
        row = connection.execute(
            """update console_sessions set expires = now() + %s
            where id = %s and expires > now() returning sealed""",
            [IDLE, derive(services, "session", token)],
        ).fetchone()
    try:
        opened = _cipher(services, token).decrypt(_NONCE, row[0] if row else b"", None)
    except InvalidTag:
        raise Unauthenticated("sign in to go on") from None
    session = msgspec.json.decode(opened, type=_Session)
    if session.ends < datetime.now(UTC):
        raise Unauthenticated("the session has ended; sign in again")
    if session.person:
        return services.identity.caller(session.person)
    return services.keys.resume(session.key_id)


def end(services: Services, token: str) -> None:
    with services.database.connection() as connection:
        connection.execute(
            "delete from console_sessions where id = %s", [derive(services, "session", token)]
        )


def _cipher(services: Services, token: str) -> AESGCM:
    return AESGCM(derive(services, "seal", token))
