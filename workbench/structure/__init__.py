"""Learns to split names into parts from a few labels. See docs/structure.md.

`learner.Learner` is the entry point. It is a function of a `Kind`, a pool of unlabelled names and
the user's feedback, and it combines four subpackages:

- `model`: the CRF tagger, with its features, priors, span boundaries and calibration.
- `rules`: the rule language and its matcher.
- `induction`: the synthesis of rules from labels, and their reliability.
- `active_learning`: the query strategies that select what to ask next.

Tags are integers: 0 is "no part", and tag t > 0 is the kind's part t - 1.
"""
