"""The evidence bundle's format, and checking one offline. `docs/bundles.md` specifies both."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import IO, Any, Literal, TypeVar
from uuid import UUID

import msgspec

from gateway.evidence.checks import Check, Erased, Finding, Skipped, checking, worst
from gateway.evidence.decisions import check_decisions
from gateway.evidence.records import parse_payload
from gateway.policy.schema import Policy
from gateway.proofs.checkpoints import verify_checkpoint
from gateway.proofs.entries import Header, digest_bytes, digest_json, verify_header, verify_payload
from gateway.proofs.errors import InvalidProof
from gateway.proofs.inclusion import Inclusion, verify_entry
from gateway.proofs.keys import VerifierKey
from gateway.retrieval.trace import RETRIEVAL, Trace

EXPORT = "bundle.exported"
INDEX, CHECKPOINT, REPORT = "bundle.json", "checkpoint", "report.html"
MAX_TRACES = 1000
MAX_BYTES = 256 * 2**20

T = TypeVar("T")


class Signed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry. Header and payload are the very text that was hashed."""

    header: str
    signature: bytes
    payload: str | None


class Path(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    position: int
    hashes: tuple[bytes, ...]


class Index(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    v: Literal[1]
    export: Signed
    proofs: dict[UUID, Path]


class Manifest(msgspec.Struct, frozen=True):
    """The record of the export's entry: it binds the bundle's files to the log."""

    traces: list[UUID]
    files: dict[str, str]


class TraceFile(msgspec.Struct, frozen=True):
    entry: Signed
    erased_by: UUID | None
    results: list[dict[str, Any]]


class PolicyFile(msgspec.Struct, frozen=True):
    settings: dict[str, Any]
    withheld: list[str]


class CheckedTrace(msgspec.Struct, frozen=True):
    trace_id: UUID
    finding: Finding | None
    checks: list[Check]


class Verified(msgspec.Struct, frozen=True):
    origin: str
    checkpoint_size: int
    exported: datetime
    exported_by: str
    traces: list[CheckedTrace]


def trace_name(trace_id: UUID) -> str:
    return f"traces/{trace_id}.json"


def policy_name(digest: str | None) -> str:
    return f"policies/{digest}.json"


def read_bundle(file: IO[bytes]) -> dict[str, bytes]:
    """A bundle's files by name, unchecked."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise InvalidProof(f"the bundle unpacks to more than {MAX_BYTES:,} bytes")
            files = {member.filename: archive.read(member) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise InvalidProof("the file is not a whole, unencrypted ZIP archive") from None
    if len(files) != len(members):
        raise InvalidProof("the bundle holds two files of one name")
    return files


def verify_bundle(files: Mapping[str, bytes], keys: Sequence[VerifierKey]) -> Verified:
    """Raise `InvalidProof` unless these are exactly the files that the log of `keys` exported.

    What is found about each trace is returned. That the bundle holds every relevant trace, and
    that others are shown the same log, takes `gateway audit verify`.
    """
    # 1. The checkpoint, and the export's entry under it.
    note = files.get(CHECKPOINT, b"").decode(errors="replace")
    checkpoint = verify_checkpoint(note, keys)
    index = _decode(files, INDEX, Index)
    export = _verify_signed(index.export, EXPORT, index, note, keys)
    if index.export.payload is None:
        raise InvalidProof("the export's entry has no payload")
    record = parse_payload(index.export.payload.encode()).record
    manifest = msgspec.json.decode(record, type=Manifest)

    # 2. Every other file, the report among them, is one that the entry lists.
    if index.proofs.keys() != {export.id, *manifest.traces}:
        raise InvalidProof("the proofs are not those of the exported entries")
    if files.keys() != {INDEX, CHECKPOINT, *manifest.files}:
        raise InvalidProof("a file has been added to the bundle, or removed from it")
    for name, digest in manifest.files.items():
        if digest_bytes(files[name]) != digest:
            raise InvalidProof(f"{name} has changed since it was exported")

    # 3. Each trace stands on its own entry, signed when it was served.
    traces = []
    for trace_id in manifest.traces:
        file = _decode(files, trace_name(trace_id), TraceFile)
        header = _verify_signed(file.entry, RETRIEVAL, index, note, keys)
        if header.id != trace_id:
            raise InvalidProof(f"{trace_name(trace_id)} holds another trace")
        checks = _check_trace(header, file, _decode(files, policy_name(header.policy), PolicyFile))
        traces.append(CheckedTrace(trace_id, worst(checks), checks))
    return Verified(checkpoint.origin, checkpoint.size, export.time, export.key, traces)


def _verify_signed(
    entry: Signed, kind: str, index: Index, note: str, keys: Sequence[VerifierKey]
) -> Header:
    encoded = entry.header.encode()
    header = verify_header(encoded, entry.signature, keys)
    if header.kind != kind or header.id not in index.proofs:
        raise InvalidProof(f"entry {header.id} is not of kind {kind}, or has no proof")
    path = index.proofs[header.id]
    verify_entry(encoded, Inclusion(path.position, path.hashes, note), keys)
    if entry.payload is not None:
        verify_payload(header, entry.payload.encode())
    return header


def _check_trace(header: Header, file: TraceFile, policy: PolicyFile) -> list[Check]:
    checks: list[Check] = []
    with checking(checks, "policy", "the policy has the signed digest"):
        if policy.withheld:
            raise Skipped("its scrubbing lists were withheld, so the export alone vouches for it")
        if digest_json(policy.settings) != header.policy:
            raise InvalidProof("the policy does not have the signed digest")
    with checking(checks, "served", "the passages have the signed digest of the reply"):
        if tuple((each["chunk_id"], each["score"]) for each in file.results) != header.results:
            raise InvalidProof("the results are not the signed ones")
        if any("withheld" in each for each in file.results):
            raise Skipped("some passages were withheld, so the export alone vouches for the rest")
        if digest_json(file.results) != header.served:
            raise InvalidProof("the passages are not those that were served")
    with checking(checks, "payload", "the payload has the signed hash"):
        if file.entry.payload is None:
            raise Erased(f"entry {file.erased_by} erased the payload")
    if file.entry.payload is not None:
        trace = msgspec.json.decode(parse_payload(file.entry.payload.encode()).record, type=Trace)
        # Scrubbing plays no part in these checks, and may have been cut short.
        settings = {name: part for name, part in policy.settings.items() if name != "scrubbing"}
        checks += check_decisions(header, trace, msgspec.convert(settings, Policy))
    return checks


def _decode(files: Mapping[str, bytes], name: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(files.get(name, b""), type=shape)
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidProof(f"{name} is missing, or not in the bundle format") from None
