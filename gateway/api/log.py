"""The log as a whole: checkpoints, keys, proofs, verification and recovery."""

from typing import Annotated
from uuid import UUID

import msgspec
from litestar import MediaType, Router, get, post
from litestar.params import FromPath, JSONBody, QueryParameter

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.audit.recovery import Recovery, recover
from gateway.audit.rotation import Rotation, rotate_key
from gateway.audit.tree import LogStatus
from gateway.core.decoding import Note
from gateway.core.errors import NotFound
from gateway.evidence.proving import prove_for
from gateway.evidence.verifier.report import Inquiry, Report
from gateway.proofs.inclusion import Consistency, Inclusion

ANYONE = allow(*Role)
OVERSEERS = allow(Role.AUDITOR, Role.OPERATOR, Role.ADMIN)
MAX_INQUIRY_BYTES = 32 * 2**20


class PublicKeys(msgspec.Struct, frozen=True):
    origin: str
    signing: str
    keys: list[str]
    """Every key that has signed or is about to, oldest first."""


class RotationRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    prepare: bool = False
    """Only trust the new key; the next rotation takes it into use."""


class RecoveryRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reason: Note
    dry_run: bool = False


@get("/", opt=OVERSEERS, sync_to_thread=True)
def log_status(request: Call) -> LogStatus:
    return request.services.tree.status()


@get("/checkpoint", opt=ANYONE, media_type=MediaType.TEXT, sync_to_thread=True)
def newest_checkpoint(request: Call) -> str:
    """The newest checkpoint, as a C2SP signed note."""
    return request.services.tree.checkpoint().note


@get("/keys", opt=ANYONE, sync_to_thread=False)
def public_keys(request: Call) -> PublicKeys:
    """The log's public keys. A verifier should fetch them once, and keep them."""
    secrets = request.services.log.secrets
    return PublicKeys(secrets.origin, str(secrets.signer.verifier), [*map(str, secrets.trusted)])


@post("/keys", opt=allow(Role.ADMIN), sync_to_thread=True)
def rotate_signing_key(request: Call, data: JSONBody[RotationRequest]) -> Rotation:
    """Sign with a new key from now on. Earlier signatures stay valid."""
    request.caller.require_all_collections()
    return rotate_key(request.services.log, request.caller, prepare=data.prepare)


@get("/entries/{entry_id:uuid}/proof", opt=ANYONE, sync_to_thread=True)
def inclusion_proof(request: Call, entry_id: FromPath[UUID]) -> Inclusion:
    """Prove that an entry is in the log. Only an auditor may ask about another key's entry."""
    return prove_for(request.services.database, request.services.tree, request.caller, entry_id)


@get("/consistency", opt=ANYONE, sync_to_thread=True)
def consistency_proof(
    request: Call, size: Annotated[int, QueryParameter(ge=1, le=10**15)]
) -> Consistency:
    """Prove that the newest checkpoint extends an earlier one, of `size` entries."""
    return request.services.tree.prove_growth(size)


@post(
    "/verifications",
    opt=OVERSEERS,
    status_code=200,
    request_max_body_size=MAX_INQUIRY_BYTES,
    sync_to_thread=True,
)
def verify_log(request: Call, data: JSONBody[Inquiry]) -> Report:
    """Have the server verify its log. The reply comes when it has finished."""
    request.caller.require_all_collections()
    return request.services.verification.run(request.caller, data)


@get("/verifications/latest", opt=OVERSEERS, sync_to_thread=True)
def latest_verification(request: Call) -> Report:
    request.caller.require_all_collections()
    if report := request.services.verification.latest():
        return report
    raise NotFound("the server has not verified the log yet")


@post("/recoveries", opt=allow(Role.ADMIN), status_code=200, sync_to_thread=True)
def recover_log(request: Call, data: JSONBody[RecoveryRequest]) -> Recovery:
    """After a restore: state what was lost, go on with the same tree, and erase again."""
    caller, services = request.caller, request.services
    caller.require_all_collections()
    recovery = recover(services.log, services.tree, caller, data.reason, dry_run=data.dry_run)
    if not data.dry_run:
        services.erasure.reapply(caller)
    return recovery


router = Router(
    "/v1/log",
    route_handlers=[
        log_status,
        newest_checkpoint,
        public_keys,
        rotate_signing_key,
        inclusion_proof,
        consistency_proof,
        verify_log,
        latest_verification,
        recover_log,
    ],
    tags=["Log"],
)
