import random

import pytest

from workbench import StructureLearner
from workbench.formats.kinds import parse_marked_name

PARTS = ["brand", "item", "amount", "unit"]


def generate_products(seed, count):
    """Labelled names of a kind that no starter or bundled list was written for."""
    rng = random.Random(seed)
    items = ["grommet", "flange", "sprocket", "gasket", "ferrule", "shim", "clevis pin", "dowel"]
    labels = {}
    while len(labels) < count:
        brand = "".join(rng.choices(["zor", "qui", "blen", "tha", "vex", "mu"], k=3)).title()
        brand, item = f"[{brand}|brand]", f"[{rng.choice(items)}|item]"
        size = f"[{rng.randint(2, 900)}|amount] [{rng.choice(['mm', 'pcs', 'thou'])}|unit]"
        layouts = [f"{brand} {item} {size}", f"{item}, {size}, by {brand}", f"{brand} {item}"]
        labels.update([parse_marked_name(rng.choice(layouts))])
    return labels


@pytest.fixture(scope="session")
def pool():
    return generate_products(seed=0, count=200)


@pytest.fixture(scope="session")
def test_set():
    return generate_products(seed=1, count=60)


@pytest.fixture
def untrained_learner(pool):
    return StructureLearner(pool, PARTS)


@pytest.fixture
def trained_learner(untrained_learner, pool):
    for text in list(pool)[:12]:
        untrained_learner.label(text, pool[text])
    return untrained_learner
