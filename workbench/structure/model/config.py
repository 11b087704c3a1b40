"""The hyperparameters of the statistical parser. One set of values serves every kind."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CrfConfig:
    """Training of the CRF.

    Attributes:
        l2: The L2 coefficient when all training examples are the user's.
        l2_with_starter_examples: The L2 coefficient otherwise. It is larger because starter
            examples are cleaner than real names.
        max_iterations: The limit on L-BFGS iterations.
        in_domain_scale: The scale of the feature copies that only in-domain examples have.
        max_batch_names: L-BFGS trains on at most so many names. With more, AdaGrad then refines
            the emission weights on all of them, in linear time.
        refinement_epochs: The passes of AdaGrad.
        refinement_batch_size: The names in one of its minibatches.
        refinement_learning_rate: Its learning rate.
    """

    l2: float = 0.005
    l2_with_starter_examples: float = 0.05
    max_iterations: int = 35
    in_domain_scale: float = 2.0
    max_batch_names: int = 1500
    refinement_epochs: int = 3
    refinement_batch_size: int = 250
    refinement_learning_rate: float = 0.5


@dataclass(frozen=True)
class BoundaryConfig:
    """The prior probabilities of the boundary model, which labels then update.

    Attributes:
        same_tag_prior_weight: The pseudo-count of the prior that a tag continues across a gap.
        same_tag_separator_factor: Multiplies that prior at a comma or another separator.
        same_tag_hyphen_prior: That prior at a hyphen or an apostrophe.
        join_prior: That two adjacent tokens with one tag form one span.
        join_separator_prior: The same at a separator, such as `;` or ` - `.
        include_mark_prior: That a span includes a punctuation mark that touches it.
        include_dot_prior: The same for a dot after a word that is not a number.
    """

    same_tag_prior_weight: float = 3.0
    same_tag_separator_factor: float = 0.4
    same_tag_hyphen_prior: float = 0.8
    join_prior: float = 0.9
    join_separator_prior: float = 0.3
    include_mark_prior: float = 0.3
    include_dot_prior: float = 0.7


@dataclass(frozen=True)
class PriorConfig:
    """The corpus prior and the repetition penalty.

    Attributes:
        corpus_weight: The weight of the corpus prior in the emission scores.
        corpus_iterations: How often the prior is re-estimated from the marginals that it yields.
        repetition_weight: The weight of the penalty for a part that recurs in a name.
    """

    corpus_weight: float = 0.45
    corpus_iterations: int = 2
    repetition_weight: float = 0.45


@dataclass(frozen=True)
class CalibrationConfig:
    """Confidence calibration, as benchmarks/structure_calibration.py fits it.

    Attributes:
        odds_exponent: The slope of Platt scaling on the CRF's log odds.
        odds_scale: The exponential of its intercept.
        novelty_odds: The odds of an error that the CRF can't foresee, for one unseen word
            before any label.
        familiarity_exponent: Lowers those odds for words that were labelled with the same tag.
        span_length_exponent: Raises them for long spans, which may hide a boundary.
        label_count_exponent: Raises them with the number of labels, because a CRF's confidence
            grows faster than its accuracy.
        max_label_count: The largest number of labels that the fit covers.
        ambiguity_odds: The odds of an error in a one-token name whose dictionaries disagree.
    """

    odds_exponent: float = 0.72
    odds_scale: float = 1.54
    novelty_odds: float = 0.0056
    familiarity_exponent: float = -1.08
    span_length_exponent: float = 2.12
    label_count_exponent: float = 0.47
    max_label_count: int = 200
    ambiguity_odds: float = 0.56


@dataclass(frozen=True)
class TaggerConfig:
    """All hyperparameters of `PartTagger`. Scores are in log space.

    Attributes:
        user_entry_score: Added to a part's emission for a word that the user listed under it.
        unseen_tag_score: The emission of a tag that no training example has.
        same_tag_score: Added wherever a tag continues. With few labels a CRF overextends spans.
        phrase_score: Added where a tag continues inside one dictionary entry.
        temperature: Divides all scores.
        starter_example_weight: The weight of a starter example in the boundary model, where a
            user's label has 1.
        transfer_scale: The scale of a starter kind's marginals as features of a blank kind.
        min_transfer_coefficient: The fraction of the labels' entropy that the starter must explain.
    """

    user_entry_score: float = 4.0
    unseen_tag_score: float = -5.0
    same_tag_score: float = -0.25
    phrase_score: float = 1.5
    temperature: float = 1.4
    starter_example_weight: float = 0.1
    transfer_scale: float = 2.0
    min_transfer_coefficient: float = 0.15
    crf: CrfConfig = CrfConfig()
    boundaries: BoundaryConfig = BoundaryConfig()
    priors: PriorConfig = PriorConfig()
    calibration: CalibrationConfig = CalibrationConfig()


DEFAULT_TAGGER_CONFIG = TaggerConfig()
