"""Accepts, rejects, imports and exports the aliases of knowledge base entries."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Set
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.alias_exports import (
    Pattern,
    collect_patterns,
    export_aliases,
    export_patterns,
    resolve_alias_format,
)
from workbench.formats.aliases import AliasRow, Direction, parse_direction, read_alias_rows
from workbench.formats.annotations import ExportedFile
from workbench.formats.files import InputFile, get_extension, write_file
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.knowledge_base_tables import serialize_knowledge_base
from workbench.formats.rdf import RDF_EXTENSIONS
from workbench.formats.skos import (
    Concept,
    build_concept_entries,
    include_deprecated,
    include_merged_uris,
    read_skos_aliases,
    redirect_references,
)
from workbench.formats.tables.reader import DEFAULT_OPTIONS, TABLE_FORMATS, ReadOptions, read_table
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import get_output_format
from workbench.project.aliases.export_checks import (
    AliasExportFilter,
    Finding,
    check_aliases,
    find_analyzer_problems,
    select_aliases,
)
from workbench.project.aliases.synonym_export import (
    Anchor,
    ImportMode,
    StoredRule,
    SynonymExport,
    fold_rules,
    is_overruled,
    serialize_rules,
)
from workbench.project.aliases.synonym_import import (
    JoinSuggestion,
    MatchNames,
    SynonymRuleResolver,
    suggest_joins,
)
from workbench.project.cache import VersionedCache
from workbench.project.events.actions import Action
from workbench.project.events.curation import (
    SYNONYMS_FIELD,
    AliasVerdict,
    CurationStore,
    build_curation_decision,
    cached_match_key,
)
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.knowledge_base.synonym_entries import SEARCH_ONLY_FIELD
from workbench.project.standalone.alias_resolution import AliasRowResolver
from workbench.project.standalone.table_operations import TableLike, as_table
from workbench.store.log import Decision, Details, Log
from workbench.text.formatting import pluralize


class ImportedAliases(NamedTuple):
    """The result of an alias import: counts, and notes for the user."""

    aliases: int
    new: int
    new_entries: int
    unlisted: int  # texts that the file marks as not in the knowledge base
    notes: tuple[str, ...]

    @property
    def report(self) -> list[str]:
        """The summary and the notes, one message per item."""
        lines = [f"Imported {pluralize(self.aliases, 'alias', 'aliases')} ({self.new:,} new)."]
        if self.new_entries:
            entries = pluralize(self.new_entries, "entry", "entries")
            lines.append(f"Added {entries} for names that the knowledge base lacked.")
        if self.unlisted:
            lines.append(f"Noted {pluralize(self.unlisted, 'text')} as not in the knowledge base.")
        return [*lines, *self.notes]


class AliasService:
    """The project's aliases, available as `Project.aliases`.

    A method that records a decision commits it before returning, and returns its undo key.

    Args:
        extend_patterns: Adds corrections and, if its flag is set, variants to exported patterns. It
            is also given the (id, case-folded text) pairs that may not be variants.
    """

    def __init__(
        self,
        log: Log,
        kb: KnowledgeBaseService,
        curations: CurationStore,
        match_names: MatchNames,
        extend_patterns: Callable[[Set[Pattern], Set[tuple[str, str]], bool], Set[Pattern]],
    ) -> None:
        self._log = log
        self._kb = kb
        self._curations = curations
        self._match_names = match_names
        self._extend_patterns = extend_patterns
        self._rule_cache: VersionedCache[list[StoredRule]] = VersionedCache()
        self._suggestion_cache: VersionedCache[list[JoinSuggestion]] = VersionedCache()
        self._entry_alias_cache: VersionedCache[dict[tuple[str, str], AliasVerdict]] = (
            VersionedCache()
        )

    def accept(self, id: str, text: str, *, direction: Direction = "both") -> str:
        """Accept `text` as an alias of the entry `id`. `direction` applies to exported synonyms."""
        return self.record([AliasVerdict(id, text, direction=parse_direction(direction))])

    def reject(self, id: str, text: str) -> str:
        """Stop `text` from being proposed for the entry `id` or matched to it."""
        return self.record([AliasVerdict(id, text, accepted=False)])

    def decline(self, id: str, text: str) -> str:
        """Stop `text` from being proposed or exported for the entry `id`. It may still match."""
        return self.record([AliasVerdict(id, text, accepted=False, blocks_match=False)])

    def record(self, aliases: Iterable[AliasVerdict]) -> str:
        """Log several alias decisions as one step."""
        return self._log.record(self.build_decision(aliases))

    def build_decision(self, aliases: Iterable[AliasVerdict]) -> Decision:
        """Return the decision that `record` would log, with merged ids resolved."""
        resolve_id = self._kb.current_id
        return build_curation_decision(alias._replace(id=resolve_id(alias.id)) for alias in aliases)

    def all(self) -> list[AliasVerdict]:
        """Return the aliases that came with the entries, then those decided on, oldest first."""
        base, curation = self._kb.base(), self._curations.get_current()
        entry_aliases = self._entry_alias_cache.get(
            "latest", base, lambda: _index_entry_aliases(base)
        )
        return [
            *(
                alias
                for identity, alias in entry_aliases.items()
                if identity not in curation.aliases and not curation.excludes(alias)
            ),
            *(alias for alias in curation.verdicts.values() if alias.id in base),
        ]

    def accepted(self) -> list[AliasVerdict]:
        """Return the accepted aliases, in the order of `all`."""
        return [alias for alias in self.all() if alias.accepted]

    def import_file(
        self,
        source: TableLike,
        *,
        id_column: str | None = None,
        options: ReadOptions = DEFAULT_OPTIONS,
        replace: bool = False,
    ) -> ImportedAliases:
        """Import a table of aliases, a synonyms file or SKOS. Earlier decisions take priority.

        Args:
            source: The file or table.
            id_column: The header of the entry ids. Detected by default.
            options: How to read a file.
            replace: Withdraw all earlier synonyms files and their aliases.

        Raises:
            UserError: If `source` has no alias, or `replace` is set and it is no synonyms file.
        """
        if isinstance(source, str | os.PathLike | InputFile):
            source = InputFile.open(source)
            if _is_synonyms_file(source, options):
                text = source.read_text(options.encoding)
                return self._import_synonyms(text, source.name, "replace" if replace else "add")
        if replace:
            raise UserError(
                "Only a synonyms file can replace earlier ones. Import this file without replacing."
            )
        alias_import = self._start_import()
        concepts: list[Concept] = []
        if (
            isinstance(source, InputFile)
            and (options.format or get_extension(source.name)) in RDF_EXTENSIONS
        ):
            origin = source.name
            rows, concepts, notes = read_skos_aliases(source, options.encoding)
        else:
            table = as_table(
                read_table(source, options) if isinstance(source, InputFile) else source
            )
            origin, notes = table.origin, table.notes
            rows = read_alias_rows(table, column=options.column, id_column=id_column)
        alias_import.add_rows(rows)
        if not alias_import.aliases and not alias_import.unlisted:
            raise UserError(" ".join([f"{origin} holds no alias to import.", *alias_import.notes]))
        entries = KnowledgeBase.from_names(alias_import.new_entries)
        if concepts:
            entries = build_concept_entries(concepts, self._kb.load_imported(), entries)
            notes += entries.table.notes
        imported = self._log_import(alias_import, origin, entries=entries)
        return imported._replace(notes=notes + imported.notes)

    @property
    def has_rules(self) -> bool:
        """Whether a synonyms file has been imported."""
        return bool(self._list_rules())

    def suggest_joins(self) -> list[JoinSuggestion]:
        """Return the imported rules that are about no entry, but have a term that resembles one."""
        if not self._kb.has_master_list:
            return []
        return self._suggestion_cache.get(
            "latest",
            (self._kb.version, self._curations.get_current()),
            lambda: suggest_joins(self._list_search_only_rules(), self._match_names),
        )

    def join_rules(self, suggestions: Iterable[JoinSuggestion]) -> ImportedAliases:
        """Make the terms of each suggestion's rule aliases of its entry, as one step."""
        alias_import = self._start_import()
        synonym_import, rules = SynonymRuleResolver(alias_import, (), self._match_names), []
        for suggestion in suggestions:
            anchor = Anchor(self._kb.current_id(suggestion.id), suggestion.term, False)
            rules.append(StoredRule((), suggestion.rule, (anchor,)))
            synonym_import.add_aliases(rules[-1])
        return self._log_import(
            alias_import, "", serialize_rules(rules, "", "join") if rules else None
        )

    def check(self) -> list[Finding]:
        """Return the errors and warnings on the accepted aliases and imported synonym rules."""
        base, aliases = self._kb.base(), self.accepted()
        rule_findings = self._build_synonym_export().check(aliases)
        reported = {(finding.problem, finding.alias.casefold()) for finding in rule_findings}
        alias_findings = (
            *check_aliases(base, aliases).values(),
            *find_analyzer_problems(base, aliases),
        )
        return [
            *rule_findings,
            *(
                finding
                for finding in alias_findings
                if (finding.problem, finding.alias.casefold()) not in reported
            ),
        ]

    def export(
        self,
        file_format: str,
        *,
        label: str | None = None,
        base_uri: str | None = None,
        selection: AliasExportFilter | None = None,
        aliases_only: bool = False,
    ) -> ExportedFile:
        """Serialize the accepted aliases.

        Args:
            file_format: An alias format, such as "solr", "spacy", "skos" or "csv".
            label: The entity label of spaCy patterns.
            base_uri: The namespace of SKOS concepts.
            selection: Filters and size limits. The default withholds risky aliases.
            aliases_only: Leave safe variants and corrections out of spaCy patterns. It is faster.

        Returns:
            The content, and remarks on what was omitted or may cause problems.
        """
        base, accepted = self._kb.base(), self.accepted()
        selection = selection or AliasExportFilter()
        if file_format == "solr":
            synonyms = self._build_synonym_export()
            aliases, remarks = select_aliases(
                base, accepted, file_format, selection, synonyms.covered
            )
            excluded = {alias.identity for alias in accepted} - {
                alias.identity for alias in aliases
            }
            content, format_remarks = synonyms.write(aliases, excluded)
            return ExportedFile(content, remarks + format_remarks)
        aliases, remarks = select_aliases(base, accepted, file_format, selection)
        rows = [
            AliasRow(alias.id, base.get_name(alias.id), alias.text, alias.direction, alias.note)
            for alias in aliases
        ]
        if file_format == "skos":
            imported, redirects = self._kb.load_imported(), self._kb.get_redirects()
            base = redirect_references(include_deprecated(base, imported), imported, redirects)
            base = include_merged_uris(base, imported, redirects)
        if file_format == "spacy" and not aliases_only:
            # A declined or withheld alias must not return as a variant.
            excluded = {alias.identity for alias in self.all()}
            patterns = collect_patterns(base, rows)
            extended = self._extend_patterns(patterns, excluded, not selection.limits_size)
            content, format_remarks = export_patterns(base, extended, label)
            format_remarks += ["Left out the variants, for the size limit."] * selection.limits_size
        else:
            content, format_remarks = export_aliases(
                base, rows, file_format, label=label, base_uri=base_uri
            )
        if rule_count := len(self._list_search_only_rules()):
            remarks.append(
                f"Left out {pluralize(rule_count, 'synonym rule')} "
                "about no entry. Only an export of "
                "synonyms has those."
            )
        return ExportedFile(content, remarks + format_remarks)

    def export_file(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        label: str | None = None,
        base_uri: str | None = None,
        selection: AliasExportFilter | None = None,
    ) -> list[str]:
        """Write `export` to `path`, whose extension sets the default format. Return the remarks."""
        file_format = resolve_alias_format(path, format)
        export = self.export(file_format, label=label, base_uri=base_uri, selection=selection)
        write_file(path, export.content)
        return export.remarks

    def group_by_entry(self) -> dict[str, list[str]]:
        """Return the sorted texts of the accepted aliases, by entry id."""
        texts: dict[str, list[str]] = {}
        for alias in sorted(self.accepted()):
            texts.setdefault(alias.id, []).append(alias.text)
        return texts

    def export_entries(self, path: str | os.PathLike[str]) -> list[str]:
        """Write the knowledge base, each entry with its accepted aliases, and return remarks."""
        if get_extension(path) == "ttl":
            return self.export_file(path)
        kb = self._kb
        base = redirect_references(kb.base(), kb.load_imported(), kb.get_redirects())
        write_file(
            path, serialize_knowledge_base(base, self.group_by_entry(), get_output_format(path))
        )
        return []

    def _list_rules(self) -> list[StoredRule]:
        entries = [
            entry
            for entry in self._log.get_active(Action.CURATION)
            if SYNONYMS_FIELD in entry.details
        ]
        version = tuple(entry.key for entry in entries)
        return self._rule_cache.get("latest", version, lambda: fold_rules(entries))

    def _list_search_only_rules(self) -> list[StoredRule]:
        """Return the rules that have no entry, or whose entries an import has dropped."""
        has_id = self._start_import().has_id
        return [
            rule._replace(anchors=())
            for rule in self._list_rules()
            if rule.line and not any(has_id(anchor.id) for anchor in rule.anchors)
        ]

    def _build_synonym_export(self) -> SynonymExport:
        kb = self._kb
        return SynonymExport(
            self._list_rules(), kb.base(), kb.get_redirects(), self._curations.get_current()
        )

    def _start_import(self) -> AliasRowResolver:
        kb = self._kb
        return AliasRowResolver(kb.base(), kb.get_redirects(), kb.list_former_names())

    def _import_synonyms(self, text: str, origin: str, mode: ImportMode) -> ImportedAliases:
        alias_import, old_rules = self._start_import(), self._list_rules()
        match_names = self._match_names if self._kb.has_master_list else None
        synonym_import = SynonymRuleResolver(alias_import, old_rules, match_names)
        rules = synonym_import.add_file(text, origin)
        same_origin = [rule for rule in old_rules if rule.origin == origin]
        compared = old_rules if mode == "replace" else same_origin[-len(rules) :]
        is_stored = [rule.content for rule in compared] == [rule.content for rule in rules]
        mode = "add" if is_stored else mode
        imported = self._log_import(
            alias_import, origin, serialize_rules(rules, origin, mode), is_stored=is_stored
        )
        notes = synonym_import.describe(rules, old_rules if mode == "add" else ())
        return imported._replace(notes=imported.notes + notes)

    def _log_import(
        self,
        alias_import: AliasRowResolver,
        origin: str,
        rule_details: Details | None = None,
        *,
        entries: KnowledgeBase | None = None,
        is_stored: bool = False,
    ) -> ImportedAliases:
        """Log `alias_import` as one step, unless it changes nothing.

        The step includes the aliases that are known already, so that they remain if an earlier
        import is undone.

        Args:
            alias_import: The resolved aliases.
            origin: The file's name.
            rule_details: For synonyms, the result of `serialize_rules`.
            entries: The entries to add or update.
            is_stored: Whether the log has those rules already, so that they alone are no change.
        """
        base, curation = alias_import.base, self._curations.get_current()
        imported = {alias.identity: alias for alias in alias_import.aliases}
        allowed = [alias for alias in imported.values() if not is_overruled(alias, base, curation)]
        if rule_details and rule_details[SYNONYMS_FIELD]["mode"] == "replace":
            # The earlier files' aliases are withdrawn, so an answer blocks them like new ones.
            allowed = [alias for alias in allowed if not curation.contradicts(alias.text, alias.id)]
        logged, new_count, has_changes = [], 0, bool(rule_details and not is_stored)
        for alias in allowed:
            old = curation.aliases.get(alias.identity)
            if curation.contradicts(alias.text, alias.id):
                continue  # logging it again would override the answer
            is_same = old is not None and (old.direction, old.note) == (alias.direction, alias.note)
            new_count += old is None
            has_changes |= not is_same
            keeps_origin = is_same or rule_details
            logged.append(alias._replace(origin=old.origin) if old and keeps_origin else alias)
        unlisted = [
            answer
            for answer in alias_import.unlisted
            if cached_match_key(answer.text) not in curation.answers
        ]
        notes = alias_import.notes
        overruled_count = len(imported) - len(allowed)
        overruled_count += sum(curation.contradicts(*answer) for answer in alias_import.unlisted)
        if overruled_count:
            note = f"Left out {overruled_count:,} that a person had rejected or answered otherwise."
            notes = (note, *notes)
        decisions = []
        if has_changes or unlisted or alias_import.new_entries:
            curation_decision = build_curation_decision(logged, unlisted)
            decisions.append(_add_details(curation_decision, rule_details or {}))
        # An entry that only synonyms files created is repeated too.
        if rule_details and decisions and not self._kb.has_master_list:
            names = {alias.id: base.get_name(alias.id) for alias in logged if alias.id in base}
            entries = KnowledgeBase.from_names(names | alias_import.new_entries)
        if entries:
            table = Table(entries.table.columns, origin)
            [addition] = self._kb.build_import_decisions(KnowledgeBase(table))
            flags = {SEARCH_ONLY_FIELD: True} if rule_details else {}
            decisions.insert(0, _add_details(addition, flags))
        self._log.append(decisions)
        counts = (
            len(imported),
            new_count,
            len(alias_import.new_entries),
            len(alias_import.unlisted),
        )
        return ImportedAliases(*counts, notes)


def _add_details(decision: Decision, details: Details) -> Decision:
    return dataclasses.replace(decision, details={**decision.details, **details})


def _index_entry_aliases(base: KnowledgeBase) -> dict[tuple[str, str], AliasVerdict]:
    aliases = (AliasVerdict(id, text, origin="listed") for id, text in base.iter_alias_pairs())
    return {alias.identity: alias for alias in aliases}


def _is_synonyms_file(file: InputFile, options: ReadOptions) -> bool:
    """Whether `file` is a synonyms file: any text file that is not a tab-separated table."""
    if options.format is not None:
        return options.format in ("solr", "elasticsearch")
    if options.separator or get_extension(file.name) in (*TABLE_FORMATS, *RDF_EXTENSIONS):
        return False
    first_line = file.read_text(options.encoding).lstrip().partition("\n")[0]
    return "\t" not in first_line or first_line.startswith("#") or "," in first_line
