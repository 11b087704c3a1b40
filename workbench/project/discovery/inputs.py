"""Tells documents from lists of names and query logs, and reads the rows of the latter two."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, cast, get_args

from workbench.errors import UserError
from workbench.formats.annotations.conll import looks_like_conll
from workbench.formats.annotations.json_records import TEXT_HEADERS
from workbench.formats.annotations.reading import is_archive
from workbench.formats.extraction import detect_document_format
from workbench.formats.files import STANDARD_STREAM, InputFile, get_extension
from workbench.formats.tables.number_formats import parse_counts
from workbench.formats.tables.reader import (
    JSON_EXTENSIONS,
    TABLE_FORMATS,
    ReadOptions,
    detect_binary_format,
    open_table,
)
from workbench.formats.tables.table import Table, normalize_header, split_header
from workbench.project.aliases.export_checks import COUNT_HEADERS
from workbench.project.standalone.table_operations import TableLike, as_table
from workbench.tagging.word_lists import load_word_keys
from workbench.text.keys import word_key

Content = Literal["documents", "names", "queries"]

_SAMPLE_ROWS = 500
_MAX_ROW_COUNT = 10**12  # so that sums fit the output's 64-bit column
_PLAIN_FORMATS = {"txt", "log"}
_MIN_SENTENCE_WORDS, _MIN_LINE_WORDS, _MIN_LINE_LOWER_CASE_WORDS = 4, 9, 4
_QUERY_FILE_WORDS = {"queries", "query", "searches", "search", "log"}
_QUERY_HEADERS = ("query", "queries", "search", "search term", "search query", "keyword")
_IDENTIFIER_HEADER = re.compile(
    r"(?:\w+ )?(?:abn|cik|cnpj|duns|ein|isin|lei|orcid|ror|siren|ticker|vat)(?: id| no| number)?"
    r"|(?:company|entity|registration|supplier|tax|vendor) (?:id|no|number)|identifier"
)


def parse_content(content: str) -> Content:
    """Return `content`, or raise `UserError` if it is not a value of `Content`."""
    if content not in get_args(Content):
        raise UserError(f"Unknown content {content!r}. Use: {', '.join(get_args(Content))}.")
    return cast(Content, content)


def make_rereadable(source: TableLike) -> TableLike:
    """Copy a pipe or an iterator, since detection reads it before the job does."""
    if isinstance(source, str | os.PathLike):
        is_pipe = str(source) == STANDARD_STREAM or Path(source).is_fifo()
        return InputFile.open(source) if is_pipe else source
    return list(source) if isinstance(source, Iterator) else source


def detect_content(source: TableLike, options: ReadOptions) -> Content:
    """Return what `source` holds. What is no table is left to the document reader."""
    if not isinstance(source, str | os.PathLike | InputFile):
        return _detect_table_content(as_table(source, options.column), options.column)
    path = Path(source.name if isinstance(source, InputFile) else source)
    is_file = isinstance(source, InputFile) or path.is_file()
    paths = path.rglob("*") if not is_file and path.is_dir() else [path]
    formats = {options.format} if options.format else set(map(get_extension, paths)) - {""}
    if is_file and formats <= _PLAIN_FORMATS:
        if _is_document_file(InputFile.open(source), options):
            return "documents"
    elif not formats or not formats <= TABLE_FORMATS:
        return "documents"
    try:
        table = next(open_table(source, options).iter_chunks(_SAMPLE_ROWS))
    except UserError:
        if formats.isdisjoint(JSON_EXTENSIONS):
            raise
        return "documents"  # annotation tools write JSON that is no table
    return _detect_table_content(table, options.column)


def _is_document_file(file: InputFile, options: ReadOptions) -> bool:
    if detect_document_format(file) or is_archive(file):
        return True
    if options.column or detect_binary_format(file):
        return False
    sample = file.read_sample(options.encoding)
    return looks_like_conll(sample) or _is_prose(sample.splitlines()[:_SAMPLE_ROWS])


def _detect_table_content(table: Table, column: str | None) -> Content:
    text_header = table.find_header(column) if column else table.find_header(*TEXT_HEADERS)
    if text_header and _is_prose(table[text_header][:_SAMPLE_ROWS]):
        return "documents"
    if table.find_header("spans", "ents", "annotations"):
        return "documents"
    header = get_row_header(table, column)
    if is_query_log(table, header):
        return "queries"
    return "documents" if _is_prose(table[header][:_SAMPLE_ROWS]) else "names"


def get_row_header(table: Table, column: str | None) -> str:
    """Return the header of the names or queries. Raises `UserError` if it is ambiguous."""
    return table.get_name_header(column or table.find_header(*_QUERY_HEADERS))


def is_query_log(table: Table, header: str) -> bool:
    """Whether the column `header` holds searches, as that header or the file's name says.

    The cells can't tell: many lists of names are in lower case too.
    """
    if normalize_header(header) in map(normalize_header, _QUERY_HEADERS):
        return True
    return not _QUERY_FILE_WORDS.isdisjoint(split_header(Path(table.origin).stem))


def _is_prose(lines: Iterable[str]) -> bool:
    """Whether most of the characters are in lines that read as sentences."""
    lengths = Counter[bool]()
    for line in lines:
        lengths[_is_sentence(line.strip())] += len(line)
    return lengths[True] > lengths[False]


def _is_sentence(line: str) -> bool:
    words = line.split()
    small_words = load_word_keys("small_word")
    lower_case_count = sum(word.islower() and word not in small_words for word in words)
    if "。" in line or (
        len(words) >= _MIN_LINE_WORDS and lower_case_count >= _MIN_LINE_LOWER_CASE_WORDS
    ):
        return True
    return (
        len(words) >= _MIN_SENTENCE_WORDS
        and lower_case_count > (word_key(words[-1]) in load_word_keys("legal_form"))
        and line.rstrip("\"”')").endswith((".", "!", "?"))
        and not line.islower()
    )


def find_identifier_headers(table: Table, name_header: str) -> list[str]:
    """Return the headers, such as `tax_id` and `LEI`, that say that a column identifies the name.

    `customer_vat` beside the names in `supplier` identifies another party.
    """
    name_words = {*split_header(name_header), "company", "entity", "registration", "tax"}
    has_party = bool(set(split_header(name_header)) - {"name", "names", "text"})
    return [
        header
        for header in table.columns
        if header != name_header
        and _IDENTIFIER_HEADER.fullmatch(" ".join(words := split_header(header)))
        if not has_party or words[0] in name_words or _IDENTIFIER_HEADER.fullmatch(words[0])
    ]


def read_row_counts(table: Table, name_header: str) -> Sequence[int]:
    """Return how many uses each row stands for: the number in its count column, or else 1."""
    header = table.find_header(*COUNT_HEADERS)
    if header is None or header == name_header:
        return [1] * len(table)
    counts = parse_counts(table[header])
    return [1 if count is None else min(round(count), _MAX_ROW_COUNT) for count in counts]
