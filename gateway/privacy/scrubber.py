"""The scrubber: the last place that sees a raw query."""

import threading
from typing import TYPE_CHECKING

from cachetools import LRUCache

from gateway.core.errors import Unavailable
from gateway.privacy.masking import Scrubbed, Span, mask
from gateway.privacy.rules import Scrubbing

if TYPE_CHECKING:
    from gateway.privacy.analyzer import Analyzer

__all__ = ["Scrubbed", "Scrubber", "Span"]


class Scrubber:
    """Masks personal data under any number of policies. Safe to share between threads."""

    def __init__(self) -> None:
        self._analyzers: LRUCache[Scrubbing, Analyzer] = LRUCache(64)
        self._lock = threading.Lock()

    def prepare(self, rules: Scrubbing) -> None:
        """Load and warm what `rules` need, so that no request waits for it."""
        if rules.enabled:
            list(self._analyzer(rules).find("Ann Lee, 12 Mill Lane, 555-0100, 张伟的账户"))

    def scrub(self, text: str, rules: Scrubbing) -> Scrubbed:
        """Mask `text`, or raise `Unavailable`: a text that wasn't fully analysed never passes."""
        try:
            return mask(
                text, self._analyzer(rules).find(text) if rules.enabled else (), rules.refuse
            )
        except TimeoutError:
            cause = "a pattern ran out of time; simplify the policy's custom patterns"
        except Exception as error:
            cause = f"the analyzer raised {type(error).__name__}"
        # Raised out here so that the first exception, which may quote the text, isn't attached.
        raise Unavailable(f"the text could not be scrubbed: {cause}")

    def _analyzer(self, rules: Scrubbing) -> "Analyzer":
        # Presidio takes over a second to import, and most commands never scrub.
        from gateway.privacy.analyzer import Analyzer

        with self._lock:
            if rules not in self._analyzers:
                self._analyzers[rules] = Analyzer(rules)
            return self._analyzers[rules]
