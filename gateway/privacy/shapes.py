"""Identifiers that a pattern alone can find. Checksums are ignored: a mistyped one still leaks."""

import regex
from presidio_analyzer import PatternRecognizer
from presidio_analyzer import predefined_recognizers as presidio

from gateway.privacy.findings import Shape, compiled

_DIGIT = compiled(r"\d")
_DIGITS = compiled(r"\d\d")

_MONTH = r"""(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?
    |sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])\.?"""
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?(?!\d)"
_YEAR = r"(?:19|20)\d\d(?!\d)"
_SEPARATOR = r"[ ]?[-/.][ ]?"
_HAN_NUMBER = r"(?:\d{1,4}|[〇零一二三四五六七八九十]{1,4})"
_FULL_DATE = rf"""(?<![\w.])(?:
      {_YEAR}{_SEPARATOR}\d\d?{_SEPARATOR}\d\d?(?!\d)
    | \d\d?{_SEPARATOR}\d\d?{_SEPARATOR}{_YEAR}
    | \d\d?/\d\d?/\d\d(?!\d) | \d\d-\d\d-\d\d(?![\d-])
    | {_DAY}(?:[ ]of)?[-/. ]{{0,2}}
      (?!(?<=\d[ ])(?-i:may)[ ](?:be|have|not|help|cause|apply|need)\b){_MONTH}
      (?:[-/, ]{{0,2}}(?:{_YEAR}|'?\d\d\b))?
    | {_MONTH}(?:[-/ ]|(?<=\.))(?:the[ ])?{_DAY}(?:[-/, ]{{1,2}}(?:{_YEAR}|'\d\d\b))?
    | {_YEAR}[-/, ]{{1,2}}{_MONTH}[-/ ]{_DAY}
    | (?-i:[RHS])\d\d?[./]\d\d?[./]\d\d?(?![\d.])(?=[ ]?[\p{{Han}}\p{{Hiragana}}])
    | (?:1[0-2]|\d)/{_DAY}(?=[ ]?(?:[にの]|から|まで)(?!減|増|量))
    ) | (?:(?:昭和|平成|令和)[ ]?)?(?:(?:元|{_HAN_NUMBER})[ ]?年[ ]?)?
        {_HAN_NUMBER}[ ]?月[ ]?{_HAN_NUMBER}[ ]?[日号號]"""
_BIRTH_DATE = rf"""(?:{_FULL_DATE} | \d\d?[-/. ]\d\d?[-/. ]\d{{2,4}}\b | \d{{4}}[ ]\d\d[ ]\d\d\b
    | \d\d?/\d{{1,4}}\b | \d{{6,8}}\b | {_MONTH},?[ ]{_YEAR}
    | \d{{4}}[ ]?年[ ]?\d\d?[ ]?月
    | (?:昭和|平成|令和|大正)[ ]?(?:元|{_HAN_NUMBER})[ ]?年(?:[ ]?{_HAN_NUMBER}[ ]?月)?
      (?:[ ]?{_HAN_NUMBER}[ ]?日)?
    | (?:[a-z]{{6}}[- ])?[a-z]{{3,9}}(?:st|nd|rd|th)[ ]of[ ]{_MONTH}(?:,?[ ]{_YEAR})?
    | {_MONTH}[ ](?:the[ ])?(?:[a-z]{{6}}[- ])?[a-z]{{3,9}}(?:st|nd|rd|th),?[ ]{_YEAR})"""
_BIRTH = r"""(?:\b(?:d\.?[ ]?o\.?[ ]?b|born|birth[ ]?(?:date|day)|b-?day
    |(?:date|day|year)[ _]of[ _]birth|yob|geburtsdatum|geboren|geboortedatum|naissance|née?[ ]le
    |nacimiento|nacid[oa]|nascimento|nascita)
    (?![a-z])|\bb\.|出生|生日|生于|生於|生年月日)"""
# "Born before 6 April 1951" is a rule's cut-off and nobody's birthday.
_NO_CUT_OFF = r"(?:(?!\b(?:before|after|between|since|prior|from|until)\b)[^\d?!;])"
# A date long past that stands beside a name, as on a wristband: "Jane Doe (03/02/1961)".
BIRTH_AFTER_NAME = compiled(rf"[ ,(|-]{{1,3}}(?=.{{0,16}}\b(?:19\d|200)\d\b)(?<value>{_FULL_DATE})")

_AT = r"(?:[ ]?@[ ]?|%40|[ ]?[\[({<]at[\])}>][ ]?)"
_DOT = r"(?:\.|[ ]\.[ ]?|[ ]?[\[({<]dot[\])}>][ ]?|[ ]dot[ ])"
_MAILBOX = r"(?<![\w+'=&#$!*~-])[\w+'=&#$!*~-]++"
_LABEL = r"[\w-]{1,63}+"
_EXTENSION = r"(?:pdf|docx?|xlsx?|pptx?|csv|txt|zip|html?|json|xml|com|org|net)"
_SPOKEN_DIGIT = r"(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple)\b"

_SECRET_NAME = r"""(?:pass(?:word|wd|code|phrase|[ ]word|[ ]phrase)|(?<![a-z])(?:p/?wd?|pass)|secret
    |token
    |(?:api|access|secret|private|licen[cs]e|recovery)[ _-]?key|credentials?|密码|密碼|口令|密钥
    |令牌|パスワード|暗証番号)"""
_PASSWORD = r"(?:pass(?:word|wd|code|phrase)|\bpwd?)"
_SECRET_TRIGGER = compiled(r"pass|p/?w|secret|token|key|credential|密|令|パス|暗証")
_STATE = r"""(?:\w+(?:ed|ing|ly|ble)|not|no|too|very|so|a|an|the|in|on|at|to|about|still|now|being
    |due
    |wrong|weak|strong|invalid|incorrect|correct|valid|lost|stolen|reset|forgotten|secure|safe|old
    |short|long|same|right|fine|ok|good|bad|blank|empty|case|what|how|where|when|why|who|can|is
    |minimum|maximum|rules?|policy|requirements?|length|must|should|and|or|it|my|that)\b"""
# Holds a digit or a symbol, and is not a version, a standard's name or a plain number.
_UNLIKE_A_WORD = r"""(?!(?:v|erc-?|sha-?|aes-?|rsa-?|fy|iso|oauth)\d|\d+-[a-z]{3})
    (?=\S{0,64}[a-z])(?=\S{0,64}(?:\d|[!@#$%^&*_+]\S|[a-z][@#$%^&*]))\S{5,}"""


# "Rule 8.2.1.3" is no IP address, though "rule 203.0.113.7" is.
_NUMBERED_PART = (
    r"(?!(?<=\b(?:rules?|sections?|clauses?|paragraphs?|articles?|version|release) )"
    r"(?:\d\d?\.){3}\d\d?\b)"
)


def _borrowed(
    entity: str, recognizer: type[PatternRecognizer], least: float, guard: str = ""
) -> list[Shape]:
    """The patterns that Presidio scores at `least` or more, without their validators."""
    return [
        Shape(entity, regex.compile(guard + pattern.regex, regex.IGNORECASE), 0.8, _DIGIT)
        for pattern in recognizer.PATTERNS  # type: ignore[attr-defined]
        if pattern.score >= least
    ]


def _shape(
    entity: str, pattern: str, score: float, trigger: regex.Pattern[str] | None = _DIGITS
) -> Shape:
    return Shape(entity, compiled(pattern), score, trigger)


SHAPES = (
    _shape(
        "EMAIL_ADDRESS",
        rf"""(?:{_MAILBOX}|"[^"@]{{1,64}}")(?:{_DOT}[\w+'-]{{1,64}}+){{0,6}}{_AT}
        (?:{_LABEL}(?:{_DOT}{_LABEL}){{1,8}}(?<=[a-z]|\.\d+) | (?<=\S@)[a-z]{_LABEL}
           | {_LABEL}\.[ ](?:com|org|net|edu|gov)\b)""",
        1.0,
        compiled(r"@|%40|at[\])}>]"),
    ),
    _shape(
        "EMAIL_ADDRESS",
        rf"""{_MAILBOX}(?:{_DOT}{_LABEL}){{0,3}}[ ]at[ ]
        (?:{_LABEL}(?:[ ]?[\[(]dot[\])][ ]?|[ ]dot[ ]){_LABEL}(?:{_DOT}{_LABEL}){{0,3}}
           | (?:gmail|hotmail|yahoo|outlook|icloud)\.com)""",
        0.8,
        compiled(r"dot\b|\.com"),
    ),
    _shape(
        "EMAIL_ADDRESS",
        rf"""{_MAILBOX}(?:\.{_LABEL}){{1,3}}(?<=[a-z]{{3}}\d*)(?<!\.{_EXTENSION})
        [ ]at[ ]{_LABEL}(?:\.[a-z]{{2,}}+){{1,3}}""",
        0.7,
        compiled(r"[ ]at[ ][\w-]{1,63}+\.\w"),
    ),
    _shape(
        "ACCOUNT_NUMBER",
        r"""(?:[\\/]users[\\/](?!public\b|shared\b)|\b(?:user|login|account)[ :]{1,2}\w{2,15}\\
        |\b(?:linkedin\.com/in|(?:facebook|instagram|twitter|x)\.com)/)(?<value>\w[\w.-]{1,60}\w)""",
        0.7,
        compiled(r"[\\/]"),
    ),
    # Digits dictated to a phone.
    _shape(
        "ACCOUNT_NUMBER",
        rf"\b{_SPOKEN_DIGIT}(?:[ ,-]{{1,2}}{_SPOKEN_DIGIT}){{6,}}+",
        0.7,
        None,
    ),
    # A vehicle's identification number, and its plate.
    _shape(
        "ACCOUNT_NUMBER",
        r"\b(?=(?:\d*+[a-z]){3})(?=[a-z]*+\d\d?[a-z])[a-hj-npr-z\d]{12}\d{5}\b",
        0.7,
    ),
    _shape(
        "NATIONAL_ID",
        r"""\b(?:(?:reg|registration|licen[cs]e|number)[ ]plate
        |(?:car|vehicle|van)[ ]reg(?:istration)?)
        (?:[ :\#.]|\b(?:is|number|no)\b){1,6}
        (?<value>[a-z]{2}\d\d[ ]?[a-z]{3}
          |(?=[a-z -]{0,6}\d)(?-i:[A-Z\d]{1,7}(?:[ -][A-Z\d]{1,4}){0,3}))\b
        (?<![ ]\d{1,4})""",
        0.8,
        compiled("plate|reg"),
    ),
    _shape(
        "STREET_ADDRESS",
        r"(?<![\w.])(?!\d\.\d+,[ ]?\d\.)-?[1-8]?\d\.\d{5,9},[ ]?-?1?\d?\d\.\d{5,9}\b",
        0.8,
    ),
    _shape("PERSON", r"(?<![\w@])@[a-z][\w.]{1,30}\w", 0.6, compiled("@")),
    _shape(
        "IBAN_CODE",
        r"""(?<![a-z\d])(?!fy)[a-z]{2}[ ]?\d\d
        (?: (?=(?:[a-z]*+\d){7})[a-z\d]{11,30}
          | [ -]?[a-z\d]{4}(?:[ -]?(?=[a-z]{0,3}\d|(?-i:[A-Z]{4}[ -]\w{0,3}\d))[a-z\d]{4}){2,7}
            (?:[ -]?(?=[a-z]{0,2}\d)[a-z\d]{1,3})?
            (?<=(?:\d[ a-z-]{0,10}){11})
          | (?<=no\d\d)(?:[ -]\d{4}){2}[ -]\d{3}
        )(?![a-z\d])""",
        1.0,
    ),
    _shape(
        "NATIONAL_ID",
        r"""(?<![\w-])(?:\d{3}[ ]?[-. ][ ]?\d\d[ ]?[-. ][ ]?\d{4} | [x*]{3}-?[x*]{2}-?\d{4}
        | \d{6}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dx] | \d{3}\.\d{3}\.\d{3}-\d\d
        | [a-z]{2}[ ]?\d\d[ ]?\d\d[ ]?\d\d[ ]?[a-d](?<![ ]a) | [a-z]{1,2}\d{6}\([\da]\)
        | [a-z]{6}\d\d[a-z]\d\d[a-z]\d{3}[a-z] | [a-z9]{5}\d{6}[a-z9]{2}\d[a-z]{2}
        | [a-z]{4}\d{6}[hm][a-z]{5}[a-z\d]\d | [stfgmxyz]\d{7}[a-z]
        | [a-z]{2}\d{6}[a-z] | \d{8}-?[a-z] | \d{7}[a-w][abhw] | \d{4}-\d{3}-\d{3}-[a-z]{2}
        )(?!\w)""",
        0.9,
    ),
    *_borrowed("NATIONAL_ID", presidio.UsMbiRecognizer, 0.3),
    *_borrowed("NATIONAL_ID", presidio.InPanRecognizer, 0.5),
    *_borrowed("NATIONAL_ID", presidio.FiPersonalIdentityCodeRecognizer, 0.5),
    *_borrowed("POSTCODE", presidio.UkPostcodeRecognizer, 0.1),
    *_borrowed("POSTCODE", presidio.CaPostalCodeRecognizer, 0.1),
    _shape(
        "POSTCODE",
        r"""(?:\b(?:zip|post(?:al)?[ ]?code|zip[ ]?code|pin[ ]?code|eircode|plz)|邮编|郵編|邮政编码)
        (?:[ :=#为是"']|is\b){0,6}
        (?<value>[a-z]?\d[\da-z]{1,6}(?:[- ](?:[a-z]{0,2}\d[\da-z]{1,3}|(?-i:[A-Z]{2})))?)\b""",
        0.9,
    ),
    _shape(
        "POSTCODE",
        r"""(?-i:(?<=[a-z],?[ ])(?:A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[AL]|K[SY]|LA|M[ADEINOST]
        |N[CDEHJMVY]|O[HK]|PA|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]))[ ]\d{5}(?:-\d{4})?\b""",
        0.7,
    ),
    *_borrowed("IP_ADDRESS", presidio.IpRecognizer, 0.6, guard=_NUMBERED_PART),
    *_borrowed("IP_ADDRESS", presidio.MacAddressRecognizer, 0.6),
    _shape("IP_ADDRESS", r"\b\d{1,3}(?:(?:[ ]\.[ ]|\[\.\])\d{1,3}){3}\b", 0.8),
    _shape("CREDIT_CARD", r"(?<!\w)(?:\d{4,6}[ -]?)?(?:[x*•]{4,}+[ -]?){1,3}\d{4}\b", 0.8),
    _shape("CREDIT_CARD", r"\b[2-6]\d{3}(?<!20\d\d|00)(?:,[ ]?\d{4}){3}\b", 0.7),
    _shape(
        "CREDIT_CARD",
        r"""\d{4}[ ,]{1,2}exp(?:iry|ires|iration)?(?:[ ]date)?[ :.]{1,2}
        (?<value>[01]?\d/\d{2,4})\b(?!/)""",
        0.7,
    ),
    _shape(
        "ACCOUNT_NUMBER",
        r"""\b(?:user[ ]?(?:name|id)|login)(?:[ ]?[:=][ ]?|[ ]is[ ]|[ ](?=[a-z]{3,30}[\d._]\w))
        (?<value>(?=\S{0,30}[\d._]\w|(?<=[:=][ ]?))\w[\w.-]{2,40}+)""",
        0.7,
        compiled("user|login"),
    ),
    _shape("DATE_OF_BIRTH", rf"{_BIRTH}{_NO_CUT_OFF}{{0,40}}?(?<value>{_BIRTH_DATE})", 0.9, None),
    _shape("DATE_OF_BIRTH", rf"{_BIRTH}(?:[ :]|is\b|in\b){{1,4}}(?<value>{_YEAR})", 0.6),
    _shape(
        "DATE_OF_BIRTH",
        rf"""(?<value>{_BIRTH_DATE})[ (]{{0,2}}
        (?:出生|生(?!效)|dob\b|is[ ]\w+[ ](?:dob|birth|date[ ]of[ ]b))""",
        0.9,
        compiled("生|dob|birth"),
    ),
    _shape("DATE", _FULL_DATE, 0.85, compiled(r"[\d月]")),
    _shape(
        "SECRET",
        rf"""{_SECRET_NAME}["']?(?:[ :=是为為はが「-]
        |\b(?:is|was|to|as|of|now|reset|set|changed)\b){{1,8}}
        (?<value>{_UNLIKE_A_WORD} | \d{{5,}}\b | (?<=[:=是为為s][ ]?)\d{{4}}\b)""",
        0.9,
        _SECRET_TRIGGER,
    ),
    _shape(
        "SECRET",
        rf"""{_PASSWORD}(?:
          ["']?[ ]?(?:[:=]|is\b|was\b|to\b)?[ ]?
          (?<value>"[^"]{{1,200}}"|“[^”]{{1,200}}”|(?<!\w)'[^']{{1,200}}')
        | [ ]?(?:is[ ]?)?[:=][ ]?(?!{_STATE})(?<value>\S+)
        | (?<=(?:\b(?:my|his|her|their|our|the|new|old|admin|and)[ ](?:\w+[ ])?|^|[,.][ ])\w+)
          [ ](?:is|was)[ ]
          (?<value>(?!{_STATE}(?![ ]\w+[ ]\w+[ ]\w))(?<=phrase[ ]\w+[ ])[^,.?!\n]{{1,100}}
                   | (?!{_STATE})\S+)
        | [ ]for[ ](?:\S{{1,64}}[ ]){{1,3}}is[ ](?<value>{_UNLIKE_A_WORD})
        ) | (?:{_SECRET_NAME}["']?[ ]?=[ ]?|(?:密[码碼]|パスワード)[ :是为為は「]{{1,3}}(?=[a-z]))
        (?<value>[!-~]{{4,}})""",
        0.8,
        _SECRET_TRIGGER,
    ),
    _shape(
        "SECRET",
        r"""(?:\b(?:pin|cv[vc]2?|otp|(?:security|verification|one[- ]time|2fa|mfa|access|sms|login
        |auth(?:entication)?|activation)[ ]code|code[ ](?:\w+[ ]){1,2}(?:texted|sent)[ ]me)
        |验证码|暗証番号|(?:セキュリティ|認証|確認)コード)
        (?:[ :=#是为はが「]|\b(?:is|was|to|number|code)\b|no\b\.?){0,8}
        (?<value>\d(?:[ -]?\d){2,7})\b""",
        0.9,
    ),
    # What stands in for a password when it is lost.
    _shape(
        "SECRET",
        rf"""\b(?:(?:memorable|secret|security)[ ](?:word|answer|place|name)
          |answer[ ]to[ ]\w+[ ]security[ ]question)
          (?:[ ]?[:=][ ]?|[ ](?:is|was)[ ])(?!{_STATE})(?<value>[^\s,.?!]+(?-i:[ ][A-Z][a-z]+)?)
        | \b(?:recovery|seed|mnemonic)[ ](?:phrase|words)(?:[ ]?[:=][ ]?|[ ]is[ ])
          (?<value>[a-z]{{3,8}}(?:,?[ ][a-z]{{3,8}}\b){{11,23}})
        | \b(?:backup|recovery)[ ]code(?:[ ]?[:=][ ]?|[ ](?:is[ ])?)
          (?<value>(?=[a-z-]{{0,20}}\d)[a-z\d-]{{6,}})
        | \bauthorization:[ ]?(?:basic|bearer|token)[ ](?<value>[\w.+/=~-]{{12,}})""",
        0.8,
        compiled("memorable|sec[ru]|recovery|seed|mnemonic|backup|authorization"),
    ),
    _shape(
        "SECRET",
        r"""-----BEGIN[ A-Z]{1,30}KEY-----(?s:.*?)(?:-----END[ A-Z]{1,30}-----|\Z)
        | ://(?<value>[^\s/:@]{0,64}:[^\s/]{1,128})@
        | \b(?:bearer|basic)[ ](?<value>(?=\S{0,64}[\d=])[\w.+/=~-]{12,})
        | (?<![\w-])(?:(?-i:eyJ)[\w-]{8,}(?:\.[\w-]*){0,4}
        | (?-i:A[KS]IA[A-Z\d]{12,}|AIza[\w-]{20,})
          | (?:[spr]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|whsec)[_-]
            (?=[\w-]{0,64}\d|\w{20})[\w-]{10,}
          | [\da-f]{32,}\b)""",
        0.95,
        None,
    ),
    # Random text changes between digits, capitals and small letters far more often than names do.
    _shape(
        "SECRET",
        r"""(?<![\w+/=-])(?=[\w+/=-]{20})
        (?=(?-i:(?:[\w+/=-]{0,12}?(?>[a-z][A-Z\d]|\d[A-Za-z]|[A-Z]\d)){6}+))
        (?=\S{0,40}?[a-z\d]{12})(?=\S{0,40}\d)[\w+/=-]+
        | (?<!\S)(?-i:(?=\S{0,30}[a-z])(?=\S{0,30}[A-Z]))(?=\S{0,30}\d)(?=\S{0,30}[!\#$%^&*@])
          (?!\S{0,30}[/,=]|\*\*|\#|\S{1,8}\*\d)[!-~]{8,32}(?!\S)""",
        0.6,
        _DIGIT,
    ),
)

# Greek letters that science uses as symbols are no language, unless they make up a word.
_GREEK_SYMBOL = r"(?<!\p{Greek})[α-ξπ-ωΓΔΘΛΞΠΣΦΨΩ]{1,2}(?!\p{Greek})"


def uncovered_script(entity: str, scripts: list[str]) -> Shape:
    """Words with letters of any other script, such as a Cyrillic "о" inside a Latin name."""
    covered = "".join(rf"\p{{{script}}}" for script in scripts)
    foreign = rf"(?:(?!{_GREEK_SYMBOL})[^\P{{L}}\p{{Common}}{covered}])"
    word = rf"(?:(?<!\p{{Latin}})\p{{Latin}}++)?{foreign}[^\P{{L}}\p{{Han}}]*+"
    if "Han" not in scripts:
        word += r"\p{L}*+"
    first = word
    if "Hiragana" not in scripts:
        # Han characters among kana are Japanese, whose names the Chinese rules can't find.
        first = rf"(?<!\p{{Han}})\p{{Han}}*+[\p{{Hiragana}}\p{{Katakana}}]\p{{L}}*+|{word}"
    pattern = regex.compile(rf"(?:{first})(?:[ '-]{word})*+")
    return Shape(
        entity, pattern, 1.0, regex.compile(r"[^\x00-\x7f]") if "Latin" in scripts else None
    )
