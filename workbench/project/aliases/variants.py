"""Variants of names as a project makes them, and its users' recipes with their validation."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

from workbench.errors import UserError
from workbench.formats.files import InputFile, Source, write_file
from workbench.formats.tables.writer import ResultTable
from workbench.project.cache import BackgroundCache
from workbench.project.events.actions import Action
from workbench.project.events.curation import CurationState, CurationStore, validate_name
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.parsing.kinds import KindService
from workbench.project.parsing.structure import StructureService
from workbench.project.standalone.table_operations import (
    DEFAULT_VARIANTS,
    NO_KIND,
    TableLike,
    as_table,
    generate_variants_table,
)
from workbench.store.log import Decision, Log
from workbench.structure.kind import Kind
from workbench.structure.learner import Learner
from workbench.variants import VariantGenerator, Verdict, parse_recipes
from workbench.variants.dictionaries import DictionaryLookup, read_default_recipes
from workbench.variants.recipes import ParsedRecipes, RecipeStep

if TYPE_CHECKING:
    import pandas as pd

_EXPORT_HEADING = "# The starter and learned recipes, with the scores that decisions gave them."


class VariantService:
    """Variant generation and user recipes, available as `Project.variants`.

    A `kind` of None means the knowledge base's kind, or else the project's default.
    """

    def __init__(
        self,
        log: Log,
        kinds: KindService,
        structure: StructureService,
        kb: KnowledgeBaseService,
        curations: CurationStore,
    ) -> None:
        self._log = log
        self._kinds = kinds
        self._structure = structure
        self._kb = kb
        self._curations = curations
        self._generator_caches: dict[tuple[str, bool], BackgroundCache[VariantGenerator]] = {}

    def resolve_kind_name(self, kind: str | None = None) -> str:
        """Return the name of the kind that `kind` refers to, or `NO_KIND`."""
        if kind is None and self._kb:
            return self._kb.kind or NO_KIND
        return NO_KIND if kind == NO_KIND else self._kinds.get(kind).name

    def get_learner(self, kind: str | None = None) -> Learner | None:
        """Return the kind's structure learner, or None for names of no kind."""
        name = self.resolve_kind_name(kind)
        return None if name == NO_KIND else self._structure.learner(name)

    def get_kind(self, kind: str | None = None) -> Kind | None:
        """Return the kind as recipes see it, with its users' own and edited dictionaries."""
        if (name := self.resolve_kind_name(kind)) == NO_KIND:
            return None
        loaded, edited = self._kinds.get(name), self._structure.get_feedback(name).dictionaries
        return replace(loaded, dictionaries={**loaded.dictionaries, **edited}) if edited else loaded

    def get_generator(
        self, kind: str | None = None, *, wait: bool = True, ignore_declined: bool = False
    ) -> VariantGenerator:
        """Return the kind's generator.

        Args:
            wait: If false, scores may lag behind alias decisions.
            ignore_declined: Leave out the aliases that are only not worth exporting, which must
                not change what is found in documents.
        """
        name = self.resolve_kind_name(kind)
        learner, recipes = self.get_learner(name), self.get_user_recipes(name)
        curation = self._curations.get_current() if name == self.resolve_kind_name() else None

        # Without a declined alias, both generators are equal and share one cache.
        ignore_declined &= curation is not None and len(curation.aliases) < len(curation.verdicts)
        variant_verdicts = self.list_verdicts(name)

        def build() -> VariantGenerator:
            feedback = (
                self._collect_feedback(curation, ignore_declined) if curation else ([], [], [])
            )
            examples, matches, verdicts = feedback
            generator = VariantGenerator(
                self.get_kind(name),
                learner,
                recipes=recipes,
                examples=examples,
                matches=matches,
                verdicts=[*verdicts, *variant_verdicts],
            )
            _ = generator.recipes  # scores lazily, so force it inside the background build
            return generator

        cache_key = (learner, recipes, self._kb.version)
        version = (curation, variant_verdicts)
        return self._generator_caches.setdefault((name, ignore_declined), BackgroundCache()).get(
            cache_key, version, build, wait=wait
        )

    def list_verdicts(self, kind: str | None = None) -> tuple[Verdict, ...]:
        """Return the verdicts recorded by `judge`, oldest first."""
        return tuple(
            Verdict(entry.details["name"], *verdict)
            for entry in self._log.get_active(Action.VARIANTS, scope=self.resolve_kind_name(kind))
            for verdict in entry.details["verdicts"].items()
        )

    def judge(self, name: str, verdicts: Mapping[str, bool], *, kind: str | None = None) -> str:
        """Record which variants of `name` are correct, and return the undo key.

        Args:
            name: Any name. Unlike an alias, it needs no knowledge base entry.
            verdicts: Whether each variant is correct, by its text.
            kind: The kind of the name.
        """
        details = {
            "name": validate_name(name),
            "verdicts": {validate_name(text): is_correct for text, is_correct in verdicts.items()},
        }
        return self._record(Decision(Action.VARIANTS, self.resolve_kind_name(kind), details))

    def build_result_table(
        self,
        table: TableLike,
        *,
        column: str | None = None,
        kind: str | None = None,
        top: int = DEFAULT_VARIANTS,
    ) -> ResultTable:
        """Return `table` with up to `top` variants of each name in `column`, ready to write."""
        return generate_variants_table(
            self.get_generator(kind), as_table(table, column), column=column, top=top
        )

    def frame(
        self,
        table: TableLike,
        *,
        column: str | None = None,
        kind: str | None = None,
        top: int = DEFAULT_VARIANTS,
    ) -> pd.DataFrame:
        """Return the table with the columns `canonical`, `variants`, `held_back` and `skipped`."""
        return self.build_result_table(table, column=column, kind=kind, top=top).to_frame(
            like=table
        )

    def get_user_recipes(self, kind: str | None = None) -> str:
        """Return the text of the user recipes, which extend the kind's starter recipes."""
        entries = self._log.get_active(Action.RECIPES, scope=self.resolve_kind_name(kind))
        return str(entries[-1].details["text"]) if entries else ""

    def save_recipes(self, text: str, *, kind: str | None = None) -> str:
        """Replace the user recipes and return the undo key. A score of 0 disables a recipe."""
        check_recipes(text, self.get_kind(kind))
        return self._store_recipes(text, kind)

    def add_recipes(self, text: str, *, kind: str | None = None) -> str:
        """Append user recipes and return the undo key. Each replaces one with the same steps."""
        check_recipes(text, self.get_kind(kind))
        added = {recipe.text for recipe in parse_recipes(text).recipes}
        lines = [line.rstrip() for line in text.strip().splitlines()]
        remaining = [
            line
            for line in self.get_user_recipes(kind).splitlines()
            if line not in lines
            and added.isdisjoint(recipe.text for recipe in parse_recipes(line).recipes)
        ]
        return self._store_recipes("".join(f"{line}\n" for line in remaining + lines), kind)

    def format_recipes(self, kind: str | None = None) -> str:
        """Return the users' recipes as they wrote them, then all others in use."""
        user_recipes = self.get_user_recipes(kind)
        written = {recipe.text for recipe in parse_recipes(user_recipes).recipes}
        others = [
            recipe for recipe in self.get_generator(kind).recipes if recipe.text not in written
        ]
        lines = "\n".join(map(str, sorted(others, key=lambda recipe: recipe.text)))
        sections = [user_recipes.strip(), lines and f"{_EXPORT_HEADING}\n{lines}"]
        return "\n\n".join(filter(None, sections)) + "\n"

    def import_recipes(
        self, source: Source, *, kind: str | None = None, encoding: str | None = None
    ) -> int:
        """Add all the recipes of a file or none, and return how many it holds."""
        file = InputFile.open(source)
        text = file.read_text(encoding)
        try:
            check_recipes(text, self.get_kind(kind))
        except UserError as error:
            raise UserError(f"{file.name}: {error}") from error
        if not text.strip():
            raise UserError(f"{file.name} is empty. Write one recipe a line.")
        self.add_recipes(text, kind=kind)
        return len(parse_recipes(text).recipes)

    def export_recipes(self, path: str | os.PathLike[str], *, kind: str | None = None) -> None:
        """Write the user recipes, then the starter and learned ones with their scores."""
        write_file(path, self.format_recipes(kind).encode())

    def _store_recipes(self, text: str, kind: str | None) -> str:
        return self._record(Decision(Action.RECIPES, self.resolve_kind_name(kind), {"text": text}))

    def _record(self, decision: Decision) -> str:
        kind = decision.scope
        kind_decisions = (
            [] if kind == NO_KIND else self._kinds.build_add_decisions(self._kinds.get(kind))
        )
        self._log.append([*kind_decisions, decision])
        return decision.key

    def _collect_feedback(
        self, curation: CurationState, ignore_declined: bool
    ) -> tuple[list[tuple[str, str]], list[tuple[str, str]], list[Verdict]]:
        """Return the `examples`, `matches` and `verdicts` of a `VariantGenerator`."""
        base = self._kb.base()
        rejected = {alias.identity for alias in curation.aliases.values() if not alias.accepted}
        aliases = [
            (alias.id, alias.text)
            for alias in curation.verdicts.values()
            if alias.accepted and alias.origin in ("typed", "imported")
        ]
        answers = [(id, text) for text, id in curation.answers.values() if id]
        examples, matches = (
            [
                (base.get_name(id), text)
                for id, text in pairs
                if id in base and (id, text.casefold()) not in rejected
            ]
            for pairs in ([*base.iter_alias_pairs(), *aliases], answers)
        )
        verdicts = [
            Verdict(base.get_name(alias.id), alias.text, alias.accepted)
            for alias in sorted(curation.verdicts.values(), key=lambda alias: alias.accepted)
            if alias.id in base and not (alias.accepted and alias.origin == "imported")
            if not (ignore_declined and alias.is_declined)
        ]
        return examples, matches, verdicts


def check_recipes(text: str, kind: Kind | None) -> None:
    """Raise `UserError` at the first line of `text` that is invalid for `kind`.

    A recipe that names a part or dictionary that `kind` lacks parses but never applies. It is
    refused when saved, not when loaded from the log.
    """
    parse_recipes(text)  # reports a syntax error with its line number
    # An exported file has the starter recipes, which may name parts that only other kinds have.
    starter_steps = set(
        _list_steps(parse_recipes((kind and kind.recipes) or read_default_recipes()))
    )
    for line_number, line in enumerate(text.splitlines(), start=1):
        parsed = parse_recipes(line)
        steps = [step for step in _list_steps(parsed) if step not in starter_steps]
        # `reorder` also takes punctuation marks, in quotation marks.
        parts = [
            part
            for step in steps
            for part in (*step.parts, *step.excluded_parts)
            if not part.startswith('"')
        ]
        dictionaries = [
            *(step.dictionary for step in steps if step.dictionary),
            *parsed.tail_dictionaries,
        ]
        try:
            _check_parts(parts, kind)
            _check_dictionaries(dictionaries, kind)
        except UserError as error:
            raise UserError(
                f"Line {line_number} of the recipes, {line.strip()!r}: {error}"
            ) from None


def _list_steps(parsed: ParsedRecipes) -> Iterator[RecipeStep]:
    """Yield the steps of the enabled recipes. A recipe with the score 0 is disabled."""
    yield from parsed.canonical
    yield from parsed.matching
    for recipe in parsed.recipes:
        if recipe.score > 0:
            yield from recipe.steps


def _check_parts(parts: Iterable[str], kind: Kind | None) -> None:
    for part in parts:
        if kind is None:
            raise UserError(
                f"There is no part <{part}>, since these names are of no particular kind. "
                "Load the master list again with a kind, or choose words by position: drop last 1."
            )
        if part not in kind.part_names:
            listing = ", ".join(f"<{name}>" for name in kind.part_names)
            raise UserError(f"The kind {kind.name} has no part <{part}>. Its parts are {listing}.")


def _check_dictionaries(names: Iterable[str], kind: Kind | None) -> None:
    dictionaries = kind.dictionaries if kind else {}
    for name in names:
        if name not in dictionaries and not DictionaryLookup(dictionaries).get_index(name).lines:
            similar = get_close_matches(name, dictionaries, n=1)
            advice = f"Did you mean @{similar[0]}?" if similar else "Add it on the Rules page."
            raise UserError(f"There is no dictionary @{name}. {advice}")
