"""Everyday German, French, Spanish and Turkish, which English text has too rarely to judge.

Words are folded, as `lexicon.fold` does it. Those that are also common names are left out.
"""

import re

_WORDS = frozenset(
    """
    aber auch auf aus bei beim darf dass dem diese dieser ein eine einem einen einer fur gibt gilt
    habe haben ich ist kann konnen mein meine meinem meinen meiner muss nach nicht oder sind uber
    und unser viel viele vom wann warum welche welcher welches wenn werden wie wieviel wird zum zur
    antrag arbeit beitrag frist geld haus jahr karte konto kosten kredit miete monat tage zinsen

    apres aux avec cette combien comment dans depuis elle est etre faire faut leur mes nous peut
    peux pour pourquoi puis quand que quel quelle quelles quels qui quoi sont une votre vous
    bancaire carte compte conge conges contrat delai depense depenses frais impot pret taux

    como cual cuales cuando cuanta cuantas cuanto cuantos debo donde esta este hacer hay las los
    necesito para por puede puedo quien sobre tengo tiene
    anos contrato credito cuenta dias gastos hipoteca limite pago plazo poliza prestamo seguro
    tarjeta

    bir bu hangi icin ile kac kadar mi miyim mu nasil ne neden nedir nelerdir nerede nereden olur
    veya yapilir edilir alinir
    aylik banka belge borc faiz fatura hesap hesabi iptal izin izni kart karti kredi maas odeme
    sure suresi ucret ucreti vergi yillik
    """.split()  # noqa: SIM905
)
# German joins words and Turkish adds endings, so these count inside a longer word.
_STEMS = "vertrag|kundig|gebuhr|urlaub|versicher|antrag|anspruch|sozlesme|sigorta|basvuru|hesab"
_ENDINGS = """
    ungen ung keit heit schaft frist kosten ierung ieren lich cion ciones miento mientos idad idades
    mente ements mesi masi lari leri larin lerin abilir ebilir iyor uyor
"""
_BUILT = re.compile(rf".*(?:{_STEMS}).*|.{{5,}}(?:{'|'.join(_ENDINGS.split())})")


def is_listed(word: str) -> bool:
    return word in _WORDS


def is_built_like_a_word(word: str) -> bool:
    return len(word) > 5 and _BUILT.fullmatch(word) is not None
