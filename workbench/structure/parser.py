"""Parses names: by the user's label, else by binding rules, else by the CRF under the grammar."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, compress, repeat
from math import prod
from typing import NamedTuple

import numpy as np

from workbench.structure.batch import NO_PART, NameBatch, TagSequence
from workbench.structure.decoder import Grammar, GrammarDecoder
from workbench.structure.kind import Dictionary
from workbench.structure.model.tagger import PartTagger
from workbench.structure.parse import (
    LABEL,
    MAX_NAME_LENGTH,
    MODEL,
    NO_NAME,
    NO_RULE,
    NOT_A_NAME,
    RULE_PREFIX,
    TOO_LONG,
    Parse,
)
from workbench.structure.rules.acceptance import SegmentedParses
from workbench.structure.rules.matching import NO_RULE_INDEX, RuleMatcher, RuleTagging
from workbench.structure.rules.rule import Rule
from workbench.structure.training_data import TrainingData
from workbench.utils.arrays import BoolArray, FloatArray, IntArray, roll_array
from workbench.utils.garbage_collection import pause_garbage_collector

BATCH_SIZE = 25_000
_UNTAGGED_TOKEN_FACTOR = 0.5  # lowers a confidence without the CRF: such a token may have a part


class BatchPrediction(NamedTuple):
    """The parser's output before labels are applied.

    Attributes:
        confidences: Shape (name_count,).
        rule_indices: Shape (token_count,). The index into `NameParser.rules` of the rule that
            decides each token, or NO_RULE_INDEX.
    """

    tagging: TagSequence
    confidences: FloatArray
    rule_indices: IntArray


class _RuleUsage(NamedTuple):
    """The rules that decide one name, and whether they leave any of its tokens undecided."""

    rules: list[Rule]
    is_partial: bool

    def format_source(self, has_model: bool) -> str:
        if not self.rules:
            return MODEL if has_model else NO_RULE
        deciders = [*map(str, self.rules), *[MODEL] * (self.is_partial and has_model)]
        return RULE_PREFIX + "; ".join(deciders)


@dataclass(frozen=True)
class NameParser:
    """Combines the user's feedback, rules and the tagger into one parse per name.

    Attributes:
        binding_rules: The rules that decide every name that they match, in order of precedence.
            For one that is also in `grammar`, the CRF chooses among its matches.
        grammar: The structures that the other names may have.
        induced_dictionaries: The dictionaries that the rules use beside those in `data`.
        uses_crf: If False, only `binding_rules` tag.
    """

    data: TrainingData
    tagger: PartTagger
    binding_rules: Sequence[Rule] = ()
    grammar: Grammar = field(default_factory=Grammar)
    induced_dictionaries: tuple[Dictionary, ...] = ()
    uses_crf: bool = True

    @property
    def rules(self) -> list[Rule]:
        """The binding rules, then the grammar's. A pinned rule of the grammar is in both."""
        return [*self.binding_rules, *self.grammar.rules]

    def parse(self, names: Iterable[str], *, rules_only: bool = False) -> list[Parse]:
        """Return a parse for each name. With `rules_only`, what no rule decides has no part."""
        if isinstance(names, NameBatch) and 0 < len(names) <= BATCH_SIZE:
            return self.parse_batch(names, rules_only=rules_only)
        parses: list[Parse] = []
        with pause_garbage_collector():
            for chunk in batched(names, BATCH_SIZE, strict=False):
                parses += self.parse_batch(NameBatch(list(chunk)), rules_only=rules_only)
        return parses

    @pause_garbage_collector()
    def parse_batch(self, batch: NameBatch, *, rules_only: bool = False) -> list[Parse]:
        """Like `parse`, for names that are already tokenized."""
        return self.build_parses(batch, self.predict(batch), rules_only=rules_only)

    def predict(self, batch: NameBatch, *, avoid_rejected: bool = False) -> BatchPrediction:
        """Tag every token of `batch`. `avoid_rejected` bars the parses that were marked wrong."""
        tagger, tokens = self.tagger, batch.tokens
        hits = self.data.find_hits(batch, *self.induced_dictionaries)
        matcher = RuleMatcher(batch, hits)
        bound = matcher.apply_rules(self.binding_rules, tagger.parts)
        if not (self.uses_crf and tagger.is_trained):
            rule_indices = bound.rule_indices
            tagging = self._segment(batch, bound.tags, bound, bound.is_whole_name)
            return BatchPrediction(tagging, self._score_rules(batch, rule_indices), rule_indices)

        required_rules = self._find_required_rules(batch, bound)
        is_forced = bound.rule_indices != NO_RULE_INDEX
        is_forced &= required_rules[tokens.sequence_index] == NO_RULE_INDEX
        local_lattice = tagger.compute_local_lattice(batch, hits).force_tags(
            np.flatnonzero(is_forced), bound.tags[is_forced]
        )
        lattice = tagger.add_corpus_prior(batch, local_lattice)
        mask_rejected = self._mask_rejected if avoid_rejected else None
        decoder = GrammarDecoder(tagger, self.grammar, matcher, lattice, mask_rejected)
        decoder.decode(np.flatnonzero(_count_by_name(batch, ~is_forced)), required_rules)
        tags = np.where(is_forced, bound.tags, decoder.tags)
        by_grammar = decoder.rule_indices[tokens.sequence_index]
        by_grammar[by_grammar != NO_RULE_INDEX] += len(self.binding_rules)

        # Predictions that agree with each other are no proof, so the corpus prior is left out.
        confidences = tagger.calibrator.predict(
            batch, hits, tags, local_lattice.compute_path_probability(tags)
        )
        reliabilities = np.array([rule.reliability for rule in self.binding_rules], np.float32)
        factors = np.ones_like(confidences)
        np.minimum.at(
            factors, tokens.sequence_index[is_forced], reliabilities[bound.rule_indices[is_forced]]
        )
        return BatchPrediction(
            self._segment(batch, tags, bound, is_forced & bound.is_whole_name),
            confidences * factors,
            np.where(is_forced, bound.rule_indices, by_grammar),
        )

    def _find_required_rules(self, batch: NameBatch, bound: RuleTagging) -> IntArray:
        """Return, by name, the grammar's index of the pinned rule that takes all its tokens."""
        required_rules = np.full(len(batch), NO_RULE_INDEX)
        for index, rule in enumerate(self.binding_rules):
            if rule in self.grammar.rules:
                token_counts = _count_by_name(batch, bound.rule_indices == index)
                is_taken = (token_counts > 0) & (token_counts == batch.tokens.lengths)
                required_rules[is_taken] = self.grammar.rules.index(rule)
        return required_rules

    def _segment(
        self, batch: NameBatch, tags: IntArray, bound: RuleTagging, is_from_rule: BoolArray
    ) -> TagSequence:
        is_start = self.tagger.boundaries.segment(batch, tags).is_start
        return TagSequence(tags, np.where(is_from_rule, bound.is_start, is_start))

    def _mask_rejected(self, parses: SegmentedParses) -> BoolArray:
        texts = [parses.matcher.batch.texts[index] for index in parses.paths.name_indices.tolist()]
        tagging = TagSequence(parses.paths.tags, parses.is_start)
        spans = self.tagger.boundaries.decode_spans(NameBatch(texts), tagging)
        rejected = self.data.rejected_spans
        return np.array([s in rejected[text] for text, s in zip(texts, spans, strict=True)])

    def _group_by_rules(
        self, batch: NameBatch, rule_indices: IntArray
    ) -> tuple[list[_RuleUsage], IntArray]:
        """Return the distinct combinations of deciding rules, and each name's index among them."""
        rules = self.rules
        is_used = np.zeros((len(batch), len(rules) + 1), bool)  # the last column: no rule
        is_used[batch.tokens.sequence_index, rule_indices] = True
        packed = np.packbits(is_used, axis=1)
        _, first_names, usage_ids = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        usages = [
            _RuleUsage(list(compress(rules, row)), row[-1]) for row in is_used[first_names].tolist()
        ]
        return usages, usage_ids

    def _score_rules(self, batch: NameBatch, rule_indices: IntArray) -> FloatArray:
        """Return each name's confidence from the reliabilities of its rules alone."""
        usages, usage_ids = self._group_by_rules(batch, rule_indices)
        confidences = [
            prod(rule.reliability for rule in rules) * _UNTAGGED_TOKEN_FACTOR**is_partial
            if rules
            else 0
            for rules, is_partial in usages
        ]
        return np.array(confidences, np.float32)[usage_ids]

    def build_parses(
        self, batch: NameBatch, prediction: BatchPrediction, *, rules_only: bool = False
    ) -> list[Parse]:
        """Convert `prediction` to parses, and apply the user's labels and checks to them."""
        parses = self._convert_prediction(batch, prediction, rules_only=False)
        rejected = self.data.rejected_spans
        wrong = (
            [i for i, p in enumerate(parses) if p.spans in rejected.get(p.text, ())]
            if rejected
            else []
        )
        if rules_only:
            parses = self._convert_prediction(batch, prediction, rules_only=True)
        if wrong:
            # The check outranks the user's rules too.
            parser = replace(self, binding_rules=(), grammar=replace(self.grammar, revisions={}))
            retried = NameBatch([batch.texts[i] for i in wrong])
            alternative = parser.predict(retried, avoid_rejected=True)
            alternatives = parser._convert_prediction(retried, alternative, rules_only=rules_only)
            for index, parse in zip(wrong, alternatives, strict=True):
                parses[index] = parse
        for index, spans in self.data.find_all_gold_spans(batch.texts):
            parses[index] = Parse(batch.texts[index], spans, 1.0, LABEL if spans else NOT_A_NAME)
        return parses

    def _convert_prediction(
        self, batch: NameBatch, prediction: BatchPrediction, *, rules_only: bool
    ) -> list[Parse]:
        tagging, confidences, rule_indices = prediction
        usages, usage_ids = self._group_by_rules(batch, rule_indices)
        has_model = self.uses_crf and self.tagger.is_trained and not rules_only
        if rules_only and (is_undecided := rule_indices == NO_RULE_INDEX).any():
            is_start = tagging.is_start | (is_undecided != roll_array(is_undecided, 1))
            tagging = TagSequence(np.where(is_undecided, NO_PART, tagging.tags), is_start)
            is_partial = _count_by_name(batch, is_undecided) > 0
            confidences = np.where(is_partial, self._score_rules(batch, rule_indices), confidences)
        sources = np.array([usage.format_source(has_model) for usage in usages], object)
        spans = self.tagger.boundaries.decode_spans(batch, tagging)
        rounded = confidences.astype(float).round(4).tolist()
        fields = zip(batch.texts, spans, rounded, sources[usage_ids].tolist(), strict=True)
        parses = list(map(tuple.__new__, repeat(Parse), fields))
        for index in np.flatnonzero(batch.tokens.lengths == 0).tolist():
            source = TOO_LONG if len(batch.texts[index]) > MAX_NAME_LENGTH else NO_NAME
            parses[index] = Parse(batch.texts[index], (), 0.0, source)
        return parses


def _count_by_name(batch: NameBatch, token_mask: BoolArray) -> IntArray:
    return np.bincount(batch.tokens.sequence_index[token_mask], minlength=len(batch))
