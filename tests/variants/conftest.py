from functools import cache

import pytest

from workbench.formats.kinds import load_kind
from workbench.structure.feedback import UserFeedback
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool
from workbench.variants import VariantGenerator


@cache
def _load_starter(name):
    kind = load_kind(name)
    return kind, Learner(kind, NamePool(), UserFeedback())


@pytest.fixture
def create_generator():
    """Make a generator for a starter kind, with its real parser."""
    return lambda name, **options: VariantGenerator(*_load_starter(name), **options)
