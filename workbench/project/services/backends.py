"""What the routes for programs read, from a live project or from an exported model."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from workbench.errors import UserError
from workbench.formats.documents import MarkedText
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.tables.table import Table
from workbench.project.deployment.model import Model
from workbench.project.events.actions import Action
from workbench.project.project import Project
from workbench.project.standalone.table_operations import MatchColumnPair, has_header
from workbench.structure.learner import Learner
from workbench.variants import VariantGenerator

if TYPE_CHECKING:
    from workbench.matching import NameMatcher

type Records = list[dict[str, Any]]


class MasterList(NamedTuple):
    """A snapshot of the entries.

    Attributes:
        redirects: The target id of each merged entry, and None for each retired one.
        list_aliases: Returns the id and text of each accepted alias.
        alias_version: Changes when an alias does.
    """

    base: KnowledgeBase
    redirects: Mapping[str, str | None]
    list_aliases: Callable[[], Iterable[tuple[str, str]]]
    alias_version: Hashable = None


class Backend(Protocol):
    """The source of a server's results."""

    name: str  # as clients see it

    @property
    def kb_kind(self) -> str | None:
        """The kind of the entries' names."""

    @property
    def kb_headers(self) -> Sequence[str]:
        """The master list's headers other than `id`, `name` and `aliases`."""

    @property
    def column_uses(self) -> Sequence[MatchColumnPair]:
        """The columns that the match settings count."""

    def require_entries(self) -> None:
        """Raise `UserError` if there is no master list."""

    def get_master_list(self) -> MasterList: ...

    def get_learner(self, kind: str | None) -> Learner: ...

    def get_generator(self, kind: str | None) -> VariantGenerator: ...

    def get_matcher(self, headers: Set[str]) -> NameMatcher:
        """Return a matcher that compares at least the master list's columns `headers`."""

    def link(self, documents: Iterable[MarkedText], *, given_mentions: bool) -> Records: ...

    def get_project(self) -> Project:
        """Return the project that takes feedback. Raises `UserError` if there is none."""


def create_backend(source: Project | Model) -> Backend:
    """Return the backend that serves `source`."""
    return _ModelBackend(source) if isinstance(source, Model) else _ProjectBackend(source)


def resolve_kb_header(backend: Backend, column: str) -> str | None:
    """Resolve `column` to a header of the knowledge base, or return None.

    `column` is such a header, or a list's header that the match settings map to one.
    """
    headers = Table(dict.fromkeys(backend.kb_headers, ()))
    kb_headers = {use.header: use.kb_header for use in backend.column_uses}
    header = headers.find_header(kb_headers.get(column, column))
    # The index knows a configured column by the spelling that it had when it was configured.
    configured = (
        kb_name for kb_name in kb_headers.values() if headers.find_header(kb_name) == header
    )
    return header and next(configured, header)


class _ProjectBackend:
    """It never waits for retraining, so a ranker or a score may lag behind the last answer."""

    def __init__(self, project: Project) -> None:
        self._project, self.name = project, project.folder.name

    @property
    def kb_kind(self) -> str | None:
        return self._project.kb.kind

    @property
    def kb_headers(self) -> Sequence[str]:
        return self._project.kb.other_headers

    @property
    def column_uses(self) -> Sequence[MatchColumnPair]:
        return self._project.matching.settings().uses

    def require_entries(self) -> None:
        self._project.kb.require_entries()

    def get_master_list(self) -> MasterList:
        project = self._project
        curation_entries = project.log.get_active(Action.CURATION)
        return MasterList(
            project.kb.base(),
            project.kb.get_redirects(),
            lambda: ((alias.id, alias.text) for alias in project.aliases.accepted()),
            tuple(entry.key for entry in curation_entries if entry.details["aliases"]),
        )

    def get_learner(self, kind: str | None) -> Learner:
        return self._project.structure.learner(kind)

    def get_generator(self, kind: str | None) -> VariantGenerator:
        return self._project.variants.get_generator(kind, wait=False)

    def get_matcher(self, headers: Set[str]) -> NameMatcher:
        """A column that the settings lack is evidence, except that `type` is a veto.

        One extra index holds all such columns, and is built on first use.
        """
        settings = self._project.matching.settings()
        uses = {use.kb_header: use for use in settings.uses}
        if headers - uses.keys():
            type_header = resolve_kb_header(self, "type")
            for header in self.kb_headers:
                if not has_header(uses, header):
                    is_type = header == type_header
                    uses[header] = MatchColumnPair(
                        "veto" if is_type else "evidence", header, header
                    )
            settings = settings._replace(uses=tuple(uses.values()))
        return self._project.matching.get_matcher(settings, wait=False)

    def link(self, documents: Iterable[MarkedText], *, given_mentions: bool) -> Records:
        return self._project.linking.link(documents, given_mentions=given_mentions)

    def get_project(self) -> Project:
        return self._project


class _ModelBackend:
    """It loads the matcher and the linker at once, so that a fault stops the server's start."""

    def __init__(self, model: Model) -> None:
        self._model, self.name = model, model.name
        self.kb_kind, self.kb_headers = model.master_list_kind, model.master_list.other_headers
        self.column_uses = model.column_uses
        model.create_link_job().warm_up()
        if model.entry_count:
            model.matches(model.master_list.names[:1])

    def require_entries(self) -> None:
        self._model.require_entries()

    def get_master_list(self) -> MasterList:
        base = self._model.master_list
        return MasterList(base, self._model.redirects, base.iter_alias_pairs)

    def get_learner(self, kind: str | None) -> Learner:
        return self._model.get_learner(kind)

    def get_generator(self, kind: str | None) -> VariantGenerator:
        return self._model.get_generator(kind)

    def get_matcher(self, headers: Set[str]) -> NameMatcher:
        if unused := headers - {use.kb_header for use in self.column_uses}:
            raise UserError(
                f"The model {self.name} doesn't compare the column {min(unused)!r}. Leave it out, "
                "or add it to the project's match settings and export the model again."
            )
        return self._model.matcher

    def link(self, documents: Iterable[MarkedText], *, given_mentions: bool) -> Records:
        return self._model.link(documents, given_mentions=given_mentions)

    def get_project(self) -> Project:
        raise UserError("Nothing was saved: a model is read-only. Send feedback to its project.")
