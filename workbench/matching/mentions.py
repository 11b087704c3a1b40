"""Weighs the mentions that people confirmed in documents as evidence for matching bare names.

A person linked a mention with its document in view, so the link says less about the same text in a
table than an answer does. It always gets the entry reviewed, unless the model has a match that only
a short form disputes. It makes a match automatic only if nothing suggests another meaning.
"""

from collections.abc import Collection, Mapping, Sequence

from workbench.matching.records import Candidate, Decision, Match

# For one text, by entry id or "" for NIL: the count of documents that confirm it, apart from those
# in which it is a short form.
MentionCounts = Mapping[str, int]

_ERROR_RATE = 0.025  # of a text that one document confirms; further ones divide it
_MIN_RIVAL_SCORE = 0.25
_MIN_MODEL_CONFIDENCE = 0.5  # from which a threshold may make the model's own match automatic
_MAX_INITIALS_LENGTH = 3


def is_short_form(key: str, name_key: str) -> bool:
    """Whether the match key `key` adds only initials or a title to a part of `name_key`.

    Such are "miller", "mr miller" and "jm" for "john miller", and "citi" for "citigroup".
    """
    words = name_key.split()
    return len(key) < len(name_key) and all(
        len(word) <= _MAX_INITIALS_LENGTH or any(other.startswith(word) for other in words)
        for word in key.split()
    )


def apply_mentions(
    match: Match,
    confirmed: Sequence[Candidate],
    counts: MentionCounts,
    short_form_ids: Collection[str],
    threshold: float,
) -> Match:
    """Return the model's `match` with the evidence of its text's mentions.

    The confidence does not depend on `threshold`, so that a new one only changes the decision.

    Args:
        confirmed: The entries of `counts` that the row may match. There must be at least one.
        short_form_ids: Those of whose name the text is a short form.
    """
    ids = [candidate.id for candidate in confirmed]
    standalone_ids = {id for id in ids if counts[id] and id not in short_form_ids}
    is_model_sure = match.confidence >= _MIN_MODEL_CONFIDENCE
    best_id = match.candidates[0].id if is_model_sure else None
    is_disputed = len(ids) > 1 if best_id in ids else bool(standalone_ids)
    has_rival = any(
        candidate.score >= _MIN_RIVAL_SCORE and candidate.id not in ids
        for candidate in match.candidates
    )
    confidence = 0.0
    if (
        len(counts) == 1
        and standalone_ids
        and not has_rival
        and not (is_model_sure and is_disputed)
    ):
        confidence = round(1 - _ERROR_RATE / counts[ids[0]], 4)
    if is_model_sure and not is_disputed and match.confidence >= confidence:
        return match

    reason = "a person linked this text to it in a document"
    if len(counts) > 1:
        reason = "people gave this text several meanings in documents"
    elif not standalone_ids:
        reason += ", where it may be a short form"
    elif not confidence:
        reason += ", but another entry fits too"
    candidates = interpolate_scores(match.candidates, confirmed, confidence or 0.5)
    decision: Decision = "match" if confidence >= threshold else "review"
    return Match(match.text, decision, candidates, reason, confidence=confidence)


def interpolate_scores(
    candidates: Sequence[Candidate], selected: Sequence[Candidate], trust: float
) -> tuple[Candidate, ...]:
    """Move the share `trust` of all probability to `selected`, and sort the result, best first."""
    model_scores = {candidate.id: candidate.score for candidate in candidates}
    rescored = {
        candidate.id: candidate._replace(score=round(candidate.score * (1 - trust), 4))
        for candidate in candidates
    }
    for id, name, _ in selected:
        score = trust / len(selected) + (1 - trust) * model_scores.get(id, 0)
        rescored[id] = Candidate(id, name, round(score, 4))
    return tuple(sorted(rescored.values(), key=lambda candidate: -candidate.score))
