"""Reads NIF: RDF with a context for each text, and a resource for each mention."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.errors import UserError
from workbench.formats.annotations import offsets
from workbench.formats.documents import NIL, Mark, MarkedText, validate_marks
from workbench.formats.files import InputFile, get_natural_sort_key
from workbench.formats.note_counter import NoteCounter
from workbench.formats.rdf import read_graph
from workbench.tagging import UNTYPED

if TYPE_CHECKING:
    from rdflib import Graph
    from rdflib.term import Node

NIF_NAMESPACE = "http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#"
_ITS = "http://www.w3.org/2005/11/its/rdf#"
_RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_NIL_URI = re.compile(r"/notInWiki/|/unknown_entity/", re.IGNORECASE)
_STRUCTURAL_TYPES = {
    NIF_NAMESPACE + name for name in ("Sentence", "Paragraph", "Section", "Title", "Word")
}


def read_nif(file: InputFile, encoding: str | None, counter: NoteCounter) -> Iterator[MarkedText]:
    """Yield a document for each context of a NIF file, in natural order of their URIs."""
    from rdflib import URIRef

    graph, reference = read_graph(file, encoding), URIRef(f"{NIF_NAMESPACE}referenceContext")
    contexts = dict(graph.subject_objects(URIRef(f"{NIF_NAMESPACE}isString")))
    if not contexts:
        raise UserError(
            f"{file.name} has no nif:isString, so it holds no text. A SKOS vocabulary is read by "
            "`import kb`."
        )
    quoted: dict[Node, list[tuple[Mark, str]]] = {context: [] for context in contexts}
    for node, context in sorted(graph.subject_objects(reference), key=str):
        if node in contexts:
            continue
        if context not in contexts:
            counter.add("Left out {} whose context is not in the file", "span", str(node))
        elif mark := _read_mark(graph, node, file.name, counter):
            [quoted_text, *_] = _get_values(graph, node, f"{NIF_NAMESPACE}anchorOf") or [
                str(contexts[context])[mark.start : mark.end]
            ]
            quoted[context].append((mark, quoted_text))
    is_annotated = any(quoted.values())
    for context in sorted(contexts, key=lambda node: get_natural_sort_key(str(node))):
        text = str(contexts[context])
        marks = offsets.select_aligned_marks(text, quoted[context], counter)
        reviewed = is_annotated and len(marks) == len(quoted[context])
        id = re.sub(r"#(char=|offset_)[\d,_]*$", "", str(context))
        yield MarkedText(id, text, validate_marks(text, marks), reviewed)


def _read_mark(graph: Graph, node: Node, origin: str, counter: NoteCounter) -> Mark | None:
    links, types = (_get_values(graph, node, _ITS + name) for name in ("taIdentRef", "taClassRef"))
    if (
        not links
        and not types
        and _STRUCTURAL_TYPES.intersection(_get_values(graph, node, _RDF_TYPE))
    ):
        counter.add("Left out {} of sentences, words and the like", "annotation", str(node))
        return None
    try:
        [start], [end] = (
            _get_values(graph, node, NIF_NAMESPACE + name) for name in ("beginIndex", "endIndex")
        )
        mark = Mark(int(start), int(end), re.split("[/#]", types[0])[-1] if types else UNTYPED)
    except ValueError as error:
        raise UserError(
            f"In {origin}, {str(node)[:120]} needs one nif:beginIndex and one nif:endIndex."
        ) from error
    counter.add("Kept the first of the several links of {}", "span", str(node), len(links) > 1)
    link = links[0] if links else ""
    return mark.with_link(NIL if _NIL_URI.search(link) else link)


def _get_values(graph: Graph, node: Node, predicate: str) -> list[str]:
    from rdflib import URIRef

    return sorted(map(str, graph.objects(node, URIRef(predicate))))
