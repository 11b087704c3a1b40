"""The tuned constants of deduplication."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DeduplicationConfig:
    """Thresholds and hyperparameters. Logits are natural log odds.

    Attributes:
        threshold: The default minimum probability at which two groups merge.
        min_suggestion: The minimum probability at which two separate groups are suggested.
        sure_probability: The verifier probability from which a pair counts toward the density.
        small_list_size: The number of names at which the list's statistics count half.
        density_range: The densities up to which a list is sparse, and from which it is dense.
        rate_range: The same for the rates of typos and of acronyms.
        unexplained_logit: Added in a sparse list for names that the verifier doesn't accept.
        other_word_logit: Added too if a word replaces another, unless the list has many typos.
        verifier_offset: Added to the verifier's logit, which assumes that a name has a match.
        equal_name_logit: The logit of equal letters, before the columns count.
        max_name_logit: The maximum logit of any other names.
        max_conflict_logit: The maximum logit of records whose names contradict each other.
        certain_logit: The logit of equal letters that no column contradicts.
        specific_agreement_logit: The maximum weight of an agreeing evidence cell.
        full_support_logit: The weight from which an agreeing address or phone number makes
            `overlap_logits` apply in full. Other columns need the maximum weight.
        sharing_penalty: Subtracted from it for each doubling of the records with that value.
        further_agreement_ratio: The weight of each agreeing column but the strongest, since an
            address, its city and its postcode say the same thing.
        disagreement_logit: The weight of a differing evidence cell.
        further_disagreement_ratio: Its fraction that counts where a specific column agrees.
        overlap_logits: Where a column agrees, the minimum name logit at overlap 0 and at 1.
        conflict_logit: Added to that minimum for names with a conflict.
        representative_count: The heaviest records by which a group is compared.
        rival_count: The other partners of a group that may make a merge ambiguous.
        dominance_ratio: The odds ratio by which a partner must beat an incompatible rival.
        max_incompatible_probability: The probability below which two groups are incompatible.
        max_candidate_questions: The group pairs that are kept for selecting questions.
        min_question_probability: The minimum error probability of a pair that is asked about.
        question_temperature: Divides logits for questions, since the model may be overconfident.
        teaching_weight: Of what an answer teaches about other pairs, against what it settles.
        max_synchronous_pairs: Up to this many pairs, each answer regroups the list at once.
    """

    threshold: float = 0.6
    min_suggestion: float = 0.2
    sure_probability: float = 0.8
    small_list_size: int = 60

    density_range: tuple[float, float] = (0.15, 0.6)
    rate_range: tuple[float, float] = (0.002, 0.05)
    unexplained_logit: float = -0.5
    other_word_logit: float = -2.0
    verifier_offset: float = -1.0
    equal_name_logit: float = 5.0
    max_name_logit: float = 5.0
    max_conflict_logit: float = -1.0
    certain_logit: float = 20.0
    specific_agreement_logit: float = 6.0
    full_support_logit: float = 4.0
    sharing_penalty: float = 0.5
    further_agreement_ratio: float = 0.3
    disagreement_logit: float = -5.5
    further_disagreement_ratio: float = 0.4
    overlap_logits: tuple[float, float] = (-7.0, 0.5)
    conflict_logit: float = -5.0

    representative_count: int = 3
    rival_count: int = 4
    dominance_ratio: float = 4.0
    max_incompatible_probability: float = 0.1

    max_candidate_questions: int = 5000
    min_question_probability: float = 0.02
    question_temperature: float = 1.5
    teaching_weight: float = 0.1
    max_synchronous_pairs: int = 20_000


CONFIG = DeduplicationConfig()
