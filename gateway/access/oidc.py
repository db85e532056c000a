"""End users' OIDC tokens: who a token names, and what their groups let them do."""

from typing import Any

import jwt
import msgspec

from gateway.access.callers import Caller, EndUser, Role
from gateway.access.provider import ALGORITHMS, Discovery, Provider
from gateway.core.errors import SetupError, Unauthenticated
from gateway.core.settings import Settings

# Headers can't be erased, so everyone who signs in shares one key id; the payload names them.
KEY_ID = "oidc"
MAX_TOKEN_CHARS = 65_536
CLOCK_SKEW_SECONDS = 30

_FAULTS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is meant for another audience than GATEWAY_OIDC_AUDIENCE",
    jwt.InvalidIssuerError: "comes from another issuer than GATEWAY_OIDC_ISSUER",
    jwt.MissingRequiredClaimError: "lacks one of the claims iss, aud and exp",
}


class Identity:
    """Calls block while the provider is asked, and raise `Unavailable` if it must be but can't."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        if settings.oidc_issuer and not settings.oidc_audience:
            raise SetupError(
                "set GATEWAY_OIDC_AUDIENCE, or a token made for any other service would pass here"
            )
        if not settings.oidc_roles.keys() <= set(Role):
            raise SetupError(f"GATEWAY_OIDC_ROLES: the roles are {', '.join(Role)}")
        self._provider = Provider(settings) if settings.oidc_issuer else None

    @property
    def provider(self) -> Provider:
        if self._provider is None:
            raise Unauthenticated("no identity provider is configured; use an API key")
        return self._provider

    def discovery(self) -> Discovery:
        return self.provider.discovery()

    def authenticate(self, token: str) -> Caller:
        return self.caller(self.end_user(token))

    def caller(self, person: EndUser) -> Caller:
        """The person as a caller, with the roles that their groups map to, which may be none."""
        roles = frozenset(
            Role(role)
            for role, groups in self._settings.oidc_roles.items()
            if not set(groups).isdisjoint(person.groups)
        )
        return Caller(KEY_ID, f"oidc:{person.user}", roles, end_user=person)

    def end_user(
        self, token: str, *, audience: str | None = None, nonce: str | None = None
    ) -> EndUser:
        """Whom a valid token names. A sign-in gives its client id as `audience`, and its nonce."""
        claims = self._verified_claims(token, audience or self._settings.oidc_audience)
        if nonce is not None and claims.get("nonce") != nonce:
            raise Unauthenticated("the token belongs to another sign-in")
        return _person(claims, self._settings)

    def _verified_claims(self, token: str, audience: str | None) -> dict[str, Any]:
        provider = self.provider
        if len(token) > MAX_TOKEN_CHARS or not token.isascii():
            raise Unauthenticated("the token is not a signed JWT")
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ALGORITHMS:
                raise Unauthenticated(f"the token must be signed with {', '.join(ALGORITHMS)}")
            for key in provider.keys_for(header.get("kid"), header["alg"]):
                try:
                    return jwt.decode(
                        token,
                        key,
                        algorithms=[header["alg"]],
                        audience=audience,
                        issuer=self._settings.oidc_issuer,
                        leeway=CLOCK_SKEW_SECONDS,
                        options={"require": ["iss", "aud", "exp"]},
                    )
                except jwt.InvalidSignatureError:
                    continue
        except (jwt.PyJWTError, RecursionError) as error:
            fault = _FAULTS.get(type(error), "is not a signed JWT")
            raise Unauthenticated(f"the token {fault}") from None
        raise Unauthenticated("the token is not signed by a key of the identity provider")


def _person(claims: dict[str, Any], settings: Settings) -> EndUser:
    user_claim, groups_claim = settings.oidc_user_claim, settings.oidc_groups_claim
    if user_claim == "email" and claims.get("email_verified", True) not in (True, "true"):
        raise Unauthenticated("the token's email address is not verified")
    groups = _claim(claims, groups_claim)
    if groups is None and ("_claim_names" in claims or "hasgroups" in claims):
        raise Unauthenticated(
            "the token points to its groups instead of listing them; have the identity provider "
            "send only the groups assigned to this application"
        )
    # Some providers send a lone group bare. It is one name, whatever it holds.
    groups = [groups] if isinstance(groups, str) else [] if groups is None else groups
    try:
        return msgspec.convert({"user": _claim(claims, user_claim), "groups": groups}, EndUser)
    except (msgspec.ValidationError, UnicodeError):
        raise Unauthenticated(
            f"the token's {user_claim} must be a name, and its {groups_claim} a list of at most "
            "1,000 names, each of 1 to 256 characters"
        ) from None


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim of that name or, failing that, at a path such as `realm_access.roles`."""
    outer, dot, inner = name.partition(".")
    if name in claims or not dot or not isinstance(claims.get(outer), dict):
        return claims.get(name)
    return _claim(claims[outer], inner)
