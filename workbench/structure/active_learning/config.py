"""The hyperparameters of active learning. One set of values serves every kind."""

from dataclasses import dataclass


@dataclass(frozen=True)
class QueryConfig:
    """The scoring and selection of queries.

    Attributes:
        reference_signature_count: Density is the similarity to so many most frequent signatures.
        similar_threshold: Names whose signatures are at least this similar count as similar.
        min_dictionary_hits: A dictionary with fewer hits in the sample is left out of signatures.
        diversity_offset: After each selection, utilities are multiplied by this minus their
            similarity to the selected name.
        word_exponent: Damps the summed uncertainty of all occurrences of one word.
        context_exponent: Damps that of tokens with the same features or the same transition.
        context_weight: The weight of those two groups, where the word has 1.
    """

    reference_signature_count: int = 300
    similar_threshold: float = 0.75
    min_dictionary_hits: int = 5
    diversity_offset: float = 1.2
    word_exponent: float = 0.75
    context_exponent: float = 0.6
    context_weight: float = 0.3


QUERIES = QueryConfig()
