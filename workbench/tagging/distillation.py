"""Distillation by pseudo-labels: an accurate tagger labels unreviewed text for a fast one."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from workbench.tagging.decoding import overlaps
from workbench.tagging.protocol import Tagger, TrainingRun
from workbench.tagging.records import UNTYPED, Document, Mention
from workbench.text.sentences import sentence_offsets


@dataclass(frozen=True)
class DistillationConfig:
    """The constants of pseudo-labelling."""

    max_characters: int = 1_000_000  # that the teacher labels
    chunk_characters: int = 20_000  # that it is given at a time
    mapping_characters: int = 60_000  # of annotated text, to map its labels to the user's
    min_mapping_mentions: int = 5  # of a label, to map it or to judge the teacher's recall
    min_score: float = 0.6  # of a pseudo-label


_CONFIG = DistillationConfig()


def add_pseudo_labels(
    documents: Sequence[Document], teacher: Tagger, run: TrainingRun
) -> tuple[list[Document], int]:
    """Add the teacher's mentions to unreviewed documents, wherever people annotated nothing.

    Args:
        documents: Annotated ones also show how the teacher's labels map to the user's.
        teacher: A trained tagger.
        run: Has the seed, the time limit and the callbacks.

    Returns:
        The documents in their order, and the number of mentions that were added.
    """
    deadline, results = time.monotonic() + run.seconds, list(documents)
    order = Random(run.seed).sample(range(len(results)), len(results))
    annotated = [results[index] for index in order if results[index].mentions]
    label_map, is_exhaustive = _map_labels(annotated, teacher, run)
    pending = [index for index in order if not results[index].reviewed]
    budget = min(sum(len(results[index].text) for index in pending), _CONFIG.max_characters)
    spent = added_count = 0
    for index in pending:
        if spent >= budget or (spent and time.monotonic() > deadline):
            break
        document, predicted, offset = results[index], list[Mention](), 0
        for end in _iter_chunk_ends(document.text[: budget - spent]):
            run.report_progress((spent + offset) / budget)
            [mentions] = teacher.tag([document.text[offset:end]])
            predicted += (mention.shift(offset) for mention in mentions)
            offset = end
            if time.monotonic() > deadline:
                break
        results[index] = _merge_labels(document, predicted, label_map, offset * is_exhaustive)
        spent += offset
        added_count += len(results[index].mentions) - len(document.mentions)
    return results, added_count


def _iter_chunk_ends(text: str) -> Iterator[int]:
    offset = 0
    for start, _ in sentence_offsets(text):
        if start - offset >= _CONFIG.chunk_characters:
            yield (offset := start)
    yield len(text)


def _map_labels(
    annotated: Sequence[Document], teacher: Tagger, run: TrainingRun
) -> tuple[dict[str, str | None], bool]:
    """Return the user's label for each of the teacher's, and whether it finds all of the user's.

    A label maps to None if the user leaves such mentions unmarked, and is absent if unknown.
    """
    user_labels = {mention.label for document in annotated for mention in document.mentions}
    label_map: dict[str, str | None] = {
        label: label for label in teacher.labels if label in user_labels or not user_labels
    }
    confusion: dict[str, Counter[str | None]] = {label: Counter() for label in teacher.labels}
    gold_counts, missed_counts = Counter[str](), Counter[str]()
    budget, min_count = _CONFIG.mapping_characters, _CONFIG.min_mapping_mentions
    for document in annotated:
        if budget <= 0:
            break
        run.report_progress(0)
        [mentions] = teacher.tag([document.text[:budget]])
        predicted = {mention.span: mention.label for mention in mentions}
        gold = {
            mention.span: mention.label for mention in document.mentions if mention.end <= budget
        }
        for span, label in predicted.items():
            if span in gold or document.reviewed:
                confusion.setdefault(label, Counter())[gold.get(span)] += 1
        gold_counts.update(gold.values())
        missed_counts.update(label for span, label in gold.items() if span not in predicted)
        budget -= len(document.text)
    for label, counts in confusion.items():
        if label not in label_map and counts.total() >= min_count:
            label_map[label] = counts.most_common(1)[0][0]
    unmapped = user_labels - set(label_map.values()) - {UNTYPED}
    has_low_recall = any(
        count >= min_count and missed_counts[label] > count / 2
        for label, count in gold_counts.items()
    )
    return label_map, not unmapped and not has_low_recall


def _merge_labels(
    document: Document,
    predicted: Sequence[Mention],
    label_map: Mapping[str, str | None],
    negatives_end: int,
) -> Document:
    """Unmarked text before `negatives_end` becomes "no entity". Uncertain spans stay unlabelled."""
    annotated = [*(mention.span for mention in document.mentions), *document.no_entity]
    relevant = [mention for mention in predicted if label_map.get(mention.label, "") is not None]
    added = [
        Mention(mention.start, mention.end, label)
        for mention in relevant
        if (label := label_map.get(mention.label))
        and mention.score >= _CONFIG.min_score
        and not any(overlaps(span, mention.span) for span in annotated)
    ]
    mentions = [*document.mentions, *added]
    covered = sorted(mention.span for mention in (*document.mentions, *relevant))
    labelled = {mention.span for mention in mentions}
    if negatives_end >= len(document.text) and set(covered) <= labelled:
        return Document(document.text, mentions, reviewed=True)
    no_entity = [*document.no_entity, *_iter_gaps(covered, negatives_end)]
    return replace(document, mentions=mentions, no_entity=no_entity)


def _iter_gaps(sorted_spans: Sequence[tuple[int, int]], limit: int) -> Iterator[tuple[int, int]]:
    offset = 0
    for start, end in [*sorted_spans, (limit, limit)]:
        if offset < min(start, limit):
            yield offset, min(start, limit)
        offset = max(offset, end)
