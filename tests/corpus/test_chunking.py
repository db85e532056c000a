import random
import re
from datetime import date

import msgspec
import pytest

from gateway.core.errors import InvalidInput
from gateway.core.settings import Settings
from gateway.corpus.chunking import Chunk, chunk_document, searched_text
from gateway.corpus.documents import Block, Document
from gateway.inference.embedders import Embedders, EmbedderSpec


@pytest.fixture(scope="module")
def embedder():
    return Embedders(Settings()).get(EmbedderSpec())


def words(texts):
    return [len(text.split()) for text in texts]


def sentence(length, word="word"):
    return " ".join(["The", *[word] * (length - 1)]) + "."


def texts_of(window, **content):
    return [chunk.text for chunk in chunk_document(Document("d", **content), words, window)]


def random_text(rng):
    vocabulary = [
        "policy",
        "reimbursement",
        "§4.2(a)",
        "Überweisung",
        "보험약관",
        "🙂",
        "e.g.",
        "12,5",
    ]

    def prose():
        return " ".join(rng.choices(vocabulary, k=rng.choice([1, 8, 30, 400]))) + "."

    makers = [
        prose,
        lambda: " ".join(prose() for _ in range(5)),
        lambda: "#" * rng.randint(1, 4) + " " + prose(),
        lambda: "保险条款适用于全体员工。" * rng.randint(1, 60),
        lambda: "約款" * rng.randint(1, 400),
        lambda: "".join(rng.choices("abcdef0123456789-/", k=rng.randint(1, 1500))),
        lambda: " " * rng.randint(1, 3000) + "x",
    ]
    parts = (rng.choice(makers)() + rng.choice(["\n\n", "\n", "\r\n"]) for _ in range(12))
    return "".join(list(parts)[: rng.randint(1, 12)])


def check_fits_and_loses_nothing(seed, count_tokens, window):
    rng = random.Random(seed)
    text, title = random_text(rng), rng.choice([None, "Leave policy", random_text(rng)[:2000]])
    chunks = chunk_document(Document("d", text, title), count_tokens, window)
    assert max(count_tokens([searched_text(title, c.section, c.text) for c in chunks])) <= window
    assert all(chunk.text.strip() for chunk in chunks)
    assert "".join("".join(chunk.text for chunk in chunks).split()) == "".join(text.split())


def test_chunks_fit_the_real_window_and_lose_nothing(embedder):
    for seed in range(150):
        check_fits_and_loses_nothing(seed, embedder.count_tokens, embedder.window)


def test_chunks_fit_when_the_counts_of_parts_do_not_add_up():
    def count(texts):
        return [len(text) // 3 + 5 * text.count("\n\n") for text in texts]

    for seed in range(60):
        check_fits_and_loses_nothing(seed, count, 200)


def test_a_text_that_fits_stays_one_verbatim_chunk():
    text = "  # One\r\n\r\nFirst.\n\n# Two\nSecond.\n"
    assert chunk_document(Document("d", text), words, 50) == [Chunk(text)]


def test_chunks_follow_headings_and_a_bare_heading_joins_its_text():
    body = sentence(20)
    text = f"# Leave\n## **Sick** leave\n{body}\n\n```\n# code\n```\n\nPay\n---\n{body}"
    chunks = chunk_document(Document("d", text), words, 40)
    assert [chunk.section for chunk in chunks] == ["Leave > Sick leave", "Leave > Pay"]
    assert chunks[0].text.startswith("# Leave\n")
    assert "# code" in chunks[0].text


def test_chunks_do_not_cross_pages():
    blocks = (Block("One.", "A", 1), Block("Two.", "A", 1), Block("Three.", "A", 2))
    assert chunk_document(Document("d", blocks=blocks), words, 50) == [
        Chunk("One.\n\nTwo.", "A", 1),
        Chunk("Three.", "A", 2),
    ]


def test_a_paragraph_break_is_preferred_to_a_sentence_break():
    first, second = " ".join([sentence(10)] * 5), " ".join([sentence(10)] * 7)
    assert texts_of(100, text=f"{first}\n\n{second}") == [first, second]


def test_pieces_are_balanced_rather_than_leaving_a_tiny_tail():
    text = " ".join([sentence(10)] * 10) + "\n\n" + sentence(4)
    assert sorted(words(texts_of(100, text=text))) == [50, 54]


def test_chinese_breaks_at_sentences(embedder):
    document = Document("d", "本条款适用于全体正式员工。" * 60)
    chunks = chunk_document(document, embedder.count_tokens, embedder.window)
    assert len(chunks) == 4
    assert all(chunk.text.endswith("。") for chunk in chunks)


def test_a_table_header_repeats_with_its_rows():
    header = "| Plan | Limit |\n|---|---|"
    rows = [f"| plan{n} | {n} |" for n in range(40)]
    chunks = texts_of(50, text="\n".join([header, *rows]))
    assert len(chunks) > 1
    assert all(chunk.startswith(header + "\n") for chunk in chunks)
    assert [row for chunk in chunks for row in chunk.split("\n")[2:]] == rows


def test_a_header_wider_than_the_window_is_kept_once():
    header = " ".join(f"h{n}" for n in range(80))
    chunks = texts_of(30, blocks=(Block("a b\nc d", table_header=header),))
    assert " ".join(chunks).split() == [*header.split(), "a", "b", "c", "d"]


def test_ready_made_chunks_are_kept_or_split_but_never_merged():
    chunks = texts_of(20, chunks=(" one ", Block("two"), f"{sentence(15)} {sentence(15)}"))
    assert chunks == [" one ", "two", sentence(15), sentence(15)]


def test_the_tokenizer_is_called_a_few_times_on_a_few_copies_of_the_text():
    batches = []

    def count(texts):
        batches.append(sum(map(len, texts)))
        return words(texts)

    text = "\n\n".join(f"# H{n}\n" + f"Clause {n} holds here. " * 90 for n in range(300))
    assert len(chunk_document(Document("d", text), count, 100)) == 1200
    assert len(batches) <= 5
    assert sum(batches) < 3 * len(text)


def test_searched_text_bounds_its_context():
    assert searched_text("Leave", "Leave > Sick", "Text") == "Leave\nSick\nText"
    assert searched_text(None, None, "Text") == "Text"
    long = searched_text("title " * 300, " > ".join(["outer heading"] * 30 + ["inner"]), "Text")
    assert len(long) < 330
    assert long.endswith("inner\nText")


def test_a_window_with_no_room_for_text_is_an_error():
    with pytest.raises(InvalidInput, match="shorten the title"):
        texts_of(5, text=sentence(9), title="a b c d e f")


def decode(**fields):
    return msgspec.json.decode(
        msgspec.json.encode({"id": "d", "text": "x"} | fields), type=Document
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"id": "a\nSECRET"}, "control character"),
        ({"id": "x" * 513}, "longer than 512"),
        ({"text": " \n"}, "blank"),
        ({"text": "SECRET\x00"}, "NUL"),
        ({"text": None}, "exactly one"),
        ({"chunks": ["x"]}, "exactly one"),
        ({"groups": []}, "groups is empty"),
        ({"groups": [" "]}, "blank"),
        ({"groups": ["hr"], "public": True}, "contradict"),
        ({"effective_from": "2026-01-02", "effective_to": "2026-01-02"}, "must be after"),
        ({"metadata": {"k": ["SECRET\x00"]}}, "NUL"),
        ({"metadata": {"k": 2**60}}, "as a string"),
        ({"metadata": {"k": [[[[1]]]]}}, "nested"),
        *(
            ({"metadata": metadata}, "restricts nobody")
            for metadata in (
                {"Groups ": ["SECRET"]},
                {"gruops": "hr"},
                {"ACL": "hr"},
                {"allowedRoles": "hr"},
                {"security": {"groups": ["hr"]}},
            )
        ),
    ],
)
def test_a_bad_document_is_refused_without_repeating_it(fields, cause):
    with pytest.raises(msgspec.ValidationError, match=re.escape(cause)) as raised:
        decode(**fields)
    assert "SECRET" not in str(raised.value)


def test_ordinary_fields_are_accepted():
    metadata = {"group": "retail", "role": "nurse", "accessed": "2020", "age_groups": [1.5, None]}
    document = decode(version=3, effective_from="2026-01-02", metadata=metadata)
    assert (document.version, document.effective_from) == ("3", date(2026, 1, 2))
    assert document.metadata == metadata
    assert decode(metadata={"access": "open"}, public=True).public
