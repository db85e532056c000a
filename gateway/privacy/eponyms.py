"""Names that stand for a disease, a law, a method or a firm, which a question needs."""

from gateway.privacy.lexicon import DATA, Kind
from gateway.privacy.words import DETERMINERS, FUNCTION_WORDS, Word, Words, word_set

# Any lone surname is kept before these, possessive or not: "Takayasu's arteritis".
_OWNED = word_set("""
    disease diseases syndrome palsy lymphoma sarcoma phenomenon ataxia chorea dystrophy thyroiditis
    arteritis encephalopathy aphasia esophagus oesophagus neuroma contracture progeria triad reflex
    granulomatosis macroglobulinemia diverticulum theorem paradox principle equation lemma razor
    coefficient hierarchy syndicate
""")
# And before these without a possessive: "Fanconi anemia".
_TECHNICAL = _OWNED | word_set("""
    doctrine convention treaty accord accords directive principles criteria criterion scale index
    ratio formula method curve effect simulation regression correlation estimator algorithm
    classification staging maneuver manoeuvre technique stain smear blot assay virus cells bodies
    apparatus pathway signaling signalling receptor protein proteins gene genes kinase mutation
    fragment fragments mice rats sequencing hypothesis theory anemia anaemia prize committee
    commission framework inc ltd llc plc corp island islands river county airport
    forceps retractor syndicate
""")
# These may follow a customer's name too ("can Okafor act"), so they need "the" or a capital.
_GENERAL = word_set("""
    act acts rule rules law laws amendment protocol regulation regulations standard standards
    guidelines model test score cycle procedure catheter tube monitor fever complex sign reaction
    solution diet vaccine questionnaire inventory analysis distribution award scholarship tumor
    tumour program programme bank university college institute foundation clinic hospital center
    centre exchange lake city
""")
# And these are so likely to that only a familiar eponym is kept.
_PERSONAL = word_set("""
    ira iras 401k plan plans grant grants loan loans tax fund bond bonds conversion insurance
    position operation fracture body cell ii iii
""")
_STORMS = word_set("hurricane typhoon cyclone storm")
_HEADS = _TECHNICAL | _GENERAL | _PERSONAL
# Eponyms that are used alone, or before any of the words above.
_FAMILIAR = word_set("""
    alzheimer alzheimers parkinson parkinsons crohn crohns hodgkin hodgkins huntington addisons
    asperger aspergers tourette tourettes hashimoto cushing raynaud raynauds sjogren meniere marfan
    kaposi lyme apgar braden gleason pap coombs mantoux whipple mohs nissen colles fowler
    trendelenburg heimlich doppler holter foley golgi krebs purkinje langerhans schwann kupffer
    lewy gram roth keogh stafford perkins pell coverdell cobra medigap fico ponzi volcker basel
    sharpe tobin wolfsberg egmont lloyd lloyds moody moodys fitch bloomberg reuters barclays schwab
    aetna cigna humana kaiser wilcoxon fisher bonferroni bayes markov poisson turing cox pearson
    spearman sharia shariah shari'a shari'ah murabaha mudaraba mudarabah musharaka ijara ijarah
    wakala takaful zelle venmo sterling levy epsom caldicott gillick tarasoff magnitsky mallampati
    romberg epley rinne kussmaul yankauer
""")
_ALSO_COMMON_NAMES = word_set("""
    braden gleason foley fowler roth stafford perkins sharpe tobin lloyd moody fitch kaiser fisher
    cox pearson hashimoto whipple nissen coombs schwab
""")
# Medicines, products, holidays and nationalities that read like names. They are masked only
# beside a real one.
THINGS = word_set("""
    humira keytruda ozempic wegovy mounjaro zepbound rybelsus trulicity victoza saxenda jardiance
    farxiga januvia eliquis xarelto pradaxa entresto repatha stelara skyrizi rinvoq dupixent
    cosentyx taltz tremfya otezla enbrel remicade entyvio ocrevus opdivo ibrance imbruvica revlimid
    darzalex tagrisso xtandi eylea prolia biktarvy truvada descovy paxlovid shingrix gardasil
    trelegy spiriva advair lantus tresiba humalog lyrica cymbalta latuda vraylar vyvanse concerta
    allegra mirena kyleena narcan norco keppra lasix coumadin kisqali verzenio leqembi okta jira
    asana trello ariba coupa kronos cerner temenos murex avaloq klarna monzo revolut wero santander
    nordea allianz anthem optum bupa siri christmas easter ramadan eid diwali hanukkah passover
    juneteenth broadway takaful esma mena apac emea english british welsh irish scottish french
    german dutch danish swiss polish greek roman chinese indian thai arab latino latina hindi
    states russian cuban nigerian kenyan brazilian italian turkish israeli saudi emirati filipino
    korean somali iraqi muslim scotland wales england korea america congo god eula
    tamiflu alaris aviva kafka
""")
_SET_PHRASES = """
    dodd frank, sarbanes oxley, gramm leach bliley, glass steagall, davis bacon, taft hartley,
    hart scott rodino, lilly ledbetter, mccarran ferguson, hill burton, hatch waxman, jones act,
    miranda rights, howey test, roe v wade, paris agreement, reg b, reg cc, reg d, reg e, reg z,
    black scholes, monte carlo, mark to market, green bond, green bonds, wall street, dow jones,
    fannie mae, freddie mac, ginnie mae, sallie mae, wells fargo, morgan stanley, goldman sachs,
    charles schwab, jp morgan, j p morgan, morgan chase, merrill lynch, ernst young, eli lilly,
    johnson johnson, johns hopkins, kaiser permanente, berkshire hathaway, lehman brothers,
    dun bradstreet, standard poor, blue cross, blue shield, epstein barr, guillain barre,
    ehlers danlos, creutzfeldt jakob, charcot marie tooth, tay sachs, stevens johnson, lou gehrig,
    wolff parkinson white, prader willi, von willebrand, li fraumeni, kaplan meier, mann whitney,
    braxton hicks, cheyne stokes, child pugh, cockcroft gault, morse fall, west nile,
    martin luther king day, martin luther king jr day, abu dhabi, los angeles, san francisco,
    san diego, las vegas, kuala lumpur, tel aviv, saharan africa, asia pacific, latin america,
    bona fide, de minimis, pro rata, ad hoc, prima facie, pari passu, de novo, mutatis mutandis,
    st patrick, hague visby, york antwerp, bair hugger, jackson pratt, altman z, ogden rate,
    lombard loan, hickman line, ringer lactate, macaulay duration, hartmann solution,
    force majeure, inter alia, et al
"""
_REGIONS = (DATA / "regions.txt").read_text().splitlines()
_PHRASES = frozenset(tuple(phrase.split()) for phrase in (*_SET_PHRASES.split(","), *_REGIONS))
_PHRASE_OPENERS = frozenset(phrase[0] for phrase in _PHRASES)


def set_phrases(words: Words) -> set[int]:
    """The indexes of words inside a well-known phrase such as "Fannie Mae"."""
    found: set[int] = set()
    for index, word in enumerate(words):
        if word.key in _PHRASE_OPENERS:
            keys = tuple(word.key for word in words[index : index + 7])
            for size in range(2, len(keys) + 1):
                if keys[:size] in _PHRASES:
                    found.update(range(index, index + size))
    return found


def is_eponym(words: Words, first: int, last: int) -> bool:
    """Whether the name in `words[first : last + 1]` names a thing and not a person."""
    storm = words.at(last - 1)
    if storm.key in _STORMS and storm.capitalised and first >= last - 1 and words[last].gap == " ":
        return _is_given(words[last]) and not words[last].entry.flags & Kind.COMMON_SURNAME
    # "Roth IRA" and "Basel III" look like names of two words.
    while last > first and words[last].key in _HEADS and words[first].key in _FAMILIAR:
        last -= 1
    # So does "Cook County".
    if last == first + 1 and words[last].key in _TECHNICAL and not _is_given(words[first]):
        last = first
    # And "Baker Act".
    if last == first + 1 and words[last].key == "act" and words[last].proper:
        last = first
    if any(word.gap != "-" for word in words[first + 1 : last + 1]):
        return False
    name, after, second = words[last], words.at(last + 1), words.at(last + 2)
    head = after.key if after.gap in (" ", "-", "' ") else ""
    if name.key in _FAMILIAR:
        alone = name.key not in _ALSO_COMMON_NAMES and first == last
        owned = head in _OWNED or head in ("exact", "rating", "ratings", "of")
        if alone or owned or (head in _HEADS and not name.possessive):
            return True
    if head in ("disease", "syndrome"):
        return not name.entry.flags & Kind.COMMON_GIVEN or bool(name.entry.flags & Kind.SURNAME)
    if first == last and _is_given(name) and not after.proper:
        return False
    # One word may come between: "Glasgow coma scale", "Duchenne muscular dystrophy".
    if head.endswith(("al", "ar", "ic", "ion", "oma", "ty", "ow")) and second.key in _TECHNICAL:
        head = second.key
    if name.possessive:
        titled = head in ("law", "rule") and after.proper and not second.proper
        return titled or head in _OWNED or (head == "law" and second.key in FUNCTION_WORDS | {""})
    marked = first < last or after.proper or words.at(first - 1).key in DETERMINERS
    return head in _TECHNICAL or (head in _GENERAL and marked)


def _is_given(word: Word) -> bool:
    flags = word.entry.flags
    return bool(flags & Kind.COMMON_GIVEN) or flags & (Kind.GIVEN | Kind.SURNAME) == Kind.GIVEN
