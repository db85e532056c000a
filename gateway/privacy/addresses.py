"""Finds street addresses: first a part that only an address has, then the rest around it."""

from collections.abc import Iterator

from gateway.privacy.findings import compiled
from gateway.privacy.lexicon import Kind
from gateway.privacy.masking import Span
from gateway.privacy.words import CALENDAR, FUNCTION_WORDS, Word, Words, word_set

_STREETS = word_set("street st str road rd avenue ave boulevard blvd lane ln terrace crescent")
# These are everyday words too, so they need a name before them.
_LESSER_STREETS = word_set("""
    drive dr way court ct courts place pl square sq close row park parkway pkwy highway hwy circle
    cir trail gardens grove hill hills mews walk alley plaza loop pike quay wharf green heights
    crossing ridge point view vale parade rise gate pass path run bypass expressway freeway
    turnpike cove creek estate estates manor meadows springs station valley village harbor bridge
    streets roads junction esplanade promenade marg nagar colony
""")
_ROADS = word_set("drive court place square close circle parkway highway gardens grove")
# In other languages this word comes first, or stands apart from the name.
_FOREIGN_STREETS = word_set("""
    rue rua avenue boulevard calle avenida avda av carrer carrera paseo camino praca travessa
    estrada alameda viale piazza piazzale corso vicolo strada largo chemin allee impasse quai ul
    ulica aleja trg cesta utca utja ut u ter rkp krt strasse weg platz gasse straat laan plein gata
    gatan vej vei veien vagen terrasse namesti jalan jl sokak cadde caddesi mahallesi prospekt
    ulitsa via
""")
_ALSO_ENGLISH = word_set("via avenue boulevard")
_COMPOUND = compiled(
    r"""\w{2,}(?:strasse|str|weg|gasse|platz|allee|damm|ufer|straat|laan|plein|gracht|dijk|singel
    |gatan|gata|gade|vagen|vej|veien|vegen|vei|stien|katu|tie|kuja|straeti|braut|vegur)"""
)
_UNITS = word_set("""
    apt apartment suite ste flat unit floor fl room rm building bldg block box psc studio level
    depto edif
""")
_MILITARY = word_set("apo fpo dpo")
_SHIPS = word_set("uss usns usnv uscgc")
_PLACE_PARTS = word_set("""
    north south east west n s e w ne nw se sw new old upper lower great little united kingdom
    states republic islands island city town county port saint fort mount lake beach bay po p o
    corner house cottage plot blk villa sector bis
""")
_LINKS = word_set(
    "and of de del della di da do dos das du des la le les el na nad pod am im an sur"
)
_NOT_ADDRESSES = word_set("wall high silk belt sesame")
_LABELS = word_set("""
    phone tel mobile fax email e dob ssn born account call name date desk website office
""")
_CUES = word_set("""
    address addresses addr live lives lived living reside resides residing located moved moving
    sent send ship shipped deliver delivered mail mailed
""")
_BETWEEN = word_set("is was at to in on as with it the now same of side north south east west")
_NUMBERED = word_set("""
    rule section article chapter part form page table figure step phase stage type grade tier
    category class level version paragraph schedule appendix day week year
""")
_POSTCODE_END = compiled(r"(?:[a-z]{1,2}\d[a-z\d]?)?\d[a-z][a-z\d]")
# A pasted address may have a quote mark or a bullet at the start of each line.
_GAP = compiled(r"(?:[ ,()/\#'|-]|\n[^\w\n]{0,6}+){0,8}")
_ADDRESS_WORDS = _STREETS | _LESSER_STREETS | _FOREIGN_STREETS | _UNITS | _MILITARY | _PLACE_PARTS
_REACH = 24


def find_addresses(words: Words) -> Iterator[Span]:
    covered = -1
    for index in range(len(words)):
        if index > covered and (core := _core(words, index)):
            first, covered = _extend(words, core[0], -1), _extend(words, core[1], 1)
            yield Span("STREET_ADDRESS", words[first].start, words[covered].end, 0.85)


def _core(words: Words, index: int) -> tuple[int, int] | None:
    """The first and last word of something at `index` that only an address has."""
    word, before, after = words[index], words.at(index - 1), words.at(index + 1)
    key = word.key
    if word.numeric:
        return _numbered(words, index) or _with_postcode(words, index) or _placed(words, index)
    if key == "bag" and before.key in ("private", "locked") and after.numeric and word.capitalised:
        return index - 1, index + 1
    if (key in _STREETS or key in _LESSER_STREETS) and (start := _street_start(words, index)) >= 0:
        return start, index
    if key == "broadway" and _is_house_number(before):
        return index - 1, index
    if key in _MILITARY and after.key in ("aa", "ae", "ap"):
        return next(
            (i for i in range(max(0, index - 3), index) if words[i].key in _SHIPS), index
        ), index + 1
    if _is_house_number(after) and after.gap in (" ", ". ", " #", ".", ", "):
        if key == "box" and before.key in ("po", "o", "office", "gpo"):
            return index - 1, index + 1
        if key in ("apt", "apartment", "suite", "psc", "postbus", "postfach") and not _is_year(
            after
        ):
            return index, index + 1
        beyond = words.at(index + 2)
        named = (_is_proper(beyond) or beyond.key == "box") and not (beyond.acronym or beyond.opens)
        if key in ("flat", "unit") and named:
            return index, index + 1
        if (
            _COMPOUND.fullmatch(key)
            and word.entry.ordinary < 1
            and not word.entry.flags & Kind.GIVEN
        ):
            return index, index + 1
    if key in _FOREIGN_STREETS:
        return _foreign_street(words, index)
    if key in ("corner", "junction", "intersection") and after.key == "of":
        return _corner(words, index)
    return None


def _corner(words: Words, index: int) -> tuple[int, int] | None:
    """ "The corner of Elm and Fifth Avenue"."""
    parts = words[index + 2 : index + 10]
    link = next((n for n, word in enumerate(parts) if word.key == "and"), 0)
    streets = _STREETS if words[index].key == "intersection" else _ADDRESS_WORDS
    named = words[index].key == "corner" and any(map(_is_proper, parts[:link]))
    if not link or link == len(parts) - 1 or not (named or any(w.key in streets for w in parts)):
        return None
    last = index + link + 3
    if words.at(last + 1).gap == " " and words.at(last + 1).key not in FUNCTION_WORDS:
        last += 1
    return index - (words.at(index - 1).key == "the"), last


def _street_start(words: Words, index: int) -> int:
    """Where "12 Mill Lane" begins, given where it ends; or -1."""
    street = words[index]
    plain = street.key in _STREETS
    named = street.proper
    for start in range(index - 1, max(-1, index - 6), -1):
        word = words[start]
        gap = words[start + 1].gap
        if gap not in (" ", ", ", "-", ". ", "\n") or word.key in FUNCTION_WORDS:
            break
        if gap == ". " and word.numeric and word.opens:
            break
        if _is_house_number(word) and start < index - 1:
            led = words.at(start - 1).key in _CUES | {"at"} or words.at(start - 2).key in _CUES
            followed = words.at(index + 1).gap in (", ", "\n") and _is_proper(words.at(index + 1))
            if words.at(start - 1).key in _NUMBERED or (
                _is_year(word) and not (plain or led or followed)
            ):
                return -1
            named = named or (
                street.key in _ROADS and start == index - 2 and _is_namesake(words[index - 1])
            )
            return start if (plain and start > index - 4) or named or led or followed else -1
        if word.numeric and not word.key.endswith(("st", "nd", "rd", "th")):
            break
        named = named or (_is_proper(word) and not word.acronym)
        if word.key in _NUMBERED and not word.proper:
            break
        if word.key.endswith("s") and word.entry.ordinary > 0 and not word.proper:
            break
    name = words.at(index - 1)
    if not plain or street.gap != " " or name.key in _NOT_ADDRESSES or name.key in FUNCTION_WORDS:
        return -1
    # With no number, "St" may be a saint and "lane" any lane.
    preposition = words.at(index - 2).key
    if len(street.key) <= 3 and words.at(index + 1).gap == " ":
        return -1
    in_town = street.proper and words.at(index + 1).gap == ", " and words.at(index + 1).proper
    if street.key in ("lane", "st") and preposition not in ("on", "at", "in") and not in_town:
        return -1
    named = (_is_proper(name) and not name.acronym) or preposition in ("on", "at")
    return index - 1 if named else -1


def _foreign_street(words: Words, index: int) -> tuple[int, int] | None:
    """ "Rue de Rivoli 12", "12 rue de Rivoli" or "Villacher Strasse 89"."""
    word, before, after = words[index], words.at(index - 1), words.at(index + 1)
    if _is_house_number(after) and _is_proper(before) and word.key != "via":
        return (index - 1, index + 1) if word.gap == " " else None
    if word.key == "u" or (
        word.key in ("via", "ut", "av", "ter") and word.capitalised < after.capitalised
    ):
        return None
    named = False
    for last in range(index + 1, index + 8):
        part = words.at(last)
        if part.gap not in (" ", ". ", ", ", "-", "."):
            break
        if _is_house_number(part):
            dated = word.key == "via" and (_is_year(part) or len(part.key) > 3)
            return (index, last) if named and part.gap != "-" and not dated else None
        if part.acronym or part.key in _NUMBERED:
            break
        if _is_proper(part) or (word.key not in _ALSO_ENGLISH and part.key not in FUNCTION_WORDS):
            named = True
            if _is_house_number(before) and word.key != "via":
                return index - 1, last
        elif part.key not in _LINKS:
            break
    return None


def _numbered(words: Words, index: int) -> tuple[int, int] | None:
    """A number and a name with no word for "street", where something else shows an address."""
    word, before, after = words[index], words.at(index - 1), words.at(index + 1)
    if not _is_house_number(word) or before.key in _NUMBERED or before.key in CALENDAR:
        return None
    name = [w for w in words[index + 1 : index + 5] if w.gap in (" ", ". ")]
    size = next((n for n, part in enumerate(name) if not _is_proper(part)), len(name))
    numbered_twice = size == 1 and not after.acronym and _is_house_number(words.at(index + 2))
    if after.gap == " " and (
        any(map(_is_foreign, name[:size])) or (numbered_twice and after.entry.ordinary < -2)
    ):
        first, last = index, index + size
        second = words.at(last + 1)
        # "5366 Pivovarská 276", or a postcode and its town.
        leads = len(word.key) > 2 and (not _is_year(word) or before.opens or before.key == "at")
        if leads and _is_house_number(second) and second.gap == " " and not _is_year(second):
            return first, last + 1
        if len(word.key) == 5 and after.entry.flags & Kind.CITY:
            return first, last
    elif word.gap == " " and _is_proper(before) and not before.acronym:
        first, last = index - 1, index
        while first > index - 4 and words[first].gap == " " and _is_proper(words.at(first - 1)):
            first -= 1
        if not any(map(_is_foreign, words[first:index])):
            return None
        if _is_street_name(before) and _stands_alone(word, after):
            return first, last
    else:
        return None
    cue = first - 1
    while cue > first - 6 and words.at(cue).key in _BETWEEN:
        cue -= 1
    town = words.at(last + 1)
    in_town = town.gap in (", ", "\n") and (town.entry.place >= 0 or _is_postcode(town))
    located = words.at(first - 1).key in ("at", "on") or town.key in _STREETS
    if words.at(cue).key in _CUES or ((in_town or located) and not _is_year(word)):
        return first, last
    return None


def _is_street_name(word: Word) -> bool:
    """A person's surname or a place, as streets are called where no word says "street"."""
    entry = word.entry
    named = max(entry.uncased, entry.place) >= 1 or not word.text.isascii()
    return named and not entry.flags & (Kind.COMMON_GIVEN | Kind.REGION | Kind.STATE | Kind.CITY)


def _stands_alone(number: Word, after: Word) -> bool:
    """Whether a number counts nothing, and is neither a year nor a round amount."""
    counts = after.gap == " " and after.key not in FUNCTION_WORDS and not _is_proper(after)
    decimal = after.numeric and after.gap in (".", ",", ":", "/")
    plain = len(number.key) > 1 and not number.key.endswith("00") and not _is_year(number)
    return plain and not counts and not decimal and not after.gap.startswith("%")


def _with_postcode(words: Words, index: int) -> tuple[int, int] | None:
    """Any kind of street, known by the town and postcode after it: "17 Kennedy Row, Tony 2609"."""
    word, before, after = words[index], words.at(index - 1), words.at(index + 1)
    if not _is_house_number(word) or before.key in _NUMBERED or before.key in CALENDAR:
        return None
    if len(word.key) == 5 and word.gap in (", ", "\n") and after.gap == " ":
        return (index, index + 1) if _is_proper(before) and _is_foreign(after) else None
    if not (_is_proper(after) or _is_proper(before)):
        return None
    parts = words[index + 1 : _extend(words, index, 1) + 1]
    line = next((n for n, part in enumerate(parts) if {",", "\n"} & set(part.gap)), len(parts))
    coded = any(_is_postcode(part) or _POSTCODE_END.fullmatch(part.key) for part in parts[line:])
    if coded and any(map(_is_foreign, (before, *parts))):
        return index, index + len(parts)
    return None


def _placed(words: Words, index: int) -> tuple[int, int] | None:
    """A number and any name, said to be an address or followed by a city: "9 The Willows"."""
    word, before = words[index], words.at(index - 1)
    first = index + 1 + (words.at(index + 1).text == "The")
    name = words.at(first)
    if (
        not _is_house_number(word)
        or _is_year(word)
        or name.gap != " "
        or not name.text[:1].isupper()
    ):
        return None
    if before.key in _NUMBERED or before.key in CALENDAR or name.key in CALENDAR:
        return None
    cue = words.at(index - 2) if before.key in ("is", "at") else before if ":" in word.gap else word
    if cue.key in ("address", "lives", "live", "living", "resides"):
        return index, first
    parts = words[first : _extend(words, index, 1) + 1]
    lines = [part for part in parts[1:] if part.gap == ", "]
    # With no word for "street", it takes a district as well as the city.
    in_city = any(part.entry.flags & Kind.CITY for part in lines[1:])
    return (index, first) if in_city and _is_foreign(name) else None


def _is_house_number(word: Word) -> bool:
    digits = word.key[:-1] if word.key[-1:].isalpha() else word.key
    return digits.isdigit() and len(digits) <= 6 and not word.gap.endswith(("$", "£", "€"))


def _is_postcode(word: Word) -> bool:
    return word.key.isdigit() and 4 <= len(word.key) <= 6 and not _is_year(word)


def _is_year(word: Word) -> bool:
    return len(word.key) == 4 and word.key.startswith(("19", "20"))


def _is_proper(word: Word) -> bool:
    if not word.key or word.numeric or word.key in FUNCTION_WORDS or word.key in CALENDAR:
        return False
    # A run of Chinese or Japanese is a whole clause, and has its own rules.
    if word.key[0] >= "\u3041":
        return False
    entry = word.entry
    return word.proper or entry.ordinary < 0 or not entry.known or not word.text.isascii()


def _is_namesake(word: Word) -> bool:
    """An ordinary word that streets are named after, as people and towns are: "oak", "mill"."""
    return max(word.entry.capitalised, word.entry.place) >= -2 and not word.key.endswith("s")


def _is_foreign(word: Word) -> bool:
    """A word that could be the whole name of a street."""
    entry = word.entry
    unusual = max(entry.place, entry.uncased) >= -2 or not word.text.isascii()
    if not _is_proper(word) or word.acronym or len(word.key) < 4 or entry.flags & Kind.REGION:
        return False
    return not entry.known or (unusual and entry.ordinary < 2 and word.key != "pence")


def _extend(words: Words, edge: int, step: int) -> int:
    """The furthest word in one direction that is still part of the address."""
    index, doubts = edge, 0
    for _ in range(_REACH):
        index += step
        word = words.at(index)
        left, right = words.at(min(index, index - step)), words.at(max(index, index - step))
        gap = right.gap
        if gap.startswith(".") and _is_abbreviated(left, right):
            gap = gap[1:]
        if not word.key or not _GAP.fullmatch(gap) or "\n\n" in gap or word.possessive:
            break
        if (
            word.key in _LABELS
            or words.at(index + 1).gap.startswith((":", "@"))
            or word.key in _CUES
        ):
            break
        if _belongs(word, gap, step, words.at(index + step)):
            edge, doubts = index, 0
        elif (
            word.key in _LINKS
            or (step > 0 and word.key not in FUNCTION_WORDS)
            or len(word.key) == 1
        ):
            # One doubtful word is taken if more of the address follows it.
            doubts += 1
            if doubts > 1 + (word.key in _LINKS):
                break
        else:
            break
    return edge


def _is_abbreviated(left: Word, right: Word) -> bool:
    """Whether the full stop between two words is inside an address and ends no sentence."""
    if right.key in FUNCTION_WORDS and right.key != "o":
        return False
    short = len(left.key) == 1 or (len(left.key) <= 5 and left.key in _ADDRESS_WORDS)
    short = short or left.key.endswith("str")
    return short or right.gap != ". " or right.key in _UNITS or (left.numeric and _is_proper(right))


def _belongs(word: Word, gap: str, step: int, beyond: Word) -> bool:
    if word.numeric:
        return len(word.key) <= 8
    if word.key in FUNCTION_WORDS:
        # A state's code, such as IN or OR.
        return (
            step > 0
            and len(word.key) == 2
            and (word.acronym or (gap != " " and _is_postcode(beyond)))
        )
    if word.key in _ADDRESS_WORDS or _is_proper(word):
        return True
    if step < 0:
        return False
    if word.text.isupper() and len(word.key) == 2:
        return True
    on_its_own = gap != " " and beyond.gap != " "
    return (
        word.acronym
        or word.entry.place >= 0
        or (on_its_own and bool(beyond.key))
        or (word.capitalised and "\n" in gap)
    )
