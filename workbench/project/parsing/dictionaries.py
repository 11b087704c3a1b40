"""Editing, import and export of a kind's dictionaries (word lists)."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from workbench.errors import UserError
from workbench.formats.files import InputFile, Source, get_extension, write_file
from workbench.formats.tables.reader import DEFAULT_OPTIONS, TABLE_FORMATS, ReadOptions, read_table
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import WRITE_FORMATS, write_table
from workbench.project.events.actions import Action
from workbench.project.parsing.labelling import LabellingService
from workbench.project.parsing.structure import StructureService
from workbench.project.standalone.table_operations import Texts, read_names
from workbench.store.log import Decision
from workbench.structure.kind import Dictionary

_SECTION_HEADING = re.compile(r"^## dictionary: *(\S+) *$\n?", re.MULTILINE)  # in a combined file


class DictionaryService:
    """The dictionaries of a project's kinds."""

    def __init__(self, structure: StructureService, labelling: LabellingService) -> None:
        self._structure = structure
        self._labelling = labelling

    def all(self, kind: str | None = None) -> Mapping[str, Dictionary]:
        """Return the dictionaries of a kind's parts and those that users created, by name."""
        return self._structure.learner(kind).dictionaries

    def get(self, name: str, *, kind: str | None = None) -> Dictionary:
        """Return the dictionary `name`. Raises `UserError` if there is none."""
        if (dictionary := self._get_available(kind).get(name)) is None:
            choices = ", ".join(self._get_available(kind))
            raise UserError(f"There is no dictionary {name!r}. Choose from: {choices}.")
        return dictionary

    def save(self, name: str, text: str, *, kind: str | None = None) -> None:
        """Create the dictionary `name`, or replace its whole text."""
        self._record_dictionaries([Dictionary(name, text)], kind)

    def add_entries(self, name: str, entries: Texts, *, kind: str | None = None) -> None:
        """Append those of `entries` that the dictionary `name` lacks, creating it if needed."""
        self._record_dictionaries([self._extend_dictionary(name, read_names(entries), kind)], kind)

    def import_file(
        self,
        source: Source,
        *,
        name: str | None = None,
        kind: str | None = None,
        options: ReadOptions = DEFAULT_OPTIONS,
    ) -> list[Dictionary]:
        """Add a file's entries, and return the dictionaries that received them.

        Args:
            name: The dictionary for entries that name none. Defaults to the file's stem.
        """
        file = InputFile.open(source)
        name = name or re.sub(r"\W+", "_", file.stem.lower())
        dictionaries = [
            self._merge_import(section, lines, kind)
            for section, lines in _read_sections(file, name, options).items()
        ]
        self._record_dictionaries(dictionaries, kind)
        return dictionaries

    def export_file(
        self, path: str | os.PathLike[str], *, name: str | None = None, kind: str | None = None
    ) -> None:
        """Write the dictionary `name`, or all of a kind's in one file that `import_file` reads."""
        dictionaries = [self.get(name, kind=kind)] if name else list(self.all(kind).values())
        if get_extension(path) in WRITE_FORMATS:
            rows = [
                (dictionary.name, " | ".join(forms))
                for dictionary in dictionaries
                for forms in dictionary.groups
            ]
            write_table(Table.from_rows(["dictionary", "text"], rows), path)
        elif name:
            write_file(path, dictionaries[0].text.encode())
        else:
            sections = (
                f"## dictionary: {dictionary.name}\n{dictionary.text.rstrip()}\n"
                for dictionary in dictionaries
            )
            write_file(path, "".join(sections).encode())

    def _get_available(self, kind: str | None) -> Mapping[str, Dictionary]:
        learner = self._structure.learner(kind)
        return {**learner.kind.dictionaries, **learner.dictionaries}

    def _merge_import(self, name: str, lines: Sequence[str], kind: str | None) -> Dictionary:
        """An unmodified starter dictionary is replaced by its own export, instead of extended."""
        old = self._get_available(kind).get(name, Dictionary(name)).text
        starter = self._structure.learner(kind).kind.dictionaries.get(name, Dictionary(name)).text
        is_same_dictionary = old.startswith("#") and old.splitlines()[:1] == lines[:1]
        if old == starter and (is_same_dictionary or not old):
            return Dictionary(name, "\n".join([*lines, ""]).strip() + "\n")
        return self._extend_dictionary(name, lines, kind)

    def _extend_dictionary(self, name: str, lines: Iterable[str], kind: str | None) -> Dictionary:
        old = self._get_available(kind).get(name, Dictionary(name))
        present = {*old.text.splitlines(), *(" | ".join(forms) for forms in old.groups), ""}
        return old.with_entries(line for line in map(str.strip, lines) if line not in present)

    def _record_dictionaries(self, dictionaries: Iterable[Dictionary], kind: str | None) -> None:
        scope = self._structure.learner(kind).kind.name
        decisions = []
        for dictionary in dictionaries:
            if not re.fullmatch(r"\w+", dictionary.name):
                raise UserError(
                    f"{dictionary.name!r} can't name a dictionary. Use letters, digits and _."
                )
            details = {"name": dictionary.name, "text": dictionary.text}
            decisions.append(Decision(Action.DICTIONARY, scope, details))
        self._labelling.record(decisions, kind=scope)


def _read_sections(file: InputFile, name: str, options: ReadOptions) -> dict[str, list[str]]:
    """Return a file's lines by dictionary name. Lines under no heading belong to `name`."""
    if (options.format or get_extension(file.name)) not in TABLE_FORMATS:
        options = replace(options, format="txt")  # here | joins forms, not columns
    table = read_table(file, options)
    entries = table[table.get_name_header(options.column)]
    sections: dict[str, list[str]] = {}
    if len(table.columns) > 1 and (header := table.find_header("dictionary")):
        for section, entry in zip(table[header], entries, strict=True):
            sections.setdefault(section, []).append(entry)
        return sections
    for line in entries:
        if heading := _SECTION_HEADING.match(line):
            name = heading[1]
            sections.setdefault(name, [])
        elif line.strip() or name in sections:
            sections.setdefault(name, []).append(line)
    if not sections:
        raise UserError(f"{file.name} holds no entries. Write one a line.")
    return sections
