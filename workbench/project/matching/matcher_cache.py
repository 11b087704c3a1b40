"""Match settings, and the cached matcher that a project synchronizes with its log."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.matching import Embedder, Example, NameMatcher, StoredAnswer
from workbench.matching.name_versions import EntryChange
from workbench.project.aliases.variants import VariantService
from workbench.project.cache import BackgroundCache, VersionedCache
from workbench.project.events.actions import Action
from workbench.project.events.curation import (
    RELATIONS,
    Answer,
    CurationState,
    CurationStore,
    ScopedAnswer,
    cached_match_key,
)
from workbench.project.events.scopes import has_conflict
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.knowledge_base.changes import find_entry_changes, list_significant_undos
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.parsing.structure import FEEDBACK_ACTIONS
from workbench.project.standalone.table_operations import (
    MatchColumnPair,
    build_matcher,
    has_header,
    load_embedder,
)
from workbench.store.cache import DiskCache, compute_digest
from workbench.store.log import Log
from workbench.structure.learner import Learner


class MatchSettings(NamedTuple):
    """A project's matching configuration.

    Attributes:
        uses: The columns that count as evidence, veto or identifier.
        embeddings: The name or directory of a sentence embedding model, or None.
        list_key: The key of the imported table that the Match page reviews.
    """

    uses: tuple[MatchColumnPair, ...] = ()
    embeddings: str | None = None
    list_key: str | None = None

    @property
    def criteria(self) -> Hashable:
        """The settings that affect match results."""
        return self.uses, self.embeddings


def compute_parser_digest(log: Log, learner: Learner | None, recipes: str) -> str:
    """Return a digest of all that determines how an index parses names and makes variants."""
    kind = learner.kind.name if learner else None
    evidence = log.get_active(*FEEDBACK_ACTIONS, Action.PART, scope=kind) if kind else []
    return compute_digest(
        [version("entity-workbench"), kind, recipes, [entry.key for entry in evidence]]
    )


@dataclass(frozen=True)
class MatcherSpec:
    """The inputs from which a matcher is built and trained."""

    index_name: str  # a digest of everything here but the examples
    base: Callable[[], KnowledgeBase]  # not called where the cache has the index
    changes: Callable[[], Iterable[EntryChange]]  # not called then either
    learner: Learner | None
    recipes: str
    uses: Sequence[MatchColumnPair]
    embedder: Embedder | None
    examples: Mapping[Answer, int | None]  # with the log number of each one that is an answer


class IncrementalMatcher:
    """A trained matcher to which alias decisions and answers are applied incrementally.

    The disk cache holds no alias or answer, so the ranker trains on texts that it cannot look up.
    """

    def __init__(self, spec: MatcherSpec, cache: DiskCache) -> None:
        self._spec = spec
        self._cache = cache
        self._lock = threading.Lock()
        self._matcher, self._applied = self._open_matcher(), CurationState()

    def apply_curation(self, curation: CurationState) -> NameMatcher:
        """Return the matcher with these decisions in effect."""
        with self._lock:
            if curation is not self._applied:
                # Only the saved index knows which names an undone alias had hidden or duplicated.
                if self._applied.aliases.keys() - curation.aliases.keys():
                    self._matcher, self._applied = self._open_matcher(), CurationState()
                _apply_changes(self._matcher, self._applied, curation, self._spec.base)
                self._applied = curation
            return self._matcher

    def _open_matcher(self) -> NameMatcher:
        matcher = self._load_or_train()
        for text, _ in self._spec.examples:
            matcher.forget(text)  # the log says which of them are still active
        return matcher

    def _load_or_train(self) -> NameMatcher:
        spec = self._spec
        name = f"{spec.index_name}-{compute_digest(list(spec.examples.items()))}"
        if (cached := self._load_cached(name)) is not None:
            return cached
        matcher = self._load_cached(spec.index_name) if spec.examples else None
        if matcher is None:
            matcher = build_matcher(
                spec.base(),
                spec.learner,
                recipes=spec.recipes,
                uses=spec.uses,
                embedder=spec.embedder,
            )
            matcher.record_changes(spec.changes())
        if spec.examples:
            examples = (Example(text, id) for text, id in spec.examples if not id or id in matcher)
            versions = {
                Example(*example): number for example, number in spec.examples.items() if number
            }
            matcher.learn(examples, versions)
        self._cache.put(name, matcher.save)
        return matcher

    def _load_cached(self, prefix: str) -> NameMatcher | None:
        learner, embedder = self._spec.learner, self._spec.embedder
        kind = learner.edited_kind if learner else None
        for directory in self._cache.find(prefix):
            try:
                return NameMatcher.load(directory, kind=kind, parser=learner, embedder=embedder)
            except UserError, OSError, ValueError, KeyError, EOFError:
                self._cache.discard(directory)  # damaged, or of another version
        return None


def _apply_changes(
    matcher: NameMatcher,
    before: CurationState,
    after: CurationState,
    get_base: Callable[[], KnowledgeBase],
) -> None:
    """Update `matcher`, which reflects the decisions `before`, to reflect those `after`."""
    changed_keys = after.find_changed_keys(before)
    aliases = [
        alias
        for alias in after.aliases.values()
        if alias.id in matcher and cached_match_key(alias.text) in changed_keys
    ]
    answers = [
        answer for key in changed_keys for answer in after.scoped_answers.get(key, {}).values()
    ]
    # Rejecting `Cafe Brume` as an alias must not hide `Café Brume`, which has the same key.
    accepted = {(alias.id, cached_match_key(alias.text)) for alias in aliases if alias.accepted}
    protected = accepted | {
        (alias.id, cached_match_key(matcher.name_of(alias.id))) for alias in aliases
    }
    protected |= {(answer.id, cached_match_key(answer.text)) for answer in answers if answer.id}
    rejected = [
        alias for alias in aliases if (alias.id, cached_match_key(alias.text)) not in protected
    ]
    for key in changed_keys:
        matcher.forget(key)
    if rejected:
        matcher.remove_aliases((alias.id, alias.text) for alias in rejected)
    if added := [
        alias for alias in aliases if alias.accepted and before.aliases.get(alias.identity) != alias
    ]:
        matcher.add_aliases((alias.id, alias.text) for alias in added)
    for alias in rejected:
        matcher.reject(alias.text, alias.id)
    for answer in answers:
        if any(
            (id, cached_match_key(answer.text)) in accepted
            and id in get_base()
            and not has_conflict(answer.columns, get_base().get_attributes(id))
            for id in answer.alias_ids
        ):
            continue  # a later alias overrides this "none"
        reason = _describe_relation(matcher, answer)
        stored = StoredAnswer(answer.id or "", dict(answer.columns), answer.number, reason)
        matcher.restore_answer(answer.text, stored)


def _describe_relation(matcher: NameMatcher, answer: ScopedAnswer) -> str:
    if answer.relation is None:
        return ""
    relation, id = answer.relation
    name = matcher.name_of(id) if id in matcher else id
    return f"{RELATIONS[relation]} {name} [{id}], by a person's decision"


class MatcherCache:
    """Builds matchers, and keeps one for the stored settings and one for temporary settings."""

    def __init__(
        self,
        log: UpcastingLog,
        kb: KnowledgeBaseService,
        curations: CurationStore,
        variants: VariantService,
    ) -> None:
        self._log = log
        self._kb = kb
        self._curations = curations
        self._variants = variants
        self._default_cache: BackgroundCache[IncrementalMatcher] = BackgroundCache()
        self._one_off_cache: BackgroundCache[IncrementalMatcher] = BackgroundCache()
        self._embedder_cache: VersionedCache[Embedder | None] = VersionedCache()
        self._undo_cache: VersionedCache[list[str]] = VersionedCache()

    @property
    def is_learning(self) -> bool:
        """Whether the matcher for the stored settings is being rebuilt in the background."""
        return self._default_cache.is_refreshing

    def get_embedder(self, model: str | None) -> Embedder | None:
        """Return the sentence embedder named `model`, loading it once."""
        return self._embedder_cache.get("latest", model, lambda: load_embedder(model))

    def get(self, settings: MatchSettings, *, one_off: bool, wait: bool) -> IncrementalMatcher:
        """Return the matcher for `settings`.

        Args:
            settings: The columns and embedding model to use.
            one_off: The settings are temporary, so the matcher must not evict the default one.
            wait: If false, return a stale matcher while the current one is built.
        """

        cache = DiskCache(self._log.database.directory, "matcher")
        self._kb.require_entries()
        learner, recipes = self._variants.get_learner(), self._variants.get_user_recipes()
        examples = self._curations.get_current().training_examples
        kb, headers = self._kb, self._kb.other_headers
        uses = [use for use in settings.uses if has_header(headers, use.kb_header)]
        roles = sorted((use.kb_header, use.role) for use in uses)
        # Replaced and undone changes count too: they say which entries an answer was offered.
        imports = [entry.key for entry in self._log.get_active(Action.KB)]
        last_key = self._log.get_entries()[-1].key
        imports += self._undo_cache.get(
            "latest", last_key, lambda: list_significant_undos(self._log)
        )
        cache_key = compute_digest([kb.version, imports, kb.kind, roles, settings.embeddings])
        parser_digest = compute_parser_digest(self._log, learner, recipes)
        # An index that an earlier release saved was built without the edited dictionaries.
        edited_names = sorted(learner.training_data.edited_dictionaries) if learner else []
        index_name = compute_digest([cache_key, parser_digest, *edited_names])

        def build() -> IncrementalMatcher:
            embedder = self.get_embedder(settings.embeddings)
            numbered_examples = self._number_examples(examples)
            binding_headers = [header for header, role in dict(roles).items() if role != "evidence"]
            loaders = kb.base, lambda: find_entry_changes(self._log, binding_headers)
            spec = MatcherSpec(
                index_name, *loaders, learner, recipes, uses, embedder, numbered_examples
            )
            return IncrementalMatcher(spec, cache)

        matcher_cache = self._one_off_cache if one_off else self._default_cache
        # New names change the learner but not the index, and all processes must parse alike.
        return matcher_cache.get(cache_key, (index_name, examples, learner), build, wait=wait)

    def _number_examples(self, examples: Sequence[Answer]) -> dict[Answer, int | None]:
        """Map each example to the number of its first log entry, so later answers keep it."""
        numbers = {
            Answer(answer["text"], answer["id"]): entry.number
            for entry in reversed(self._log.get_active(Action.CURATION))
            for answer in entry.details["answers"]
        }
        return {example: numbers.get(example) for example in examples}
