"""Reads parserator's training XML, as probablepeople and usaddress have it: an element a token."""

from collections.abc import Iterator
from xml.etree import ElementTree

from workbench.errors import UserError
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.formats.rdf import build_xml_error, read_validated_xml


def read_parserator(file: InputFile) -> Iterator[MarkedText]:
    """Yield a labelled name for each child of the root element."""
    try:
        root = ElementTree.fromstring(read_validated_xml(file))
    except ElementTree.ParseError as error:
        raise build_xml_error(file, error) from error
    for number, name in enumerate(root, 1):
        if any(map(len, name)):
            raise UserError(
                f"Record {number} of {file.name} is not parserator XML. Write each name as "
                "<Name><GivenName>Ada</GivenName> <Surname>King</Surname></Name>."
            )
        yield _read_name(name)


def _read_name(name: ElementTree.Element) -> MarkedText:
    """Merge adjacent tokens with one label to one span, without a trailing comma."""
    segments: list[tuple[str | None, str | None]] = [(name.text, None)]
    segments += (
        segment for token in name for segment in ((token.text, token.tag), (token.tail, None))
    )
    text, previous_label = "", None
    marks: list[Mark] = []
    for words, label in ((" ".join((words or "").split()), label) for words, label in segments):
        if words:
            start = len(text) + bool(text)
            text, end = f"{text} {words}".lstrip(), start + len(words.rstrip(",;") or words)
            if label:
                marks.append(
                    Mark(marks.pop().start if label == previous_label else start, end, label)
                )
            previous_label = label
    return MarkedText("", text, tuple(marks), reviewed=bool(marks))
