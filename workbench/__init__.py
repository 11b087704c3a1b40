"""Label a few messy names; get readable rules, parts, variants and matches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.errors import UserError
    from workbench.project.deployment.model import Model, load_model
    from workbench.project.project import Project
    from workbench.project.standalone.deduplicator import Deduplicator
    from workbench.project.standalone.matcher import Matcher
    from workbench.project.standalone.structure_learner import StructureLearner
    from workbench.project.streaming.stream import Stream

__all__ = [
    "Deduplicator",
    "Matcher",
    "Model",
    "Project",
    "Stream",
    "StructureLearner",
    "UserError",
    "load_model",
]

# Imported on first use, so that the commands start quickly.
_MODULES = {
    "Deduplicator": "workbench.project.standalone.deduplicator",
    "Matcher": "workbench.project.standalone.matcher",
    "Model": "workbench.project.deployment.model",
    "Project": "workbench.project.project",
    "Stream": "workbench.project.streaming.stream",
    "StructureLearner": "workbench.project.standalone.structure_learner",
    "UserError": "workbench.errors",
    "load_model": "workbench.project.deployment.model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
