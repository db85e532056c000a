import msgspec
import pytest

from gateway.core.errors import Refused
from gateway.privacy.rules import Scrubbing


def rules(source="{}"):
    return msgspec.yaml.decode(source, type=Scrubbing)


def test_the_three_texts_suit_the_log_the_search_and_the_generator(scrubber):
    scrubbed = scrubber.scrub("is Priya Nair's card 4111 1111 1111 1111 blocked", rules())
    assert scrubbed.text == "is <PERSON>'s card <CREDIT_CARD> blocked"
    assert scrubbed.search_text == "is card blocked"
    assert scrubbed.prompt_text == "is someone's card a card number blocked"
    assert scrubbed.entities == {"PERSON": 1, "CREDIT_CARD": 1}
    assert [(span.start, span.end) for span in scrubbed.spans] == [(3, 13), (21, 40)]
    assert "Priya" not in repr(scrubbed)
    scrubbed.require_searchable()


@pytest.mark.parametrize(
    ("source", "query", "expected"),
    [
        ("enabled: false", "Priya Nair, Иван", "Priya Nair, Иван"),
        ("entities: [EMAIL_ADDRESS]", "Priya Nair, p@hr.corp", "Priya Nair, <EMAIL_ADDRESS>"),
        ("{}", "what is 6033391", "what is 6033391"),
        ("threshold: 0.4", "what is 6033391", "what is <ACCOUNT_NUMBER>"),
        (
            "thresholds: [{entity: ACCOUNT_NUMBER, score: 0.4}]",
            "what is 6033391",
            "what is <ACCOUNT_NUMBER>",
        ),
        ("allow: [julius baer]", "fees at Julius Baer", "fees at Julius Baer"),
        ("allow: [Baer]", "fees for Anna Baer", "fees for <PERSON>"),
        ("allow: [help@bank.example]", "mail help@bank.example", "mail help@bank.example"),
        ("allow: [help@bank.example]", "mail jo.help@bank.example", "mail <EMAIL_ADDRESS>"),
        ("deny: [Project Café]", "is PROJECT\ncafe\u0301 late", "is <DENIED_TERM> late"),
        ("deny: [merger]", "mer\u200bger or mergers", "<DENIED_TERM> or mergers"),
        ("{deny: [merger], allow: [merger]}", "the merger", "the <DENIED_TERM>"),
        ("deny: [猎鹰]", "关于猎鹰计划", "关于<DENIED_TERM>计划"),
        (r"patterns: [{entity: BED, regex: 'B\d\d'}]", "move Ｂ１２ now", "move <BED> now"),
        (
            r"patterns: [{entity: BED, regex: '床位(?P<value>\d+)'}]",
            "床位１２空吗",
            "床位<BED>空吗",
        ),
        ("languages: [en]", "limit for 张伟的账户 today", "limit for <UNCOVERED_SCRIPT> today"),
        ("languages: [en, zh]", "limit for 田中さくら", "limit for <UNCOVERED_SCRIPT>"),
        ("languages: [ja]", "张伟的账户", "<PERSON>的账户"),
        ("deny: [ファルコン]", "新しいﾌｧﾙｺﾝの予算", "新しい<DENIED_TERM>の予算"),
        ("languages: [zh]", "给priya转账", "给<UNCOVERED_SCRIPT>转账"),
    ],
)
def test_rules_decide_what_is_masked(scrubber, source, query, expected):
    assert scrubber.scrub(query, rules(source)).text == expected


@pytest.mark.parametrize(
    ("source", "query", "cause"),
    [
        ("refuse: [CREDIT_CARD]", "block 4111111111111111", "refuses .* CREDIT_CARD"),
        ("refuse: [CREDIT_CARD]", "block account 4111111111111111", "refuses .* CREDIT_CARD"),
        ("refuse: [CREDIT_CARD]", "mail 4111111111111111@pay.corp", "refuses .* CREDIT_CARD"),
        ("{}", "Priya Nair's?", "nothing is left .* PERSON"),
        ("{}", "Какой лимит по карте?", "script that none of the policy's languages covers"),
    ],
)
def test_a_refusal_gives_its_cause_and_none_of_the_query(scrubber, source, query, cause):
    scrubbed = scrubber.scrub(query, rules(source))
    with pytest.raises(Refused, match=cause) as refusal:
        scrubbed.require_searchable()
    for secret in ("4111", "Priya", "лимит"):
        assert secret not in f"{refusal.value} {scrubbed}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("entities: [PERSON, EMAIL]", "unknown entity: EMAIL"),
        ("entities: []", "enabled: false"),
        ("languages: [en, xx]", "unknown language: xx"),
        ("refuse: [DATE]", "unknown entity in refuse: DATE"),
        ("thresholds: [{entity: NAME, score: 0.3}]", "unknown entity in thresholds: NAME"),
        ("threshold: 1.5", "at most 1"),
        ("threshold: .nan", "at most 1"),
        ("deny: [' ']", "needs a letter or a digit"),
        ("patterns: [{entity: BED, regex: '('}]", "BED is not valid"),
        ("patterns: [{entity: BED, regex: 'a*'}]", "matches empty text"),
        ("patterns: [{entity: '<b>', regex: a}]", "capitals, digits or underscores"),
        ("entitys: [PERSON]", "unknown field"),
    ],
)
def test_invalid_rules_are_rejected(source, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        rules(source)
