"""Files that hold many documents: one a line or row, or one ready-made chunk a line or row."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any

import msgspec

from gateway.core.errors import InvalidInput
from gateway.corpus.documents import Block, Document
from gateway.corpus.files.fields import (
    Fields,
    build_document,
    check_numbers,
    combine,
    parse_fields,
    renamed,
)
from gateway.corpus.files.json_lines import parse_object
from gateway.corpus.files.options import Problem, ReadOptions

Record = tuple[str, str | dict[str, Any]]
"""A place in the file, and a line of JSON or a row's cells."""

_CONTENT: dict[str, Any] = {
    "text": str,
    "blocks": tuple[Block, ...],
    "chunks": tuple[str | Block, ...],
}


def read_records(
    records: Callable[[], Iterable[Record]],
    source: str,
    outer: Fields,
    options: ReadOptions,
    numeric: Set[str] = frozenset(),
) -> Iterator[Document | Problem]:
    """Yield documents as their records arrive, holding only unfinished chunked ones in memory.

    If there are chunk records, a second pass gathers them: the first counts each document's, so
    that none is loaded in part, however they are ordered. `numeric` names columns of numbers.
    """
    outer = msgspec.structs.replace(outer, id=None, source=outer.source or source)
    expected: Counter[str] = Counter()
    unreadable = None
    empty: Problem | None = Problem(source, "the file holds no documents")
    for place, record in records():
        empty = None
        values = None
        try:
            values = _values(record, options)
            if _is_chunk(values):
                expected[_version_key(values)] += 1
            else:
                yield _document(values, outer, options, numeric)
        except InvalidInput as error:
            if values is None:
                unreadable = unreadable or place
            yield Problem(source, str(error), place=place)
    if empty:
        yield empty
    elif expected and unreadable:
        cause = f"no ready-made chunks were loaded, as {unreadable} may belong to any document"
        yield Problem(source, cause)
    elif expected:
        gathered: dict[str, list[dict[str, Any]]] = {}
        for place, record in records():
            if not _is_chunk(values := _values(record, options)):
                continue
            key = _version_key(values)
            gathered.setdefault(key, []).append(values)
            if len(gathered[key]) == expected[key]:
                try:
                    yield _from_chunks(gathered.pop(key), outer, options, numeric)
                except InvalidInput as error:
                    yield Problem(source, str(error), place=f"the chunks ending at {place}")


def _values(record: str | dict[str, Any], options: ReadOptions) -> dict[str, Any]:
    return renamed(parse_object(record) if isinstance(record, str) else record, options)


def _is_chunk(values: dict[str, Any]) -> bool:
    return bool(values.get("document_id"))


def _version_key(values: dict[str, Any]) -> str:
    return repr([str(values.get(name) or "").strip() for name in ("document_id", "effective_from")])


def _document(
    values: dict[str, Any], outer: Fields, options: ReadOptions, numeric: Set[str]
) -> Document:
    content = {
        name: _converted(name, value, kind)
        for name, kind in _CONTENT.items()
        if (value := values.pop(name, None)) is not None
    }
    own = parse_fields(values, options.date_format)
    check_numbers(own, numeric)
    if own.id is None or not content:
        raise InvalidInput("a document needs an id and text; map other names with --column")
    # Some BEIR documents are a title alone.
    if own.title and not content.get("text", "-").strip():
        content["text"] = own.title
    return build_document(combine([own, outer]), **content)


def _from_chunks(
    records: list[dict[str, Any]], outer: Fields, options: ReadOptions, numeric: Set[str]
) -> Document:
    chunks, statements = [], []
    for values in records:
        parts = {name: values.pop(name, None) or None for name in ("text", "section", "page")}
        chunks.append(_converted("a chunk", parts, Block))
        values["id"] = values.pop("document_id")
        statements.append(parse_fields(values, options.date_format))
    first, *rest = statements
    for name in set(Fields.__struct_fields__) - {"metadata"}:
        if len({getattr(one, name) for one in statements} - {None}) > 1:
            raise InvalidInput(f"the chunks of one document differ in {name}; make them agree")
    shared = {
        key: value
        for key, value in first.metadata.items()
        if all(other.metadata.get(key) == value for other in rest)
    }
    own = msgspec.structs.replace(combine(statements), metadata=shared)
    check_numbers(own, numeric)
    return build_document(combine([own, outer]), chunks=tuple(chunks))


def _converted(name: str, value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(_plain(value), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidInput(f"{name} is not valid: {str(error)[:200]}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: str(item) if isinstance(item, str) else item for key, item in value.items()}
    return str(value) if isinstance(value, str) else value
