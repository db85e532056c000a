"""Front matter, manifests and flags: above all, that no restriction is lost."""

import io
from datetime import date

import openpyxl
import pytest

from gateway.core.errors import InvalidInput
from gateway.corpus.files import Problem, ReadOptions, discover

MISSPELT = [
    "group",
    "gruops",
    "grups",
    "acl",
    "access",
    "Access Groups",
    "allowed_roles",
    "readers",
]


def matter(*lines):
    return "\n".join(["---", *lines, "---", "Body."])


def test_front_matter_keeps_values_as_typed(accepted):
    text = matter(
        "ID: 007",
        "version: 1.10",
        "Effective From: 3 April 2026",
        "Groups : [no, hr]",
        "pages: 12",
        'code: "12"',
        "reviewed: 2025-01-01",
    )
    document = accepted("a.md", "\ufeff\n" + text.replace("\n", "\r\n"))
    assert (document.id, document.version, document.text) == ("007", "1.10", "Body.")
    assert (document.effective_from, document.groups) == (date(2026, 4, 3), ("hr", "no"))
    assert document.metadata == {"pages": 12, "code": "12", "reviewed": "2025-01-01"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", '+++\ngroups = ["hr"]\n+++\nBody.'),
        ("a.txt", matter("groups: hr")),
        ("a.html", '<meta name="groups" content="hr"><p>Body.'),
        ("a.jsonl", '{"id": "a", "text": "Body.", "Groups ": "hr"}'),
        ("a.csv", "id,text,GROUPS\na,Body.,hr"),
    ],
)
def test_every_text_format_can_state_groups(accepted, name, text):
    assert accepted(name, text).groups == ("hr",)


@pytest.mark.parametrize(
    "text",
    [
        *(matter(f"{name}: hr") for name in MISSPELT),
        matter("groups: [hr"),
        matter("groups:hr"),
        matter("groups: #hr"),
        matter("groups: []"),
        matter("groups: {hr: true}"),
        matter("groups: hr", "groups: staff"),
        matter("groups: hr", "Groups: staff"),
        matter("title: A: b", "groups: hr"),
        matter("title: A", "  groups: hr"),
        matter("metadata:", "  groups: hr"),
        matter("public: false"),
        matter("private: true"),
        "---\ngroups: hr\n\nBody.",
        "groups: hr\n---\nBody.",
        "--\nacl: hr\n--\nBody.",
        "# Title\n\n---\ngroups: hr\n---\nBody.",
        "---\ntitle: A\n---\ngroups: hr\n---\nBody.",
    ],
)
@pytest.mark.parametrize("flags", [{}, {"public": True}])
def test_a_faulty_access_field_never_leaves_a_file_open(load, folder, text, flags):
    documents, problems = load(folder({"a.md": text, "b.md": "Fine."}), defaults=flags)
    assert [document.id for document in documents] == ["b.md"]
    assert [problem.source for problem in problems] == ["a.md"]


def test_prose_is_not_taken_for_front_matter(accepted):
    text = "---\nA notice.\n\nAccess is by the north door.\n\n---\nMore."
    assert accepted("a.md", text).text == text
    assert accepted("a.txt", "Access: by the north door.").groups is None


def test_a_column_can_be_mapped_either_way(accepted):
    text = matter("group: retail")
    assert accepted("a.md", text, columns={"Group": "groups"}).groups == ("retail",)
    described = accepted("a.md", text, columns={"group": "metadata.group"})
    assert (described.groups, described.metadata) == (None, {"group": "retail"})


def test_yaml_aliases_cannot_explode(refused):
    lines = ["a0: &a0 [x, x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))]
    assert "more than 10,000 values" in refused("a.md", matter(*lines))


@pytest.mark.parametrize(
    ("written", "date_format"),
    [
        ("2026-04-25", None),
        ("2026-04-25T09:00:00Z", None),
        ("2026/4/25", None),
        ("25.04.2026", None),
        ("4/25/2026 12:00 AM", None),
        ("April 25th, 2026", None),
        ("2026年4月25日", None),
        ("25/04/26", "DD/MM/YY"),
        ("04/25/2026", "%m/%d/%Y"),
        ("2026-04-25", "DD/MM/YYYY"),
    ],
)
def test_dates(accepted, written, date_format):
    document = accepted("a.md", matter(f"effective_from: {written}"), date_format=date_format)
    assert document.effective_from == date(2026, 4, 25)


@pytest.mark.parametrize("written", ["03/04/2026", "3.4.2026", "25/04/26", "46000", "2026-02-30"])
def test_a_doubtful_date_points_to_the_format_option(refused, written):
    assert "--date-format" in refused("a.md", matter(f"effective_from: {written}"))


def test_a_misspelt_date_field_is_refused(refused):
    assert "effective_from" in refused("a.md", matter("efective_form: 2030-01-01"))


def test_manifest_then_file_then_flags(load, folder):
    root = folder(
        {
            "sub/a.md": matter("title: Own", "version: 1", "owner: own"),
            "manifest.csv": "Register\n\nFile Name;Title;Owner\n.\\sub\\a.md;Listed;listed\n;;\n",
        }
    )
    (document,), problems = load(root, defaults={"version": "9", "effective_from": "2026-01-01"})
    assert problems == []
    assert (document.id, document.title, document.version) == ("sub/a.md", "Listed", "1")
    assert (document.effective_from, document.metadata) == (date(2026, 1, 1), {"owner": "listed"})


@pytest.mark.parametrize(
    ("own", "listed", "flags", "expected"),
    [
        ("groups: hr", ",true", {}, ("hr",)),
        ("groups: hr", ",", {"public": True}, ("hr",)),
        ("public: true", ",", {"groups": "hr"}, ("hr",)),
        ("groups: [hr, legal]", "hr,", {"groups": ["hr", "legal", "it"]}, ("hr",)),
        ("title: A", '"CN=a,OU=b; hr",', {}, ("CN=a,OU=b", "hr")),
        ("title: A", "\"['hr', 'it']\",", {}, ("hr", "it")),
        ("groups: hr", "legal,", {}, None),
        ("title: A", "#N/A,", {}, None),
        ("title: A", ",maybe", {}, None),
    ],
)
def test_the_narrowest_access_wins_and_a_conflict_is_refused(
    load, folder, own, listed, flags, expected
):
    root = folder({"a.md": matter(own), "manifest.csv": f"file,groups,public\na.md,{listed}"})
    documents, problems = load(root, defaults=flags)
    assert [document.groups for document in documents] == ([expected] if expected else [])
    assert len(problems) == (expected is None)


@pytest.mark.parametrize(
    "manifest",
    [
        *(f"file,{name}\na.md,hr" for name in MISSPELT),
        "file,groups\nA.md.,hr",
        "file,groups\nb.md,hr",
        "file,groups\na.md,hr\na.md,",
        "file,groups,Groups\na.md,hr,",
        "file,\na.md,hr",
        "file,title,groups\na.md,Pay,,hr",
        'file,title,groups\nb.md,"Pay,hr\na.md,Leave,hr',
        "flie,groups\na.md,hr",
        "",
    ],
)
def test_a_faulty_manifest_never_leaves_a_file_open(load, folder, manifest):
    documents, problems = load(folder({"a.md": "A.", "b.md": "B.", "manifest.csv": manifest}))
    assert "a.md" not in [document.id for document in documents]
    assert "a.md" in [problem.source for problem in problems]


def test_cells_become_numbers_only_where_nothing_is_lost(load, folder):
    manifest = "file;a;b;c;d;e;f\na.md;1200.0;1.2E+03;TRUE;007;1.10;1,200"
    (document,), _ = load(folder({"a.md": "A.", "manifest.csv": manifest}))
    assert list(document.metadata.values()) == [1200, 1200, True, "007", "1.10", "1,200"]


@pytest.mark.parametrize("written", ["1,200", "1.200", "1\xa0200", "12,5", "１２"])
def test_a_formatted_number_in_a_column_of_numbers_is_refused(load, folder, written):
    manifest = f"file;limit\na.md;{written}\nb.md;300"
    (document,), (problem,) = load(folder({"a.md": "A.", "b.md": "B.", "manifest.csv": manifest}))
    assert (document.metadata, problem.source) == ({"limit": 300}, "a.md")
    assert "column of numbers" in problem.cause


def test_a_row_that_matches_no_file_is_reported(load, folder):
    _, problems = load(folder({"a.md": "A.", "manifest.csv": "file\na.md\ngone.md"}))
    assert list(map(str, problems)) == ["manifest.csv, row 3: there is no file 'gone.md'"]


def test_an_unusable_given_manifest_stops_everything(load, folder):
    root = folder({"docs/a.md": "A.", "list.jsonl": '{"file": "a.md", "groups": ["hr"'})
    with pytest.raises(InvalidInput, match=r"list\.jsonl: line 1"):
        load(root / "docs", manifest=root / "list.jsonl")


def test_merged_and_uncalculated_cells_are_not_blank(load, folder):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (
        ["file", "groups", "effective_from", "version"],
        ["a.md", "hr", date(2026, 4, 3), 1.1],
        ["b.md"],
        ["c.md", "=B2"],
    ):
        sheet.append(row)
    sheet.merge_cells("B2:B3")
    sheet["D2"].number_format = "0.00"
    book.save(data := io.BytesIO())
    files = {f"{name}.md": "Text." for name in "abc"}
    (a, b), (problem,) = load(folder(files | {"manifest.xlsx": data.getvalue()}))
    assert (a.groups, a.effective_from, a.version) == (("hr",), date(2026, 4, 3), "1.10")
    assert (b.groups, problem.source) == (("hr",), "c.md")


def test_a_manifest_gives_one_file_its_encoding(load, folder):
    files = {"a.txt": "規程".encode("cp932"), "manifest.csv": "file,encoding\na.txt,cp932"}
    assert [document.text for document in load(folder(files))[0]] == ["規程"]


def test_discovery_skips_clutter_and_reports_the_rest(load, folder):
    names = ["b/a.MD", ".git/x.md", ".hidden.md", "~$lock.docx", "Thumbs.db", "slides.pptx"]
    root = folder(dict.fromkeys(names, "Text."))
    (root / "loop").symlink_to(root)
    documents, problems = load(root, root / "b" / "a.MD", root / "missing.md")
    assert [document.id for document in documents] == ["b/a.MD"]
    assert [(problem.source, problem.kind) for problem in problems] == [
        ("loop", "unsupported"),
        ("slides.pptx", "unsupported"),
        ("missing.md", "refused"),
    ]


def test_two_files_cannot_share_a_default_id(load, folder):
    root = folder({"one/a.md": "One.", "two/a.md": "Two."})
    (document,), (problem,) = load(root / "one", root / "two")
    assert document.text == "One."
    assert "give their parent" in problem.cause


def test_the_fingerprint_follows_bytes_fields_and_options_only(folder):
    def fingerprint(files, **options):
        found = discover([folder(files)], ReadOptions(**options))
        return next(file for file in found if not isinstance(file, Problem)).fingerprint()

    start = {"a.md": "A.", "b.md": "B.", "manifest.csv": "file,groups\na.md,hr\nb.md,hr"}
    first = fingerprint(start)
    assert fingerprint(start | {"manifest.csv": "groups,file\nit,b.md\nhr,a.md"}) == first
    changed = {
        fingerprint(start | {"a.md": "A!"}),
        fingerprint(start | {"manifest.csv": "file,groups\na.md,it"}),
        fingerprint(start, defaults={"version": "2"}),
        fingerprint(start, encoding="cp1252"),
        fingerprint(start, date_format="DD/MM/YYYY"),
        fingerprint(start, columns={"x": "id"}),
    }
    assert len(changed - {first}) == 6
