"""The public `Project`: a facade over the services that share one project directory."""

import os
from collections.abc import Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.formats.kinds import load_kind
from workbench.project.aliases.aliases import AliasService
from workbench.project.aliases.proposals import ProposalService
from workbench.project.aliases.variants import VariantService
from workbench.project.deduplication.duplicates import DuplicateService
from workbench.project.discovery.discovery import DiscoveryService
from workbench.project.documents.documents import DocumentService
from workbench.project.events.authors import get_default_author, normalize_author
from workbench.project.events.curation import CurationStore
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.linking.linking import LinkingService
from workbench.project.linking.model_registry import ModelRegistry
from workbench.project.matching.matching import MatchingService
from workbench.project.parsing.dictionaries import DictionaryService
from workbench.project.parsing.kinds import KindService, create_custom_kind
from workbench.project.parsing.labelling import LabellingService
from workbench.project.parsing.names import NameListService
from workbench.project.parsing.parts import PartService
from workbench.project.parsing.progress import ProgressService
from workbench.project.parsing.rules import RuleService
from workbench.project.parsing.structure import StructureService
from workbench.project.rounds.training import TrainingService
from workbench.project.team.disagreements import DisagreementService
from workbench.project.team.history import HistoryService
from workbench.project.team.leases import TaskLeases
from workbench.store.database import Database
from workbench.structure.kind import Part

if TYPE_CHECKING:
    from workbench.formats.alias_exports import Pattern
    from workbench.project.purge.purging import Purger

_CUSTOM_KIND = "custom"


class Project:
    """A project on disk, with one attribute per task. See docs/python-api.md.

    Any number of processes and threads may have a project open, and each sees the others'
    decisions.

    Args:
        folder: The project directory.
        author: The name that decisions are logged under. Defaults to `WORKBENCH_AUTHOR`, or else
            the login name.

    Raises:
        UserError: `folder` holds no project, or one of a newer format.
    """

    def __init__(self, folder: str | os.PathLike[str], *, author: str | None = None) -> None:
        self.folder = Path(folder).absolute()
        self.log = UpcastingLog(self.folder, normalize_author(author) or get_default_author())
        self.log.get_entries()  # refuse a missing or newer project now, not at its first use
        self.kinds = KindService(self.log)
        self.names = NameListService(self.log, self.kinds)
        self.structure = StructureService(self.folder, self.log, self.kinds, self.names)
        self.kb = KnowledgeBaseService(self.log, self.kinds)
        self.documents = DocumentService(self.log, self.kb)
        self.history = HistoryService(self.log, self.kinds, self.kb, self.documents.store)
        self.labelling = LabellingService(self.log, self.kinds, self.structure, self.history.undo)
        self.parts = PartService(self.kinds, self.structure, self.labelling)
        self.rules = RuleService(self.structure, self.labelling)
        self.dictionaries = DictionaryService(self.structure, self.labelling)
        self.progress = ProgressService(self.kinds, self.structure)
        curations = CurationStore(self.log)
        self.aliases = AliasService(
            self.log,
            self.kb,
            curations,
            lambda names: self.matching.matches(names),
            self._extend_patterns,
        )
        self.variants = VariantService(self.log, self.kinds, self.structure, self.kb, curations)
        self.proposals = ProposalService(
            self.names,
            self.kb,
            curations,
            self.variants,
            lambda wait: self.discovery.find_aliases(wait=wait),
        )
        self.matching = MatchingService(
            self.log, self.names, self.kb, curations, self.variants, self.documents.store
        )
        self.duplicates = DuplicateService(
            self.log, self.names, self.kb, self.variants, self.matching
        )
        self.models = ModelRegistry(self.log)
        self.linking = LinkingService(
            self.log, self.documents, self.models, self.kb, curations, self.variants
        )
        self.discovery = DiscoveryService(
            self.log,
            self.names,
            self.kb,
            curations,
            self.variants,
            self.documents,
            self.matching,
            self.linking,
        )
        self.training = TrainingService(self.log, self.documents, self.models, self.linking)
        self.disagreements = DisagreementService(self.log, self.kb, self.documents)
        self.leases = TaskLeases(self.folder)

    @cached_property
    def purging(self) -> Purger:
        """Permanent erasure of names and documents. It is imported on first use."""
        from workbench.project.purge.purging import Purger

        return Purger(self.log, self.models, self.linking)

    def _extend_patterns(
        self, patterns: Set[Pattern], excluded: Set[tuple[str, str]], with_variants: bool
    ) -> Set[Pattern]:
        from workbench.project.linking.patterns import extend_patterns

        variants = self.variants if with_variants else None
        return extend_patterns(patterns, excluded, self.linking, variants)

    def export_model(self, path: str | os.PathLike[str]) -> None:
        """Write all that the project has learned as one file, for `workbench.load_model`.

        The file holds neither the log nor the imported tables and documents. See docs/deploy.md.
        """
        from workbench.project.deployment.exporting import export_model

        export_model(
            path,
            kinds=self.kinds,
            structure=self.structure,
            variants=self.variants,
            kb=self.kb,
            aliases=self.aliases,
            matching=self.matching,
            linking=self.linking,
        )

    @classmethod
    def create(
        cls,
        folder: str | os.PathLike[str],
        *,
        kind: str | None = None,
        parts: Sequence[str | Part] | None = None,
        author: str | None = None,
    ) -> Project:
        """Create and open a project.

        Args:
            kind: A starter kind or, with `parts`, the name of a new kind.
            parts: The parts of a new kind, which starts blank.

        Raises:
            UserError: `folder` already holds a project, or `kind` or `parts` is invalid.
        """
        # Loaded before anything is written, so that a mistake leaves no project behind.
        if parts is not None:
            kind = create_custom_kind(kind or _CUSTOM_KIND, parts).name
        elif kind is not None:
            load_kind(kind)
        Database(Path(folder)).create()
        project = cls(folder, author=author)
        if kind is not None:
            project.kinds.add(kind, parts=parts)
        return project

    @classmethod
    def open_or_create(cls, folder: str | os.PathLike[str]) -> Project:
        """Open the project in `folder`, creating an empty one if there is none."""
        return cls(folder) if cls.exists(folder) else cls.create(folder)

    @staticmethod
    def exists(folder: str | os.PathLike[str]) -> bool:
        """Whether `folder` holds a project."""
        return Database(Path(folder)).exists()

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"
