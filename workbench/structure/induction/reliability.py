"""Estimates the reliability of rules, from labels and from the model's predictions on the pool."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from workbench.structure.batch import NO_PART, DictionaryHits, NameBatch
from workbench.structure.decoder import decode_without_rules
from workbench.structure.induction.config import RELIABILITY
from workbench.structure.model.boundaries import encode_spans
from workbench.structure.model.nbest import TagPaths
from workbench.structure.model.tagger import PartTagger
from workbench.structure.rules.acceptance import SegmentedParses
from workbench.structure.rules.matchers import RegexTimeoutError
from workbench.structure.rules.matching import RuleMatcher, RuleMatches
from workbench.structure.rules.rule import Rule
from workbench.structure.training_data import TrainingData
from workbench.text.decoding import Lattice
from workbench.utils.arrays import BoolArray, FloatArray, IntArray


class RuleOutcomes(NamedTuple):
    """How many of a rule's matches the user's labels and checks confirm and contradict."""

    correct: int
    incorrect: int


class RuleEvaluator:
    """Evaluates rules against reference tags: the user's where known, and else the model's.

    Args:
        data: Supplies the starter examples, the user's labels and the rejected parses.
        pool_names: Unlabelled names, which `tagger` pseudo-labels.

    Attributes:
        batch: The names of those four groups, in that order. The masks `is_starter`,
            `is_labelled`, `is_rejected` and `is_unlabelled` have shape (name_count,).
        hits: The dictionary hits in `batch`.
    """

    def __init__(self, data: TrainingData, pool_names: Sequence[str], tagger: PartTagger) -> None:
        self.data, self.parts, self._tagger = data, data.parts, tagger
        rejected = [(t, spans) for t, parses in data.rejected_spans.items() for spans in parses]
        labelled = list(data.user_examples.items())[-RELIABILITY.max_labels :]
        starter_count = len(data.examples) - len(data.user_examples)
        annotated = [*islice(data.examples.items(), starter_count), *labelled, *rejected]
        answered = data.gold_spans.keys() | data.rejected_spans.keys()
        unlabelled = [text for text in pool_names if text not in answered]
        annotated_texts = [text for text, _ in annotated]
        self.batch = NameBatch([*annotated_texts, *unlabelled])
        self.hits = data.find_hits(self.batch)
        self.matcher = RuleMatcher(self.batch, self.hits)
        group = np.repeat(
            ["starter", "labelled", "rejected", "unlabelled"],
            [starter_count, len(labelled), len(rejected), len(unlabelled)],
        )
        self.is_starter, self.is_labelled = group == "starter", group == "labelled"
        self.is_rejected, self.is_unlabelled = group == "rejected", group == "unlabelled"
        self._annotations = encode_spans(
            NameBatch(annotated_texts), [spans for _, spans in annotated], self.parts
        )

    def add_hits(self, hits: DictionaryHits) -> None:
        """Let rules see further dictionaries. Call it before any rule is matched."""
        self.hits = {**self.hits, **hits}
        self.matcher = RuleMatcher(self.batch, self.hits)

    @cached_property
    def _local_lattice(self) -> Lattice:
        return self._tagger.compute_local_lattice(self.batch, self.hits)

    @cached_property
    def _lattice(self) -> Lattice:
        return self._tagger.add_corpus_prior(self.batch, self._local_lattice)

    @cached_property
    def tags(self) -> IntArray:
        """The reference tag of each token. A rejected name has its rejected tags."""
        tags = decode_without_rules(self._tagger, self.matcher, self._lattice)
        tags[: len(self._annotations.tags)] = self._annotations.tags
        return tags

    @cached_property
    def marginals(self) -> FloatArray:
        """The model's tag probabilities, of shape (token_count, tag_count)."""
        return self._lattice.compute_marginals()

    @cached_property
    def parses(self) -> SegmentedParses:
        """The reference parse of each name that has tokens."""
        paths = TagPaths.from_tags(self.tags, self.batch.tokens.offsets)
        return SegmentedParses(self.matcher, paths, self.is_start, self.parts)

    @cached_property
    def covered_tokens(self) -> dict[str, BoolArray]:
        """For each dictionary that has hits, whether it covers each token."""
        return {
            name: np.bincount(hits.to_indices(), minlength=len(self.batch.tokens)) > 0
            for name, hits in self.hits.items()
            if len(hits.starts)
        }

    @cached_property
    def _confidences(self) -> FloatArray:
        probabilities = self._local_lattice.compute_path_probability(self.tags)
        return self._tagger.calibrator.predict(self.batch, self.hits, self.tags, probabilities)

    @cached_property
    def _is_checked(self) -> BoolArray:
        texts = {check.text for check in self.data.checks}
        return np.array([text in texts for text in self.batch.texts], bool)

    @cached_property
    def is_start(self) -> BoolArray:
        """Whether each token starts a reference span, or a run of tokens with no part."""
        is_start = self._tagger.boundaries.segment(self.batch, self.tags).is_start
        is_start[: len(self._annotations.is_start)] = self._annotations.is_start
        return is_start

    def match(self, rule: Rule) -> RuleMatches:
        return self.matcher.match(rule, self.parts)

    def compare_matches(self, rule: Rule, matches: RuleMatches) -> BoolArray:
        """Return, for each of the rule's `matches`, whether it equals the reference."""
        is_equal = matches.tags == self.tags[matches.token_indices]
        if not rule.is_piece:
            has_same_start = matches.is_start == self.is_start[matches.token_indices]
            is_equal &= has_same_start | (matches.tags == NO_PART)
        return matches.reduce_all(is_equal)

    def count_outcomes(self, rule: Rule, matches: RuleMatches) -> RuleOutcomes:
        """Count the `matches` that the user's feedback confirms and contradicts."""
        agrees = self.compare_matches(rule, matches)
        is_labelled = self.is_labelled[matches.name_indices]
        is_incorrect = is_labelled & ~agrees
        if not rule.is_piece:  # a rejection doesn't say which piece of a parse was wrong
            is_incorrect |= self.is_rejected[matches.name_indices] & agrees
        return RuleOutcomes(int((is_labelled & agrees).sum()), int(is_incorrect.sum()))

    def _compute_prior(self, rule: Rule) -> float:
        """LUSTRE's prior: 1 - the selectivity of the rule's most selective matcher."""
        return 1 - min(self.matcher.compute_selectivity(t.matcher) for t in rule.iter_terms())

    def score_rule_lustre(self, rule: Rule) -> Rule:
        """Return `rule` with LUSTRE's reliability: prior x (1 - lambda x the fraction rejected)."""
        matches = self.match(rule)
        agrees = self.compare_matches(rule, matches) & self._is_checked[matches.name_indices]
        rejected_count = int((agrees & self.is_rejected[matches.name_indices]).sum())
        factor = 1 - RELIABILITY.lustre_penalty * rejected_count / max(int(agrees.sum()), 1)
        return replace(rule, reliability=self._compute_prior(rule) * factor)

    def score_grammar(self, rules: Sequence[Rule]) -> list[Rule]:
        """Return the ordered `rules` of a grammar, each with its reliability.

        That is the mean confidence of the unlabelled parses that belong to the rule, updated by
        the user's checks of its parses. Labels don't count, since the model was fitted to them.
        """
        config, names = RELIABILITY, self.parses.paths.name_indices
        rule_indices, confidences = self.parses.find_first_rules(rules), self._confidences[names]
        weights = self.is_unlabelled[names] + config.starter_example_weight * self.is_starter[names]
        is_rejected = self.is_rejected[names]
        is_confirmed = (self._is_checked & self.is_labelled)[names]
        prior = (weights @ confidences + 0.5) / (weights.sum() + 1)
        scored = []
        for index, rule in enumerate(rules):
            is_owned = rule_indices == index
            count = weights[is_owned].sum() + 1
            mean = ((weights * confidences)[is_owned].sum() + prior) / count
            weight = min(count, config.max_grammar_pool_weight)
            correct, incorrect = is_confirmed[is_owned].sum(), is_rejected[is_owned].sum()
            reliability = (weight * mean + correct) / (weight + correct + incorrect)
            scored.append(replace(rule, reliability=float(reliability)))
        return scored

    def score_rule(self, rule: Rule) -> Rule:
        """Return the user's `rule` with its reliability, which is 0 if it times out.

        That is a weighted mean of LUSTRE's prior, its accuracy on the user's feedback, its
        accuracy on starter examples, and the model's probability of its matches in the pool.
        """
        try:
            matches = self.match(rule)
        except RegexTimeoutError:
            return replace(rule, reliability=0.0)
        config, name_indices = RELIABILITY, matches.name_indices
        correct, incorrect = self.count_outcomes(rule, matches)
        total = config.prior_weight * self._compute_prior(rule) + correct
        weight = config.prior_weight + correct + incorrect
        starter_outcomes = self.compare_matches(rule, matches)[self.is_starter[name_indices]]
        sources = [(starter_outcomes, config.max_starter_weight)]
        if self._tagger.is_trained and len(name_indices):
            by_token = self.marginals[matches.token_indices, matches.tags]
            by_match = np.minimum.reduceat(by_token, matches.offsets[:-1])
            sources.append((by_match[self.is_unlabelled[name_indices]], config.max_pool_weight))
        for outcomes, max_weight in sources:
            if count := min(len(outcomes), max_weight):
                total, weight = total + count * float(outcomes.mean()), weight + count
        return replace(rule, reliability=total / weight)
