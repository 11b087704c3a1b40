import os
from pathlib import Path

import numpy as np
import pytest
import sklearn_crfsuite

from workbench import StructureLearner
from workbench.structure.model.crf_file import read_weights
from workbench.text.decoding import Lattice


@pytest.mark.parametrize("seen_tags", [[3], [2, 0], [1, 3, 0, 2]])
def test_the_weights_give_the_marginals_that_crfsuite_gives(seen_tags):
    rng, tags, attributes = np.random.default_rng(0), 4, 12
    rows = rng.integers(0, attributes, (20, 3, 2))
    items = [[dict.fromkeys(map(str, word), 1.0) for word in name] for name in rows]
    labels = rng.choice(seen_tags, (20, 3)).astype(str).tolist()
    model = sklearn_crfsuite.CRF(c2=0.1).fit(items, labels)

    weights = read_weights(Path(model.modelfile.name).read_bytes(), (tags + attributes, tags))

    emissions = np.array([weights[tags + np.unique(word)].sum(0) for word in rows[0]])
    transitions = weights[np.ix_(seen_tags, seen_tags)]
    lattice = Lattice(
        emissions[:, seen_tags], transitions, np.zeros(3, np.float32), np.array([0, 3])
    )
    expected = [
        [w[str(tag)] for tag in seen_tags] for w in model.predict_marginals_single(items[0])
    ]
    assert lattice.compute_marginals() == pytest.approx(np.array(expected), abs=1e-4)


def test_training_closes_no_file_that_is_not_its_own(monkeypatch):
    close, closed_again = os.close, []

    def record_close(descriptor):
        try:
            close(descriptor)
        except OSError:
            closed_again.append(descriptor)

    monkeypatch.setattr(os, "close", record_close)
    learner = StructureLearner(["Norvik AS"], parts=["name", "suffix"])
    learner.label("Norvik AS", [(0, 6, "name"), (7, 9, "suffix")])
    assert learner.parse(["Talwerk AS"])[0].part("suffix") == ["AS"]
    assert not closed_again
