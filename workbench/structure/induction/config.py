"""The hyperparameters of rule induction. One set of values serves every kind."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReliabilityConfig:
    """The weights of the terms of a rule's reliability, where one user label has weight 1.

    Attributes:
        prior_weight: Of LUSTRE's prior, 1 - selectivity.
        max_pool_weight: The cap on the weight of the model's probability of matches in the pool.
        max_starter_weight: The cap on the weight of matches among starter examples.
        max_grammar_pool_weight: The cap on the pool's weight for a rule of the grammar.
        starter_example_weight: The weight of a starter example among the names of the pool.
        max_labels: Rules are induced from and scored on so many of the latest labels.
        lustre_penalty: LUSTRE's lambda, which scales the fraction of rejected predictions.
    """

    prior_weight: float = 0.5
    max_pool_weight: float = 10.0
    max_starter_weight: float = 5.0
    max_grammar_pool_weight: float = 20.0
    starter_example_weight: float = 0.1
    max_labels: int = 3000
    lustre_penalty: float = 0.5


@dataclass(frozen=True)
class TemplateConfig:
    """The merging of sequences of parts into templates with optional parts.

    Attributes:
        max_sequences: How many of the most frequent sequences are merged.
        max_segments: Longer sequences are ignored.
        slot_cost: The description length of one slot, in nats. A higher cost merges more.
        max_optional_parts: The limit for one template.
        min_slot_fraction: An optional slot must occur in this fraction of a template's names.
    """

    max_sequences: int = 150
    max_segments: int = 12
    slot_cost: float = 10.0
    max_optional_parts: int = 4
    min_slot_fraction: float = 0.04


@dataclass(frozen=True)
class MatcherConfig:
    """The choice of a matcher for each part. A recall is a fraction of the part's spans or tokens.

    Attributes:
        min_general_recall: Of the word class that describes nearly all spans.
        min_selective_recall: Of the matcher for the typical span, after the costs below.
        min_dictionary_recall: Of each dictionary, beyond those already in a union.
        min_dictionary_precision: For a dictionary that the kind doesn't assign to the part.
        min_dictionary_lift: How much more often it covers the part's tokens than others.
        min_dictionary_words: How many distinct words of the part it must cover.
        max_union_size: The limit on dictionaries in one matcher.
        union_cost: The recall that each further dictionary must add.
        wildcard_cost: The recall that a wildcard beside a dictionary must add.
        induced_cost: The recall that an induced dictionary must add over a bundled one.
    """

    min_general_recall: float = 0.98
    min_selective_recall: float = 0.6
    min_dictionary_recall: float = 0.12
    min_dictionary_precision: float = 0.25
    min_dictionary_lift: float = 3.0
    min_dictionary_words: int = 4
    max_union_size: int = 3
    union_cost: float = 0.06
    wildcard_cost: float = 0.15
    induced_cost: float = 0.2


@dataclass(frozen=True)
class SynthesisConfig:
    """The synthesis and selection of rules from templates.

    Attributes:
        max_rules: The limit on starter and learned rules together.
        max_templates: How many of the most frequent templates are candidates.
        max_selective_miss_rate: A template's selective rule uses a part's selective matcher
            unless that misses this fraction of the part's spans.
        max_general_loss: Its general rule uses it if that loses at most this fraction of names.
        smoothing_count: The pseudo-count of the part's overall miss rate in those estimates.
        min_names: A rule needs so many names, or else a labelled one.
        min_fraction: It also needs this fraction of the names.
        selective_weight: The value of a name that a selective rule takes from its general twin,
            where a name that had no rule has 1.
        min_mark_names: A rule names a mark if so many names, and nearly all, have it.
        min_mark_fraction: What "nearly all" is.
    """

    max_rules: int = 20
    max_templates: int = 30
    max_selective_miss_rate: float = 0.4
    max_general_loss: float = 0.04
    smoothing_count: float = 4.0
    min_names: int = 2
    min_fraction: float = 0.004
    selective_weight: float = 0.15
    min_mark_names: int = 10
    min_mark_fraction: float = 0.98


@dataclass(frozen=True)
class DictionaryConfig:
    """The induction and expansion of dictionaries.

    Attributes:
        min_tag_fraction: A word is listed under a part if more of its occurrences have that tag.
        max_entries: The limit on the entries of one induced dictionary.
        max_seeds: How many of a dictionary's most frequent entries suggestions are compared with.
        neighbour_count: Distributional similarity is the mean over so many nearest seeds.
        min_spelling_similarity: A lower Jaro-Winkler similarity counts as 0.
        spelling_weight: Its weight beside distributional similarity.
        min_suggestion_score: The threshold on their sum.
    """

    min_tag_fraction: float = 0.55
    max_entries: int = 3000
    max_seeds: int = 200
    neighbour_count: int = 3
    min_spelling_similarity: float = 0.9
    spelling_weight: float = 0.7
    min_suggestion_score: float = 0.6


RELIABILITY = ReliabilityConfig()
SYNTHESIS = SynthesisConfig()
TEMPLATES = TemplateConfig()
MATCHERS = MatcherConfig()
DICTIONARIES = DictionaryConfig()
