"""The name that a purge erases: its occurrences in text, and the mentions linked to its entry."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from workbench.errors import UserError
from workbench.formats.documents import MarkedText
from workbench.project.linking.linking import LinkingService
from workbench.project.linking.model_registry import UNTRAINED
from workbench.text.occurrences import NameFinder, fold_to_letters, iterate_unescaped

if TYPE_CHECKING:
    from workbench.linking import Link
    from workbench.project.linking.pipeline import LinkingPipeline

REDACTION_CHARACTER = "█"
_LOOKALIKE_CONTEXT_LENGTH = 30  # letters shown on either side of a look-alike
_MIN_WORD_LETTERS = 3

Offsets = tuple[int, int]


class MentionFinder:
    """Links texts with the active model, caching the links. People's marks override the model."""

    def __init__(self, linking: LinkingService) -> None:
        self._linking = linking
        self._links: dict[MarkedText, list[Link]] = {}

    def find_spans(
        self, documents: Sequence[MarkedText], entry_ids: Container[str | None]
    ) -> list[list[tuple[int, int]]]:
        """Return, for each document, the offsets of its mentions of `entry_ids`."""
        if unlinked := [
            document for document in dict.fromkeys(documents) if document not in self._links
        ]:
            self._links.update(zip(unlinked, self._pipeline.annotate(unlinked), strict=True))
        return [
            [(link.start, link.end) for link in self._links[document] if link.id in entry_ids]
            for document in documents
        ]

    @cached_property
    def _pipeline(self) -> LinkingPipeline:
        try:
            return self._linking.get_pipeline()
        except UserError:  # a missing or damaged model must not block an erasure
            return self._linking.get_pipeline(UNTRAINED)


class PurgeTarget:
    """Finds and redacts the name to purge, recording what it encounters for the preview.

    The dict attributes are sets in insertion order.

    Args:
        name: The name to erase. None matches nothing.
        mention_finder: Finds the mentions of erased entries.
        erase_longer: Whether longer names that contain `name` are erased too.
        spared: Longer names that must stay intact in running text.

    Attributes:
        entry_ids: The entries that are erased without a successor.
        mentions: The texts of the mentions linked to those entries.
        spellings: The spellings in which `name` was found.
        longer: The longer names that contain `name`.
        lookalikes: Other words with its letters, or its words inverted. They are not erased.

    Raises:
        UserError: If `name` has no letter or digit.
    """

    def __init__(
        self,
        name: str | None,
        mention_finder: MentionFinder,
        *,
        erase_longer: bool = False,
        spared: Iterable[str] = (),
    ) -> None:
        self._name = name or ""
        self._finder = NameFinder(self._name)
        if name is not None and not self._finder.letters:
            raise UserError(f"{name!r} is no name: it needs a letter or a digit.")
        self.erases_longer = erase_longer
        words = self._name.split()
        self._inverted_finder = NameFinder(" ".join(words[-1:] + words[:-1]) * (len(words) > 1))
        self._spared = list(map(NameFinder, spared))
        self._mention_finder = mention_finder
        self._words = [
            word for word in map(fold_to_letters, words) if len(word) >= _MIN_WORD_LETTERS
        ]
        self.entry_ids: set[str] = set()
        self.mentions: dict[str, None] = {}
        self.spellings: dict[str, None] = {}
        self.longer: dict[str, None] = {}
        self.lookalikes: dict[str, None] = {}

    def matches_name(self, name: str) -> bool:
        """Return whether `name`, as a whole value, is to be erased."""
        if not self._find_whole_occurrences(name):
            return False
        if any(
            fold_to_letters(text) == self._finder.letters for text, _ in iterate_unescaped(name)
        ):
            return True
        self.longer[name] = None
        return self.erases_longer

    def find_matching_indexes(self, names: Sequence[str]) -> set[int]:
        """Return the indexes of the `names` that are to be erased."""
        return {index for index, name in enumerate(names) if self.matches_name(name)}

    def has_word(self, word: str) -> bool:
        """Return whether `word` occurs in the target name."""
        return NameFinder(word).occurs_in(self._name)

    def find_occurrences(self, text: str, marked_spans: Container[Offsets] = ()) -> list[Offsets]:
        """Return the offsets of the name in running text. `marked_spans` count as whole names."""
        return self._drop_spared(text, self._find_whole_occurrences(text, marked_spans))

    def find_mentions(self, documents: Sequence[MarkedText]) -> list[list[Offsets]]:
        """Return, for each document, the offsets of the mentions linked to an erased entry."""
        if not self.entry_ids:
            return [[] for _ in documents]
        spans = self._mention_finder.find_spans(documents, self.entry_ids)
        return [
            self._drop_spared(document.text, document_spans)
            for document, document_spans in zip(documents, spans, strict=True)
        ]

    def redact_text(self, text: str) -> str:
        """Redact the name character by character, so that offsets into `text` stay valid."""
        return _redact_spans(text, self.find_occurrences(text))

    def redact_cells(self, texts: Sequence[str]) -> list[str]:
        """Redact the name in each cell, and linked mentions in cells with a word of the name."""
        redacted = {text: self.redact_text(text) for text in dict.fromkeys(texts)}
        cells = [
            (cell, MarkedText("", unescaped), offsets)
            for cell in (redacted if self.entry_ids else ())
            if self._has_any_word(redacted[cell])
            for unescaped, offsets in iterate_unescaped(cell)
        ]
        mentions = self.find_mentions([document for _, document, _ in cells])
        for (cell, document, offsets), spans in zip(cells, mentions, strict=True):
            cell_spans = [(offsets[start], offsets[end]) for start, end in spans]
            redacted[cell] = _redact_spans(redacted[cell], cell_spans)
            for start, end in spans:
                self.mentions[document.text[start:end]] = None
        return [redacted[text] for text in texts]

    def _has_any_word(self, text: str) -> bool:
        return any(
            any(map(fold_to_letters(unescaped).__contains__, self._words))
            for unescaped, _ in iterate_unescaped(text)
        )

    def _drop_spared(self, text: str, spans: list[Offsets]) -> list[Offsets]:
        if not spans:
            return spans
        spared = [
            occurrence
            for finder in self._spared
            for occurrence in finder.find(text)
            if occurrence.is_whole
        ]
        return [
            (start, end)
            for start, end in spans
            if not any(occurrence.start <= start and end <= occurrence.end for occurrence in spared)
        ]

    def _find_whole_occurrences(
        self, text: str, marked_spans: Container[Offsets] = ()
    ) -> list[Offsets]:
        spans = []
        for start, end, is_whole in self._finder.find(text):
            if is_whole or (start, end) in marked_spans:
                self.spellings[text[start:end]] = None
                spans.append((start, end))
            else:
                before = _get_leading_letters(
                    text[max(start - _LOOKALIKE_CONTEXT_LENGTH, 0) : start][::-1]
                )[::-1]
                after = _get_leading_letters(text[end : end + _LOOKALIKE_CONTEXT_LENGTH])
                self.lookalikes[before + text[start:end] + after] = None
        for start, end, is_whole in self._inverted_finder.find(text):
            # `Quorvath, Zelda` is the name, but `Kestrel AS, Norvik` only looks like one.
            if is_whole:
                self.lookalikes[text[start:end]] = None
        return spans


def _redact_spans(text: str, spans: Iterable[Offsets]) -> str:
    for start, end in spans:
        text = text[:start] + REDACTION_CHARACTER * (end - start) + text[end:]
    return text


def _get_leading_letters(text: str) -> str:
    return "".join(takewhile(str.isalnum, text))
