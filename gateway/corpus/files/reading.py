"""Turns one file into documents. Each format's library is imported when first needed."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import PurePath
from typing import Any, BinaryIO

import msgspec

from gateway.core.errors import InvalidInput, TooLarge
from gateway.core.tables import TABLE_SUFFIXES, Sheet, column_key, decode, read_sheets, sheet_rows
from gateway.corpus.access_fields import names_access
from gateway.corpus.documents import MAX_TITLE_CHARS, Document
from gateway.corpus.files import json_lines
from gateway.corpus.files.content import BlockWriter, Content, find_tables
from gateway.corpus.files.fields import (
    ALIASES,
    Cell,
    Fields,
    build_document,
    combine,
    is_number,
    parse_fields,
    renamed,
)
from gateway.corpus.files.front_matter import split_front_matter, stray_access
from gateway.corpus.files.options import MAX_FILE_BYTES, Problem, ReadOptions
from gateway.corpus.files.records import read_records
from gateway.corpus.outline import markdown_blocks

_HTML = (".html", ".htm", ".xhtml")
_TEXT = (".md", ".markdown", ".txt", ".text")
SUFFIXES = (".pdf", ".docx", *_HTML, *_TEXT, *TABLE_SUFFIXES, *json_lines.SUFFIXES)

_OPENING_HEADING = re.compile(r"\s*(# [^\n]+|[^\n]+\n=+$)", re.M)


def unsupported(source: str) -> Problem | None:
    if PurePath(source).suffix.lower() in SUFFIXES:
        return None
    cause = "this format is not read; use PDF, DOCX, HTML, Markdown, text, CSV, XLSX or JSON Lines"
    return Problem(source, cause, "unsupported")


def read_stream(
    opener: Callable[[], BinaryIO], source: str, flags: Fields, listed: Fields, options: ReadOptions
) -> Iterator[Document | Problem]:
    """Read the file that `opener` opens, given what the flags and its manifests say."""
    suffix = PurePath(source).suffix.lower()
    try:
        if suffix in json_lines.SUFFIXES:
            yield from read_records(
                lambda: json_lines.numbered_lines(opener(), options.encoding),
                source,
                combine([listed, flags]),
                options,
            )
            return
        with opener() as stream:
            check_size(source, stream.seek(0, io.SEEK_END))
            stream.seek(0)
            data = stream.read()
        if not data:
            raise InvalidInput("the file is empty")
        if suffix in TABLE_SUFFIXES:
            sheets = read_sheets(data, source, options.encoding)
            if records := _records(sheets, options):
                numeric = {
                    options.renames.get(name, name).removeprefix("metadata.")
                    for _, cells in records
                    for name, cell in cells.items()
                    if is_number(cell)
                }
                outer = combine([listed, flags])
                yield from read_records(lambda: records, source, outer, options, numeric)
                return
            content = _table_content(sheets)
        else:
            content = _content(data, suffix, options.encoding)
        yield _document(content, source, flags, listed, options)
        if content.omitted:
            yield Problem(source, content.omitted, "partial")
    except (InvalidInput, TooLarge) as error:
        yield Problem(source, str(error))
    except OSError as error:
        yield Problem(source, f"the file can't be read: {error.strerror}")


def check_size(source: str, size: int) -> None:
    """JSON Lines files are streamed, so only their lines have a limit."""
    if size > MAX_FILE_BYTES and PurePath(source).suffix.lower() not in json_lines.SUFFIXES:
        raise TooLarge(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB; split it")


def _content(data: bytes, suffix: str, encoding: str) -> Content:
    if suffix == ".pdf":
        from gateway.corpus.files.pdf import read_pdf

        return read_pdf(data)
    if suffix == ".docx":
        from gateway.corpus.files.docx import read_docx

        return read_docx(data)
    fields, body = split_front_matter(re.sub(r"\r\n?", "\n", decode(data, encoding)))
    if suffix in _HTML:
        from gateway.corpus.files.html import read_html

        page = read_html(body)
        if page.fields.keys() & fields.keys():
            raise InvalidInput("front matter and a meta tag both state access; remove one")
        comments = (part.partition("-->")[0] for part in body.split("<!--")[1:])
        stray = stray_access("\n".join([body.partition("<")[0], *comments]))
        return msgspec.structs.replace(page, fields=page.fields | fields, stray_access=stray)
    heading = _OPENING_HEADING.match(body[:MAX_TITLE_CHARS])
    title = next(markdown_blocks(heading[0])).section if heading else None
    return Content(body.strip(), title=title, fields=fields, stray_access=stray_access(body))


def _document(
    content: Content, source: str, flags: Fields, listed: Fields, options: ReadOptions
) -> Document:
    own = parse_fields(renamed(content.fields, options), options.date_format)
    if not (content.text or content.blocks):
        raise InvalidInput("the file has no text")
    title = (content.title or PurePath(source).stem)[:MAX_TITLE_CHARS]
    fields = combine([listed, own, flags, Fields(id=source, title=title, source=source)])
    # --public covers a whole run, so it does not show that anyone looked at this file.
    if content.stray_access and not (fields.groups or own.public or listed.public):
        raise InvalidInput(
            f"{content.stray_access}, so it restricts nobody; "
            "state groups or public in front matter or a manifest"
        )
    return build_document(fields, text=content.text, blocks=content.blocks)


def _records(sheets: list[Sheet], options: ReadOptions) -> list[tuple[str, dict[str, Any]]]:
    """The rows of a table that lists documents, which it shows by id and text columns."""
    aliases = ALIASES | {
        name: target
        for name, target in options.renames.items()
        if target in ("id", "text", "document_id")
    }
    tables = [
        sheet_rows(sheet, ["id", "text"], aliases)
        or sheet_rows(sheet, ["document_id", "text"], aliases)
        for sheet in sheets
        if any(map(any, sheet.rows))
    ]
    if any(tables) and not all(tables):
        raise InvalidInput("only some sheets have id and text columns; save the others apart")
    return [
        (row.place, {name: Cell(cell) for name, cell in row.cells.items()})
        for rows in tables
        for row in rows or ()
    ]


def _table_content(sheets: list[Sheet]) -> Content:
    writer = BlockWriter()
    stray = None
    for sheet in sheets:
        if sheet.name and len(sheets) > 1 and any(map(any, sheet.rows)):
            writer.heading(1, sheet.name)
        for table in find_tables(sheet.rows):
            writer.table(table)
            for name in filter(names_access, chain(*table.header)):
                stray = f"the column {column_key(name)!r} is read as part of one document's text"
    return Content(blocks=writer.blocks, stray_access=stray)
