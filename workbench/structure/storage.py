"""Saves a fitted learner without its pool, and loads it without training.

The kind is saved whole, so a later release's starter rules, examples and dictionaries don't change
the parses.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.structure.decoder import BarredStructure, Grammar
from workbench.structure.feedback import ParseCheck, UserFeedback
from workbench.structure.kind import Dictionary, Kind, Part
from workbench.structure.learner import Learner
from workbench.structure.model.crf import Crf, FeatureWeights
from workbench.structure.model.priors import CorpusPrior
from workbench.structure.model.tagger import PartTagger, TaggerParameters
from workbench.structure.parser import NameParser
from workbench.structure.pool import NamePool, WordStatistics
from workbench.structure.rules.rule import Rule
from workbench.structure.rules.syntax import parse_rule
from workbench.structure.training_data import TrainingData
from workbench.text.spans import Span, Spans
from workbench.utils.hashing import HashedIndex
from workbench.utils.serialization import BASIC_RECORD_TYPES, load_arrays, save_arrays

type Json = Mapping[str, Any]

# The keys are stored, and the fields of these classes are stored by position.
_RECORD_TYPES = {
    **BASIC_RECORD_TYPES,
    "HashedIndex": HashedIndex,
    "CorpusPrior": CorpusPrior,
    "WordStatistics": WordStatistics,
}


class RestoredLearner(Learner):
    """A learner whose parser was fitted earlier. It has no pool, and so no questions."""

    def __init__(self, parser: NameParser) -> None:
        super().__init__(parser.data.kind, NamePool(), UserFeedback())
        self._data, self._parser = parser.data, parser

    @property
    def parser(self) -> NameParser:
        return self._parser


def save_learner(learner: Learner, directory: Path) -> None:
    """Write the kind, the labels, the rules and the model of `learner` to `directory`."""
    parser = learner.parser
    crf, source, word_statistics, corpus_prior = parser.tagger.parameters
    crfs = {"crf": crf} | ({"source": source} if source else {})
    settings = {
        "kind": _encode_kind(learner.kind),
        "feedback": _encode_feedback(parser.data),
        "binding_rules": list(map(_encode_rule, parser.binding_rules)),
        "grammar": _encode_grammar(parser.grammar),
        "induced_dictionaries": _encode_dictionaries(parser.induced_dictionaries),
        "categories": {
            name: {feature: weights.category_index for feature, weights in crf.weights.items()}
            for name, crf in crfs.items()
        },
    }
    arrays: dict[str, Any] = {
        name: {
            "weights": {feature: weights.values for feature, weights in crf.weights.items()},
            "transitions": crf.transitions,
            "seen_tags": crf.seen_tags,
        }
        for name, crf in crfs.items()
    }
    arrays["corpus_prior"] = corpus_prior
    if word_statistics:
        arrays["word_statistics"] = word_statistics
    save_arrays(directory, settings, arrays, _RECORD_TYPES)


def load_learner(directory: Path) -> Learner:
    """Return a learner that parses like the one that `save_learner` wrote to `directory`."""
    settings, arrays = load_arrays(directory, _RECORD_TYPES)
    crfs = {
        name: Crf(
            {
                feature: FeatureWeights(category_indexes[feature], values)
                for feature, values in arrays[name]["weights"].items()
            },
            arrays[name]["transitions"],
            arrays[name]["seen_tags"],
        )
        for name, category_indexes in settings["categories"].items()
    }
    parameters = TaggerParameters(
        crfs["crf"], crfs.get("source"), arrays.get("word_statistics"), arrays["corpus_prior"]
    )
    data = TrainingData(_decode_kind(settings["kind"]), _decode_feedback(settings["feedback"]))
    return RestoredLearner(
        NameParser(
            data,
            PartTagger(data, NamePool(), parameters=parameters),
            list(map(_decode_rule, settings["binding_rules"])),
            _decode_grammar(settings["grammar"]),
            tuple(_decode_dictionaries(settings["induced_dictionaries"]).values()),
        )
    )


def _encode_kind(kind: Kind) -> Json:
    return {
        "name": kind.name,
        "parts": [[part.name, part.description, part.dictionaries] for part in kind.parts],
        "description": kind.description,
        "core": kind.core,
        "dictionaries": _encode_dictionaries(kind.dictionaries.values()),
        "rules": kind.rules,
        "examples": kind.examples,
        "recipes": kind.recipes,
    }


def _decode_kind(fields: Json) -> Kind:
    return Kind(
        name=fields["name"],
        parts=tuple(Part(name, summary, tuple(names)) for name, summary, names in fields["parts"]),
        description=fields["description"],
        core=fields["core"],
        dictionaries=_decode_dictionaries(fields["dictionaries"]),
        rules=tuple(fields["rules"]),
        examples={text: _decode_spans(spans) for text, spans in fields["examples"].items()},
        recipes=fields["recipes"],
    )


def _encode_feedback(data: TrainingData) -> Json:
    """Skipped names and rule settings are left out, since a fitted parser doesn't read them."""
    return {
        "labels": data.labels,
        "words": list(data.words.items()),
        "checks": [[check.text, check.spans, check.correct] for check in data.checks],
        "dictionaries": _encode_dictionaries(data.edited_dictionaries.values()),
    }


def _decode_feedback(fields: Json) -> UserFeedback:
    return UserFeedback(
        labels={text: _decode_spans(spans) for text, spans in fields["labels"].items()},
        words=dict(fields["words"]),
        checks=[
            ParseCheck(text, _decode_spans(spans), is_correct)
            for text, spans, is_correct in fields["checks"]
        ],
        dictionaries=_decode_dictionaries(fields["dictionaries"]),
    )


def _decode_spans(spans: Iterable[Sequence[Any]]) -> Spans:
    return tuple(map(Span._make, spans))


def _encode_dictionaries(dictionaries: Iterable[Dictionary]) -> dict[str, str]:
    return {dictionary.name: dictionary.text for dictionary in dictionaries}


def _decode_dictionaries(texts: Mapping[str, str]) -> dict[str, Dictionary]:
    return {name: Dictionary(name, text) for name, text in texts.items()}


def _encode_rule(rule: Rule) -> Json:
    return {
        "text": str(rule),
        "reliability": float(rule.reliability),
        "origin": rule.origin,
        "pinned": rule.pinned,
    }


def _decode_rule(fields: Json) -> Rule:
    return replace(
        parse_rule(fields["text"]),
        reliability=fields["reliability"],
        origin=fields["origin"],
        pinned=fields["pinned"],
    )


def _encode_grammar(grammar: Grammar) -> Json:
    return {
        "rules": list(map(_encode_rule, grammar.rules)),
        "barred": [list(map(_encode_rule, (bar.rule, *bar.exceptions))) for bar in grammar.barred],
        "revisions": [[index, _encode_rule(rule)] for index, rule in grammar.revisions.items()],
    }


def _decode_grammar(fields: Json) -> Grammar:
    barred = (tuple(map(_decode_rule, rules)) for rules in fields["barred"])
    return Grammar(
        tuple(map(_decode_rule, fields["rules"])),
        tuple(BarredStructure(rules[0], rules[1:]) for rules in barred),
        {index: _decode_rule(rule) for index, rule in fields["revisions"]},
    )
