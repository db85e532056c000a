"""PDF, DOCX, HTML and XLSX, on files made here."""

import io
import zipfile

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate, Table

from gateway.corpus.documents import Block
from gateway.corpus.files import MAX_FILE_BYTES


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()


def pdf(*pages, **options):
    canvas = Canvas(data := io.BytesIO(), **options)
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return data.getvalue()


def notice(canvas):
    canvas.drawString(72, 700, "A notice to all staff.")


def scan(canvas):
    canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, 595, 842)
    canvas.drawString(72, 20, "Scanned by a copier")


def texts(document):
    return [block.text for block in document.blocks]


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("angle", [0, 90])
def test_pdf_columns_are_read_down_however_they_were_drawn(accepted, across, angle):
    lines = [f"line {n:02} of the policy runs on and on" for n in range(20)]

    def draw(canvas):
        canvas.translate(595 if angle else 0, 0)
        canvas.rotate(angle)
        for n in sorted(range(20), key=lambda n: n % 10 if across else -n):
            canvas.drawString(72 + 230 * (n // 10), 450 - 14 * (n % 10), lines[n])
        canvas.setFont("Helvetica-Bold", 18)
        canvas.drawString(150, 480, "A heading over both columns")

    heading = "A heading over both columns"
    assert accepted("a.pdf", pdf(draw)).blocks == (
        Block(heading, heading, 1),
        Block(" ".join(lines), heading, 1),
    )


def test_a_pdf_table_without_rules_is_read_across(accepted):
    def draw(canvas):
        for column, cells in enumerate([("Plan", "Gold"), ("Limit", "1200"), ("Fee", "5")]):
            for row, cell in enumerate(cells):
                canvas.drawString(72 + 100 * column, 700 - 14 * row, cell)

    assert texts(accepted("a.pdf", pdf(draw))) == ["Plan | Limit | Fee\nGold | 1200 | 5"]


@pytest.mark.parametrize("repeat", [0, 1])
def test_a_pdf_table_keeps_its_header_on_later_pages(accepted, repeat):
    rows = [[f"Plan {n}", str(n)] for n in range(90)]
    grid = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
    table = Table([["Plan", "Limit"], *rows], style=grid, repeatRows=repeat)
    SimpleDocTemplate(data := io.BytesIO()).build([table])
    document = accepted("a.pdf", data.getvalue())
    assert [(b.page, b.table_header) for b in document.blocks] == [
        (page, "Plan | Limit") for page in (1, 2, 3)
    ]
    assert "\n".join(texts(document)) == "\n".join(" | ".join(row) for row in rows)


def test_a_running_footer_is_kept_once(accepted):
    def draw(canvas):
        notice(canvas)
        canvas.drawString(72, 30, f"Staff handbook, page {canvas.getPageNumber()}")

    found = texts(accepted("a.pdf", pdf(draw, draw, draw)))
    assert found.count("A notice to all staff.") == 3
    assert [text for text in found if "handbook" in text] == ["Staff handbook, page 1"]


def test_scanned_pages_are_reported(refused, upload):
    assert "scan with no text" in refused("a.pdf", pdf(scan, scan))
    (document,), (problem,) = upload("a.pdf", pdf(notice, scan))
    assert document.blocks[0].text == "A notice to all staff."
    assert problem.kind == "partial"
    assert "text: 2;" in problem.cause


def test_encrypted_files_are_reported(refused):
    assert "encrypted" in refused("a.pdf", pdf(notice, encrypt="password"))
    container = bytes.fromhex("d0cf11e0a1b11ae1") + "EncryptedPackage".encode("utf-16-le")
    assert "encrypted" in refused("a.docx", container)
    assert "encrypted" in refused("a.xlsx", container)


def test_corrupt_files_are_reported(refused):
    assert "corrupt" in refused("a.pdf", pdf(notice)[:300])
    assert "corrupt" in refused("a.docx", saved(docx.Document())[:-200])
    assert "corrupt" in refused("a.docx", saved(openpyxl.Workbook()))
    assert "corrupt" in refused("a.xlsx", b"a,b\n1,2")
    assert "empty" in refused("a.md", b"")


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx"])
def test_a_zip_bomb_is_refused_unopened(refused, name):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(101 * 2**20), compresslevel=1)
    assert "unpacks to more than" in refused(name, data.getvalue())


def test_an_oversized_file_is_refused_unread(load, tmp_path):
    with (tmp_path / "a.pdf").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "larger than 200 MiB" in load(tmp_path)[1][0].cause


def test_docx_reads_as_word_shows_it(accepted):
    source = docx.Document()
    source.add_heading("Leave policy", 0)
    source.add_heading("Sick leave", 1)
    source.add_paragraph("Call in.", "List Number")
    paragraph = source.add_paragraph("Bring a note within ", "List Number")
    for change in (
        "<w:del {}><w:r><w:delText>five</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>three days.</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    paragraph.add_run("Drafting note").font.hidden = True
    table = source.add_table(3, 2)
    for index, text in enumerate(["Grade", "Days", "A", "10", "", "20"]):
        table.cell(*divmod(index, 2)).text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    source.sections[0].footer.paragraphs[0].text = "Owned by HR"
    document = accepted("a.docx", saved(source))
    assert document.title == "Leave policy"
    assert document.blocks[1:] == (
        Block("Sick leave", "Sick leave"),
        Block("1. Call in.", "Sick leave"),
        Block("2. Bring a note within three days.", "Sick leave"),
        Block("A | 10\nA | 20", "Sick leave", table_header="Grade | Days"),
        Block("Owned by HR"),
    )


def test_html_loses_its_furniture_and_nothing_else(accepted):
    page = """<title>Fees</title><script>track()</script><nav>Home</nav>
    <div class="menu"><a href="/a">About</a> <a href="/b">Blog</a></div>
    <h2>Card <b>fees</b></h2>Loose text.<p hidden>Draft</p><aside>Fees may change.</aside>
    <button aria-controls="x">Why?</button><div id="x" hidden>Because.</div>
    <ol start="3"><li><p>Up to 10<sup>6</sup>.</p></ol>
    <table><tr><th>Card<th>Use<th>Fee<tr><td rowspan="2">Gold<td>Home<td>0<tr><td>Away<td>2</table>
    </body></html><footer>Regulated in Ireland.</footer>"""
    document = accepted("a.html", page)
    assert document.title == "Fees"
    assert texts(document) == [
        "Card fees",
        "Loose text.",
        "Fees may change.",
        "Why?",
        "Because.",
        "3. Up to 10^6.",
        "Gold | Home | 0\nGold | Away | 2",
        "Regulated in Ireland.",
    ]
    assert {block.section for block in document.blocks} == {"Card fees"}


def test_deeply_nested_html_is_whole_or_refused(accepted, refused):
    assert texts(accepted("a.html", "<div>" * 1500 + "Deep.")) == ["Deep."]
    assert "nested too deeply" in refused("a.html", "Top." + "<div>" * 5000 + "Deep.")


def test_xlsx_shows_percentages_and_leaves_hidden_sheets_out(accepted):
    book = openpyxl.Workbook()
    book.active.append(["Plan", "Rate", "Code"])
    book.active.append(["Gold", 0.155, 7])
    book.active["B2"].number_format = "0.0%"
    book.active["C2"].number_format = "000"
    hidden = book.create_sheet("Workings")
    hidden["A1"], hidden.sheet_state = "Margin", "hidden"
    assert texts(accepted("a.xlsx", saved(book))) == ["Gold | 15.5% | 007"]
