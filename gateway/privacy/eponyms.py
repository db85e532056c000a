"""Names that stand for a disease, a law, a method or a firm, which a question needs."""

from gateway.privacy.lexicon import Kind
from gateway.privacy.words import DETERMINERS, Words, word_set

# Kept after any lone surname, possessive or not: "Takayasu's arteritis".
_OWNED = word_set("""
    disease diseases syndrome palsy lymphoma sarcoma tumor tumour ulcer phenomenon disorder anemia
    anaemia ataxia chorea dystrophy thyroiditis arteritis encephalopathy aphasia esophagus oesophagus
    neuroma cyst contracture progeria angina granulomatosis macroglobulinemia diverticulum triad reflex
    theorem law laws paradox principle equation lemma razor constant coefficient hierarchy
""")
# Kept only without a possessive: "the Volcker rule", but not "Okafor's test".
_NAMED = _OWNED | word_set("""
    act acts rule rules amendment doctrine convention treaty accord accords agreement protocol
    directive regulation regulations principles standard standards guidelines criteria criterion
    scale score index ratio model formula method test tests curve effect distribution simulation
    regression analysis correlation estimator algorithm cycle classification staging grade stage
    procedure operation maneuver manoeuvre technique catheter tube monitor stain smear blot assay
    fracture hernia virus fever cell cells body bodies complex apparatus pathway signaling
    signalling receptor protein proteins gene genes kinase mutation mice rats sequencing shift
    sign position reaction solution diet vaccine questionnaire inventory hypothesis theory
    ira iras 401k plan plans grant grants loan loans scheme tax trust fund bond bonds conversion
    prize award scholarship committee commission framework review group bank inc ltd llc plc corp
    university college institute foundation clinic hospital center centre insurance exchange
    island islands river lake county city airport day
""")
# These follow a customer's surname as often as a scientist's.
_AMBIGUOUS = word_set("""
    test tests score loan loans trust plan plans agreement review insurance procedure operation
    tax fracture hernia position grant fund day body diet stage grade group
""")
# Eponyms that are used alone, or before one of the ambiguous words.
_FAMILIAR = word_set("""
    alzheimer alzheimers parkinson parkinsons crohn crohns hodgkin hodgkins huntington asperger
    aspergers tourette tourettes hashimoto cushing raynaud raynauds sjogren meniere marfan kaposi
    lyme apgar braden gleason pap coombs mantoux whipple mohs nissen colles fowler trendelenburg
    heimlich doppler holter foley golgi krebs purkinje langerhans schwann kupffer lewy gram
    roth keogh stafford perkins pell coverdell cobra medigap fico ponzi volcker basel sharpe tobin
    wolfsberg egmont lloyd lloyds moody moodys fitch bloomberg reuters barclays schwab aetna cigna
    humana kaiser wilcoxon fisher bonferroni bayes markov poisson turing cox pearson spearman
    sharia shariah shari'a shari'ah murabaha mudaraba mudarabah musharaka ijara ijarah wakala takaful
    zelle venmo sterling levy epsom
""")
_ALSO_COMMON_NAMES = word_set("""
    braden gleason foley fowler roth stafford perkins sharpe tobin lloyd moody fitch kaiser fisher
    cox pearson hashimoto whipple nissen coombs schwab huntington cushing levy
""")
_TRAILING = _NAMED | {"ii", "iii"}
_PHRASES = frozenset(
    tuple(phrase.split())
    for phrase in """
    dodd frank, sarbanes oxley, gramm leach bliley, glass steagall, black scholes, monte carlo,
    fannie mae, freddie mac, ginnie mae, sallie mae, wells fargo, morgan stanley, goldman sachs,
    charles schwab, jp morgan, j p morgan, morgan chase, merrill lynch, dow jones, edward jones,
    raymond james, ernst young, johnson johnson, eli lilly, johns hopkins, john hancock,
    kaiser permanente, berkshire hathaway, lehman brothers, dun bradstreet, standard poor,
    davis bacon, taft hartley, hart scott rodino, lilly ledbetter, mccarran ferguson, hill burton,
    epstein barr, guillain barre, ehlers danlos, creutzfeldt jakob, charcot marie tooth, tay sachs,
    stevens johnson, wolff parkinson white, lou gehrig, prader willi, von willebrand, li fraumeni,
    kaplan meier, mann whitney, braxton hicks, cheyne stokes, child pugh, cockcroft gault,
    martin luther king day, martin luther king jr day, roe v wade, hong kong, sri lanka, abu dhabi,
    saudi arabia, costa rica, el salvador, sierra leone, burkina faso, puerto rico, san marino,
    los angeles, san francisco, san diego, las vegas, kuala lumpur, tel aviv, new york,
    wall street, united states, west nile, saharan africa, green bond, green bonds, paris agreement,
    roth ira, north carolina, south carolina, west virginia, bona fide, de minimis, pro rata, ad hoc,
    prima facie, pari passu, de novo, mutatis mutandis, force majeure, inter alia, et al
    """.split(",")
)
_PHRASE_OPENERS = frozenset(phrase[0] for phrase in _PHRASES)


def set_phrases(words: Words) -> set[int]:
    """The indexes of words inside a well-known phrase such as "Fannie Mae"."""
    found: set[int] = set()
    for index, word in enumerate(words):
        if word.key in _PHRASE_OPENERS:
            keys = tuple(word.key for word in words[index : index + 5])
            for size in range(2, len(keys) + 1):
                if keys[:size] in _PHRASES:
                    found.update(range(index, index + size))
    return found


def is_eponym(words: Words, first: int, last: int) -> bool:
    """Whether the name in `words[first : last + 1]` names a thing and not a person."""
    if not words[first].entry.flags & Kind.COMMON_GIVEN:
        # "Roth IRA" and "Basel III" look like two-word names.
        while last > first and words[last].key in _TRAILING and words[first].key in _FAMILIAR:
            last -= 1
    if any(word.gap != "-" for word in words[first + 1 : last + 1]):
        return False
    name, after = words[last], words.at(last + 1)
    familiar = name.key in _FAMILIAR
    if familiar and first == last and name.key not in _ALSO_COMMON_NAMES:
        return True
    if after.gap not in (" ", "-", "' "):
        return familiar and name.possessive
    given = first == last and name.entry.flags & Kind.COMMON_GIVEN
    if name.possessive:
        owned = after.key in _OWNED or words.at(last + 2).key in ("disease", "syndrome")
        return (owned and (not given or after.key != "disorder")) or (
            familiar and after.key in _NAMED | {"exact", "rating", "ratings", "of"}
        )
    if after.key in _AMBIGUOUS:
        introduced = words.at(first - 1).key in DETERMINERS - {"the"}
        return familiar or first < last or introduced or (after.proper and not given)
    # One word may come between: "Glasgow coma scale", "Duchenne muscular dystrophy".
    second = words.at(last + 2)
    return after.key in _NAMED or (
        not given
        and second.gap == " "
        and second.key in _NAMED - _AMBIGUOUS
        and after.key.endswith(("al", "ar", "ic", "ion", "oma", "ty"))
    )
