"""With one vector for every text, only the BM25 leg can put the right document first."""

from gateway.corpus.terms import LANGUAGES, analyse
from tests.corpus.conftest import SERVED

# A query whose words are all inflected or spaced otherwise than in the second text.
CASES = {
    "english": ("reimbursing claim", "Leave accrues monthly", "Claims are reimbursed"),
    "german": ("Vertrag Haus", "Der Urlaub verfällt", "Die Verträge der Häuser"),
    "french": ("remboursement dépense", "Les congés expirent", "Dépenses remboursées"),
    "spanish": ("reclamación", "Las vacaciones caducan", "Las reclamaciones se atienden"),
    "russian": ("договор аренды", "Отпуск переносится", "Договорами об аренде"),
    "turkish": ("sözleşme", "Yıllık izin", "Sözleşmelerin feshi"),
    "arabic": ("موظف", "إجازة سنوية", "الموظفون"),
    "chinese": ("如何申请工伤赔偿", "员工每年享有带薪年休假", "职工因工伤可以获得赔偿金"),
    "japanese": ("ｸﾚｼﾞｯﾄｶｰﾄﾞの紛失", "有給休暇は毎年付与されます", "クレジットカードを紛失した場合"),
    "korean": ("연차휴가는", "출장 경비 정산", "연차휴가를 신청합니다"),
}


def test_each_language_finds_other_forms_of_a_word(docs, subtests):
    docs.embedder.embed = lambda _: [1.0] * 16

    def first(name, language, query, *texts, scrubbed=False):
        documents = [{"id": str(n), "text": text} for n, text in enumerate(texts)]
        docs.load(documents, name, language=language, embedder=SERVED)
        if not scrubbed:
            change = {"policy": "scrubbing: {enabled: false}", "reason": "A test", "replaces": 1}
            docs.gateway.call("PUT", f"/v1/collections/{name}/policy", change)
        return docs.search(query, collection=name)["results"][0]["text"]

    for language, case in CASES.items():
        with subtests.test(language=language):
            assert first(language, language, *case) == case[2]
    assert first("unstemmed", "none", *CASES["german"]) == CASES["german"][1]
    assert first("kana", "english", *CASES["japanese"], scrubbed=True) == CASES["japanese"][2]
    assert first("mixed", "english", *CASES["chinese"], scrubbed=True) == CASES["chinese"][2]
    assert (
        first("one-character", "chinese", "税", "员工每年享有年休假", "个人所得税的申报")
        == "个人所得税的申报"
    )


def test_capitals_do_not_change_a_term():
    assert analyse("İZİN KIDEM", "turkish") == analyse("izin kıdem", "turkish")
    assert analyse("STRASSE", "german") == analyse("Straße", "german")


def test_every_language_gives_terms_that_can_be_stored():
    for language in LANGUAGES:
        terms = analyse("Policies POL-7.2 ﷺ 休暇 " + "x" * 5000, language)
        assert {"pol-7.2", "休暇"} <= set(terms)
        assert " ".join(terms).split(" ") == terms
