from functools import cache

import pytest

from workbench.formats.kinds import load_kind
from workbench.matching import Entry, NameMatcher
from workbench.structure.feedback import UserFeedback
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool


@cache
def _load_kind_options(name):
    if name is None:
        return {}
    kind = load_kind(name)
    return {"kind": kind, "parser": Learner(kind, NamePool(), UserFeedback())}


@pytest.fixture
def load_kind_options():
    """Give a starter kind and its real parser as keyword arguments."""
    return _load_kind_options


@pytest.fixture
def make_matcher():
    """Make a matcher in which each name is its own id."""
    return lambda names, kind=None, **options: NameMatcher(
        [Entry(name, name) for name in names], **_load_kind_options(kind), **options
    )
