"""Active learning for documents: uncertainty sampling of those that await review."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import regex

from workbench.formats.documents import MarkedText
from workbench.project.cache import VersionedCache
from workbench.project.linking.pipeline import LinkingPipeline
from workbench.project.project import Project
from workbench.store.cache import compute_digest
from workbench.tagging import Mention
from workbench.text.formatting import pluralize

_SAMPLE_SIZE = 100  # documents scored at a time
_MAX_CHARACTERS = 2000  # scored in each document
_CAPITALISED_WORD = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{L}+")  # inside a sentence
_UNTAGGED_UNCERTAINTY, _MIN_UNCERTAINTY = 0.3, 0.1
_OVERHEAD_CHARACTERS = 200  # opening a document costs about as much as reading this many


class ReviewItem(NamedTuple):
    """A document to review, with the reason shown to the reviewer."""

    document: MarkedText
    reason: str


class DocumentReviewQueue:
    """Ranks documents by the uncertainty of their unchecked names, relative to their length."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._cache: VersionedCache[dict[str, dict[str, float]]] = VersionedCache()

    def select_next(self, count: int) -> list[ReviewItem]:
        """Greedily select up to `count` unreviewed documents that cover different names."""
        documents = self._project.documents.all()
        unreviewed = sorted(
            (document for document in documents if not document.reviewed), key=_hash_document_id
        )[:_SAMPLE_SIZE]
        uncertainties = dict(
            zip(
                (document.id for document in unreviewed),
                self._get_uncertainties(unreviewed),
                strict=True,
            )
        )
        checked_names = {
            document.text[mark.start : mark.end].casefold()
            for document in documents
            for mark in document.marks
        }

        def compute_priority(document: MarkedText) -> float:
            gain = sum(
                uncertainty
                for name, uncertainty in uncertainties[document.id].items()
                if name not in checked_names
            )
            return gain / sqrt(_OVERHEAD_CHARACTERS + min(len(document.text), _MAX_CHARACTERS))

        queue: list[ReviewItem] = []
        while unreviewed and len(queue) < count:
            unreviewed.remove(best := max(unreviewed, key=compute_priority))
            new_names = uncertainties[best.id].keys() - checked_names
            queue.append(ReviewItem(best, f"{pluralize(len(new_names), 'possible name')} to check"))
            checked_names |= new_names  # so that the next document covers other names
        return queue

    def _get_uncertainties(self, documents: Sequence[MarkedText]) -> list[dict[str, float]]:
        texts = [document.text[:_MAX_CHARACTERS] for document in documents]
        if not self._project.linking.is_ready:  # the first text is shown while the models load
            return [_find_untagged_words(text, []) for text in texts]
        pipeline = self._project.linking.get_pipeline(wait=False)
        # A correction leaves the cache valid, since its name no longer counts.
        cache = self._cache.get(
            "latest", (pipeline.round, self._project.linking.get_index(wait=False)), dict
        )
        if uncached_texts := [text for text in texts if text not in cache]:
            cache.update(
                zip(
                    uncached_texts,
                    _compute_uncertainties(pipeline.with_fast_models(), uncached_texts),
                    strict=True,
                )
            )
        return [cache[text] for text in texts]


def _hash_document_id(document: MarkedText) -> str:
    return compute_digest([document.id])


def _compute_uncertainties(
    pipeline: LinkingPipeline, texts: Sequence[str]
) -> list[dict[str, float]]:
    """Return, for each text, the uncertainty of each mention and possible name, by its text."""
    mentions, uncertainties = pipeline.tag(texts), []
    for text, text_mentions, links in zip(
        texts, mentions, pipeline.link(texts, mentions), strict=True
    ):
        text_uncertainties = _find_untagged_words(text, text_mentions)
        for mention, link in zip(text_mentions, links, strict=True):
            name = text[link.start : link.end].casefold()
            text_uncertainties[name] = max(1 - mention.score * link.score, _MIN_UNCERTAINTY)
        uncertainties.append(text_uncertainties)
    return uncertainties


def _find_untagged_words(text: str, mentions: Sequence[Mention]) -> dict[str, float]:
    return {
        word[0].casefold(): _UNTAGGED_UNCERTAINTY
        for word in _CAPITALISED_WORD.finditer(text)
        if not any(mention.start <= word.start() < mention.end for mention in mentions)
    }
