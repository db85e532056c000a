"""Tables and JSON Lines."""

import json
import tracemalloc

import pytest

from gateway.core.errors import InvalidInput
from gateway.core.tables import read_table
from gateway.corpus.documents import Block
from gateway.corpus.files import ReadOptions, discover, read


def lines(*records):
    return "\n".join(one if isinstance(one, str) else json.dumps(one) for one in records)


@pytest.mark.parametrize(
    "text",
    [
        'query_id,query\n1,"a, b"\n2,c',
        "\ufeffQuery ID;Query\r\n1;a, b\r\n\r\n2;c\r\n;\r\n",
        "Labels, 2026\n\nqueryId\tQUERY \n1\ta, b\n2\tc\n",
        "sep=|\nqid|query\n1|a, b\nqid|query\n2|c",
        ',query-id, query,\r0,1, "a, b",\r1,2, c,\r',
    ],
)
def test_tables_as_people_save_them(text):
    rows = read_table(text.encode(), "a.csv", ["query_id", "query"], {"qid": "query_id"})
    assert [row.cells for row in rows] == [
        {"query_id": "1", "query": "a, b"},
        {"query_id": "2", "query": "c"},
    ]


def test_a_table_without_the_columns_names_them():
    with pytest.raises(InvalidInput, match="query_id, query"):
        read_table(b"a,b\n1,2", "a.csv", ["query_id", "query"])


def test_a_table_is_one_document_with_captions_and_headers(accepted):
    text = "Limits\n\nPlan,,Limit\nGold,,1200\n\nFees\nItem,,Fee\nCard,,5\n"
    assert accepted("a.csv", text).blocks == (
        Block("Limits"),
        Block("Gold | 1200", table_header="Plan | Limit"),
        Block("Fees"),
        Block("Card | 5", table_header="Item | Fee"),
    )


def test_the_values_of_a_wide_table_are_labelled(accepted):
    header = ",".join(f"column name {n}" for n in range(40))
    document = accepted("a.csv", f"{header}\nx,y\n")
    assert document.blocks[-1].text == "column name 0: x; column name 1: y"


def test_a_table_with_an_access_column_is_not_loaded_open(refused):
    assert "restricts nobody" in refused("a.csv", "name,body,groups\nPay,Secret,hr")


def test_own_and_beir_lines_load_and_a_bad_line_costs_only_itself(upload):
    documents, problems = upload(
        "a.jsonl",
        lines(
            {"_id": 7, "title": "", "text": "Seven.", "metadata": {"year": 2020}},
            {"_id": "8", "title": "A title alone", "text": ""},
            '{"id": "9", "text": "SECRET',
            {"id": "10", "text": "SECRET", "gruops": ["hr"]},
            '{"id": "11", "text": "SECRET", "groups": ["hr"], "groups": null}',
            {"id": "12", "chunks": ["One.", {"text": "Two.", "page": 2}], "groups": ["hr"]},
        ),
    )
    seven, eight, twelve = documents
    assert (seven.id, seven.title, seven.metadata) == ("7", None, {"year": 2020})
    assert eight.text == "A title alone"
    assert (twelve.chunks, twelve.groups) == (("One.", Block("Two.", page=2)), ("hr",))
    assert [problem.place for problem in problems] == ["line 3", "line 4", "line 5"]
    assert "SECRET" not in str(problems)


def test_chunk_lines_are_gathered_in_any_order_with_their_restriction(upload):
    records = [
        {"document_id": "a", "text": "One.", "page": 1, "chunk_id": 1, "team": "x"},
        {"document_id": "b", "text": "Other."},
        {"document_id": "a", "text": "Two.", "groups": ["hr"], "chunk_id": 2, "team": "x"},
    ]
    (b, a), problems = upload("a.jsonl", lines(*records))
    assert (problems, b.chunks) == ([], (Block("Other."),))
    assert a.chunks == (Block("One.", page=1), Block("Two."))
    assert (a.groups, a.metadata) == (("hr",), {"team": "x"})
    assert upload("a.jsonl", lines(*records[:2], '{"document_id": "a", "groups"'))[0] == []


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.html", "a.csv", "a.jsonl"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_undecodable_text_points_to_the_encoding_option(accepted, refused, name, encoding):
    data = '{"id": "a", "text": "café"}'.encode(encoding)
    assert "--encoding" in refused(name, data)
    assert "café" in str(accepted(name, data, encoding=encoding))


def test_json_lines_are_streamed(folder):
    root = folder({"a.jsonl": lines(*({"id": str(n), "text": "x" * 5000} for n in range(2000)))})
    (file,) = discover([root], ReadOptions())
    tracemalloc.start()
    count = sum(1 for _ in read(file))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000
    assert peak < 1_000_000
