"""Tells numbers that identify someone from dates, amounts and documents' references."""

from collections.abc import Iterator

from gateway.privacy.findings import compiled, matches
from gateway.privacy.masking import Span

ENTITIES = ("PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "NATIONAL_ID", "ACCOUNT_NUMBER")

_NUMBER_WORD = r"(?:numbers?|num|nbr|no|nr|id|identifier|ref|reference)"
_LABELS = {
    "NATIONAL_ID": r"""ss[n#]|social(?:[ ](?:security|insurance))?|sin|nino|ni
        |national[ ](?:insurance|id|identity)
        |passport|(?:driv(?:er'?s?|ing)[ ])?licen[cs]e(?=[ ](?:n|id|is|\#)|:)
        |driv(?:er'?s?|ing)[ ]licen[cs]e|dl
        |i?tin|ein|tax(?:payer)?(?=[ ](?:id|n|file))|tfn|utr|aadhaa?r|pan|nric|hkid|dni|nie|cpf|curp
        |bsn|pesel|ppsn?|nhi|ohip|chi(?=[ ]n[uo])|cnic|rut|personnummer
        |nhs|medicare|medicaid|(?:identity|id)[ ]card|emirates[ ]id|(?:licen[cs]e|number)[ ]plate
        |身份证|身份證|护照|護照|社保卡?|驾驶证|驾照|证件|医保卡?
        |マイナンバー|個人番号|免許証?|旅券|パスポート|保険証|年金|在留カード""",
    "CREDIT_CARD": r"card|cc|visa|mastercard|amex|last[ ](?:4|four)(?=[ ]digits)"
    "|信用卡|银行卡|銀行卡|卡|尾|カード",
    "IBAN_CODE": r"iban",
    "PHONE_NUMBER": r"""(?:tele|cell)?phone|tel|ph|mobile|mob|cell|fax|whatsapp|desk|landline|ext
        |(?:call|text|ring|reach|contact|dial)(?:[ ](?:me|him|her|us|them))?(?:[ ]back)?(?:[ ](?:on
        |at))?
        |电话|電話|手机|手機|传真|联系方式|携帯|連絡先""",
    "ACCOUNT_NUMBER": r"""accounts?|acct?|a/c|customer|cust|client|patient|pt|member(?:ship)?|mrn
        |medical[ ]record|chart|subscriber|employee|emp|staff|badge|student|user|claim(?:ant)?|loan
        |mortgage|cif|encounter(?![ ]\d{5}\b)
        |policyholder|beneficiary|insured|insurance|sort[ ]code|routing|bsb|checking|savings|vin|id
        |(?:my|his|her|their|our|insurance|life|auto|car|home|health|motor|'s)[ ](?:policy|case
        |reference)
        |(?:policy|case|record|hospital|plan|group|prescription|rx|admission
        |contract|ur|accession|certificate|application|payroll|pension|visit|episode|specimen
        |enrol?lment|agreement)(?=[ ]?(?:n[uobr]|id|\#))
        |policy(?=[ :]{1,2}[a-z-]{0,8}(?:\d{6}|(?!19|20)\d{4}-\d{3}))
        |[账帐賬帳][号號户戶]|客户|客戶|会员|會員|保单|保單|病历|病歷|病案|住院|门诊|患者|工号|学号
        |理赔|微信|口座|顧客|客様|会員|社員|職員|従業員|証券|契約|保険者|診察券|カルテ|普通|当座""",
}
_ANY_LABEL = "|".join(f"(?<{entity}>{label})" for entity, label in _LABELS.items())
_LABELLED = compiled(
    rf"""(?:(?<![a-z])|(?='))(?:{_ANY_LABEL})
    (?:(?:[ \n:=\#.,_"'(是为為はが、「-]|[编編番]?[号號][码碼]?|の?(?:下[ ]?4[ ]?桁|末尾)|の(?=番号)
      |(?<![a-z])(?:{_NUMBER_WORD}|is|was|are|s|ending|ends|in|with|last|four|4(?=[ ]d)
      |digits)(?![a-z])){{0,12}})
    (?:(?<={_NUMBER_WORD}[ ])(?:for|of|on)[ ](?:[^\W\d][\w']{{0,30}}+[ ]?){{1,4}}
       (?:is|was|:)[ ])?
    (?<value>(?:(?-i:[A-Z]{{1,4}})[ ](?=\d{{4}})|(?<![a-z])[a-z]{{1,10}}[-/]?(?:[a-z]{{1,5}}[-/])?
    |[+(]{{1,2}})?
      \d[a-z\d]{{0,34}}+(?:[-/.][a-z\d]{{1,12}}+|\)?[ ]\(?[a-z]?\d{{2,}}+[a-z]?\b){{0,8}})"""
)
_NEAR_LABEL = compiled(r"\b(?:account|balance|customer|client|patient|member|employee)")
_SAYS_NUMBER = compiled(rf"\b{_NUMBER_WORD}\b|\#|[号號]|end|digits|\bmrn|\bssn|\bsort")
_NEXT_IN_LIST = compiled(r"(?:,?[ ](?:and|or|&)[ ]|[,;][ ]?)(?<value>[a-z\d][a-z\d/-]{3,34}+)")
_PREFIXED = compiled(
    r"""\b(?:acct?|cust?|cif|pat|pt|mrn|mem|mbr|clm|emp|pol(?=[-_]?[a-z]{0,3}-?\d{6}))
    [-_]?(?:[a-z]{1,3}-)?\d{4}[\w-]*+"""
)

_RUN = compiled(
    r"""(?:\+[ ]?)?\(?\d++(?:(?:[ ]?[-./_·•*][ ]?|[ ]?\(|\)[ -]?|[ \n])\d++)*+
    (?:[ ]?(?:x|ext\.?)[ ]?\d{1,6})?"""
)
_YEAR = r"(?:19|20)\d\d"
_DAY = r"(?:[0-2]?\d|3[01])"
_ORDINARY = rf"""(?>
      {_YEAR}[-/.]{_DAY}[-/.]{_DAY}\b | {_DAY}[-/.]{_DAY}[-/.](?:{_YEAR}|\d\d)\b(?![-/.]\d)
    | {_YEAR}(?:0[1-9]|1[0-2])[0-3]\d\b
    | {_YEAR}[ ]?[-/][ ]?(?:{_YEAR}|\d\d)\b(?!-\d) | {_YEAR}/\d{{1,4}}\b | \d{{1,4}}/{_YEAR}\b
    | (?!\d\d(?:\.\d\d){{3}})[1-9]?\d(?:\.\d\d?){{2,5}}\b | \d{{1,9}}\.\d\d?\b(?!\.\d)
    | \d\.\d++(?!\.\d)
    | [1-9]\d{{0,2}}(?:[ .]\d{{3}}){{0,2}}[ .]000\b | [1-9]\d{{0,3}}0000++\b
    | [1-9]\d{{0,3}}00[ ]?-[ ]?\d{{1,4}}00\b
    | 0\d[03]0(?:[ ]?[- ][ ]?(?:[01]\d|2[0-4])[03]0)+\b
    | {_YEAR}\b
    )"""
_SMALL = r"(?:[ (/)-]{1,3}\d{1,3}\b)"
_ALL_ORDINARY = compiled(
    rf"\(?(?:\d{{1,3}}[ (/)-]{{1,3}})?{_ORDINARY}(?:[ \n(/).-]{{1,3}}{_ORDINARY}){{0,12}}{_SMALL}?"
    rf"|\(?\d{{1,4}}(?:\)?[ ]?\(\d\d?)+|[1-9]\d?-\d\d?(?:[ ]\d\d?-\d\d?)*"
)
_ROUND = compiled(
    rf"(?:fy|q\d[ -]?)?{_YEAR}(?:[-/]\d+)*|[1-9]\d{{0,2}}00+|\d+\.\d\d?"
    r"|\d{1,5}-?[a-z]{2,}(?!.*\d{4}).*"
)
_CURRENCY = r"(?:[$€£¥₹]|\b(?:usd|eur|gbp|aed|cny|rmb|inr|jpy|chf|cad|aud|rs))"
_AFTER_CURRENCY = compiled(rf"(?r){_CURRENCY}\.?[ ]?\Z")
_UNIT = compiled(
    rf""",\d{{3}}\b|[ ]?(?:{_CURRENCY}|[%元万亿円年]
    |(?:dollars?|euros?|pounds?|yuan|dirhams?|rupees?|shares|units
    |bytes|mg|ml|kg|days|hours|times|miles|people|patients|customers)\b)"""
)
_AFTER_REFERENCE = compiled(
    rf"""(?r)(?:\b(?:procedure|form|rule|section|article|chapter|clause|paragraph|regulation
    |directive
    |circular|notice|bulletin|standard|document|doc|sop|kb|error|err|code|status|version|release
    |build
    |iso|iec|rfc|isbn|issn|doi|pmid|ndc|cve|nct|isin|cusip|lei|patent|part|model|product|sku
    |guideline|memo
    |policy|manual|template|schedule|annex|table|page|law|act|decree|resolution|docket|ticket|issue
    |reference|ref|cfr|usc|snomed(?:[ ]ct)?|loinc|rxnorm|pacs|camt|invoice|purchase[ ]order
    )s?(?:[ .:\#(-]|{_NUMBER_WORD}){{0,6}}(?:[a-z]{{1,5}}-?)?|\b(?:0x|rs)|[第§][ ]?
    |(?:错误码|代码|文号|编号)[ :]*)\Z"""
)
_CODE_PREFIX = compiled(r"(?r)\b[a-z][a-z\d]{1,9}[-_/]\Z|[a-z]{2}\Z")
_GLUED = compiled(r"(?r)[a-z]{0,12}\Z")
_TAIL = compiled(r"[a-z\d]{0,12}")
_PHONE = compiled(r"\+|1[3-9]\d{9}\Z|\(?\d{3}\)?[-. ]{0,3}\d{3}[-. ]{1,3}\d{4}\b")
_CARD = compiled(r"\d{13,19}|\d{4}(?:\D{1,3}\d{4}){3}(?:\D\d{3})?|\d{4}\D\d{6}\D\d{4,5}")
_ANY_DIGITS = compiled(r"\d\D{0,3}\d\D{0,3}\d")
_CONTEXT = 40


def find_numbers(text: str) -> Iterator[Span]:
    if _ANY_DIGITS.search(text, concurrent=False):
        labelled = list(_labelled(text))
        yield from labelled
        yield from (Span("ACCOUNT_NUMBER", *m.span(), 0.8) for m in matches(_PREFIXED, text))
        explained = {index for span in labelled for index in range(span.start, span.end)}
        for span in _unlabelled(text):
            # A card stays a card under any label, so that a policy which refuses cards sees it.
            if span.entity == "CREDIT_CARD" or not explained >= set(range(span.start, span.end)):
                yield span


def _labelled(text: str) -> Iterator[Span]:
    """Numbers after words that say what they are, such as "member no." or "SSN"."""
    for match in matches(_LABELLED, text):
        start, end = match.span("value")
        value = match["value"]
        digits = sum(map(str.isdigit, value))
        label = text[match.start() : start]
        if _SAYS_NUMBER.search(label) or (digits > 6 and label.lower().startswith("acc")):
            wanted = digits >= 3
        else:
            ordinary = _ROUND.fullmatch(value) or _ALL_ORDINARY.fullmatch(value)
            wanted = digits >= 4 and not ordinary and not _is_amount(text, start, end)
        if wanted and not _AFTER_REFERENCE.fullmatch(value.rstrip("0123456789-")):
            entity = next(name for name in _LABELS if match[name])
            yield Span(entity, start, end, 0.95)
            # One label serves a list of numbers that are written alike.
            while (item := _NEXT_IN_LIST.match(text, end)) and _form(item["value"]) == _form(value):
                start, end = item.span("value")
                if not (_is_amount(text, start, end) or item["value"].endswith("000")):
                    yield Span(entity, start, end, 0.95)


def _form(number: str) -> list[bool]:
    return [character.isdigit() for character in number]


def _unlabelled(text: str) -> Iterator[Span]:
    for match in matches(_RUN, text):
        run, (start, end) = match[0], match.span()
        digits = sum(map(str.isdigit, run))
        if digits < 7 or (_ALL_ORDINARY.fullmatch(run) and not _CARD.fullmatch(run)):
            continue
        before = text[max(0, start - _CONTEXT) : start]
        glued = len(_GLUED.search(before)[0])  # type: ignore[index]
        reference = _AFTER_REFERENCE.search(before)
        coded = _CODE_PREFIX.search(before) and (digits < 9 or not run.isdigit())
        if _PHONE.match(run) and digits <= 15 and not glued:
            entity, score = "PHONE_NUMBER", 0.9
        elif _CARD.fullmatch(run) and not (reference and run.startswith("97")):
            entity, score = "CREDIT_CARD", 0.9
        elif digits < 14 and (reference or coded or _is_amount(text, start, end)):
            continue
        elif digits >= 14:
            entity, score = "CREDIT_CARD" if digits <= 19 else "ACCOUNT_NUMBER", 0.8
        elif run.isdigit() or glued:
            # Seven bare digits are more often a document's number than a person's.
            personal = digits > 7 or glued or _NEAR_LABEL.search(before)
            entity, score = "ACCOUNT_NUMBER", 0.6 if personal else 0.45
        else:
            entity, score = "PHONE_NUMBER", 0.6
        tail = len(_TAIL.match(text, end)[0])  # type: ignore[index]
        yield Span(entity, start - glued, end + tail, score)


def _is_amount(text: str, start: int, end: int) -> bool:
    return bool(_AFTER_CURRENCY.search(text[max(0, start - 8) : start]) or _UNIT.match(text, end))
