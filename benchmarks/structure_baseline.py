"""The baseline: an ordinary CRF with BIO tags and the usual features, on random labels."""

import random
import re
from collections.abc import Mapping

import sklearn_crfsuite

from workbench.text.spans import Span, Spans, score_spans

Labels = Mapping[str, Spans]
_TOKEN = re.compile(r"\w+|[^\w\s]")


def compute_baseline_f1(pool: Labels, test: Labels, *, labels: int, seed: int) -> float:
    training_names = random.Random(seed).sample(list(pool), labels)
    crf = sklearn_crfsuite.CRF(c1=0.01, c2=0.05, max_iterations=100, all_possible_transitions=True)
    crf.fit(
        list(map(_extract_features, training_names)),
        [_encode_tags(text, pool[text]) for text in training_names],
    )
    predicted = (_decode_spans(text, crf.predict_single(_extract_features(text))) for text in test)
    return score_spans(predicted, test.values()).f1


def _extract_features(text: str) -> list[dict[str, str]]:
    words = _TOKEN.findall(text)
    padded = ["<", *words, ">"]
    return [
        {
            "word": word.lower(),
            "shape": _compute_shape(word),
            "prefix": word[:3].lower(),
            "suffix2": word[-2:].lower(),
            "suffix3": word[-3:].lower(),
            "length": str(min(len(word), 6)),
            "from start": str(min(index, 3)),
            "from end": str(min(len(words) - index - 1, 3)),
            "previous": padded[index].lower(),
            "previous shape": _compute_shape(padded[index]),
            "next": padded[index + 2].lower(),
            "next shape": _compute_shape(padded[index + 2]),
        }
        for index, word in enumerate(words)
    ]


def _compute_shape(word: str) -> str:
    classes = (
        "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word
    )
    return re.sub(r"(.)\1+", r"\1\1", "".join(classes))


def _encode_tags(text: str, spans: Spans) -> list[str]:
    tags = []
    for token in _TOKEN.finditer(text):
        span = next((s for s in spans if s.start < token.end() and token.start() < s.end), None)
        tags.append("O" if span is None else "IB"[token.start() <= span.start] + span.label)
    return tags


def _decode_spans(text: str, tags: list[str]) -> list[Span]:
    spans: list[Span] = []
    previous = "O"
    for token, tag in zip(_TOKEN.finditer(text), tags, strict=True):
        if tag[0] == "I" and tag[1:] == previous[1:]:
            spans[-1] = spans[-1]._replace(end=token.end())
        elif tag != "O":
            spans.append(Span(*token.span(), tag[1:]))
        previous = tag
    return spans
