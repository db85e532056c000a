"""Finds places smaller than a country, and named facilities, in Japanese."""

from collections.abc import Iterator

from gateway.privacy.findings import compiled, matches
from gateway.privacy.masking import Span

# The prefectures and largest cities, which are often named without 県 or 市.
_KNOWN = """(?:北海道|青森|岩手|宮城|秋田|山形|福島|茨城|栃木|群馬|埼玉|千葉|東京|神奈川|新潟|富山
    |石川|福井|山梨|長野|岐阜|静岡|愛知|三重(?=県)|滋賀|京都|大阪|兵庫|奈良|和歌山|鳥取|島根|岡山
    |広島|山口|徳島|香川|愛媛|高知|福岡|佐賀|長崎|熊本|大分(?=[県市])|宮崎|鹿児島|沖縄|札幌|仙台
    |横浜|川崎(?!病)|相模原|浜松|名古屋|神戸|北九州|那覇|金沢|宇都宮|盛岡|函館|旭川|八王子|姫路
    |倉敷|新宿|渋谷|池袋|品川|世田谷)"""
_NOUN = r"[\p{Han}\p{Katakana}ー]"
# Hiragana in a name: it opens a phrase, or follows a particle.
_SOFT = r"(?:(?<!\p{L})|(?<=[\p{Han}\p{Katakana}][のはがをにへでと]))\p{Hiragana}{2,5}"
_DIVISION = r"(?:市(?![販場民])|区(?![分別切画間域])|町|村|郡)"
_PLACE = compiled(
    rf"""{_KNOWN}[都府県]?(?:\p{{Han}}{{0,4}}?{_DIVISION}){{0,2}}
    | (?:\p{{Han}}{{1,4}}|{_SOFT}(?<![のはがをにへでとるたい])){_DIVISION}(?<!都市|地区|[農漁]村)
    | {_NOUN}{{2,8}}(?=在住|出身|に住[んむみ])"""
)
_NO_PLACE = compiled(
    "[各同当他市区町村]+$|.*市区?町村|日本|海外|国[内外]|[県市都区町][内外]|外国|施設|自宅|地[方域]"
)
_FACILITY = compiled(
    rf"""(?<name>(?:{_SOFT}(?<![のはがをにへでるたな])|\p{{Han}}[のが](?=[門森丘里杜]))?{_NOUN}{{0,16}}
      (?:がん{_NOUN}{{0,6}})?)
      (?:病院|医院|診療所|クリニック|薬局|(?:医療|研究|がん)センター)
    | (?:老人ホーム|保健施設|グループホーム)「?(?<name>\p{{L}}{{1,8}}?[苑園荘])"""
)
# These say what kind of facility it is, and not which.
_KINDS = compiled(
    r"""(?:総合|大学|[公私市県]立|民間|救急|救命|専門|精神|[内外歯眼]?科|小児|産婦人|整形|皮膚|院[内外]
    |調剤|保険|門前|[急慢]性期|回復期|療養型?|地域|医療|支援|拠点|連携|協力|指定|特定|機能|一般|動物
    |[転入退]院先?|紹介[先元]?|搬送先?|かかりつけ|がん|診療|[当他同各本前]|リハビリ(?:テーション)?)*+"""
)
_IN_JAPAN = compiled(_KNOWN)
_KANA = compiled(r"[\p{Hiragana}\p{Katakana}]")


def find_japanese_places(text: str) -> Iterator[Span]:
    # Kanji alone may be Chinese, which has its own rules, unless a place in Japan is named.
    japanese = _KANA.search(text)
    for match in matches(_PLACE, text):
        if (japanese and not _NO_PLACE.match(match[0])) or _IN_JAPAN.match(match[0]):
            yield Span("PLACE", *match.span(), 0.6)
    for match in matches(_FACILITY, text):
        if (japanese or "病院" in match[0]) and not _KINDS.fullmatch(match["name"]):
            yield Span("FACILITY", *match.span(), 0.8)
