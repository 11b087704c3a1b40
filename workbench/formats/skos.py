"""A SKOS vocabulary as a knowledge base or as aliases, and back."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

import orjson

from workbench.errors import UserError
from workbench.formats.aliases import AliasRow
from workbench.formats.files import InputFile
from workbench.formats.knowledge_base import STANDARD_HEADERS, KnowledgeBase
from workbench.formats.note_counter import NoteCounter
from workbench.formats.rdf import read_graph
from workbench.formats.tables.table import Table
from workbench.text.formatting import join_truncated, pluralize

if TYPE_CHECKING:
    from rdflib import Graph
    from rdflib.term import Node

DEFAULT_BASE_URI = "urn:entity-workbench:"
# Columns of a concept that is deprecated. An import retires such an entry.
DEPRECATED_HEADER, REPLACEMENT_HEADER = "owl:deprecated", "dct:isReplacedBy"
_REPLACES_HEADER = "dct:replaces"  # in an export: the URIs of the concepts merged into an entry

_URI_TAIL = r"[^\x00-\x20<>\"{}|\\^`]+"
_URI = re.compile(rf"(?:https?://|urn:){_URI_TAIL}")
_ANY_URI = re.compile(rf"[A-Za-z][A-Za-z0-9+.-]*:{_URI_TAIL}")  # as an id, this is `MESH:D1` too
_SKOS, _SKOS_XL = "http://www.w3.org/2004/02/skos/core#", "http://www.w3.org/2008/05/skos-xl#"
_LABEL_PROPERTIES = ("prefLabel", "altLabel", "hiddenLabel")
_ID_SEPARATOR = " | "
_MAX_LISTED_PROPERTIES = 5


class Concept(NamedTuple):
    """What is read of one SKOS concept."""

    id: str
    name: str
    aliases: list[str]
    hidden: list[str]  # misspellings, which a search replaces
    description: str
    broader: list[str]  # ids, or URIs of concepts outside the file
    uri: str  # empty if an export derives the same URI from the id
    is_deprecated: bool
    replacements: list[str]  # like `broader`


def read_skos_table(file: InputFile, encoding: str | None = None) -> Table:
    """Read a vocabulary as a table with a row for each concept, without its empty columns."""
    concepts, notes = _read_concepts(file, encoding)
    rows = [
        (
            concept.id,
            concept.name,
            orjson.dumps(concept.aliases + concept.hidden).decode(),
            concept.description,
            _ID_SEPARATOR.join(concept.broader),
            concept.uri,
            "true" * concept.is_deprecated,
            _ID_SEPARATOR.join(concept.replacements),
        )
        for concept in concepts
    ]
    headers = ["id", "name", "aliases", "description", "broader", "uri"]
    table = Table.from_rows([*headers, DEPRECATED_HEADER, REPLACEMENT_HEADER], rows)
    non_empty_columns = {header: cells for header, cells in table.columns.items() if any(cells)}
    return Table(non_empty_columns, file.name, notes)


def find_deprecated_ids(table: Table) -> list[str]:
    """Return the ids of the deprecated concepts in a knowledge base's table."""
    flags = table.columns.get(DEPRECATED_HEADER, ())
    return [id for id, flag in zip(table["id"], flags, strict=False) if flag.lower() == "true"]


def exclude_deprecated(knowledge_base: KnowledgeBase) -> KnowledgeBase:
    """Return `knowledge_base` without its deprecated concepts."""
    if not (ids := set(find_deprecated_ids(knowledge_base.table))):
        return knowledge_base
    return KnowledgeBase(
        knowledge_base.table.filter_rows([id not in ids for id in knowledge_base.ids])
    )


def include_deprecated(active: KnowledgeBase, imported: KnowledgeBase) -> KnowledgeBase:
    """Return `active` plus the deprecated concepts of `imported`, which has the same columns."""
    ids = set(find_deprecated_ids(imported.table)).difference(active.ids)
    retired = imported.table.filter_rows([id in ids for id in imported.ids])
    return KnowledgeBase(Table.concatenate([active.table, retired]))


def redirect_references(
    entries: KnowledgeBase, imported: KnowledgeBase, redirects: Mapping[str, str | None]
) -> KnowledgeBase:
    """Return `entries` with each reference to a merged entry pointing at its survivor.

    A survivor also gains the references of the entries merged into it, except those to itself.

    Args:
        entries: The entries to export.
        imported: The entries as their files have them, including the merged ones.
        redirects: The survivor of each merged id, and None for each retired one.
    """
    source_rows = _group_merged_rows(entries, imported, redirects)
    survivor_ids = {id: into for id, into in redirects.items() if into}
    if uri_header := imported.table.find_header("uri"):
        uris = imported.table[uri_header]
        survivor_ids |= {uris[row]: id for id, rows in source_rows.items() for row in rows}
    columns = dict(entries.table.columns)
    headers = map(entries.table.find_header, ("broader", REPLACEMENT_HEADER))
    for header in filter(None, headers) if survivor_ids else ():
        cells = []
        for id, cell in zip(entries.ids, columns[header], strict=True):
            inherited = (imported.table[header][row] for row in source_rows.get(id, ()))
            targets = filter(None, _ID_SEPARATOR.join([cell, *inherited]).split(_ID_SEPARATOR))
            redirected = dict.fromkeys(survivor_ids.get(target, target) for target in targets)
            if id in source_rows:
                redirected.pop(id, None)
            cells.append(_ID_SEPARATOR.join(redirected))
        columns[header] = cells
    return KnowledgeBase(Table(columns, entries.table.origin))


def include_merged_uris(
    entries: KnowledgeBase, imported: KnowledgeBase, redirects: Mapping[str, str | None]
) -> KnowledgeBase:
    """Return `entries` with a column of the URIs that each replaces. See `redirect_references`."""
    if not (header := imported.table.find_header("uri")):
        return entries
    source_rows, uris = _group_merged_rows(entries, imported, redirects), imported.table[header]
    cells = [
        _ID_SEPARATOR.join(uris[row] for row in source_rows.get(id, ()) if uris[row] != uri)
        for id, uri in zip(entries.ids, entries.table[header], strict=True)
    ]
    return KnowledgeBase(Table({_REPLACES_HEADER: cells, **entries.table.columns}))


def _group_merged_rows(
    entries: KnowledgeBase, imported: KnowledgeBase, redirects: Mapping[str, str | None]
) -> dict[str, list[int]]:
    """Return the row indexes in `imported` of the merged entries, by their survivor's id."""
    rows = defaultdict(list)
    for id, into in redirects.items():
        if into and into in entries and id in imported:
            rows[into].append(imported.row_indexes[id])
    return rows


def build_concept_entries(
    concepts: Sequence[Concept], known: KnowledgeBase, new: KnowledgeBase
) -> KnowledgeBase:
    """Return the entries to import so that they have their concepts' URI, parents and definition.

    Args:
        concepts: The concepts of a vocabulary that is imported as aliases.
        known: The existing entries. Only their empty cells are filled.
        new: The entries that the import creates.

    Returns:
        The entries of `new` and the changed ones of `known`. The table's notes say what is omitted.
    """
    # A parent that does not become an entry is referred to by its URI.
    external_uris = {
        concept.id: concept.uri or _derive_uri(concept.id, DEFAULT_BASE_URI)
        for concept in concepts
        if concept.id not in known and concept.id not in new
    }
    headers = ("description", "broader", "uri")
    known_headers = list(map(known.table.find_header, headers))
    rows, counter = [], NoteCounter()
    for concept in concepts:
        if concept.id in external_uris:
            counter.add("Skipped {} with no alias and no entry", "concept", concept.name)
            continue
        parents = _ID_SEPARATOR.join(external_uris.get(id, id) for id in concept.broader)
        row = known.row_indexes.get(concept.id)
        old_cells = [known.table[h][row] if h and row is not None else "" for h in known_headers]
        pairs = list(zip(old_cells, (concept.description, parents, concept.uri), strict=True))
        for header, (old, value) in zip(headers, pairs, strict=True):
            template = f"Kept the knowledge base's different {header!r} for {{}}"
            counter.add(template, "concept", concept.name, bool(old and value and old != value))
        cells = [old or value for old, value in pairs]
        if concept.id in new or cells != old_cells:
            name = (new if concept.id in new else known).get_name(concept.id)
            rows.append((concept.id, name, "", *cells))
    columns = {
        header: cells
        for header, cells in Table.from_rows([*STANDARD_HEADERS, *headers], rows).columns.items()
        if header in STANDARD_HEADERS or any(cells)
    }
    # A concept that is a blank node has no id of its own.
    unnamed = {id: new.get_name(id) for id in sorted(set(new.ids).difference(columns["id"]))}
    entries = KnowledgeBase(Table(columns)).upsert(KnowledgeBase.from_names(unnamed))
    return KnowledgeBase(replace(entries.table, notes=counter.notes))


def read_skos_aliases(
    file: InputFile, encoding: str | None = None
) -> tuple[list[AliasRow], list[Concept], tuple[str, ...]]:
    """Return the aliases, the active concepts that have an id, and notes on what was skipped."""
    all_concepts, notes = _read_concepts(file, encoding)
    concepts = [concept for concept in all_concepts if not concept.is_deprecated]
    if deprecated_count := len(all_concepts) - len(concepts):
        notes += (f"Skipped {pluralize(deprecated_count, 'deprecated concept')}.",)
    rows = [
        AliasRow(concept.id, concept.name, text) for concept in concepts for text in concept.aliases
    ]
    rows += [
        AliasRow(concept.id, concept.name, text, "replace")
        for concept in concepts
        for text in concept.hidden
    ]
    return rows, [concept for concept in concepts if concept.id], notes


def serialize_skos(
    entries: Table, rows: Sequence[AliasRow], base_uri: str | None = None
) -> tuple[bytes, list[str], list[str]]:
    """Write a concept for each entry, in Turtle.

    Args:
        entries: A knowledge base's table. The columns that `read_skos_table` writes are used.
        rows: The aliases of those entries.
        base_uri: The prefix of each id that has no URI of its own.

    Returns:
        The content, the headers of the columns that have cells which it lacks, and the references
        that it lacks because they are neither an entry's id nor a URI.
    """
    from rdflib import DCTERMS, OWL, RDF, SKOS, Graph, Literal, URIRef

    if not _URI.fullmatch(base_uri := base_uri or DEFAULT_BASE_URI):
        raise UserError(f"{base_uri!r} is no URI. Give one such as https://example.org/kb/.")
    unwritten = {header: list(cells) for header, cells in entries.columns.items()}
    ids, names, _ = (unwritten.pop(header) for header in ("id", "name", "aliases"))

    def get_cells(*headers: str) -> list[str]:
        """Return a column. Cells are blanked once they are written."""
        header = entries.find_header(*headers)
        return unwritten[header] if header else [""] * len(ids)

    uris, concepts = get_cells("uri"), {}
    uri_counts = Counter(uris)
    for index, (id, uri) in enumerate(zip(ids, uris, strict=True)):
        if uri_counts[uri] == 1 and _ANY_URI.fullmatch(uri):
            concepts[id], uris[index] = URIRef(uri), ""
        else:
            concepts[id] = URIRef(_derive_uri(id, base_uri))
    graph, scheme = Graph(), URIRef(base_uri)
    graph.add((scheme, RDF.type, SKOS.ConceptScheme))
    needs_notations = any(str(concept) != id for id, concept in concepts.items())
    descriptions = get_cells("description", "definition")
    references = [
        (SKOS.broader, get_cells("broader")),
        (DCTERMS.isReplacedBy, get_cells(REPLACEMENT_HEADER)),
        (DCTERMS.replaces, get_cells(_REPLACES_HEADER)),
    ]
    unresolved_targets = []
    for index, (id, concept) in enumerate(concepts.items()):
        graph.add((concept, RDF.type, SKOS.Concept))
        graph.add((concept, SKOS.inScheme, scheme))
        graph.add((concept, SKOS.prefLabel, Literal(names[index])))
        if needs_notations:
            graph.add((concept, SKOS.notation, Literal(id)))
        if descriptions[index]:
            graph.add((concept, SKOS.definition, Literal(descriptions[index])))
            descriptions[index] = ""
        for predicate, cells in references:
            targets, cells[index] = filter(None, cells[index].split(_ID_SEPARATOR)), ""
            for target in targets:
                if target in concepts or _URI.fullmatch(target):
                    graph.add((concept, predicate, concepts.get(target) or URIRef(target)))
                else:
                    unresolved_targets.append(target)
    for id in find_deprecated_ids(entries):
        graph.add((concepts[id], OWL.deprecated, Literal(True)))
    unwritten.pop(DEPRECATED_HEADER, None)
    for row in rows:
        if row.alias != row.name:
            label = SKOS.hiddenLabel if row.direction == "replace" else SKOS.altLabel
            graph.add((concepts[row.id], label, Literal(row.alias)))
    lost_headers = [header for header, cells in unwritten.items() if any(cells)]
    return graph.serialize(format="turtle", encoding="utf-8"), lost_headers, unresolved_targets


def _derive_uri(id: str, base_uri: str) -> str:
    return id if _URI.fullmatch(id) else base_uri + quote(id, safe="")


def _read_concepts(file: InputFile, encoding: str | None) -> tuple[list[Concept], tuple[str, ...]]:
    from rdflib import DCTERMS, OWL, RDF, SKOS, URIRef

    graph = read_graph(file, encoding)
    labelled = {
        subject
        for namespace in (_SKOS, _SKOS_XL)
        for subject in graph.subjects(URIRef(f"{namespace}prefLabel"))
    }
    groups = (SKOS.ConceptScheme, SKOS.Collection, SKOS.OrderedCollection)
    labelled -= {subject for group in groups for subject in graph.subjects(RDF.type, group)}
    if not labelled:
        raise UserError(
            f"{file.name} has no SKOS concept with a prefLabel. Give a SKOS vocabulary, or a table."
        )
    ids, concepts = _assign_ids(graph, labelled), []

    def find_targets(node: Node, predicate: URIRef, inverse: URIRef) -> list[str]:
        targets = {*graph.objects(node, predicate), *graph.subjects(inverse, node)}
        return sorted(ids.get(target, str(target)) for target in targets)

    for node, id in sorted(ids.items(), key=lambda pair: pair[1]):
        name, *translations = _get_property_texts(graph, node, "prefLabel")
        descriptions = (
            _get_property_texts(graph, node, "definition")
            or _get_property_texts(graph, node, "scopeNote")
            or [""]
        )
        has_own_uri = isinstance(node, URIRef) and str(node) != _derive_uri(id, DEFAULT_BASE_URI)
        flags = {str(flag).lower() for flag in graph.objects(node, OWL.deprecated)}
        concept = Concept(
            id,
            name,
            aliases=list(
                dict.fromkeys([*translations, *_get_property_texts(graph, node, "altLabel")])
            ),
            hidden=_get_property_texts(graph, node, "hiddenLabel"),
            description=descriptions[0],
            broader=find_targets(node, SKOS.broader, SKOS.narrower),
            uri=str(node) if has_own_uri else "",
            is_deprecated=not flags.isdisjoint(("true", "1")),
            replacements=find_targets(node, DCTERMS.isReplacedBy, DCTERMS.replaces),
        )
        concepts.append(concept)
    nameless_count = len(set(graph.subjects(RDF.type, SKOS.Concept)) - labelled)
    notes = (
        [f"Skipped {pluralize(nameless_count, 'concept')} with no prefLabel."]
        if nameless_count
        else []
    )
    return concepts, (*notes, *_describe_unread(graph, labelled))


def _describe_unread(graph: Graph, nodes: set[Node]) -> Iterator[str]:
    """Yield notes on the properties and language tags of `nodes` that have no column."""
    from rdflib import DCTERMS, OWL, RDF, URIRef

    names = (*_LABEL_PROPERTIES, "notation", "definition", "scopeNote", "broader", "narrower")
    read_predicates = {RDF.type, OWL.deprecated, DCTERMS.isReplacedBy, DCTERMS.replaces}
    read_predicates |= {
        URIRef(namespace + name) for namespace in (_SKOS, _SKOS_XL) for name in names
    }
    unread: Counter[Node] = Counter()
    languages = set()
    for node in nodes:
        for predicate, value in graph.predicate_objects(node):
            if predicate not in read_predicates and str(value) != DEFAULT_BASE_URI:
                unread[predicate] += 1
            elif language := getattr(value, "language", None):
                languages.add(language)
    if unread:
        properties = sorted(predicate.n3(graph.namespace_manager) for predicate in unread)
        listing = join_truncated(properties, _MAX_LISTED_PROPERTIES)
        yield f"Left out {pluralize(unread.total(), 'statement')} with no column: {listing}."
    if languages:
        listing = join_truncated(sorted(languages), _MAX_LISTED_PROPERTIES)
        yield f"Kept the labels without their language tags ({listing})."


def _assign_ids(graph: Graph, nodes: set[Node]) -> dict[Node, str]:
    """Return each concept's notation if all are unique, or else its URI."""
    from rdflib import URIRef

    notations = {node: _get_property_texts(graph, node, "notation") for node in nodes}
    if len({values[0] for values in notations.values() if len(values) == 1}) == len(nodes):
        return {node: values[0] for node, values in notations.items()}
    return {node: str(node) if isinstance(node, URIRef) else "" for node in nodes}


def _get_property_texts(graph: Graph, node: Node, name: str) -> list[str]:
    """Return a property's values: those with no language, then English ones, then the others."""
    from rdflib import URIRef

    values = [*graph.objects(node, URIRef(_SKOS + name))]
    for label in graph.objects(node, URIRef(_SKOS_XL + name)):
        values += list(graph.objects(label, URIRef(f"{_SKOS_XL}literalForm"))) or [label]

    def get_sort_key(value: Node) -> tuple[bool, bool, str, str]:
        language = getattr(value, "language", None) or ""
        return bool(language), language.partition("-")[0] != "en", language, str(value)

    return list(dict.fromkeys(map(str, sorted(values, key=get_sort_key))))
