"""Resolves each row of an alias file to a knowledge base entry."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from workbench.formats.aliases import AliasRow
from workbench.formats.generated_ids import generate_id
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.project.events.curation import AliasVerdict, Answer, cached_match_key
from workbench.structure.parse import MAX_NAME_LENGTH
from workbench.text.formatting import pluralize
from workbench.text.placeholders import is_placeholder


@dataclass
class AliasRowResolver:
    """Accumulates what alias rows add to `base`. A name that no entry has becomes a new entry."""

    base: KnowledgeBase
    redirects: Mapping[str, str | None] = field(default_factory=dict)  # of merged and retired ids
    former_names: Iterable[tuple[str, str]] = ()  # those ids, with the names that they had
    aliases: list[AliasVerdict] = field(default_factory=list)
    unlisted: list[Answer] = field(default_factory=list)  # texts that name no entry
    new_entries: dict[str, str] = field(default_factory=dict)
    _skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def notes(self) -> tuple[str, ...]:
        """One sentence for each reason that rows were skipped for."""
        return tuple(
            f"Skipped {pluralize(len(texts), 'row')} {reason}, such as {texts[0][:60]!r}."
            for reason, texts in self._skipped.items()
        )

    @property
    def answers(self) -> list[Answer]:
        """Each accepted row as a text with its entry."""
        return [*(Answer(alias.text, alias.id) for alias in self.aliases), *self.unlisted]

    def has_id(self, id: str) -> bool:
        """Whether an entry has this id, or had it before it was merged or retired."""
        return id in self.redirects or id in self.base or id in self.new_entries

    def find_ids(self, name: str) -> list[str]:
        """Return the entries whose name has the same match key as `name`."""
        return self._ids_by_name.get(cached_match_key(name) or name, [])

    def resolve_id(self, id: str, shown_as: str) -> str | None:
        """Return the id after merges. For a retired entry, report `shown_as` and return None."""
        if id in self.redirects and self.redirects[id] not in self.base:
            self._skipped["whose entry was retired"].append(shown_as)
            return None
        return self.redirects.get(id, id)

    def add_rows(self, rows: Iterable[AliasRow]) -> None:
        """Resolve `rows` into `aliases`, `unlisted` and `new_entries`, skipping invalid ones."""
        for row in rows:
            if not cached_match_key(row.alias[: MAX_NAME_LENGTH + 1]):
                self._skipped["with no letter or digit"].append(row.alias)
            elif len(row.alias) > MAX_NAME_LENGTH:
                self._skipped["too long for a name"].append(row.alias)
            elif not row.id and not row.name:
                self.unlisted.append(Answer(row.alias, None))
            elif is_placeholder(row.alias):
                self._skipped["with a placeholder for an alias"].append(row.alias)
            elif (id := self._resolve_row(row)) and not self._is_survivor_name(row, id):
                self.aliases.append(
                    AliasVerdict(id, row.alias, True, "imported", row.direction, row.note)
                )

    @cached_property
    def _ids_by_name(self) -> dict[str, list[str]]:
        """A merged entry's name means its survivor. A live entry outranks a retired namesake."""
        ids: dict[str, list[str]] = {}
        for id, name in zip(self.base.ids, self.base.names, strict=True):
            ids.setdefault(cached_match_key(name) or name, []).append(id)
        for id, name in sorted(
            self.former_names, key=lambda pair: self.redirects[pair[0]] not in self.base
        ):
            namesakes, survivor = (
                ids.setdefault(cached_match_key(name) or name, []),
                self.redirects[id],
            )
            if survivor is None or survivor not in self.base:
                namesakes[:] = namesakes or [id]
            elif survivor not in namesakes:
                namesakes.append(survivor)
        return ids

    def _is_survivor_name(self, row: AliasRow, id: str) -> bool:
        """Once `telly` is merged into `television`, the rule `telly, television` adds nothing."""
        is_entry_name = id in self.base and self.base.get_name(id) == row.alias
        return is_entry_name and row.id != id and row.name != row.alias and id in self._survivors

    @cached_property
    def _survivors(self) -> set[str | None]:
        return set(self.redirects.values())

    def _resolve_row(self, row: AliasRow) -> str | None:
        if self.has_id(row.id):
            return self.resolve_id(row.id, row.id)
        if not row.name:
            self._skipped["whose id is not in the knowledge base"].append(row.id)
            return None
        namesakes = self._ids_by_name.setdefault(cached_match_key(row.name) or row.name, [])
        if row.id or not namesakes:
            namesakes.append(id := row.id or generate_id(row.name))
            if id not in self.base and id not in self.redirects:  # else it has been renamed since
                self.new_entries[id] = row.name
            return self.resolve_id(id, row.id or row.name)
        if len(namesakes) > 1:
            self._skipped["whose name belongs to several entries"].append(row.name)
            return None
        return self.resolve_id(namesakes[0], row.name)
