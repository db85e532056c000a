import json

import openpyxl
import pytest

from gateway.core.errors import InvalidInput
from gateway.tuning.labels import read_labels, with_passages

EXPECTED = [("Who signs?", {"007": 2, "b": 1}), ("When, and why?", {"c": 1, "d": 0})]
TOPICS = {
    "topics.tsv": "1\tWho signs?\r\n2\tWhen, and why?\r\n3\tUnjudged\r\n",
    "topics.txt": "<top>\n<num> Number: 1\n<title> Who\nsigns?\n<desc> x\n</top>\n"
    "<top><num>2</num><title>When, and why?</title></top>",
    "topics.jsonl": '{"_id": 1, "text": "Who signs?"}\n{"_id": "2", "text": "When, and why?"}\n',
}


def pairs(queries):
    return [(query.query, query.relevant) for query in queries]


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        'query,document_id,relevance\nWho signs?,007,2\n"When, and why?",c,1\nWho signs?,b,1\n'
        '"When, and why?",d,0\n',
        "\ufeffGold set\r\n\r\nQuestion;Doc ID;Grade;Notes\r\nWho  signs?;007;2,0;x\r\n;b;Yes;\r\n"
        "When, and why?;c;TRUE;\r\n;d;no;\r\n;;;\r\n",
    ],
)
def test_tables_as_people_make_them(tmp_path, text):
    assert pairs(read_labels(written(tmp_path / "labels.csv", text))) == EXPECTED


def test_a_workbook_with_numbers_for_ids_and_a_column_for_each_document(tmp_path):
    book = openpyxl.Workbook()
    for row in (["ID", "Query", "Document 1", "Document 2"], [7, "Who?", 4983, 12], [8, "Why?"]):
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    queries = read_labels(tmp_path / "labels.xlsx")
    assert pairs(queries) == [("Who?", {"4983": 1, "12": 1}), ("Why?", {})]
    assert queries[0].id == "7"


@pytest.mark.parametrize("name", TOPICS)
def test_trec_qrels(tmp_path, name):
    qrels = written(tmp_path / "qrels", "2 0 c 1\n2 0 d -1\n\n1 Q0 007  2\n1\t0\tb\t1\n")
    assert pairs(read_labels(qrels, written(tmp_path / name, TOPICS[name]))) == EXPECTED


def test_a_beir_folder_with_recorded_passages(tmp_path):
    written(tmp_path / "queries.jsonl", TOPICS["topics.jsonl"])
    written(tmp_path / "qrels/dev.tsv", "query-id\tcorpus-id\tscore\n1\tan id\t2\n2\tc\t1\n")
    recorded = written(tmp_path / "p.jsonl", json.dumps({"query_id": 2, "passages": ["Then."]}))
    queries = with_passages(read_labels(tmp_path, split="dev"), recorded)
    assert [(q.relevant, q.passages) for q in queries] == [
        ({"an id": 2}, ()),
        ({"c": 1}, ("Then.",)),
    ]
    with pytest.raises(InvalidInput, match="--split"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("query,answer\nsecret,b\n", "columns needed"),
        ("query,doc,grade\nsecret,b,0.5\n", "row 2: the relevance"),
        ("query,doc,grade\nsecret,b,\n", "row 2: the relevance"),
        ("query,doc,grade\nsecret,b,1\nsecret,b,0\n", "row 3 grades"),
        ("query,doc\n,b\n", "row 2 names a document but no query"),
        ("id,query,doc\n1,secret,b\n2,,c\n", "row 3 names a document but no query"),
        ("id,query,doc\n1,secret,b\n1,other,c\n", "row 3 gives an earlier"),
    ],
)
def test_an_unclear_table_is_refused_by_row_without_its_text(tmp_path, text, fault):
    with pytest.raises(InvalidInput, match=fault) as error:
        read_labels(written(tmp_path / "labels.csv", text))
    assert "secret" not in str(error.value)


def test_a_judged_query_without_text_is_not_dropped_silently(tmp_path):
    topics = written(tmp_path / "topics.tsv", TOPICS["topics.tsv"])
    with pytest.raises(InvalidInput, match="1 judged queries have no text"):
        read_labels(written(tmp_path / "qrels", "1 0 a 1\n9 0 a 1\n"), topics)
