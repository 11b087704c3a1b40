"""The versions of a kind's parts along the log, and the migration of recipes between them.

A change refers to a part by a stable identity: the name that it was defined with, or a key if it
was added later. So any change can be undone, in any order.
"""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import regex

from workbench.project.cache import compute_log_version
from workbench.store.log import LogEntry, filter_undone
from workbench.structure.kind import Kind, Part
from workbench.structure.part_migration import PartMigration

ADDED_PART_PREFIX = "+"  # the prefix of an added part's identity, which no part name can start with

_PART_REFERENCE = regex.compile(r'"[^"]*"(*SKIP)(*FAIL)|( *)<([^<>]+)>')
_DICTIONARY_REFERENCE = regex.compile(r'"[^"]*"(*SKIP)(*FAIL)|@([\w-]+)')
_ALL_BUT = regex.compile(r" +all but(?=\??\s*$)")
_RECIPE_STEP = regex.compile(r'(?:"[^"]*"|<[^<>]*>|[^;])+')
_RECIPE_PREFIX = regex.compile(r"\s*(?:(?:canonical|matching|ignore|[01]?\.\d+|[01])(?::\s*|\s+))?")


@dataclass
class PartSchema:
    """One version of a kind's parts, as its differences from the definition, by identity."""

    names: dict[str, str] = field(default_factory=dict)  # of those renamed or added
    removed: dict[str, str | None] = field(default_factory=dict)  # the merge target; None: deleted
    descriptions: dict[str, str] = field(default_factory=dict)  # of those added

    @classmethod
    def from_changes(cls, changes: Iterable[LogEntry]) -> PartSchema:
        """Fold `changes`. One on a part that an undo has removed is ignored."""
        schema = cls()
        for details in (entry.details for entry in changes):
            change, part = details["change"], details["part"]
            if change == "add":
                schema.names[part] = details["name"]
                schema.descriptions[part] = details["description"]
            elif schema.resolve_identity(part) != part:
                continue
            elif change == "rename":
                schema.names[part] = details["to"]
            elif change == "delete":
                schema.removed[part] = None
            elif (into := schema.resolve_identity(details["into"])) not in (None, part):
                schema.removed[part] = into
        return schema

    def resolve_identity(self, identity: str | None) -> str | None:
        """Follow merges from `identity` to the surviving part. None means that it was deleted."""
        while identity is not None and identity in self.removed:
            identity = self.removed[identity]
        is_missing = (
            identity and identity.startswith(ADDED_PART_PREFIX) and identity not in self.names
        )
        return None if is_missing else identity

    def get_name(self, identity: str) -> str | None:
        """Return the name of the part that `identity` resolves to, or None if it was deleted."""
        survivor = self.resolve_identity(identity)
        return survivor and self.names.get(survivor, survivor)

    def get_identity(self, name: str) -> str:
        """Return the identity of the part that is called `name` in this version."""
        identities = (identity for identity, part_name in self.names.items() if part_name == name)
        return next((identity for identity in identities if identity not in self.removed), name)

    def compute_migration(self, earlier: PartSchema) -> PartMigration:
        """Return the migration from the version `earlier` to this one."""
        known = [
            identity
            for identity in (*self.names, *self.removed)
            if not identity.startswith(ADDED_PART_PREFIX)
        ]
        old_names = [*known, *earlier.names.values()]
        new_names = {
            old: new
            for old in old_names
            if (new := self.get_name(earlier.get_identity(old))) != old
        }
        merged = (
            self.get_name(identity)
            for identity in self.removed
            if earlier.resolve_identity(identity) == identity
        )
        return PartMigration(new_names, frozenset(filter(None, merged)))

    def find_lost_names(self, earlier: PartSchema) -> set[str]:
        """Return the part names of `earlier` that this version no longer has."""
        present = {name for identity, name in self.names.items() if identity not in self.removed}
        return self.compute_migration(earlier).new_names.keys() - present

    def build_parts(self, definition: Kind) -> list[Part]:
        """Return the parts of `definition` in this version. Concurrent changes can repeat names."""
        added = [Part(identity, text) for identity, text in self.descriptions.items()]
        all_parts = [*definition.parts, *added]
        return [
            Part(
                self.names.get(part.name, part.name),
                part.description,
                tuple(
                    d
                    for p in all_parts
                    if self.resolve_identity(p.name) == part.name
                    for d in p.dictionaries
                ),
            )
            for part in all_parts
            if part.name not in self.removed
        ]

    def migrate_kind(self, definition: Kind) -> Kind:
        """Return `definition` with its parts, rules, examples and recipes migrated."""
        migration = self.compute_migration(PartSchema())
        parts = {part.name: part for part in self.build_parts(definition)}
        examples = {
            text: migration.migrate_spans(text, spans)
            for text, spans in definition.examples.items()
        }
        core = definition.core and migration.migrate_part(definition.core)
        return replace(
            definition,
            parts=tuple(parts.values()) or definition.parts[:1],
            core=core,
            rules=tuple(
                dict.fromkeys(
                    new for old in definition.rules for new in migration.migrate_rule(old)
                )
            ),
            examples={text: spans for text, spans in examples.items() if spans},
            recipes=migrate_recipes(definition.recipes, migration),
        )


class SchemaHistory:
    """Every version of one kind's parts.

    Args:
        events: The kind's part changes and the undos that affect them, oldest first.
    """

    def __init__(self, events: Sequence[LogEntry]) -> None:
        self.version = compute_log_version(events)
        self._event_numbers = [event.number for event in events]
        self.schemas = [
            PartSchema.from_changes(filter_undone(events[:end])) for end in range(len(events) + 1)
        ]
        self.current = self.schemas[-1]
        self._migrations = [
            *map(self.current.compute_migration, self.schemas[:-1]),
            PartMigration({}),
        ]
        self._lost_names = [
            set(),
            *(new.find_lost_names(old) for old, new in pairwise(self.schemas)),
        ]

    def get_schema_at(self, entry: LogEntry) -> PartSchema:
        """Return the version that was current when `entry` was logged."""
        return self.schemas[bisect(self._event_numbers, entry.number)]

    def get_migration(self, entry: LogEntry) -> PartMigration:
        """Return the migration from the parts that `entry` refers to, to the current ones.

        An entry that names a part which the preceding change removed was made concurrently with
        that change, and counts as before it.
        """
        index, details = bisect(self._event_numbers, entry.number), entry.details
        referenced = [details.get("part"), *(span[2] for span in details.get("spans", ()))]
        return self._migrations[index - (not self._lost_names[index].isdisjoint(referenced))]

    def compute_former_name_migration(self, kind: Kind) -> PartMigration:
        """Return the migration of every former part name, for answers from an outdated page."""
        former = {
            old: new for migration in self._migrations for old, new in migration.new_names.items()
        }
        return PartMigration(
            {old: new for old, new in former.items() if old not in kind.part_names}
        )


def migrate_recipes(text: str, migration: PartMigration) -> str:
    """Return the recipe file `text` in terms of the parts after `migration`."""
    lines = text.split("\n")
    return "\n".join(
        line if line.lstrip().startswith("#") else _migrate_recipe(line, migration)
        for line in lines
    )


def _migrate_recipe(line: str, migration: PartMigration) -> str:
    """Comment out a recipe that can no longer be expressed, for its author to rewrite."""
    prefix = line[: _RECIPE_PREFIX.match(line).end()]  # type: ignore[union-attr]
    steps = []
    for step in _RECIPE_STEP.findall(line[len(prefix) :]):
        if (migrated := _migrate_recipe_step(step, migration)) is not None:
            steps.append(migrated)
        elif not prefix.strip().startswith(
            ("canonical", "matching")
        ) and not step.rstrip().endswith("?"):
            steps = []
            break
    if not steps and line.strip():
        return f"# One of its parts is gone: {line}"
    return prefix + ";".join(steps).lstrip()


def _migrate_recipe_step(step: str, migration: PartMigration) -> str | None:
    referenced = [part for _, part in _PART_REFERENCE.findall(step)]
    if None in map(migration.migrate_dictionary_name, _DICTIONARY_REFERENCE.findall(step)):
        return None
    # Dropping a part that was merged into another would now drop that other one with it.
    if step.split()[:1] == ["drop"]:
        targets = migration.merge_targets.intersection(map(migration.migrate_part, referenced))
        members = {
            *targets - migration.new_names.keys(),
            *(old for old, new_name in migration.new_names.items() if new_name in targets),
        }
        if not members <= set(referenced):
            return None
    written: set[str] = set()

    def migrate_reference(match: regex.Match[str]) -> str:
        new = migration.migrate_part(match[2])
        if new is None or (new in written and new in migration.merge_targets):
            return ""
        written.add(new)
        return f"{' ' if len(written) == 1 else match[1]}<{new}>"

    step = _PART_REFERENCE.sub(migrate_reference, step)
    if referenced and not written:
        step, exception_count = _ALL_BUT.subn("", step)
        if not exception_count:
            return None
    return _DICTIONARY_REFERENCE.sub(
        lambda match: f"@{migration.migrate_dictionary_name(match[1])}", step
    )
