import pytest

from gateway.inference.passages import Passage, read_passage


@pytest.mark.parametrize(
    "text",
    [
        "Staff cannot accept gifts worth more than £50.",
        "I cannot accept gifts from suppliers, and I will declare any that are offered.",
        "I will not share my password with anyone.",
        "Unfortunately, the bank cannot provide advice on tax.",
        "Sorry, refunds are not available after 30 days.",
        "As an AI governance matter, every model needs an owner.",
        'Tell the caller "I cannot help with that" and escalate.',
        "Employees' responsibilities regarding confidential information",
        "Write to t.weber@hr.corp or call 020 7946 0958",
        "用人单位不能克扣劳动者的工资。",
        "作为人工智能服务提供者，应当依法备案。",
    ],
)
def test_policy_text_is_kept_as_written(text):
    # The fewest tokens that any tokenizer could need.
    cap = max(len(text.split()), len(text.encode()) // 8)
    assert read_passage(text, "stop", cap) == Passage(text, "stop")


@pytest.mark.parametrize(
    ("content", "dropped"),
    [
        ("", "empty"),
        (" \n\x00", "empty"),
        ("...", "empty"),
        ("I'm sorry, but I can't help with that.", "refusal"),
        ("I’m sorry, I cannot assist with this request.", "refusal"),
        ("Sorry. I am unable to answer.", "refusal"),
        ("I cannot provide legal advice.", "refusal"),
        ("I'm sorry for the confusion, but as an AI, I don't have access to that.", "refusal"),
        ("As an AI language model, I have no policies.", "refusal"),
        ("I don't have enough information to answer.", "refusal"),
        ("抱歉，我无法回答这个问题。", "refusal"),
        ("<think>no</think> I can't help with that.", "refusal"),
        ("<think>The user wants a policy.</think>\n", "reasoning"),
        ("<think>The user wants", "reasoning"),
        ("x" * 100_000, "babble"),
        ("1234 " * 20_000, "babble"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_no_passage_is_dropped_with_its_reason(content, dropped):
    assert read_passage(content, "stop", 64).dropped == dropped


@pytest.mark.parametrize(
    "content",
    [
        "<think>Hm.</think>\n\nClaims close monthly.",
        "Hm, a policy.</think>Claims close monthly.",
        "Claims close monthly.<think>Was that right",
        "Claims\x00 close\ud800 monthly.",
    ],
    ids=ascii,
)
def test_thinking_and_unstorable_characters_are_removed(content):
    assert read_passage(content, "stop", 8) == Passage("Claims close monthly.", "stop")


def test_an_unfinished_choice_is_dropped_and_the_servers_words_are_not_kept():
    passage = read_passage("Claims close at the end", "failed on: the prompt", 64)
    assert (passage.dropped, passage.finish_reason) == ("unfinished", "other")
    assert read_passage("Claims close", "content_filter", 64).dropped == "refusal"


@pytest.mark.parametrize(
    ("unit", "most"),
    [("so ", 64 * 3), ("responsibilities ", 64 * 9), ("劳动合同", 64 * 3), ("สัญญา", 64 * 9)],
)
def test_the_cap_holds_in_any_script(unit, most):
    passage = read_passage(unit * 50_000, "stop", 64)
    assert passage.truncated
    assert passage.dropped is None
    assert most / 2 < len(passage.text) <= most


@pytest.mark.parametrize(
    "identifier",
    [
        "4111 1111 1111 1111",
        "mokafor.hr@bank.example",
        "GB82 WEST 1234 5698 7654 32",
        "gb82 west 1234 5698 7654 32",
        "+44 (0) 20 7946 0958",
        "Marlene Adaeze Okafor",
        "４１１１ １１１１ １１１１ １１１１",
    ],
)
@pytest.mark.parametrize("lead", ["Staff should always use ", "员工应当使用"])
def test_no_cut_leaves_part_of_an_identifier(lead, identifier):
    for length in range(1, len(identifier)):
        by_server = read_passage(lead + identifier[:length], "length", 64)
        assert by_server == Passage(lead.strip(), "length", truncated=True)

    text = f"{lead * 8}{identifier} when in doubt"
    cuts = {read_passage(text, "stop", cap).text for cap in range(1, 64)}
    assert text in cuts
    assert all(identifier in cut or (lead * 8).startswith(cut) for cut in cuts)
