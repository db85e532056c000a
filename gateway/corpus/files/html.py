"""HTML: the page's content, without scripts, menus and other furniture."""

import re
from typing import Any

import lxml.html
from lxml import etree

from gateway.core.errors import InvalidInput
from gateway.corpus.access_fields import hints_at_access, names_access
from gateway.corpus.files.content import BlockWriter, Content, one_line

_NEVER_CONTENT = {"title", "script", "style", "template", "svg", "nav", "select", "ix:header"}
_NAVIGATION_ROLES = {"navigation", "search", "menu", "menubar"}
_FRAME_TAGS = {"header", "footer", "aside"}
_FRAME_NAME = re.compile(
    r"nav|menu|breadcrumb|sidebar|footer|banner|contentinfo|skip|\btoc\b|table.?of.?contents", re.I
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_BLOCK_TAG = re.compile(
    "p|div|h[1-6]|li|[uod]l|d[dt]|pre|blockquote|table|tr|caption|section|article|main|aside"
    "|header|footer|figure|figcaption|address|details|summary|form|fieldset|center|hr|body"
)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
# The parser drops what follows these, where browsers show it.
_EARLY_END = re.compile(r"</(?:body|html)\s*>", re.I)
_MAX_SPAN = 100


def read_html(text: str) -> Content:
    parser = lxml.html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    root: Any = etree.fromstring(_EARLY_END.sub("", text).encode(), parser)
    if root is None:
        return Content(blocks=())
    if any(error.level_name == "FATAL" for error in parser.error_log):
        raise InvalidInput("the HTML is corrupt or nested too deeply to read whole")
    title = one_line(root.findtext("head/title") or "")
    fields: dict[str, list[str]] = {}
    for meta in root.iter("meta"):
        name = next(filter(None, map(meta.get, ("name", "property", "http-equiv"))), "")
        if _restricts(name, content := meta.get("content", "")):
            fields.setdefault(name, []).append(content)
    _remove_furniture(root)
    writer = BlockWriter()
    _write(root, writer)
    return Content(
        blocks=writer.blocks,
        title=title or writer.first_heading,
        fields={name: ";".join(values) for name, values in fields.items()},
    )


def _restricts(name: str, content: str) -> bool:
    """Whether a meta tag may be meant to restrict the page. None lifts a restriction."""
    if name.strip().lower() == "public":
        return content.strip().lower() not in ("true", "yes")
    # Publishing tools write many tags of their own, such as og:restrictions:age.
    *prefix, last = re.split("[.:]", name)
    if prefix:
        return last.lower() == "groups"
    return names_access(name) or (name.isalpha() and hints_at_access(name))


def _remove_furniture(root: Any) -> None:
    # Tabs and accordions are hidden only until a click.
    revealed = {name for names in root.xpath("//@aria-controls") for name in names.split()}
    has_main = bool(root.xpath("//main | //*[@role='main']"))
    furniture = []
    walk: Any = etree.iterwalk(root, events=("start",))
    for _, element in walk:
        if element.tag not in ("html", "body") and _is_furniture(element, revealed, has_main):
            furniture.append(element)
            walk.skip_subtree()
    for element in furniture:
        element.drop_tree()


def _is_furniture(element: Any, revealed: set[str], has_main: bool) -> bool:
    role = element.get("role", "")
    if element.tag in _NEVER_CONTENT or role in _NAVIGATION_ROLES:
        # An unclosed <nav> swallows the page.
        return not element.xpath(".//main | .//article | .//h1")
    hidden = element.get("hidden") not in (None, "until-found")
    if hidden or _HIDDEN_STYLE.search(element.get("style", "")):
        return role != "tabpanel" and element.get("id") not in revealed
    if role == "banner" and has_main and not element.xpath(".//h1"):
        return True
    names = " ".join(element.get(name, "") for name in ("role", "id", "class"))
    if element.tag in _FRAME_TAGS or _FRAME_NAME.search(names):
        linked = sum(len(one_line(link.text_content())) for link in element.iter("a"))
        mostly_links = 2 * linked > len(one_line(element.text_content()))
        return mostly_links and not element.xpath(".//main | .//h1")
    return False


def _write(root: Any, writer: BlockWriter) -> None:
    pending: list[str] = []
    marker = ""
    numbers: dict[Any, int] = {}

    def flush() -> None:
        nonlocal marker
        lines = filter(None, map(one_line, "".join(pending).split("\n")))
        if text := "\n".join(lines):
            writer.paragraph(marker + text)
            marker = ""
        pending.clear()

    walk: Any = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        tag = element.tag
        if _BLOCK_TAG.fullmatch(tag):
            flush()
        if event == "end":
            marker = "" if tag == "li" else marker
            pending.append((" " if tag in ("td", "th") else "") + _flowed(element.tail))
            continue
        if tag in _HEADINGS and not element.xpath(".//p | .//table | .//li"):
            writer.heading(int(tag[1]), _inline_text(element))
        elif tag == "pre":
            writer.paragraph(element.text_content())
        elif tag == "table" and _holds_data(element):
            for caption in element.xpath("caption"):
                writer.paragraph(_inline_text(caption))
            writer.grid(_grid(element))
        else:
            if tag == "li":
                marker = _list_marker(element, numbers)
            pending.append(_opening(element) + _flowed(element.text))
            continue
        walk.skip_subtree()
    flush()


def _flowed(text: str | None) -> str:
    return (text or "").replace("\n", " ")


def _opening(element: Any) -> str:
    if element.tag == "img":
        return f" {_flowed(element.get('alt'))} "
    # Without a mark, 10<sup>6</sup> would read as 106.
    raised = element.tag == "sup" and (element.text or "").lstrip("-−").isdigit()
    return "^" if raised else "\n" if element.tag == "br" else ""


def _inline_text(root: Any) -> str:
    parts = []
    walk: Any = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        parts.append(" " if _BLOCK_TAG.fullmatch(element.tag) else "")
        if event == "start":
            parts.append(_opening(element) + _flowed(element.text))
        elif element is not root:
            parts.append(_flowed(element.tail))
    return one_line("".join(parts))


def _list_marker(item: Any, numbers: dict[Any, int]) -> str:
    parent = item.getparent()
    if parent.tag != "ol":
        return "- "
    following = numbers.get(parent, _integer(parent.get("start"), 1) - 1) + 1
    numbers[parent] = _integer(item.get("value"), following)
    return f"{numbers[parent]}. "


def _holds_data(table: Any) -> bool:
    """Whether a table is rows of cells and nothing else, rather than the page's layout."""
    if next(table.iterdescendants("table", *_HEADINGS), None) is not None:
        return False
    anywhere = ".//text()[normalize-space()]"
    inside_cells = ".//tr/td//text()[normalize-space()] | .//tr/th//text()[normalize-space()]"
    captions = "caption//text()[normalize-space()]"
    counts = [table.xpath(f"count({path})") for path in (anywhere, inside_cells, captions)]
    return bool(table.xpath("count(.//tr) > 1") and counts[0] == counts[1] + counts[2])


def _grid(table: Any) -> list[list[str]]:
    """A cell that spans rows is repeated in each, so that every row reads alone."""
    lines = list(table.iter("tr"))
    rows: list[dict[int, str]] = [{} for _ in lines]
    for number, line in enumerate(lines):
        column = 0
        for cell in line.iterchildren("td", "th"):
            while column in rows[number]:
                column += 1
            across, down = (
                min(max(_integer(cell.get(name), 1), 1), _MAX_SPAN)
                for name in ("colspan", "rowspan")
            )
            cells = dict(enumerate([_inline_text(cell), *[""] * (across - 1)], column))
            for row in rows[number : number + down]:
                row.update(cells)
    return [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in rows]


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else default
