"""Finds names, addresses, places and facilities in Chinese, simplified or traditional.

A name is a surname and up to two characters. Its odds compare how likely those characters are
as a name with how likely they are as the words that the segmenter took them for.
"""

import gzip
from collections.abc import Iterator
from itertools import accumulate

import msgspec
import rjieba

from gateway.privacy.findings import Shape, compiled, matches, probability
from gateway.privacy.lexicon import DATA
from gateway.privacy.masking import Span

# Text is cut at 的, which no name holds, so that the segmenter never joins it to one.
_HAN = compiled(r"[^\P{Han}的]+")
_TITLE = """先生|女士|小姐|太太|医生|大夫|医师|护士|经理|主任|老师|律师|教授|阿姨|师傅|同学
    |总(?![额计数共结体])"""
_BEFORE = compiled(
    r"""(?r)(?:[我他她]叫|名叫|叫做|姓名|名字|我是|户名|客户|患者|病人|员工|同事|用户|会员|家属|医生
    |护士|经理
    |[保益款卡请系办]人|儿子|女儿|丈夫|妻子|父亲|母亲|老公|老婆|朋友)[是为叫: ]{0,2}\Z"""
)
_NAMING = compiled(r"(?r)(?:[我他她名]叫|姓名[是为: ]|名字[是叫: ])[ ]?\Z")
_AFTER = compiled(
    rf"{_TITLE}|的(?:账|帐|保单|病|信用卡|贷款|身份|电话|手机|工资|理赔|合同)|[说想问]"
)
_TITLED = compiled(_TITLE)
_TRANSLITERATED = compiled(r"[^\P{Han}的是给和问户]{1,5}(?:[·•・][^\P{Han}的是给和能可]{1,5}){1,3}")
# Log-odds that text which reads equally well as a name and as words is a name.
_PRIOR = -0.5
_RARE_WORD = -15.5
_RARE_GIVEN = -12.0
_COMMON_WORD = -12.0
_COMMON_SURNAME = -7.0
_ALSO_WORDS = frozenset("方向于何任全应房权路关单解万付包时车")
_ONLY_SURNAMES = frozenset("李王张刘陈杨赵吴徐朱郭郑邓冯蒋韩曹袁潘彭萧吕沈姚卢崔谭廖贾邹孟邱秦宋")
_GRAMMAR = frozenset("须过的了吗呢不有无与和因给其人是在把被要能可及或等都也就还")

_NUMBER = r"[ ]?(?:[a-z]?\d{1,5}(?:-\d{1,4})?|[a-z]|[一二三四五六七八九十百零]{1,5})[ ]?"
_NAME = r"(?:(?![的在是了到于住址往至从])\p{Han})"
_AREA = rf"(?:{_NAME}{{2,7}}?(?:省|自治区|市|区|县|镇|乡|街道|村))"
_STREET = rf"(?:{_NAME}{{1,8}}?(?:路|街|大道|巷|弄|胡同|村))"
_ESTATE = rf"(?:{_NAME}{{1,8}}?(?:小区|花园|大厦|公寓|广场|家园|苑|新村|中心))"
_DOOR = rf"(?:{_NUMBER}(?:号楼|号院|号|弄|巷|段|栋|幢|座|单元|楼|层|室|组))"
_ADDRESS = Shape(
    "STREET_ADDRESS",
    compiled(
        rf"""{_AREA}{{0,4}}(?:{_STREET}{{1,2}}|{_ESTATE}){_DOOR}(?:{_ESTATE}?{_DOOR}){{0,6}}
        (?:[ ]\d{{3,6}}\b)?
        | (?<=住在?|址[是为:]?[ ]?){_AREA}{{0,4}}(?:{_STREET}|{_ESTATE}){{1,2}}(?<!农村)"""
    ),
    0.85,
    compiled("[号弄巷段栋幢座元楼层室组住址]"),
)
_FACILITY = compiled("医院|诊所|卫生院|保健院|疗养院|养老院|医疗中心|药房|大学")
_FACILITY_PARTS = compiled(
    "人民|中心|附属|第.|儿童|妇幼|肿瘤|中医?|[省市县区总]|大学|协和|同仁|友谊"
)
_DIVISIONS = ("省", "市", "区", "县", "镇", "乡", "村", "州")


class _Tables(msgspec.Struct, frozen=True):
    surnames: dict[str, float]
    given: dict[str, float]
    words: dict[str, float]
    simplified: dict[str, str]


class Chinese:
    def __init__(self) -> None:
        packed = (DATA / "chinese.json.gz").read_bytes()
        self._tables = msgspec.json.decode(gzip.decompress(packed), type=_Tables)
        self._simplify = str.maketrans(self._tables.simplified)

    def find(self, text: str, places: bool) -> Iterator[Span]:
        text = text.translate(self._simplify)
        yield from _ADDRESS.find(text)
        yield from (Span("PERSON", *m.span(), 0.7) for m in matches(_TRANSLITERATED, text))
        for run in matches(_HAN, text):
            yield from self._names(text, run.start(), rjieba.cut(run[0], False))
            if places:
                yield from _places(run.start(), rjieba.tag(run[0]))

    def find_among_kana(self, text: str) -> Iterator[Span]:
        """Japanese words often read as Chinese names, so only the plainest surnames count."""
        for run in matches(_HAN, text.translate(self._simplify)):
            name = run[0]
            if name[0] not in _ONLY_SURNAMES or not 2 <= len(name) <= 3:
                continue
            if name not in self._tables.words or rjieba.tag(name)[0][1].startswith("nr"):
                yield Span("PERSON", *run.span(), 0.6)

    def _names(self, text: str, offset: int, words: list[str]) -> Iterator[Span]:
        tables = self._tables
        starts = list(accumulate(map(len, words), initial=offset))
        for index, start in enumerate(starts[:-1]):
            surname = text[start : start + 2]
            if surname not in tables.surnames:
                surname = surname[0]
            if surname not in tables.surnames:
                continue
            stem = start + len(surname)
            if _TITLED.match(text, stem) and (len(words[index]) != 2 or text[stem] == "总"):
                odds = tables.surnames[surname] - tables.words.get(surname, _RARE_WORD)
                yield Span("PERSON", start, stem, probability(odds + 1))
            before = text[max(0, start - 8) : start]
            introduced = 9 if _NAMING.search(before) else 3 if _BEFORE.search(before) else 0
            for last, end in enumerate(starts[index + 1 : index + 5], index):
                given = text[stem:end]
                if len(given) > 2 or given.endswith(("和", "与")):
                    break
                if given and "某" not in given and not _TITLED.match(given):
                    odds = self._odds(surname, given, words[index : last + 1]) + introduced
                    odds += 3 if _AFTER.match(text, end) else 0
                    if odds > -3:
                        yield Span("PERSON", start, end, probability(odds))

    def _odds(self, surname: str, given: str, words: list[str]) -> float:
        tables = self._tables
        as_name = tables.surnames[surname] + sum(tables.given.get(c, _RARE_GIVEN) for c in given)
        as_words = sum(tables.words.get(word, _RARE_WORD) for word in words)
        odds = _PRIOR + as_name - as_words + (2.5 if len(given) == 2 else 0)
        # The dictionary has well-known people among its words.
        listed = len(words[0]) > 1 and rjieba.tag(words[0])[0][1].startswith("nr")
        if listed and surname in _ONLY_SURNAMES and (len(words) == 1 or odds > -3):
            return max(odds, 1)
        if len(words[0]) == 2 > len(surname) and words[0] in tables.words:
            odds -= 7 if tables.words[words[0]] > _COMMON_WORD else 4
        if tables.surnames[surname] < _COMMON_SURNAME or surname in _ALSO_WORDS:
            odds -= 2.5
        if not _GRAMMAR.isdisjoint(given):
            odds -= 9
        return odds


def _places(offset: int, tagged: list[tuple[str, str]]) -> Iterator[Span]:
    named_from = None
    for word, tag in tagged:
        start, offset = offset, offset + len(word)
        if facility := _FACILITY.search(word):
            if named_from is not None or (facility.start() > 1 and tag == "nt"):
                yield Span("FACILITY", start if named_from is None else named_from, offset, 0.8)
        elif tag in ("ns", "nr", "nz", "nt") and len(word) > 1:
            named_from = start if named_from is None else named_from
            if tag == "ns" and _is_locality(word):
                yield Span("PLACE", start, offset, 0.6)
        elif not _FACILITY_PARTS.fullmatch(word):
            named_from = None


def _is_locality(word: str) -> bool:
    """The dictionary also tags countries and some everyday words as places."""
    if word.endswith(_DIVISIONS):
        return len(word) > 2 or word.endswith("州")
    return any(len(rjieba.cut(word + division, False)) == 1 for division in ("省", "市", "县"))
