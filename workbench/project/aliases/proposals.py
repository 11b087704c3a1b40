"""Ranks the generated variants and the discovered aliases of entries as proposals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple, get_args

import numpy as np

from workbench.discovery.evidence import DiscoveredAlias
from workbench.errors import UserError
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.project.aliases.families import FAMILY_TITLES, Family, FamilyClassifier
from workbench.project.aliases.variants import VariantService
from workbench.project.cache import BackgroundCache, VersionedCache
from workbench.project.events.curation import (
    AliasVerdict,
    CurationState,
    CurationStore,
    cached_match_key,
)
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.parsing.names import NameList, NameListService
from workbench.text.keys import match_keys
from workbench.utils.arrays import FloatArray, IntArray
from workbench.utils.garbage_collection import pause_garbage_collector
from workbench.variants import Variant, VariantDrafts, VariantGenerator
from workbench.variants.collisions import COLLIDES, HOLD_BACK_TEXTS, HoldBack

MAX_PROPOSAL_ENTRIES = 10_000  # per ranking; a search reaches any other entry
_MAX_SEARCH_ENTRIES = 1_000
_PREVIEW_ENTRIES = 200  # for the proposals that are shown while the rest are generated
_MAX_VARIANTS_PER_ENTRY = 12
_HELD_BACK_WEIGHT, _SUBSET_WEIGHT = 0.5, 0.6
_PRIOR_USE_COUNT = 0.05  # of a variant that the project's data lacks
_FAMILIES: tuple[Family, ...] = get_args(Family)
_MIN_FAMILY_ENTRIES, _MAX_FAMILY_EXAMPLES = 3, 3
# Up to these sizes, all proposals are generated in about a second.
_MAX_SYNCHRONOUS_ENTRIES, _MAX_SYNCHRONOUS_ROWS = 1_500, 100_000


class UsageCounts:
    """Counts of the names in the project's imported tables, by match key and by spelling."""

    def __init__(self, columns: Iterable[Sequence[str]] = ()) -> None:
        self._by_key: Counter[str] = Counter()
        self._by_spelling: Counter[str] = Counter()
        for texts in columns:
            self._by_key.update(match_keys(texts))
            self._by_spelling.update(map(_normalize_spelling, texts))

    def count(self, text: str, key: str, name_key: str) -> int:
        """Return how many rows equal the variant `text`, whose match key is `key`.

        A variant that only drops accents has the key of its name, `name_key`, so it is counted by
        spelling.
        """
        return (
            self._by_spelling[_normalize_spelling(text)] if key == name_key else self._by_key[key]
        )

    def rank_by_demand(self, names: Sequence[str]) -> IntArray:
        """Return the indices of `names`, by descending ratio of rows to names per first word."""
        key_counts = Counter(map(_get_first_word, self._by_key))
        first_words = list(map(_get_first_word, match_keys(names)))
        name_counts = Counter(first_words)
        return np.argsort(
            [-key_counts[word] / name_counts[word] for word in first_words], kind="stable"
        )


def _normalize_spelling(text: str) -> str:
    return text.strip().casefold()


def _get_first_word(key: str) -> str:
    return key.partition(" ")[0]


class Proposal(NamedTuple):
    """A generated or discovered string that is proposed as an alias. Field names are JSON keys."""

    id: str
    name: str
    text: str
    score: float  # the estimated probability that it is right
    via: str  # the steps that generate it; "" if it was only discovered
    recipe: str
    occurrences: int  # rows of the project's own tables that say exactly this
    held_back: str  # why to look twice before accepting it; "" if nothing speaks against it
    collisions: tuple[str, ...]  # names of other entries that it could also mean
    mentions: int = 0  # in the project's documents
    searches: int = 0  # in its query logs
    evidence: str = ""  # a sentence or row of the project's data that shows it
    source: str = ""  # the type of that evidence, such as "definition"


class ProposalFamily(NamedTuple):
    """The proposals of one type, such as all that only drop a legal form."""

    key: str
    title: str
    entry_count: int
    use_count: int  # the rows, mentions and searches of all its proposals
    examples: list[Proposal]


class Discoveries(NamedTuple):
    """The undecided aliases in a project's data, and whether all of it has been scanned."""

    aliases: Sequence[DiscoveredAlias]
    is_complete: bool


def list_entry_tables(names: NameListService, kb: KnowledgeBaseService) -> list[NameList]:
    """Return the imported tables whose names are of the knowledge base's kind."""
    return names.lists(kb.kind) if kb.kind else names.list_all_tables()


@dataclass(frozen=True, eq=False)
class VariantPool:
    """Generated variants in parallel arrays. They ignore verdicts, which only reorder them."""

    identities: list[tuple[str, str]]  # each variant's entry and match key
    variants: list[Variant]
    recipe_indices: IntArray  # equal for the variants of one recipe
    drafts: VariantDrafts
    draft_indices: IntArray  # each variant's index among those of `drafts`
    occurrences: IntArray
    families: IntArray  # into `_FAMILIES`
    weights: FloatArray  # of the priority, for a warning and for what a search finds anyway
    classifier: FamilyClassifier
    ids_by_name_key: dict[str, str]  # by the compact key of each entry's names and aliases

    @cached_property
    def indices(self) -> dict[tuple[str, str], int]:
        """The index of the best variant with each identity."""
        return {identity: index for index, identity in reversed(list(enumerate(self.identities)))}

    def compute_scores(self, generator: VariantGenerator) -> FloatArray:
        """Return each variant's score under `generator`, which is 0 if its recipe is off."""
        return generator.rescore(self.drafts)[self.draft_indices].astype(np.float32)


def _compute_novelty_weight(name_key: str, key: str) -> float:
    """A search for some of a name's words finds the entry without an alias."""
    return _SUBSET_WEIGHT if set(key.split()) <= set(name_key.split()) else 1


@pause_garbage_collector()
def build_variant_pool(
    generator: VariantGenerator,
    base: KnowledgeBase,
    ids: Sequence[str],
    usage: UsageCounts,
    classifier: FamilyClassifier,
) -> VariantPool:
    """Generate the variants of the entries `ids`, except those that are already their aliases."""
    names, pairs = list(map(base.get_name, ids)), list(base.iter_alias_pairs())
    known = {text: id for id, text in [*pairs, *zip(base.ids, base.names, strict=True)]}
    existing_aliases = {(id, text.casefold()) for id, text in pairs}
    drafts = generator.generate_drafts(names, limit=_MAX_VARIANTS_PER_ENTRY, entities=ids)
    entity_keys = drafts.collect_keys(known)
    variants_by_name = generator.flag_variants(drafts, entity_keys.find_collisions())
    keys = match_keys(drafts.columns.texts)
    drafted = [
        ((id, next(keys)), variant, name_key)
        for id, name_key, variants in zip(ids, match_keys(names), variants_by_name, strict=True)
        for variant in variants
    ]
    draft_indices = [
        index
        for index, ((id, key), variant, _) in enumerate(drafted)
        if key and (id, variant.text.casefold()) not in existing_aliases
    ]
    rows = [drafted[index] for index in draft_indices]
    variants = [variant for _, variant, _ in rows]
    families = (
        classifier.classify(base.get_name(id), name_key, key) for (id, key), _, name_key in rows
    )
    weights = [
        _compute_novelty_weight(name_key, key) * (_HELD_BACK_WEIGHT if variant.held_back else 1)
        for (_, key), variant, name_key in rows
    ]
    return VariantPool(
        [identity for identity, _, _ in rows],
        variants,
        drafts.columns.recipe_indices[draft_indices],
        drafts,
        np.array(draft_indices, np.int64),
        np.array([usage.count(v.text, key, name_key) for (_, key), v, name_key in rows], np.int64),
        np.array(list(map(_FAMILIES.index, families)), np.int64),
        np.array(weights, np.float32),
        classifier,
        dict(
            zip(entity_keys.keys[: entity_keys.name_key_count], entity_keys.entities, strict=False)
        ),
    )


class ProposalRanking:
    """Undecided proposals, by what accepting each one adds: its probability times its use.

    Those that the matcher or a search would find anyway count less, and trivial ones come last.

    Attributes:
        is_complete: False while some variants or some of the project's data are not covered yet.
    """

    def __init__(
        self,
        pool: VariantPool,
        generator: VariantGenerator,
        base: KnowledgeBase,
        curation: CurationState,
        discovered: Sequence[DiscoveredAlias],
        *,
        is_complete: bool,
    ) -> None:
        self.is_complete = is_complete
        self._pool, self._base = pool, base
        self._ids_by_alias_key = defaultdict(list)
        for alias in curation.aliases.values():
            if alias.accepted and alias.id in base:
                self._ids_by_alias_key[cached_match_key(alias.text)].append(alias.id)
        # The arrays have an item for each variant, and then one for each other discovered alias.
        self._identities = list(pool.identities)
        self._discovered: dict[int, DiscoveredAlias] = {}
        for found in discovered:
            identity = found.id, cached_match_key(found.text)
            if (index := pool.indices.get(identity)) is None:
                index = len(self._identities)
                self._identities.append(identity)
            self._discovered[index] = found
        padding = (0, len(self._identities) - len(pool.identities))
        self._scores = np.pad(pool.compute_scores(generator), padding)
        self._use_counts = np.pad(pool.occurrences, padding)
        self._families = np.pad(pool.families, padding)
        weights = np.pad(pool.weights, padding)
        for index, found in self._discovered.items():
            key, name = self._identities[index][1], base.get_name(found.id)
            name_key, is_confirmed = cached_match_key(name), found.source == "confirmed"
            self._scores[index] = max(found.score, self._scores[index])
            self._use_counts[index] = max(found.use_count, self._use_counts[index])
            is_needed = found.is_missed or is_confirmed
            family = "" if is_needed else pool.classifier.classify(name, name_key, key)
            self._families[index] = _FAMILIES.index(family)
            weights[index] = 1 if is_needed else _compute_novelty_weight(name_key, key)
        priorities = self._scores * (self._use_counts + _PRIOR_USE_COUNT) * weights
        is_decided = np.fromiter(map(curation.decided_keys.__contains__, self._identities), bool)
        order = np.lexsort((-priorities, self._families > 0))
        self._order = order[((self._scores > 0) & ~is_decided)[order]]

    def __iter__(self) -> Iterator[Proposal]:
        return map(self._build_proposal, self._order.tolist())

    def iter_singles(self) -> Iterator[Proposal]:
        """Yield the proposals that are in no trivial family of `list_families`, in ranked order."""
        trivial = (items for name, items in self._family_members.items() if name != "duplicate")
        members = set(chain.from_iterable(trivial))
        return (self._build_proposal(i) for i in self._order.tolist() if i not in members)

    def list_families(self) -> list[ProposalFamily]:
        """Return the families of trivial proposals and of duplicates, the largest first."""
        families = [
            ProposalFamily(
                family,
                FAMILY_TITLES[family],
                len({self._identities[index][0] for index in indices}),
                int(self._use_counts[indices].sum()),
                list(map(self._build_proposal, indices[:_MAX_FAMILY_EXAMPLES])),
            )
            for family, indices in self._family_members.items()
        ]
        return sorted(families, key=lambda family: -family.entry_count)

    def build_family_verdicts(self, key: str, *, accepted: bool) -> list[AliasVerdict]:
        """Return the verdicts that accept or decline a whole family, for `aliases.record`.

        Raises:
            UserError: No family has this `key`.
        """
        indices = next((items for name, items in self._family_members.items() if name == key), None)
        if indices is None:
            raise UserError(f"No proposals of the family {key[:60]!r} are waiting.")
        return [
            AliasVerdict(proposal.id, proposal.text, accepted, "proposed", blocks_match=False)
            for proposal in map(self._build_proposal, indices)
        ]

    def filter_by_recipe(self, recipe: str) -> Iterator[Proposal]:
        """Yield the proposals of one recipe, in ranked order."""
        variants = self._pool.variants
        return (
            self._build_proposal(index)
            for index in self._variant_order.tolist()
            if variants[index].recipe == recipe
        )

    def summarize_recipes(self) -> list[tuple[Proposal, int]]:
        """Return each recipe's best proposal and its proposal count, the best first."""
        order = self._variant_order
        recipes = self._pool.recipe_indices[order]
        _, first_ranks, counts = np.unique(recipes, return_index=True, return_counts=True)
        ordered = sorted(zip(first_ranks.tolist(), counts.tolist(), strict=True))
        return [(self._build_proposal(int(order[rank])), count) for rank, count in ordered]

    @property
    def _variant_order(self) -> IntArray:
        return np.asarray(self._order[self._order < len(self._pool.variants)])

    @cached_property
    def _family_members(self) -> dict[Family, list[int]]:
        """The indices of each family. A proposal with a warning needs a decision of its own."""
        members = defaultdict(list)
        families = self._families.copy()
        duplicates = [i for i, found in self._discovered.items() if found.source == "duplicate"]
        families[duplicates] = _FAMILIES.index("duplicate")
        for index in self._order[families[self._order] > 0].tolist():
            is_held_back = index < len(self._pool.variants) and self._pool.variants[index].held_back
            if not (is_held_back or self._list_colliding_ids(index)):
                members[_FAMILIES[families[index]]].append(index)
        return {
            family: indices
            for family, indices in members.items()
            if family in FAMILY_TITLES
            and len({self._identities[index][0] for index in indices}) >= _MIN_FAMILY_ENTRIES
        }

    def _list_colliding_ids(self, index: int) -> list[str]:
        """Return the other entries that have the proposal as a name, an alias or a variant."""
        (id, key), pool = self._identities[index], self._pool
        ids = [
            *(pool.variants[index].collisions if index < len(pool.variants) else ()),
            *self._ids_by_alias_key.get(key, ()),
            pool.ids_by_name_key.get(key.replace(" ", ""), id),
        ]
        return [other_id for other_id in dict.fromkeys(ids) if other_id != id]

    def _build_proposal(self, index: int) -> Proposal:
        (id, _), found = self._identities[index], self._discovered.get(index)
        variant = self._pool.variants[index] if index < len(self._pool.variants) else None
        colliding_ids = self._list_colliding_ids(index)
        text = variant.text if variant else self._discovered[index].text
        # Searches are typed in lower case and ledgers in capitals, which say nothing of the alias.
        if found and not (found.text.islower() or (found.text.isupper() and " " in found.text)):
            text = found.text
        proposal = Proposal(
            id,
            self._base.get_name(id),
            text,
            round(float(self._scores[index]), 3),
            variant.via if variant else "",
            variant.recipe if variant else "",
            int(self._pool.occurrences[index]) if variant else 0,
            COLLIDES if colliding_ids else variant.held_back if variant else "",
            tuple(map(self._base.get_name, colliding_ids)),
        )
        if found is None:
            return proposal
        search_count = found.counts.get("search", 0)
        is_unlikely = (
            proposal.held_back == HOLD_BACK_TEXTS[HoldBack.UNLIKELY]
        )  # the data refutes that
        return proposal._replace(
            held_back="" if is_unlikely else proposal.held_back,
            occurrences=found.counts.get("row", 0 if search_count else proposal.occurrences),
            mentions=found.counts.get("mention", 0),
            searches=search_count,
            evidence=found.evidence,
            source=found.source,
        )


class ProposalService:
    """Alias proposals for the knowledge base, available as `Project.proposals`."""

    def __init__(
        self,
        names: NameListService,
        kb: KnowledgeBaseService,
        curations: CurationStore,
        variants: VariantService,
        find_aliases: Callable[[bool], Discoveries],
    ) -> None:
        """`find_aliases(wait)` returns the aliases in the project's own data."""
        self._find_aliases = find_aliases
        self._names = names
        self._kb = kb
        self._curations = curations
        self._variants = variants
        self._pool_caches: dict[bool, BackgroundCache[VariantPool]] = {
            False: BackgroundCache(),
            True: BackgroundCache(),
        }
        self._preview_cache: VersionedCache[VariantPool] = VersionedCache()
        self._usage_cache: VersionedCache[UsageCounts] = VersionedCache()

    def top(self, count: int, *, search: str = "", recipe: str | None = None) -> list[Proposal]:
        """Return the `count` best proposals, optionally of one `recipe`. See `ranked`."""
        ranking = self.ranked(search=search)
        return list(islice(ranking if recipe is None else ranking.filter_by_recipe(recipe), count))

    def ranked(
        self, *, search: str = "", wait: bool = True, partial: bool = False
    ) -> ProposalRanking:
        """Return all undecided proposals, the best first.

        Args:
            search: Only propose for the entries that `kb.search` finds for these words.
            wait: If false, scores may lag behind the latest decisions, and discovered aliases
                behind the latest data.
            partial: In a large project, return a preview while the rest is generated.
        """
        generator, base = self._variants.get_generator(wait=wait), self._kb.base()
        learner, user_recipes = self._variants.get_learner(), self._variants.get_user_recipes()
        learned = tuple(
            sorted(recipe.text for recipe in generator.recipes if recipe.origin == "learned")
        )
        search, name_lists = search.strip(), list_entry_tables(self._names, self._kb)
        keys = tuple(imported.key for imported in name_lists)

        def build_pool(ids: Sequence[str], usage: UsageCounts) -> VariantPool:
            kind = self._variants.get_kind()
            classifier = FamilyClassifier(kind.dictionaries if kind else {})
            return build_variant_pool(generator.without_verdicts(), base, ids, usage, classifier)

        def build_full_pool() -> VariantPool:
            columns = (self._names.table(imported)[imported.header] for imported in name_lists)
            usage = self._usage_cache.get("latest", keys, lambda: UsageCounts(columns))
            if search:
                return build_pool(self._kb.search(search, limit=_MAX_SEARCH_ENTRIES), usage)
            if len(base) <= MAX_PROPOSAL_ENTRIES:
                return build_pool(base.ids, usage)
            rows = usage.rank_by_demand(base.names)[:MAX_PROPOSAL_ENTRIES]
            return build_pool([base.ids[row] for row in rows], usage)

        def build_preview_pool() -> VariantPool:
            ids = self._kb.search(search, limit=_PREVIEW_ENTRIES) if search else base.ids
            return build_pool(ids[:_PREVIEW_ENTRIES], UsageCounts())

        cache_key = (self._kb.version, learner, user_recipes, search, keys)
        pool_cache = self._pool_caches[bool(search)]
        is_large = (
            len(base) > _MAX_SYNCHRONOUS_ENTRIES
            or sum(imported.rows for imported in name_lists) > _MAX_SYNCHRONOUS_ROWS
        )
        if is_partial := partial and is_large and not pool_cache.has_value(cache_key):
            pool = self._preview_cache.get(bool(search), cache_key, build_preview_pool)
            pool_cache.start_refresh(cache_key, learned, build_full_pool)
        else:
            pool = pool_cache.get(cache_key, learned, build_full_pool, wait=wait)
        # Scanning waits for the variants, so that the two don't share one core.
        discovered, is_complete = Discoveries([], False) if is_partial else self._find_aliases(wait)
        if search:
            ids = set(self._kb.search(search, limit=_MAX_SEARCH_ENTRIES))
            discovered = [alias for alias in discovered if alias.id in ids]
        curation = self._curations.get_current()
        return ProposalRanking(pool, generator, base, curation, discovered, is_complete=is_complete)
