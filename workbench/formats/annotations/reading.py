"""Detects the document or annotation format of a file or directory, and reads it."""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.annotations import brat, conll, doccano, nif, parserator, pubtator
from workbench.formats.annotations.directories import (
    Members,
    list_brat_members,
    list_directory_members,
    list_pattern_members,
    list_upload_members,
    read_zip_members,
)
from workbench.formats.annotations.json_records import (
    JSON_READERS,
    TEXT_HEADERS,
    ParsedRecord,
    SourceRow,
    get_document,
    read_records,
    read_table_rows,
)
from workbench.formats.annotations.records import (
    NO_COLUMNS,
    Annotation,
    OtherColumns,
    SkippedRecord,
    select_latest,
)
from workbench.formats.documents import MAX_DOCUMENT_LENGTH, MarkedText, check_length
from workbench.formats.extraction import (
    DOCUMENT_FORMATS,
    FORMATS_BY_EXTENSION,
    detect_document_format,
    extract_documents,
)
from workbench.formats.files import STANDARD_INPUT, InputFile, Source, get_extension
from workbench.formats.note_counter import NoteCounter
from workbench.formats.rdf import RDF_EXTENSIONS, is_xml
from workbench.formats.tables.delimited import SEPARATORS
from workbench.formats.tables.reader import (
    DEFAULT_OPTIONS,
    JSON_EXTENSIONS,
    READ_FORMATS,
    TABLE_FORMATS,
    ReadOptions,
    detect_binary_format,
    iter_records,
    open_table,
)
from workbench.formats.tables.table import NAME_HEADERS, normalize_header, split_header

_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
_KNOWN_HEADERS = {"id", *TEXT_HEADERS, *NAME_HEADERS}
_HEADER_LINES = 5  # a title may stand above the header
_MAX_HEADER_WORDS = 5  # in one cell
_CONLL_NAMES = ("conll", "conll-plain", "iob", "iob1", "iob2", "bio", "bioes", "bilou", "bmes")
_FORMAT_ALIASES = (
    dict.fromkeys(_CONLL_NAMES, "conll")
    | {
        "ann": "brat",
        "labelstudio": "label-studio",
    }
    | FORMATS_BY_EXTENSION
)
_TOOL_FORMATS = (*JSON_READERS, "conll", "brat", "pubtator", "nif", "parserator")
_EXTENSIONS = (*READ_FORMATS, *_CONLL_NAMES, "pubtator", "nif", *RDF_EXTENSIONS)
_FORMATS = (*_TOOL_FORMATS, *DOCUMENT_FORMATS, *READ_FORMATS)

_Rows = Iterator[SourceRow]


def is_archive(file: InputFile) -> bool:
    """Return whether `file` is a ZIP archive other than a workbook."""
    if (extension := get_extension(file.name)) or detect_binary_format(file) != "xlsx":
        return extension == "zip"
    try:
        with file.open_stream() as stream, zipfile.ZipFile(stream) as archive:
            return _OFFICE_MEMBERS.isdisjoint(archive.namelist())
    except zipfile.BadZipFile, ValueError, NotImplementedError:
        return True  # extracting it reports the error


def is_table(file: InputFile) -> bool:
    """Return whether `file` is named as a table other than JSON, and holds no CoNLL or PubTator."""
    formats = TABLE_FORMATS - {*JSON_EXTENSIONS}
    return get_extension(file.name) in formats and _detect_format(file, DEFAULT_OPTIONS) in formats


def _detect_format_by_content(file: InputFile, options: ReadOptions) -> str:
    extension = get_extension(file.name)
    if not extension and (binary := detect_binary_format(file)):
        return binary
    sample = file.read_sample(options.encoding)
    if pubtator.looks_like_pubtator(sample):
        return "pubtator"
    if conll.looks_like_conll(sample):
        return "conll"
    if extension in ("txt", "tsv"):
        return extension
    if re.match(r'\s*(\[\s*[{\[]|\{\s*")', sample):
        return "json"
    if extension in RDF_EXTENSIONS or nif.NIF_NAMESPACE in sample:
        return "parserator" if is_xml(sample) and "rdf-syntax-ns" not in sample else "nif"
    if sample.startswith("<?xml"):
        return "parserator"
    has_table_options = options.column or options.separator or options.header_row is not None
    return "csv" if has_table_options or _has_header(sample) else "txt"


def _has_header(sample: str) -> bool:
    lines = sample.strip().splitlines()[: _HEADER_LINES + 1]
    if len(lines) > 1 and lines[0].strip('" ').lower() == "text":
        return True
    splits = (
        line.split(separator)
        for line in lines[:-1]
        for separator in SEPARATORS
        if separator in line
    )
    return any(map(_is_header, splits))


def _is_header(cells: list[str]) -> bool:
    """Prose has commas too, but with a space after them."""
    known_count = sum(normalize_header(cell) in _KNOWN_HEADERS for cell in cells)
    is_spaced = any(cell.startswith(" ") or not cell for cell in cells[1:])
    is_short = all(len(split_header(cell)) <= _MAX_HEADER_WORDS for cell in cells)
    return is_short and known_count >= (2 if is_spaced else 1)


class AnnotatedCorpus(NamedTuple):
    """The documents of an annotation file, and notes on what was skipped."""

    documents: list[MarkedText]
    notes: tuple[str, ...]  # what was left out, and why


class AnnotatorVersions(NamedTuple):
    """A file's documents, and each annotator's version of those that have several annotators."""

    documents: list[MarkedText]  # the effective version of each
    notes: tuple[str, ...]
    versions: dict[MarkedText, list[Annotation]]  # by the effective version, which comes last


def read_annotations(
    sources: Source | Sequence[InputFile],
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    as_names: bool = False,
) -> AnnotatedCorpus:
    """Read annotated documents for training or evaluation.

    Of several annotations of one text, the newest is used. Empty, overlong and skipped records are
    left out, and reported in the notes.

    Args:
        sources: A file, a directory, or uploads that are read as one directory.
        options: Overrides for format detection.
        as_names: Whether each sentence of CoNLL, or line of brat, is a name.

    Raises:
        UserError: If a file is malformed, or the format is unknown.
    """
    documents, notes, versions = read_annotator_versions(sources, options, as_names=as_names)
    counter = NoteCounter()
    for document, annotations in versions.items():
        if any(annotation.document != document for annotation in annotations):
            template = "Took the newest annotation of {} on which annotators differ"
            counter.add(template, "text", document.text)
    return AnnotatedCorpus(documents, notes + counter.notes)


def read_annotator_versions(
    sources: Source | Sequence[InputFile],
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    as_names: bool = False,
) -> AnnotatorVersions:
    """Like `read_annotations`, but also return the versions of the other annotators."""
    counter, overlong_text = NoteCounter(), ""
    documents: list[MarkedText] = []
    groups: dict[Hashable, tuple[int, list[Annotation]]] = {}  # with the document's index
    for record, _ in _AnnotationReader(options, counter, as_names).read(sources):
        document = get_document(record)
        if isinstance(record, SkippedRecord):
            counter.add(f"Skipped {{}} {record.reason}", "record", document.text)
        elif len(document.text) > MAX_DOCUMENT_LENGTH:
            overlong_text = document.text
            template = f"Skipped {{}} of more than {MAX_DOCUMENT_LENGTH:,} characters"
            counter.add(template, "document", document.id or document.text)
        elif not document.text.strip():
            counter.add("Skipped {} with no text", "record", document.id)
        elif isinstance(record, MarkedText):
            documents.append(document)
        else:
            # Records with neither id nor annotator are separate tasks, even with equal texts.
            is_identified = document.id or record.annotations[0].annotator
            key = document.id if is_identified else len(documents), document.text
            if key not in groups:
                groups[key] = len(documents), []
                documents.append(document)
            groups[key][1].extend(record.annotations)
    if not documents:
        check_length(overlong_text)
    versions = {}
    resolved = doccano.resolve_empty_records([group for _, group in groups.values()], counter)
    for (index, _), annotations in zip(groups.values(), resolved, strict=True):
        latest = select_latest(annotations, counter)
        documents[index] = latest[-1].document
        if len(latest) > 1:
            versions[documents[index]] = latest
    return AnnotatorVersions(documents, counter.notes, versions)


def iter_document_rows(
    source: Source | Sequence[InputFile], options: ReadOptions, counter: NoteCounter
) -> Iterator[tuple[MarkedText, OtherColumns]]:
    """Yield the document and other columns of every record, however long or empty.

    JSONL, tables and mailboxes stream.
    """
    for record, other_columns in _AnnotationReader(options, counter, as_names=False).read(source):
        yield get_document(record), other_columns


def iter_documents(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, counter: NoteCounter | None = None
) -> Iterator[MarkedText]:
    """Yield the documents of `iter_document_rows`."""
    for document, _ in iter_document_rows(source, options, counter or NoteCounter()):
        yield document


def read_documents(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> list[MarkedText]:
    """Return the documents of `iter_documents` as a list."""
    return list(iter_documents(source, options))


@dataclass(frozen=True)
class _AnnotationReader:
    """Dispatches each file of a source to the reader of its format."""

    options: ReadOptions
    counter: NoteCounter
    as_names: bool  # each sentence of CoNLL, or line of brat, is then a name

    def read(self, source: Source | Sequence[InputFile]) -> _Rows:
        if isinstance(source, InputFile):
            return self._read_file(source)
        if not isinstance(source, str | os.PathLike):
            return self._read_members(list_upload_members(source), read_all=True)
        if (path := Path(source)).is_dir():
            return self._read_members(list_directory_members(path), read_all=False)
        if members := list_pattern_members(path):
            return self._read_members(members, read_all=True)
        if self._requested_format in (None, "brat") and (pair := list_brat_members(path)):
            return self._read_members(pair, read_all=True)
        return self._read_file(InputFile.open(source))

    @property
    def _requested_format(self) -> str | None:
        if (option := self.options.format) is None:
            return None
        file_format = option.lower().replace("_", "-")
        if (file_format := _FORMAT_ALIASES.get(file_format, file_format)) not in _FORMATS:
            raise UserError(f"Unknown format {option!r}. Use: {', '.join(_FORMATS)}.")
        return file_format

    def _read_members(self, members: Members, *, read_all: bool) -> _Rows:
        """Read a collection. If it has .txt files, tables are skipped unless `read_all`.

        An unreadable file among documents is skipped with a note. In a collection of annotations,
        it raises `UserError`, as does a collection with no readable file.
        """
        extensions = set(map(get_extension, members))
        is_annotated = self.as_names or ("ann" in extensions and not read_all)
        document_ids = {} if is_annotated else _assign_document_ids(members)
        included_extensions = ("txt",) if "txt" in extensions else _EXTENSIONS
        has_documents = bool(document_ids) or (extensions == {"txt"} and not self.as_names)
        sidecar = members.get(brat.SIDECAR_FILE)
        metadata_by_stem = brat.read_sidecar(InputFile.open(sidecar)) if sidecar else {}
        errors, row_count = [], 0
        for name, member in members.items():
            stem, extension = name.removesuffix(PurePosixPath(name).suffix), get_extension(name)
            if (
                extension == "txt"
                and f"{stem}.ann" in members
                and self._requested_format in (None, "brat")
            ):
                text, standoff = self._read_text(member), self._read_text(members[f"{stem}.ann"])
                document = brat.read_brat(
                    stem, text, standoff, self.counter, metadata_by_stem.get(stem, {})
                )
                for record in brat.split_names(document) if self.as_names else [document]:
                    row_count += 1
                    yield record, NO_COLUMNS
            elif extension == "ann" and f"{stem}.txt" not in members:
                raise _build_unpaired_file_error(name)
            elif extension in ("ann", "conf"):
                continue
            elif read_all or name in document_ids or extension in included_extensions:
                previous_count = row_count
                try:
                    file = InputFile.open(member)
                    if name in document_ids:  # so that a message names its subdirectory
                        file = InputFile(name, file.data)
                    for row in self._read_file(
                        file, PurePosixPath(stem).name, document_ids.get(name)
                    ):
                        row_count += 1
                        yield row
                except UserError as error:
                    # Skipping the rest of a partly read table would import half of it.
                    if not has_documents or row_count > previous_count:
                        raise
                    errors.append(error)
                    self.counter.add_note(f"Skipped: {error}")
            else:
                self.counter.add("Skipped {} of another kind", "file", name)
        if errors and not row_count:
            raise UserError(" ".join(dict.fromkeys(map(str, errors)))) from errors[0]

    def _read_text(self, source: Source) -> str:
        return InputFile.open(source).read_text(self.options.encoding)

    def _read_file(self, file: InputFile, member_name: str = "", id: str | None = None) -> _Rows:
        encoding, column, counter = self.options.encoding, self.options.column, self.counter
        if is_archive(file):
            yield from self._read_members(read_zip_members(file), read_all=False)
            return
        id = id or ("" if file.name == STANDARD_INPUT else file.stem)
        is_delimited = get_extension(file.name) in ("csv", "tsv")
        file_format = self._requested_format or _detect_format(file, self.options)
        if file_format in DOCUMENT_FORMATS:
            for document, headers in extract_documents(file, file_format, id, encoding, counter):
                yield document, OtherColumns(headers)
        elif file_format in ("conll", "pubtator", "nif", "parserator", "brat", "txt"):
            yield from zip(self._read_text_format(file, file_format, id), repeat(NO_COLUMNS))
        elif file_format in (*JSON_EXTENSIONS, *JSON_READERS) and not is_delimited:
            tool = file_format if file_format in JSON_READERS else None
            records = iter_records(file, encoding)
            yield from read_records(
                records, file.name, counter, column=column, tool=tool, member_name=member_name
            )
        else:
            table_format = file_format if file_format in READ_FORMATS else None
            table = open_table(file, replace(self.options, format=table_format))
            for note in table.outline.notes:
                counter.add_note(note)
            yield from read_table_rows(table.iter_chunks(), file.name, counter, column)

    def _read_text_format(
        self, file: InputFile, file_format: str, id: str
    ) -> Iterable[ParsedRecord]:
        match file_format:
            case "conll":
                return conll.read_conll(
                    self._read_text(file), file.name, self.counter, as_names=self.as_names
                )
            case "pubtator":
                return pubtator.read_pubtator(self._read_text(file), file.name, self.counter)
            case "nif":
                return nif.read_nif(file, self.options.encoding, self.counter)
            case "parserator":
                return parserator.read_parserator(file)
            case "brat":
                raise _build_unpaired_file_error(file.name)
        if "\0" in (text := self._read_text(file)):
            raise UserError(f"{file.name} doesn't look like text. Save it as plain text or JSONL.")
        return [MarkedText(id, text)]


def _assign_document_ids(members: Members) -> dict[str, str]:
    """Return the id of each PDF, DOCX, HTML, Markdown or e-mail file: its stem, if that is unique.

    A README beside tables or annotations describes them, and is no document.
    """
    stems = {name: InputFile(name, b"").stem for name in members}
    stem_counts = Counter(stems.values())
    data_extensions = {*_EXTENSIONS, "ann"} - {"txt"}
    has_data = not data_extensions.isdisjoint(map(get_extension, members))
    return {
        name: stem if stem_counts[stem] == 1 else name
        for name, stem in stems.items()
        if get_extension(name) in FORMATS_BY_EXTENSION
        and not (has_data and stem.lower() == "readme")
    }


def _detect_format(file: InputFile, options: ReadOptions) -> str:
    if document_format := detect_document_format(file):
        return document_format
    extension = _FORMAT_ALIASES.get(get_extension(file.name), get_extension(file.name))
    if extension in (*_TOOL_FORMATS, *READ_FORMATS) and extension not in ("txt", "tsv"):
        return extension
    return _detect_format_by_content(file, options)


def _build_unpaired_file_error(name: str) -> UserError:
    return UserError(
        f"{name} is alone. brat keeps a text in NAME.txt, and its spans in NAME.ann. Give both."
    )
