"""Labelled queries, and the files that they come in: BEIR folders, TREC qrels and tables."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from gateway.core.decoding import Label, Note, explain
from gateway.core.errors import InvalidInput
from gateway.core.tables import DEFAULT_ENCODING, TABLE_SUFFIXES, Row, decode, read_table

MAX_QUERIES = 5000
MAX_GRADE = 100

Grades = Annotated[dict[Note, Annotated[int, Meta(ge=0, le=MAX_GRADE)]], Meta(max_length=5000)]
Recorded = Annotated[tuple[Annotated[str, Meta(max_length=8000)], ...], Meta(max_length=16)]

_COLUMNS = {
    "id": "qid query_id question_id query_no question_no no nr number",
    "query": "question queries questions query_text question_text search search_query 问题 查询",
    "document_id": """doc doc_id docid doc_ids docno document documents document_ids corpus_id
        relevant_doc relevant_docs relevant_doc_id relevant_doc_ids relevant_document
        relevant_documents relevant_document_id relevant_document_ids expected_doc expected_document
        expected_documents expected_document_id doc1 doc_1 document1 document_1 document_id_1
        文档""",
    "relevance": "rel relevant is_relevant grade score rating label judgment judgement 相关性",
}
_ALIASES = {alias: column for column, aliases in _COLUMNS.items() for alias in aliases.split()}
_FURTHER_DOCUMENT = re.compile(r"doc(ument)?(_id)?_?\d+")
_WORD_GRADES = {
    **dict.fromkeys(("yes", "y", "true", "x", "relevant", "是"), 1),
    **dict.fromkeys(("no", "n", "false", "not relevant", "irrelevant", "否"), 0),
}
_WHOLE_NUMBER = re.compile(r"(-?\d{1,9})(?:[.,]0{1,2})?")
_TREC_TOPIC = re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+).*?<title>\s*(?:Topic:)?([^<]+)", re.S)

_Line = TypeVar("_Line")


class LabelledQuery(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: Label
    query: Note
    relevant: Grades
    """Each judged document's grade, by id; 0 is not relevant."""
    passages: Recorded = ()
    """Hypotheticals written beforehand, to use in place of the generator's."""


class _Topic(msgspec.Struct, frozen=True):
    id: str | int = msgspec.field(name="_id")
    text: str


class _Passages(msgspec.Struct, frozen=True):
    query_id: str | int
    passages: tuple[str, ...]


def read_labels(
    path: Path, topics: Path | None = None, split: str = "test", encoding: str = DEFAULT_ENCODING
) -> list[LabelledQuery]:
    """Read a BEIR folder, qrels with their `topics`, or a table, in the order of the queries."""
    if path.is_dir():
        topics, path = topics or path / "queries.jsonl", path / "qrels" / f"{split}.tsv"
        if not (path.is_file() and topics.is_file()):
            raise InvalidInput(
                f"a BEIR folder holds queries.jsonl and qrels/{split}.tsv; name another split "
                "with --split"
            )
    if topics:
        return _join(_read_topics(topics, encoding), _read_qrels(path, encoding))
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InvalidInput(
            "labels are a BEIR folder, a .csv, .tsv or .xlsx table, or qrels whose queries "
            "are named with --queries"
        )
    rows = read_table(path.read_bytes(), path.name, ("query", "document_id"), _ALIASES, encoding)
    return _from_rows(rows)


def with_passages(queries: list[LabelledQuery], path: Path) -> list[LabelledQuery]:
    """Attach recorded passages: JSON Lines of `query_id` and `passages`."""
    recorded = {
        str(line.query_id): line.passages for line in _json_lines(path, _Passages, DEFAULT_ENCODING)
    }
    return [replace(query, passages=recorded.get(query.id, ())) for query in queries]


def _from_rows(rows: list[Row]) -> list[LabelledQuery]:
    """A row without a query continues the one above, as under a merged cell."""
    by_text: dict[str, LabelledQuery] = {}
    ids: set[str] = set()
    query = None
    for row in rows:
        cells, id_ = row.cells, row.cells.get("id")
        if text := " ".join(cells["query"].split()):
            if text not in by_text:
                if id_ in ids:
                    raise InvalidInput(f"{row.place} gives an earlier query's id to another query")
                by_text[text] = LabelledQuery(id_ or row.place, text, {})
                ids.add(by_text[text].id)
            query = by_text[text]
        columns = ["document_id", *filter(_FURTHER_DOCUMENT.fullmatch, cells)]
        for document in filter(None, (cells[column] for column in columns)):
            if query is None or (not text and id_ and id_ != query.id):
                raise InvalidInput(f"{row.place} names a document but no query")
            _judge(query.relevant, document, cells.get("relevance", "1"), row.place)
    return list(by_text.values())


def _read_qrels(path: Path, encoding: str) -> dict[str, dict[str, int]]:
    """TREC's `query iteration document grade`, or BEIR's three columns under a header."""
    qrels: dict[str, dict[str, int]] = {}
    for index, (place, line) in enumerate(_lines(path, encoding)):
        fields = line.split("\t") if line.count("\t") > 1 else line.split()
        if len(fields) not in (3, 4):
            raise InvalidInput(f"{place} is not a query id, a document id and a grade")
        query, *_, document, grade = (field.strip() for field in fields)
        if index or _grade(grade) is not None:
            _judge(qrels.setdefault(query, {}), document, grade, place)
    return qrels


def _read_topics(path: Path, encoding: str) -> dict[str, str]:
    if path.suffix.lower() == ".jsonl":
        return {str(topic.id): topic.text for topic in _json_lines(path, _Topic, encoding)}
    if topics := _TREC_TOPIC.findall(decode(path.read_bytes(), encoding)):
        return {id_: " ".join(title.split()) for id_, title in topics}
    pairs = (line.split(maxsplit=1) for _, line in _lines(path, encoding))
    return {id_: "".join(text) for id_, *text in pairs}


def _join(topics: dict[str, str], qrels: dict[str, dict[str, int]]) -> list[LabelledQuery]:
    if missing := [id_ for id_ in qrels if not topics.get(id_)]:
        raise InvalidInput(
            f"{len(missing)} judged queries have no text, the first with the id {missing[0]!r}; "
            "check the file of queries"
        )
    return [LabelledQuery(id_, text, qrels[id_]) for id_, text in topics.items() if id_ in qrels]


def _judge(grades: dict[str, int], document: str, text: str, place: str) -> None:
    grade = _grade(text)
    if grade is None or grade > MAX_GRADE:
        raise InvalidInput(
            f"{place}: the relevance must be yes, no or a whole number up to {MAX_GRADE}"
        )
    if grades.setdefault(document, grade) != grade:
        raise InvalidInput(f"{place} grades a document differently from an earlier row")


def _grade(text: str) -> int | None:
    number = _WHOLE_NUMBER.fullmatch(text)
    # TREC marks junk with negative grades.
    return max(0, int(number[1])) if number else _WORD_GRADES.get(text.casefold())


def _lines(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(re.split(r"\r\n?|\n", decode(path.read_bytes(), encoding)), 1):
        if line.strip():
            yield f"{path.name}, line {number}", line.strip()


def _json_lines(path: Path, kind: type[_Line], encoding: str) -> Iterator[_Line]:
    for place, line in _lines(path, encoding):
        try:
            yield msgspec.json.decode(line, type=kind)
        except msgspec.DecodeError as error:
            raise InvalidInput(f"{place}: {explain(error, kind)}") from None
