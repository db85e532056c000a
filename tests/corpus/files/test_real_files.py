"""Public documents that nobody made for these readers."""

import json

import pytest

# Phrases in the order that a person reads them.
READING_ORDER = {
    "federal-register-2020-17221.pdf": [
        "SUMMARY: The FAA proposes to supersede Airworthiness Directive",
        "Examining the AD Docket",
        "reference a specific portion of the proposal, explain the reason",
        "Confidential Business Information (CBI)",
        "airspeed disagree alert, and altitude disagree alert",
        "Preliminary KNKT.18.10.35.04",
        "Costs of Compliance",
        "MDS installation and verification, INOP marker removal. | 1 work-hour",
        "(1) In the Certificate Limitations",
        "(2) In the Operating Procedures",
        "(3) In the Operating Procedures",
        "Pilatus Aircraft Ltd. Airplanes",
    ],
    "ca-warn-report.pdf": [
        "WARN Report",
        "06/22/2015 | 03/25/2016 | 07/01/2015 | Maxim Integrated Product | San Jose | 150",
        "Total | 632 | 53,454",
    ],
    "cupertino_usd_4-6-16.pdf": ["AGENDA", "Welcome to the meeting", "1. CALL TO", "6. ADJOURN"],
    "fake-memo.pdf": ["May 5, 2023", "delivered on January 23, 2023.", "Mallori"],
    "example-10k-1p.html": ["Galaxy Gaming, Inc.", "Common stock | GLXZ", "Risk Factors | 9"],
    "example-steelJIS-datasheet.html": ["JIS G 4108", "0.39 - 0.46 | 0.2", "Bars | 890 | 1000"],
    "test_blog.html": ["TL;DR", "Experiment Setup", "Analysis and Discussion", "Discord server"],
    "handbook-1p.docx": ["CHAPTER 1", "PURPOSE"],
    "handbook-872p.docx": ["Handbook for", "CHAPTER 1 – INTRODUCTION", "CHAPTER 2 – APPOINTMENT"],
    "test.docx": ["Abstract", "Introduction", "7 | 8 | 9", "Test Image"],
    "2023-half-year-analyses-by-segment.xlsx": ["Operating segments", "Zone NA | 12553 | 2713"],
    "test.xlsx": ["89 | 82 | 100 | 12", "13 | 14 | 15"],
    "stanley-cups.csv": ["Stanley Cups", "Blues | STL | 1"],
    "github-gifts-and-entertainment-policy.md": ["## Company policies", "## Consequences"],
}


@pytest.fixture
def sample(load, shared_data):
    def one(name, **options):
        (document,), problems = load(shared_data / "documents" / name, **options)
        assert problems == []
        return document

    return one


def flowed(document):
    return " ".join((document.text or " ".join(block.text for block in document.blocks)).split())


@pytest.mark.parametrize("name", READING_ORDER)
def test_text_is_in_reading_order(sample, name):
    rest = flowed(sample(name))
    for phrase in READING_ORDER[name]:
        _, found, rest = rest.partition(phrase)
        assert found == phrase


def test_every_row_of_the_all_table_pdf_is_under_its_header(sample):
    blocks = sample("ca-warn-report.pdf").blocks
    notices = [block for block in blocks if (block.table_header or "").startswith("Notice Date")]
    assert [block.page for block in notices] == list(range(1, 16))
    assert {row.count(" | ") for block in notices for row in block.text.split("\n")} == {6}


def test_the_blog_has_no_navigation(sample):
    text = flowed(sample("test_blog.html"))
    assert not [menu for menu in ("Skip to main", "Recent posts", "Newer Post") if menu in text]


def test_the_scan_and_the_japanese_csv(load, sample, shared_data):
    names = ["MEDRPT-2024-PAT-3847_medical_report_scan.pdf", "test_mskanji.csv"]
    documents, (scan, japanese) = load(*(shared_data / "documents" / name for name in names))
    assert documents == []
    assert "scan with no text" in scan.cause
    assert "--encoding" in japanese.cause
    assert "髙橋淳 | 35 | 名古屋" in flowed(sample(names[1], encoding="cp932"))


def test_site_policy_versions_come_from_their_manifest(load, shared_data):
    root = shared_data / "site-policy"
    documents, problems = load(root, columns={"policy": "id"})
    assert problems == []
    loaded = {d.source: (d.id, d.version, str(d.effective_from)) for d in documents if d.version}
    rows = map(json.loads, (root / "manifest.jsonl").read_text().splitlines())
    assert loaded == {
        r["file"]: (r["policy"], str(r["version"]), r["effective_from"]) for r in rows
    }
