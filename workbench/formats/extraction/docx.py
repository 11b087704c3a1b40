"""The text of a Word document, with its tracked changes accepted."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from docx.opc.exceptions import OpcError
from docx.opc.package import OpcPackage
from docx.opc.part import XmlPart
from docx.oxml.parser import parse_xml

from workbench.errors import UserError
from workbench.formats.extraction.text import PARAGRAPH_BREAK, check_markup_size, is_footnote_mark
from workbench.formats.files import InputFile, check_memory_limit

type Element = Any  # of lxml, which has no type annotations

_COMPOUND_FILE_MAGIC = b"\xd0\xcf\x11\xe0"  # of both a .doc and an encrypted .docx
_ENCRYPTED_STREAM_NAME = "EncryptedPackage".encode("utf-16-le")
_PACKAGE_ERRORS = (
    OpcError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, ValueError,
    SyntaxError, AttributeError,
)  # fmt: skip

# Deleted text, formatting, ruby annotations, and the second copy of a text box for old readers.
_SKIPPED_TAGS = {"del", "moveFrom", "pPr", "rPr", "tblPr", "trPr", "tcPr", "rt", "Fallback"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def read_docx(file: InputFile) -> str:
    """Return the headers, body, footnotes, endnotes and footers of a DOCX file, in that order.

    Raises:
        UserError: If the file is encrypted, damaged or too large.
    """
    content = file.content
    if content.startswith(_COMPOUND_FILE_MAGIC):
        if _ENCRYPTED_STREAM_NAME in content:
            raise UserError(f"{file.name} is encrypted. Save a copy without a password.")
        raise UserError(f"{file.name} has an old Office format. Save it as DOCX or PDF.")
    try:
        _check_package_size(file.name, content)
        main_part = OpcPackage.open(io.BytesIO(content)).main_document_part
        if (body := _parse_part(main_part).find("{*}body")) is None:
            raise UserError(f"{file.name} is not a Word document. Save it as DOCX or PDF.")
        hidden_styles = {
            _get_attribute(style, "styleId")
            for styles in _iter_related(main_part, "styles")
            for style in styles.iterfind("{*}style")
            if _is_enabled(style.find("{*}rPr/{*}vanish"))
        }
        roots = [*_iter_related(main_part, "header"), body]
        for relationship in ("footnotes", "endnotes", "footer"):
            roots += _iter_related(main_part, relationship)
        # Each section has its own header and footer, which are mostly the same.
        texts = dict.fromkeys(_extract_text(root, hidden_styles) for root in roots)
    except UserError:
        raise
    except _PACKAGE_ERRORS as error:
        raise UserError(
            f"{file.name} is damaged, or is not a Word document. Save it again as DOCX."
        ) from error
    return PARAGRAPH_BREAK.join(texts)


def _check_package_size(name: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sizes = [(info.filename, info.file_size) for info in archive.infolist()]
        check_memory_limit(name, len(content), sum(size for _, size in sizes))
        check_markup_size(name, sum(size for path, size in sizes if path.endswith(".xml")))


def _parse_part(part: Any) -> Element:
    return part.element if isinstance(part, XmlPart) else parse_xml(part.blob)


def _iter_related(part: Any, relationship_type: str) -> Iterator[Element]:
    for relationship in part.rels.values():
        if relationship.reltype.endswith(f"/{relationship_type}") and not relationship.is_external:
            yield _parse_part(relationship.target_part)


def _get_attribute(element: Element | None, name: str) -> str | None:
    """Return the attribute `name` in the namespace of `element`."""
    return None if element is None else element.get(element.tag.rpartition("}")[0] + "}" + name)


def _is_enabled(toggle: Element | None) -> bool:
    return toggle is not None and _get_attribute(toggle, "val") not in ("0", "false", "off")


def _extract_text(root: Element, hidden_styles: set[str | None]) -> str:
    """Walk the XML, since python-docx's paragraphs omit insertions, text boxes and controls."""
    pieces = [""]
    text_boxes: list[str] = []  # follow their paragraph, so that they split no sentence

    def visit(element: Element, paragraph_break: str) -> None:
        tag = str(element.tag).rpartition("}")[2]
        if tag == "t":
            pieces.append(element.text or "")
        elif tag in _CHARACTERS:
            pieces.append(_CHARACTERS[tag])
        elif tag == "txbxContent" and element is not root:
            text_boxes.append(_extract_text(element, hidden_styles))
        elif tag not in _SKIPPED_TAGS and (tag != "r" or start_run(element)):
            for child in element:
                visit(child, "\n" if tag == "tc" else paragraph_break)
            if tag == "tr":
                pieces.append(PARAGRAPH_BREAK)
            elif tag == "p" and element.find("{*}pPr/{*}rPr/{*}del") is None:
                pieces.extend([paragraph_break, *text_boxes])
                text_boxes.clear()

    def start_run(run: Element) -> bool:
        """Separate `run` from the preceding word if it is a footnote mark. False if hidden."""
        if (properties := run.find("{*}rPr")) is None:
            return True
        is_superscript = _get_attribute(properties.find("{*}vertAlign"), "val") == "superscript"
        if is_superscript and is_footnote_mark(pieces[-1], run.findtext("{*}t", "")):
            pieces.append(" ")
        if (vanish := properties.find("{*}vanish")) is not None:
            return not _is_enabled(vanish)
        return _get_attribute(properties.find("{*}rStyle"), "val") not in hidden_styles

    visit(root, PARAGRAPH_BREAK)
    return "".join([*pieces, *text_boxes])
