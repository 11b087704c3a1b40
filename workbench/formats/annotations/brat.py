"""Reads and writes brat's standoff format: a .txt and an .ann file for each text."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote, unquote

import orjson

from workbench.errors import UserError
from workbench.formats.annotations import offsets
from workbench.formats.annotations.span_json import Json, encode_rejections, read_rejections
from workbench.formats.documents import NIL, Mark, MarkedText, validate_marks
from workbench.formats.files import InputFile
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.delimited import split_lines

SIDECAR_FILE = "workbench.conf"  # stores what brat can't: ids, rejections and review state
_DEFAULT_DATABASE = "KB:"  # brat requires a database name before every id
_TEXT_BOUND = re.compile(r"(T\S*)\s+(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:[\t ](.*))?")
_REFERENCE = re.compile(r"N\S*\s+\S+ (\S+) (\S+).*")
_NIL = re.compile(rf"[AM]\S*\s+{NIL} (\S+)\s*")
_UNSUPPORTED_TYPES = {
    "R": "relation", "E": "event", "A": "attribute", "M": "attribute", "*": "equivalence",
    "#": "note",
}  # fmt: skip
_PORTABLE_FILE_NAME = re.compile(
    r"(?!(con|prn|aux|nul|com\d|lpt\d)$)\w[\w-]{0,99}", re.ASCII | re.I
)
_CONFIGURATION = """[entities]
{labels}
[relations]
<OVERLAP> Arg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>
[events]
[attributes]
NIL Arg:<ENTITY>
"""


class TextBoundAnnotation(NamedTuple):
    """A `T` line of an .ann file. The offsets cover all its fragments."""

    label: str
    start: int
    end: int
    quoted_text: str
    is_contiguous: bool  # not in several fragments


def read_brat(
    id: str, text: str, standoff: str, counter: NoteCounter, metadata: Json
) -> MarkedText:
    """Read one document. An empty .ann means unannotated, since brat creates one for every text.

    Args:
        id: The files' stem.
        text: The content of the .txt file.
        standoff: The content of the .ann file.
        counter: Counts the annotations that are skipped.
        metadata: The document's record in `SIDECAR_FILE`.

    Raises:
        UserError: If a line is malformed, or no span aligns with `text`.
    """
    spans, links = _parse_standoff(standoff, f"{id}.ann", counter)
    # A discontinuous span is accepted if no word lies between its fragments, as at a line break.
    quoted = [
        (
            Mark(start, end, label).with_link(links.get(key, "")),
            quoted_text or text[start:end] * is_contiguous,
        )
        for key, (label, start, end, quoted_text, is_contiguous) in spans.items()
    ]
    marks = []
    for (mark, is_aligned), span in zip(
        offsets.align_marks(text, quoted), spans.values(), strict=True
    ):
        if mark and is_aligned:
            marks.append(mark)
        elif span.is_contiguous:
            counter.add(offsets.MISALIGNED_NOTE, "span", span.quoted_text)
        else:
            counter.add("Left out {}", "discontinuous span", span.quoted_text)
    if not marks and any(span.is_contiguous for span in spans.values()):
        raise UserError(f"No span of {id}.ann lies on its words. Use the .txt that was annotated.")
    reviewed = metadata.get("reviewed", bool(spans)) and len(marks) == len(spans)
    marks = [*read_rejections(metadata), *marks]
    return MarkedText(
        str(metadata.get("id", id)), text, validate_marks(text, marks), bool(reviewed)
    )


def read_sidecar(file: InputFile) -> dict[str, Json]:
    """Read `SIDECAR_FILE`: each document's metadata, by file stem."""
    try:
        metadata_by_stem = {
            stem: dict(metadata) for stem, metadata in orjson.loads(file.content).items()
        }
        for metadata in metadata_by_stem.values():
            read_rejections(metadata)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise UserError(f"{file.name} is damaged. Delete it, or export again.") from error
    return dict(metadata_by_stem)


def split_names(document: MarkedText) -> Iterator[MarkedText]:
    """Split a document into one name per line. A line with no span is unlabelled."""
    marks = iter(document.mentions)
    mark = next(marks, None)
    for line in re.finditer(r"[^\r\n]+", document.text):
        line_marks, (start, end) = [], line.span()
        while mark and mark.start < end:
            line_marks.append(offsets.shift_mark(mark, -start))
            mark = next(marks, None)
        yield MarkedText("", line[0], validate_marks(line[0], line_marks), bool(line_marks))


def join_names(names: Sequence[MarkedText], counter: NoteCounter) -> MarkedText:
    """Join names to one document with a name per line, the inverse of `split_names`."""
    text, marks = "", []
    for name in names:
        if re.search(r"[\r\n]", name.text) or not name.marks:
            counter.add(
                'Left out {} with a line break, or labelled "not a name"', "name", name.text
            )
        else:
            marks += [offsets.shift_mark(mark, len(text)) for mark in name.marks]
            text += f"{name.text}\n"
    return MarkedText("names", text, tuple(marks), reviewed=bool(marks))


def build_brat_files(documents: Sequence[MarkedText]) -> dict[str, bytes]:
    """Return the content of each file of a brat collection, by file name."""
    files: dict[str, bytes] = {}
    metadata_by_stem: dict[str, Json] = {}
    used_stems = set()
    for document in documents:
        stem = document.id
        if not _PORTABLE_FILE_NAME.fullmatch(stem) or stem.lower() in used_stems:
            safe_stem = re.sub(r"[^\w-]+", "_", stem[:60], flags=re.ASCII)
            stem = f"{safe_stem}_{sha256(stem.encode()).hexdigest()[:10]}"
        used_stems.add(stem.lower())
        # Reading strips one byte-order mark, so a text that starts with one needs two.
        prefix = "\ufeff" * document.text.startswith("\ufeff")
        files[f"{stem}.txt"] = (prefix + document.text).encode()
        files[f"{stem}.ann"] = "".join(_format_standoff(document)).encode()
        metadata = encode_rejections(document) | (
            {} if stem == document.id else {"id": document.id}
        )
        if document.reviewed != bool(document.mentions):
            metadata["reviewed"] = document.reviewed
        metadata_by_stem |= {stem: metadata} if metadata else {}
    labels = sorted({mark.label for document in documents for mark in document.mentions})
    files["annotation.conf"] = _CONFIGURATION.format(labels="\n".join(labels)).encode()
    return files | (
        {SIDECAR_FILE: orjson.dumps(metadata_by_stem, option=orjson.OPT_INDENT_2)}
        if metadata_by_stem
        else {}
    )


def _format_standoff(document: MarkedText) -> Iterator[str]:
    for index, mark in enumerate(document.mentions, 1):
        lines = list(re.compile(r"[^\r\n]+").finditer(document.text, mark.start, mark.end))
        fragments = [list(line.span()) for line in lines] or [[mark.start, mark.end]]
        fragments[0][0], fragments[-1][1] = mark.start, mark.end
        offset_text = ";".join(f"{start} {end}" for start, end in fragments)
        quoted_text = " ".join(line[0] for line in lines)
        yield f"T{index}\t{mark.label} {offset_text}\t{quoted_text}\n"
        if mark.verdict == "nil":
            yield f"A{index}\t{NIL} T{index}\n"
        elif id := mark.kb_id:
            has_source = re.fullmatch(r"\w+:\S+", id) and not id.startswith(_DEFAULT_DATABASE)
            target = id if has_source else _DEFAULT_DATABASE + quote(id, safe="")
            yield f"N{index}\tReference T{index} {target}\t{quoted_text}\n"


def _parse_standoff(
    standoff: str, origin: str, counter: NoteCounter
) -> tuple[dict[str, TextBoundAnnotation], dict[str, str]]:
    """Return the spans and the links, each by the span's id."""
    spans: dict[str, TextBoundAnnotation] = {}
    links: dict[str, str] = {}
    for line_number, line in enumerate(split_lines(standoff), 1):
        if (span := _TEXT_BOUND.fullmatch(line)) and span[1] not in spans:
            boundaries = list(map(int, re.findall(r"\d+", span[3])))
            extent = min(boundaries), max(boundaries)
            spans[span[1]] = TextBoundAnnotation(
                span[2], *extent, span[4] or "", len(boundaries) == 2
            )
        elif reference := _REFERENCE.fullmatch(line):
            key, id = reference.groups()
            counter.add("Kept the first link of a span, and left out {}", "other", id, key in links)
            has_default_database = id.startswith(_DEFAULT_DATABASE)
            links.setdefault(
                key, unquote(id.removeprefix(_DEFAULT_DATABASE)) if has_default_database else id
            )
        elif nil := _NIL.fullmatch(line):
            links.setdefault(nil[1], NIL)
        elif line[:1] in _UNSUPPORTED_TYPES:
            counter.add("Left out {}", _UNSUPPORTED_TYPES[line[0]], line)
        elif line.strip():
            raise UserError(
                f"Line {line_number} of {origin} is no brat annotation, or repeats an id. A span "
                "is written as T1, a tab, ORG 0 3, a tab, IBM."
            )
    return spans, links
