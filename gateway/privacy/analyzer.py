"""Presidio's analyzer, assembled from the gateway's own recognizers for one set of rules."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import regex
from presidio_analyzer import AnalyzerEngine, EntityRecognizer, RecognizerRegistry, RecognizerResult
from presidio_analyzer.context_aware_enhancers import ContextAwareEnhancer
from presidio_analyzer.nlp_engine import NlpArtifacts, NoOpNlpEngine

from gateway.core.errors import SetupError
from gateway.privacy import chinese, numbers
from gateway.privacy.addresses import find_addresses
from gateway.privacy.findings import Shape
from gateway.privacy.japanese import find_japanese, is_japanese
from gateway.privacy.japanese_places import find_japanese_places
from gateway.privacy.lexicon import Lexicon
from gateway.privacy.masking import Span
from gateway.privacy.names import find_names
from gateway.privacy.normal import View, literal_views, views
from gateway.privacy.places import find_places
from gateway.privacy.rules import DENIED_TERM, SCRIPTS, UNCOVERED_SCRIPT, Scrubbing
from gateway.privacy.shapes import BIRTH_AFTER_NAME, SHAPES, uncovered_script
from gateway.privacy.words import read_words

# One query may mix scripts, so every recognizer sees all of it under ISO 639's "multiple".
_LANGUAGE = "mul"

_WORDED_ENTITIES = ("PERSON", "STREET_ADDRESS", "PLACE", "FACILITY")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー〒]"
_HAN_OR_KANA = regex.compile(_UNSPACED)

_lexicon = cache(Lexicon)
_chinese = cache(chinese.Chinese)


class _Recognizer(EntityRecognizer):
    def __init__(
        self, name: str, entities: Iterable[str], find: Callable[[str], Iterable[Span]]
    ) -> None:
        super().__init__(list(dict.fromkeys(entities)), name, _LANGUAGE)
        self._find = find

    def load(self) -> None:
        """Everything is loaded beforehand, because Presidio's lazy loading takes no lock."""

    def analyze(
        self, text: str, entities: list[str], nlp_artifacts: NlpArtifacts | None = None
    ) -> list[RecognizerResult]:
        return [
            RecognizerResult(span.entity, span.start, span.end, span.score)
            for span in self._find(text)
            if span.entity in entities
        ]


class _ScoresAsGiven(ContextAwareEnhancer):
    """The recognizers weigh context themselves, without lemmas."""

    def __init__(self) -> None:
        super().__init__(0, 0, 0, 0)

    def enhance_using_context(
        self, text: str, raw_results: list[RecognizerResult], *_: object, **__: object
    ) -> list[RecognizerResult]:
        return raw_results


class Analyzer:
    """Finds what one set of rules asks for. Reads no Presidio configuration file."""

    def __init__(self, rules: Scrubbing) -> None:
        self._thresholds = {entity: rules.threshold_for(entity) for entity in rules.sought}
        self._custom = [pattern.entity for pattern in rules.patterns]
        self._allowed = _terms("", rules.allow) if rules.allow else None
        self._engine = AnalyzerEngine(
            registry=RecognizerRegistry(list(_recognizers(rules)), supported_languages=[_LANGUAGE]),
            nlp_engine=NoOpNlpEngine([{"lang_code": _LANGUAGE, "model_name": ""}]),
            supported_languages=[_LANGUAGE],
            context_aware_enhancer=_ScoresAsGiven(),
        )
        # Presidio only warns about an entity that nothing recognises.
        if missing := set(rules.sought) - set(self._engine.get_supported_entities(_LANGUAGE)):
            raise SetupError(f"no recognizer finds {', '.join(sorted(missing))}")

    def find(self, text: str) -> Iterator[Span]:
        plain = views(text)
        for view in plain:
            yield from self._find(view, list(self._thresholds))
        if self._custom and plain[0].text != text:
            for view in literal_views(text):
                yield from self._find(view, self._custom)

    def _find(self, view: View, entities: list[str]) -> Iterator[Span]:
        allowed = {
            index
            for span in (self._allowed.find(view.text) if self._allowed else ())
            for index in range(span.start, span.end)
        }
        for found in self._engine.analyze(view.text, _LANGUAGE, entities):
            entity = found.entity_type
            if found.score < self._thresholds[entity]:
                continue
            # An allowed word doesn't shelter a longer name or address that it is part of.
            if entity == DENIED_TERM or not allowed.issuperset(range(found.start, found.end)):
                yield Span(entity, *view.original(found.start, found.end), found.score)


def _recognizers(rules: Scrubbing) -> Iterator[_Recognizer]:
    shapes = [shape for shape in SHAPES if shape.entity in rules.entities]
    shapes += (Shape(p.entity, regex.compile(p.regex), 1.0, trusted=False) for p in rules.patterns)
    scripts = [script for code in rules.languages for script in SCRIPTS[code]]
    shapes.append(uncovered_script(UNCOVERED_SCRIPT, scripts))
    if rules.deny:
        shapes.append(_terms(DENIED_TERM, rules.deny))
    yield _Recognizer(
        "shapes",
        (DENIED_TERM, *(shape.entity for shape in shapes)),
        lambda text: (span for shape in shapes for span in shape.find(text)),
    )
    yield _Recognizer("numbers", numbers.ENTITIES, numbers.find_numbers)

    places = not {"PLACE", "FACILITY"}.isdisjoint(rules.entities)
    if "en" in rules.languages:
        lexicon = _lexicon()

        def in_english(text: str) -> Iterator[Span]:
            words = read_words(text, lexicon)
            for name in find_names(words):
                yield name
                if birth := BIRTH_AFTER_NAME.match(text, name.end, concurrent=False):
                    yield Span("DATE_OF_BIRTH", *birth.span("value"), name.score)
            yield from find_addresses(words)
            if places:
                yield from find_places(words)

        yield _Recognizer("english", (*_WORDED_ENTITIES, "DATE_OF_BIRTH"), in_english)
    # Either language lets Han characters through, so both need Chinese names found.
    if "Han" in scripts:
        finder, japanese = _chinese(), "ja" in rules.languages

        def in_han(text: str) -> Iterator[Span]:
            if not _HAN_OR_KANA.search(text, concurrent=False):
                return
            if japanese:
                yield from find_japanese(text)
            if japanese and places:
                yield from find_japanese_places(text)
            if japanese and is_japanese(text):
                yield from finder.find_among_kana(text)
            else:
                yield from finder.find(text, places)

        yield _Recognizer("han", (*_WORDED_ENTITIES, *(("POSTCODE",) if japanese else ())), in_han)


def _terms(entity: str, terms: Sequence[str]) -> Shape:
    """Match whole terms in any case, read as plainly as the text is."""
    # Decomposing a term drops its accents, so it also matches when typed without them.
    spellings = {unicodedata.normalize(form, term) for term in terms for form in ("NFC", "NFD")}
    spaced = {" ".join(views(spelling)[0].text.split()) for spelling in spellings}
    plain = {term.replace(" ", gap) for term in spaced for gap in (" ", "\n", "-", "_")}
    pattern = rf"(?:(?<![^\W_])|(?={_UNSPACED}))\L<terms>(?:(?![^\W_])|(?<={_UNSPACED}))"
    flags = regex.IGNORECASE | regex.FULLCASE
    return Shape(entity, regex.compile(pattern, flags, terms=plain), 1.0)
