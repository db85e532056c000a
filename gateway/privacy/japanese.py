"""Finds names and addresses in Japanese.

Japanese has no spaces, but a name is written in one script and the particle after it in another.
So a name is a run of kanji or katakana that an honorific, a label or a known surname points to.
"""

from collections.abc import Iterator

from gateway.privacy import japanese_names as known
from gateway.privacy.findings import Shape, compiled, matches
from gateway.privacy.masking import Span

_KANA = compiled(r"[\p{Hiragana}\p{Katakana}]")
_NOT_HAN = compiled(r"\P{Han}+")
_KANJI = r"(?:\p{Han}|(?<=\p{Han})[ヶケノ](?=\p{Han}))"
_KATAKANA = r"[\p{Katakana}ー]"
_NOUN = r"[\p{Han}\p{Katakana}ー]"
_PARTICLE = r"(?:[のはがをにへともで]|から|さん|さま|くん|ちゃん|って|\P{L}|\Z)"


def _any(words: str) -> str:
    return f"(?:{'|'.join(sorted(words.split(), key=len, reverse=True))})"


def _hiragana(katakana: str) -> str:
    return katakana.translate({code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)})


_HONORIFIC = r"""(?:さん|さま(?!ざま)|くん|ちゃん(?!と)|(?<![仕同多模異一各])様(?![式々子態相])
    |氏(?!名)|殿|君(?!主))"""
_TITLE = _any("""
    先生 部長 課長 係長 社長 会長 室長 店長 支店長 所長 院長 次長 専務 常務 主任 教授 医師 弁護士
    看護師 先輩 マネージャー
""")
_ROLES = """
    客 顧客 皆 奥 患者 利用者 契約者 担当者 担当 会員 社員 従業員 職員 家族 本人 子 息子 娘 孫 母 父
    兄 姉 弟 妹 妻 夫 嫁 旦那 主人 医者 看護師 業者 大家 同僚 上司 名義人 受取人 保険者 申請者
"""
_BELONGING = _any("口座 契約 保険 給与 カルテ 住所 電話 連絡先 ローン カード 年金 有給 診断")
_NOBODY = _any(f"""{_ROLES} 赤 疲 苦労 世話 馳走 愁傷 得意 取引先 会社 企業 法人 各位 親御 両親 彼
    相手 先方 店 屋 者 員 士 オーナー ユーザー メンバー スタッフ パート アルバイト ドライバー
""")
_ENDS_AS_NOBODY = compiled(rf"{_NOBODY}\Z")
_LEADING_ROLE = rf"(?:{_any(_ROLES)}(?<=\p{{Han}}{{2}})|{_TITLE})"

_NO_PLACE = r"(?![県区駅]|[市町](?!\p{Han})|支店(?!長)|銀行|病(?!\p{Han}))"
_SURNAME = _any(known.SURNAMES) + _NO_PLACE
_LIKE_A_SURNAME = rf"""(?!{_any(known.NOT_SURNAMES)})
    [{known.SURNAME_STARTS}][{known.SURNAME_ENDS}]{_NO_PLACE}"""
_SHORT_SURNAME = f"[{known.SHORT_SURNAMES}]"
_GIVEN = rf"""(?:{_any(known.GIVEN_NAMES)}
    |(?!{_any(known.NOT_GIVEN_NAMES)})\p{{Han}}{{1,2}}[{known.GIVEN_ENDS}])(?!\p{{Han}})"""
_KANA_GIVEN = rf"(?:{_any(known.GIVEN_READINGS)}|{_any(_hiragana(known.GIVEN_READINGS))})"
_READING = _any(known.SURNAME_READINGS)
_FOREIGN = _any(known.FOREIGN_NAMES)
# What follows a surname: the rest of its run, or a given name after a space or in kana.
_REST = rf"""(?:{_any(known.GIVEN_NAMES)}|(?:(?!{_HONORIFIC}|{_TITLE}){_KANJI}){{0,4}})
    (?:[ ]?{_KANA_GIVEN}|[ ]?\p{{Hiragana}}{{2}}(?<!の.|の)[子美]|[ ]{_GIVEN}
      |[ ]\p{{Han}}(?!\p{{Han}})
      |[ ]?(?!{_PARTICLE})\p{{Hiragana}}{{2,3}}?(?={_PARTICLE})(?<![すかだてるたら]))?"""
_STARTS_RUN = rf"(?:(?<!\p{{Han}})|(?<={_LEADING_ROLE}))"
_NAME_LETTER = rf"(?:(?!{_HONORIFIC}){_NOUN})"
_WRITTEN_NAME = rf"""(?:{_NAME_LETTER}{{1,16}}(?:[ ・=]{_NAME_LETTER}{{1,12}})?
    (?:[ ]?{_KANA_GIVEN})?|\p{{Hiragana}}{{2,10}}(?:[ ]\p{{Hiragana}}{{2,6}})?)"""

_ADDRESSED = compiled(
    rf"""(?:(?<!{_NOUN})|(?<={_NOUN}{{16}})|(?<=[様氏殿君]))
    (?<value>(?:{_KANJI}|{_KATAKANA}){{1,16}}?(?:[ ]{_NOUN}{{1,8}}?)?
       (?:(?<=\p{{Han}})(?![のはがをにへともでおご]|から|たく|みな)\p{{Hiragana}}{{2,3}}?)?)
    [ ]?{_HONORIFIC}"""
)
_IN_ANY_TEXT = (
    # 中山 and 山西 are Chinese words too, so only Japan's own surnames count here.
    Shape(
        "PERSON", compiled(rf"(?!{_any(known.ALSO_CHINESE)}){_STARTS_RUN}{_SURNAME}{_REST}"), 0.8
    ),
    Shape(
        "PERSON",
        compiled(
            rf"""(?<!\p{{Han}})(?:{_SURNAME}|{_LIKE_A_SURNAME}|{_SHORT_SURNAME})[ ]?{_GIVEN}
            | (?<!\p{{Han}})\p{{Han}}{{2,3}}[ ]?{_any(known.GIVEN_NAMES)}(?<!\P{{Han}}.)
              (?<=[{known.GIVEN_ENDS}])(?!\p{{Han}})"""
        ),
        0.7,
    ),
    Shape(
        "PERSON",
        compiled(
            rf"""(?:(?:氏名|名前|名義人?|姓名|名字|苗字|旧姓|宛名|フリガナ|ふりがな
                  |(?:客様?|患者|契約者|担当者|社員|受取人)名)
                (?:[ ]?[:=「][ ]?|[ ](?=\p{{Han}}{{1,4}}[ ](?:{_GIVEN}|\p{{Han}}\b))
                  |は[ 、]?(?=\p{{L}}{{2,12}}(?:[ ]\p{{L}}{{1,8}})?(?:です|と[申い言]))
                   (?!何|なん|どこ|どれ|必須|必要|不要|任意))
              |(?:お客様|お客さま|患者|担当者?|契約者|申請者|受取人)
                (?:[ ]?[:=「][ ]?|[ ](?=\p{{Han}}{{1,4}}[ ](?:{_GIVEN}|\p{{Han}}\b))))
            (?<value>{_WRITTEN_NAME})
            | (?<!{_NOUN})(?<value>{_WRITTEN_NAME})(?=と申します)"""
        ),
        0.9,
        compiled("[名姓客担者人申]|ガナ|がな"),
    ),
    Shape("POSTCODE", compiled(r"(?:〒|郵便番号)[ :はが]{0,3}(?<value>\d{3}[-ー ]?\d{4})"), 0.9),
)
_AMONG_KANA = (
    Shape(
        "PERSON",
        compiled(
            rf"""{_STARTS_RUN}(?:{_SURNAME}|{_LIKE_A_SURNAME}){_REST}
            | (?<!\p{{Han}})(?:{_SHORT_SURNAME}(?=[ ]?{_TITLE})|{_SHORT_SURNAME}[ ]?{_KANA_GIVEN}
                              |{_any(known.GIVEN_NAMES)}(?!\p{{Han}}|(?!{_PARTICLE})\p{{Hiragana}}))
            | (?<!\p{{Han}})\p{{Han}}{{1,2}}[{known.SURNAME_ENDS}](?<!{_any(known.NOT_SURNAMES)})
              (?:[ ]?{_GIVEN}|(?=[ ]?{_TITLE}))
            | (?<!\p{{Han}})(?:{_SHORT_SURNAME}
                (?:[ ]\p{{Han}}{{1,2}}(?!\p{{Han}})|(?=の{_BELONGING}))
                |\p{{Han}}{{3,4}}[子郎朗輔哉彦美](?<!{_any(known.NOT_GIVEN_NAMES)})(?!\p{{Han}}))
            | (?<!\p{{Han}})\p{{Han}}{{1,4}}(?<!{_NOBODY})(?=先生|先輩)
            | (?<!{_KATAKANA})(?:{_READING}|{_FOREIGN}|{_KANA_GIVEN}(?<={_KATAKANA}{{3}}))
              (?:[ ・=]{_KATAKANA}{{2,12}}|{_KANA_GIVEN}|{_FOREIGN}|{_READING})?(?!{_KATAKANA})
            | (?<!{_KATAKANA})(?:{_READING}(?<={_KATAKANA}{{3}})|{_FOREIGN}(?<={_KATAKANA}{{4}}))
              {_KATAKANA}{{2,6}}(?!{_KATAKANA})
            | (?<!{_KATAKANA}){_KATAKANA}{{2,8}}(?=先生|医師|教授)
            | (?<!\p{{Hiragana}}){_any(_hiragana(known.SURNAME_READINGS))}
              (?:[ ]?{_KANA_GIVEN}|(?<=\p{{Hiragana}}{{3}})(?={_PARTICLE}))
            | (?:{_any(_hiragana(known.SURNAME_READINGS))}|{_KANA_GIVEN}
                |(?<!\p{{L}})(?!たく|みな|[おご])\p{{Hiragana}}{{2,4}})(?=さん|くん|ちゃん(?!と)|様)"""
        ),
        0.7,
    ),
)
_DOTTED = compiled(rf"(?<!{_KATAKANA}){_KATAKANA}{{2,16}}+(?:[・=](?:{_KATAKANA}{{1,16}}+)){{1,3}}")
_LOANWORD = compiled(_any(known.LOANWORDS))

_PREFECTURE = r"(?:東京都|北海道|京都府|大阪府|\p{Han}{2,3}県)"
_LOCALITY = rf"(?:{_NOUN}|(?<=\p{{Han}})[がの](?=\p{{Han}}))"
_TOWN = rf"(?:(?:{_NOUN}{{1,6}}?|\p{{Hiragana}}{{2,4}})[市区町村郡])"
_NUMBER = r"(?:[ ]?(?:\d{1,5}|[一二三四五六七八九十]{1,3})[ ]?)"
_BLOCK = rf"""(?:{_NUMBER}(?:丁目|番地)(?:の?{_NUMBER}(?:番地?|号|[-ー])?){{0,3}}
    |{_NUMBER}番{_NUMBER}号?|{_NUMBER}(?:[-ーの]{_NUMBER}){{1,3}})(?<![ ])"""
_BUILDING = rf"""(?:[ ]?{_LOCALITY}{{0,20}}[ ]?\d{{1,4}}(?:[ ]?(?:号室?|階|f\b))?
    (?!\d|[ ]?[年月日円万]))?"""
_ADDRESS = Shape(
    "STREET_ADDRESS",
    compiled(
        rf"""(?:{_PREFECTURE}?{_TOWN}{{1,2}}{_LOCALITY}{{0,12}}?{_BLOCK}
           | {_PREFECTURE}\p{{L}}{{1,8}}?[市区町村郡]
             (?:(?![はをへ])[\p{{L}} ]|\d{{1,2}}[ ]?条){{0,30}}?
             {_BLOCK}
           | {_PREFECTURE}{_TOWN}{_LOCALITY}{{0,12}}[ ]?\d{{1,5}}
           | {_NOUN}{{1,12}}?(?={_NUMBER}(?:丁目|番地)){_BLOCK}
           | (?<=住所[は:][ ]?){_LOCALITY}{{1,20}}?{_BLOCK}){_BUILDING}"""
    ),
    0.85,
    compiled(r"丁目|番地|\d[ ]?[-ーの番][ ]?\d|[都道府県].{1,20}\d"),
)


def is_japanese(text: str) -> bool:
    """Whether a text has kana, and no Han character that only Chinese uses."""
    han = _NOT_HAN.sub("", text)
    return bool(_KANA.search(text)) and b"?" not in han.encode("cp932", "replace")


def find_japanese(text: str) -> Iterator[Span]:
    has_kana = _KANA.search(text)
    # A text of kanji alone may be Chinese, so it needs stronger signs.
    shapes = [*_IN_ANY_TEXT, _ADDRESS]
    if has_kana:
        shapes += _AMONG_KANA
    for shape in shapes:
        yield from shape.find(text)
    for match in matches(_ADDRESSED, text):
        if (has_kana or match[0].endswith("様")) and not _ENDS_AS_NOBODY.search(match["value"]):
            yield Span("PERSON", *match.span("value"), 0.9)
    # The same dot parts a foreigner's names and the items of a list.
    for match in matches(_DOTTED, text):
        if not _LOANWORD.search(match[0]):
            yield Span("PERSON", *match.span(), 0.7)
