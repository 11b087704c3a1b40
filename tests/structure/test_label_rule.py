"""The rule that applies one label to the names like it."""

from workbench import StructureLearner
from workbench.formats.kinds import parse_marked_name


def test_a_labels_rule_is_narrow_and_is_withheld_once_a_label_contradicts_it():
    learner = StructureLearner(["Ann Lee Ray"], ["given", "middle", "family"])
    text, spans = parse_marked_name("[De Cicco|family], [Carl|given] [J|middle]")
    assert learner.snapshot.synthesize_label_rule(text) is None
    learner.label(text, spans)
    rule = learner.snapshot.synthesize_label_rule(text)
    assert str(rule) == '<family: caps{2}> "," <given: caps> <middle: letter>'
    learner.label(*parse_marked_name("[Ann|given] [Lee|middle], [Ray X|family]"))
    assert learner.snapshot.synthesize_label_rule(text) is None
