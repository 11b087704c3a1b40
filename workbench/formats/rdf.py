"""Parses untrusted XML and RDF, with no network access and bounded entity expansion."""

import logging
import re
from contextlib import suppress
from typing import TYPE_CHECKING
from xml.parsers import expat
from xml.sax import SAXException

from workbench.errors import UserError
from workbench.formats.files import InputFile

if TYPE_CHECKING:
    from rdflib import Graph

RDF_EXTENSIONS = ("ttl", "nt", "rdf", "owl", "xml", "skos")
_MAX_ENTITY_LENGTH = 200  # RDF/XML uses entities for namespaces, which are far shorter
_XML_START = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|[\w.:-]+\s|[\w.-]+>\s*<)")


def is_xml(sample: str) -> bool:
    """Return whether a text starts as XML. Turtle may start with an angle bracket too."""
    return bool(_XML_START.match(sample))


def read_validated_xml(file: InputFile) -> bytes:
    """Return the content, after checking that its XML entities are short literals."""

    def check_entity(name: str, is_parameter: bool, value: str | None, *rest: object) -> None:
        if is_parameter or value is None or "&" in value or len(value) > _MAX_ENTITY_LENGTH:
            raise UserError(
                f"{file.name} declares the XML entity {name[:40]!r}, which refers to other text or "
                "is very long. Save the file with its entities written out."
            )

    def stop_parsing(*element: object) -> None:
        raise StopIteration  # declarations stand before the first element

    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.StartElementHandler = check_entity, stop_parsing
    try:
        with suppress(StopIteration):
            parser.Parse(file.content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise build_xml_error(file, error) from error
    return file.content


def build_xml_error(file: InputFile, error: Exception) -> UserError:
    """Convert an XML parser's error to a `UserError`."""
    return UserError(f"{file.name} is not well-formed XML ({error}). Mend it, or get a new copy.")


def read_graph(file: InputFile, encoding: str | None = None) -> Graph:
    """Read Turtle, N-Triples or RDF/XML. JSON-LD is left out, since its contexts are fetched."""
    from rdflib import Graph

    # rdflib logs a traceback for each literal that misses its datatype. Only its text is used here.
    logging.getLogger("rdflib.term").setLevel(logging.ERROR)
    base_uri = "http://example.org/"  # or relative URIs would include the working directory
    try:
        if is_xml(file.read_sample(encoding)):
            return Graph().parse(data=read_validated_xml(file), format="xml", publicID=base_uri)
        return Graph().parse(data=file.read_text(encoding), format="turtle", publicID=base_uri)
    except UserError:
        raise
    except SAXException as error:
        raise build_xml_error(file, error) from error
    # rdflib's Turtle parser raises almost any exception for a truncated file.
    except Exception as error:
        line = f" near line {error.lines + 1}" if hasattr(error, "lines") else ""
        raise UserError(
            f"{file.name} is not valid Turtle or RDF/XML{line}. Mend it, or get a new copy."
        ) from error
