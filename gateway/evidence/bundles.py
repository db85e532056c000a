"""Exporting traces as one file that verifies offline."""

import io
import zipfile
from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from gateway.audit.log import new_entry_id
from gateway.core.errors import Conflict, TooLarge, Unavailable
from gateway.evidence import bundle_format as layout
from gateway.evidence.auditor import Auditor
from gateway.evidence.checks import worst
from gateway.evidence.records import Record, read_records
from gateway.evidence.replay import Replay, replay
from gateway.evidence.views import TraceView, view_trace
from gateway.proofs.entries import digest_bytes

# The report repeats the traces' text, and escaping can make that several times as long.
_MAX_TRACE_BYTES = layout.MAX_BYTES // 8

_templates = Environment(
    loader=PackageLoader("gateway.evidence"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["json"] = lambda value: msgspec.json.encode(value).decode()


class Selection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    trace_ids: Annotated[list[UUID], msgspec.Meta(min_length=1, max_length=layout.MAX_TRACES)]


class _Exhibit(msgspec.Struct, frozen=True):
    trace: TraceView
    replay: Replay
    salt: str | None
    """In the report, so that its digest in the log gives nothing away after an erasure."""


def export_bundle(auditor: Auditor, selection: Selection) -> tuple[UUID, bytes]:
    """The id of the export's entry, and the ZIP archive whose files that entry lists."""
    export_id, trace_ids = new_entry_id(), sorted(set(selection.trace_ids))
    files: dict[str, bytes] = {}
    exhibits = []
    for trace_id in trace_ids:
        exhibits.append(_add_trace(auditor, trace_id, files))
        if sum(map(len, files.values())) > _MAX_TRACE_BYTES:
            raise TooLarge("these traces are too large for one bundle; export fewer at a time")
    report = _templates.get_template("report.html").render(
        export_id=export_id,
        time=datetime.now(UTC),
        exporter=auditor.caller,
        origin=auditor.log.secrets.origin,
        exhibits=exhibits,
    )
    files[layout.REPORT] = report.encode()
    manifest = layout.Manifest(trace_ids, {name: digest_bytes(files[name]) for name in files})
    auditor.log.record(auditor.caller, layout.EXPORT, manifest, entry_id=export_id)

    proofs = auditor.tree.prove([export_id, *trace_ids])
    if len(proofs) <= len(trace_ids):
        raise Unavailable("the export's entry got no position in the tree; try again")
    with auditor.log.database.connection() as connection:
        export = read_records(connection, [export_id])[export_id]
    paths = {id_: layout.Path(proof.position, proof.hashes) for id_, proof in proofs.items()}
    files[layout.INDEX] = _json(layout.Index(1, _signed(export), paths))
    files[layout.CHECKPOINT] = proofs[export_id].checkpoint.encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in sorted(files):
            archive.writestr(name, files[name])
    return export_id, packed.getvalue()


def _add_trace(auditor: Auditor, trace_id: UUID, files: dict[str, bytes]) -> _Exhibit:
    with auditor.examining([trace_id]) as (connection, (found,)):
        view = view_trace(connection, auditor.caller, found)
        outcome = replay(connection, auditor.reader, found, exact_search=False)
    if worst(outcome.checks) == "tampered" or view.policy is None:
        raise Conflict(f"trace {trace_id} has been tampered with; its replay says where")
    erased_by = found.erasure.id if found.erasure else None
    files[layout.trace_name(trace_id)] = _json(
        layout.TraceFile(_signed(found.record), erased_by, msgspec.to_builtins(view.results))
    )
    files[layout.policy_name(view.policy.digest)] = _json(
        layout.PolicyFile(view.policy.settings, view.policy.withheld)
    )
    return _Exhibit(view, outcome, found.payload.salt.hex() if found.payload else None)


def _signed(record: Record) -> layout.Signed:
    payload = None if record.payload is None else record.payload.decode()
    return layout.Signed(record.header.decode(), record.signature, payload)


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
