"""The active learner for one kind: it parses names, proposes questions and reports on rules."""

from collections.abc import Container, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import compress, islice
from typing import Self

import numpy as np

from workbench.errors import UserError
from workbench.structure.active_learning.questions import (
    NameQuestion,
    WordQuestion,
    select_names,
    select_words,
)
from workbench.structure.active_learning.scored_pool import ScoredPool
from workbench.structure.active_learning.strategies import (
    DEFAULT_STRATEGY,
    STRATEGIES,
    compute_check_utility,
)
from workbench.structure.feedback import (
    ProportionEstimate,
    RuleChanges,
    UserFeedback,
    estimate_accuracy,
)
from workbench.structure.induction.dictionaries import expand_dictionary
from workbench.structure.induction.label_rule import synthesize_label_rule
from workbench.structure.kind import Dictionary, Kind
from workbench.structure.model.config import DEFAULT_TAGGER_CONFIG, TaggerConfig
from workbench.structure.model.crf import WeightCache
from workbench.structure.model.tagger import PartTagger
from workbench.structure.model.transfer import StarterCaches
from workbench.structure.parse import RULE_PREFIX, Parse
from workbench.structure.parser import NameParser
from workbench.structure.pool import NamePool
from workbench.structure.rule_controls import RuleControls
from workbench.structure.rule_reports import ChangePreview, RuleReport, RuleReporter, UnmatchedGroup
from workbench.structure.rule_set import InducedRules, RuleSet
from workbench.structure.rules.rule import Rule
from workbench.structure.training_data import TrainingData
from workbench.utils.threads import limit_blas_threads

CONFIDENCE_THRESHOLD = 0.8  # a parse with at least this confidence counts as confident


class Learner:
    """An immutable snapshot of what the feedback so far teaches. It is fitted on first use.

    Args:
        kind: The parts, dictionaries, starter rules and starter examples.
        pool: The unlabelled names.
        feedback: The user's labels, checks, rules and dictionaries. It is copied.
        strategy: A key of `STRATEGIES`.
        seed: Seeds random sampling, tie-breaking and audits.
        cache: Stores CRF weights under a digest of the training data.
        starter_caches: The same for the starter kinds that a blank kind transfers from.
        config: The hyperparameters of the tagger.

    Raises:
        UserError: `strategy` is unknown.
    """

    def __init__(
        self,
        kind: Kind,
        pool: NamePool,
        feedback: UserFeedback,
        *,
        strategy: str = DEFAULT_STRATEGY,
        seed: int = 0,
        cache: WeightCache | None = None,
        starter_caches: StarterCaches | None = None,
        config: TaggerConfig = DEFAULT_TAGGER_CONFIG,
    ) -> None:
        if strategy not in STRATEGIES:
            raise UserError(f"Unknown strategy {strategy!r}. Choose from: {', '.join(STRATEGIES)}.")
        self.kind, self._pool, self._seed = kind, pool, seed
        self._cache, self._starter_caches, self._config = cache, starter_caches, config
        self._strategy = STRATEGIES[strategy]
        self._data = TrainingData(kind, feedback)

    @cached_property
    def _rule_set(self) -> RuleSet:
        data, pool = self._data, self._pool
        tagger = PartTagger(data, pool, self._cache, self._config, self._starter_caches)
        induced = InducedRules(data, pool, tagger, lustre=self._strategy.uses_lustre_rules)
        return RuleSet(induced, data.rule_settings)

    @cached_property
    def _reporter(self) -> RuleReporter:
        return RuleReporter(self._rule_set, self._pool)

    @cached_property
    def _scored_pool(self) -> ScoredPool:
        rules_only = self._strategy.uses_lustre_rules
        parser = self._get_parser(rules_only)
        return ScoredPool(self._pool.question_sample, self._data, parser, rules_only, self._seed)

    @cached_property
    def edited_kind(self) -> Kind:
        """The kind with the user's own and edited dictionaries, as recipes and matching read it."""
        edited = self._data.edited_dictionaries
        return replace(self.kind, dictionaries={**self.kind.dictionaries, **edited})

    @property
    def training_data(self) -> TrainingData:
        """The kind, merged with the user's labels and dictionaries."""
        return self._data

    @property
    def parser(self) -> NameParser:
        """The fitted parser behind `parse`."""
        return self._rule_set.parser

    def _get_parser(self, rules_only: bool) -> NameParser:
        is_baseline = rules_only and self._strategy.uses_lustre_rules
        return self._rule_set.lustre_parser if is_baseline else self.parser

    @limit_blas_threads()
    def fit(self) -> Self:
        """Train the tagger and induce the rules at once, rather than in the first `parse`."""
        self._get_parser(rules_only=False)
        return self

    @limit_blas_threads()
    def parse(self, names: Iterable[str], *, rules_only: bool = False) -> list[Parse]:
        """Return a parse for each name. With `rules_only`, what no rule decides has no part."""
        return self._get_parser(rules_only).parse(names, rules_only=rules_only)

    @limit_blas_threads()
    def next_questions(self, count: int, *, exclude: Container[str] = ()) -> list[NameQuestion]:
        """Return up to `count` diverse names to label, the most useful first."""
        scored = self._scored_pool
        is_allowed = scored.is_candidate & ~scored.mask_names(exclude)
        if not is_allowed.any():
            return []
        indices = select_names(scored, self._strategy.compute_utility(scored), count, is_allowed)
        parses = scored.parser.parse([scored.batch.texts[index] for index in indices])
        similar_counts = [
            self._pool.extrapolate_count(scored.signatures.count_similar(index), scored.batch)
            for index in indices
        ]
        return list(map(NameQuestion.from_parse, parses, similar_counts, strict=True))

    def next_words(self, count: int, *, exclude: Container[str] = ()) -> list[WordQuestion]:
        """Return up to `count` words whose usual part would remove the most uncertainty."""
        batch = self._scored_pool.batch
        return [
            question._replace(names=self._pool.extrapolate_count(question.names, batch))
            for question in select_words(self._scored_pool, count, exclude)
        ]

    def next_checks(
        self, count: int, *, like: str | None = None, exclude: Container[str] = ()
    ) -> list[Parse]:
        """Return up to `count` parses for a yes/no check.

        Args:
            like: A labelled name. Only parses that its rule decides are returned.
            exclude: Names to leave out.
        """
        scored = self._scored_pool
        parses = scored.parses
        is_allowed = scored.is_candidate & ~scored.mask_names(exclude)
        is_allowed &= ~scored.mask_names(self._data.rejected_spans)
        is_allowed &= np.array([bool(parse.spans) for parse in parses], bool)
        if like is not None:
            rule = self._rule_set.find_rule_for_label(like)
            source = f"{RULE_PREFIX}{rule}"
            is_allowed &= np.array([parse.source == source for parse in parses], bool)
        if not is_allowed.any():
            return []
        indices = select_names(scored, compute_check_utility(scored), count, is_allowed)
        return [parses[index] for index in indices]

    def next_audits(self, count: int, *, exclude: Container[str] = ()) -> list[Parse]:
        """Return the parses of up to `count` random unlabelled names, to measure accuracy on."""
        sample, data = self._pool.sample, self._data
        audited = {check.text for check in data.checks if check.audit}
        rng = np.random.default_rng(self._seed + 1)
        order = rng.permutation(np.flatnonzero(sample.tokens.lengths))
        texts = [sample.texts[index] for index in order.tolist()]
        unanswered = (t for t in texts if t not in audited and t not in data.gold_spans)
        return self.parse(list(islice((t for t in unanswered if t not in exclude), count)))

    def accuracy(self) -> ProportionEstimate | None:
        """Return the audited fraction of correct parses, or None before any audit."""
        return estimate_accuracy(self._data.checks)

    def compute_coverage(self) -> float:
        """Return the fraction of the pool whose confidence is at least `CONFIDENCE_THRESHOLD`."""
        parses = list(compress(self._scored_pool.parses, self._scored_pool.batch.tokens.lengths))
        return sum(parse.confidence >= CONFIDENCE_THRESHOLD for parse in parses) / max(
            len(parses), 1
        )

    @property
    def rules(self) -> list[Rule]:
        """The active rules, in order of precedence."""
        return list(self._rule_set.active_rules)

    def get_rule_reports(self) -> list[RuleReport]:
        """Report on the active rules, then on those switched off."""
        return list(self._reporter.reports)

    def synthesize_label_rule(self, text: str) -> Rule | None:
        """Return a selective rule for the label of `text` that is safe to pin, if there is one."""
        return synthesize_label_rule(self._rule_set.induced.evaluator, text)

    @property
    def controls(self) -> RuleControls:
        """Translates a user's action on a rule to the settings that record it."""
        return RuleControls(self._rule_set)

    def with_rule_settings(self, settings: RuleChanges) -> Learner:
        """Return a snapshot with other rule settings. Nothing is trained or induced again."""
        learner = copy(self)
        for name in ("_reporter", "_scored_pool"):
            vars(learner).pop(name, None)
        learner._rule_set = RuleSet(self._rule_set.induced, dict(settings))
        return learner

    @limit_blas_threads()
    def preview_change(self, changes: RuleChanges) -> ChangePreview:
        """Return what `changes`, from `controls`, would do to the names of the pool."""
        return self._reporter.preview(changes)

    def list_unmatched_groups(self) -> list[UnmatchedGroup]:
        """Group the pool's names that no rule decides by their parts, the largest group first."""
        return self._reporter.list_unmatched_groups()

    @property
    def dictionaries(self) -> Mapping[str, Dictionary]:
        """The dictionaries of this kind's parts, the user's, and those induced from the pool."""
        induced = self._rule_set.induced.dictionaries
        return self._data.part_dictionaries | {
            dictionary.name: dictionary for dictionary in induced
        }

    def suggest_entries(self, dictionary: str, count: int) -> list[str]:
        """Return up to `count` unlisted words of the pool that resemble a dictionary's entries."""
        dictionaries = {**self._data.dictionaries, **self.dictionaries}
        if dictionary not in dictionaries:
            raise UserError(f"There is no dictionary {dictionary!r}.")
        return expand_dictionary(dictionaries[dictionary], self._pool, count)
