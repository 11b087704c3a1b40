"""Ensembles of taggers: k-fold bagging, fusion of architectures, or both, by soft voting."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from random import Random

from workbench.tagging.decoding import MENTION_THRESHOLD, encloses, group_overlapping
from workbench.tagging.gazetteer import Gazetteer
from workbench.tagging.protocol import Tagger, TrainingRun
from workbench.tagging.records import Document, Mention, MentionLists
from workbench.tagging.registry import ENSEMBLE, default_seconds, import_tagger_class
from workbench.tagging.saving import SavedTagger

_MIN_FOLD_SIZE = 4  # documents with mentions


@dataclass(eq=False)
class EnsembleTagger(Tagger):
    """Averages its members' span probabilities.

    Each architecture has an equal weight, which its folds share.
    """

    members: Sequence[Tagger]

    def __post_init__(self) -> None:
        names = [member.name for member in self.members]
        self.name = "+".join(dict.fromkeys(names))
        self.notes = list(dict.fromkeys(note for member in self.members for note in member.notes))
        self._weights = [1 / names.count(name) for name in names]
        self._nesting_weights = [
            weight * member.nests
            for weight, member in zip(self._weights, self.members, strict=True)
        ]

    @property
    def labels(self) -> Sequence[str]:
        return sorted({label for member in self.members for label in member.labels})

    @property
    def nests(self) -> bool:
        return any(self._nesting_weights)

    def with_spotter(self, spotter: Gazetteer) -> EnsembleTagger:
        return EnsembleTagger([member.with_spotter(spotter) for member in self.members])

    def candidates_in(self, texts: Sequence[str]) -> MentionLists:
        return self.average_candidates([member.candidates_in(texts) for member in self.members])

    def candidates(self, sentences: Sequence[str]) -> MentionLists:
        return self.average_candidates([member.candidates(sentences) for member in self.members])

    def average_candidates(self, predictions: Sequence[MentionLists]) -> MentionLists:
        """Combine `predictions`, which has each member's candidates for the same texts."""
        return [self._average_text(by_member) for by_member in zip(*predictions, strict=True)]

    def _average_text(self, by_member: Sequence[list[Mention]]) -> list[Mention]:
        """A flat tagger can't see a mention inside another, so it has no vote against one."""
        averaged = _average_scores(by_member, self._weights)
        if self._nesting_weights == self._weights or not self.nests:
            return averaged
        inner_scores = {}
        for group in group_overlapping(_average_scores(by_member, self._nesting_weights)):
            likely_spans = [mention.span for mention in group if mention.score >= MENTION_THRESHOLD]
            for mention in group:
                if any(encloses(outer, mention.span) for outer in likely_spans):
                    inner_scores[mention.labelled_span] = mention.score
        return [
            mention._replace(score=max(mention.score, inner_scores.get(mention.labelled_span, 0)))
            for mention in averaged
        ]

    @classmethod
    def train(
        cls, documents: Sequence[Document], spotter: Gazetteer, run: TrainingRun
    ) -> EnsembleTagger:
        """Train the members in turn. Each gets its share of the time that the earlier ones left."""
        jobs = [
            (name, fold, subset)
            for name in run.members
            for fold, subset in enumerate(split_training_folds(documents, run.folds, run.seed))
        ]
        costs = [default_seconds(name) for name, _, _ in jobs]
        deadline, members = time.monotonic() + run.seconds, []
        for index, (name, fold, subset) in enumerate(jobs):
            spent, cost = sum(costs[:index]), costs[index]
            seconds = (deadline - time.monotonic()) * cost / sum(costs[index:])
            stage = run.create_stage(spent / sum(costs), (spent + cost) / sum(costs))
            stage = replace(stage, seed=run.seed + fold, seconds=seconds)
            members.append(import_tagger_class(name).train(subset, spotter, stage))
        return cls(members)

    def serialize(self) -> SavedTagger:
        """Arrays are keyed by content, so shared ones, such as word embeddings, are stored once."""
        members, arrays, pretrained_keys = [], {}, set()
        for saved in (member.serialize() for member in self.members):
            content_keys = {
                key: f"{array.dtype}{array.shape}{sha256(array.tobytes()).hexdigest()}"
                for key, array in saved.arrays.items()
            }
            arrays.update({content_keys[key]: array for key, array in saved.arrays.items()})
            pretrained_keys |= {content_keys[key] for key in saved.pretrained_keys}
            members.append((saved.name, saved.settings, content_keys))
        return SavedTagger(ENSEMBLE, {"members": members}, arrays, pretrained_keys)

    @classmethod
    def deserialize(cls, saved: SavedTagger, spotter: Gazetteer) -> EnsembleTagger:
        members = []
        for name, settings, content_keys in saved.settings["members"]:
            arrays = {key: saved.arrays[stored] for key, stored in dict(content_keys).items()}
            member = SavedTagger(name, settings, arrays)
            members.append(import_tagger_class(name).deserialize(member, spotter))
        return cls(members)


def split_training_folds(
    documents: Sequence[Document], fold_count: int, seed: int
) -> list[Sequence[Document]]:
    """Return the training set of each fold: all documents but its own share.

    If few documents have mentions, every fold gets them all, and the members differ only by seed.
    """
    labelled_count = sum(bool(document.mentions) for document in documents)
    if fold_count == 1 or labelled_count < _MIN_FOLD_SIZE * fold_count:
        return [documents] * fold_count
    order = Random(seed).sample(range(len(documents)), len(documents))
    order.sort(key=lambda index: bool(documents[index].mentions))  # stratifies the folds
    folds = {index: rank % fold_count for rank, index in enumerate(order)}
    return [
        [document for index, document in enumerate(documents) if folds[index] != fold]
        for fold in range(fold_count)
    ]


def _average_scores(by_member: Sequence[list[Mention]], weights: Sequence[float]) -> list[Mention]:
    totals: dict[tuple[int, int, str], float] = defaultdict(float)
    for candidates, weight in zip(by_member, weights, strict=True):
        for mention in candidates:
            totals[mention.labelled_span] += mention.score * weight / sum(weights)
    return [Mention(*key, score) for key, score in totals.items()]
