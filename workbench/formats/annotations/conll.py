"""Reads and writes CoNLL columns, with tags in IOB1, IOB2, BIOES, BILOU or BMES."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote

import regex

from workbench.errors import UserError
from workbench.formats.annotations.offsets import Offsets, split_layers, tokenize_document
from workbench.formats.documents import Mark, MarkedText, validate_marks
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.delimited import split_lines
from workbench.tagging import UNTYPED
from workbench.text.sentences import sentence_offsets
from workbench.text.tokens import UNSPACED

DOCUMENT_START = "-DOCSTART-"
# The tag prefixes of a mention's first, inner, last and only token.
SCHEMES = {"conll": "BIIB", "conll-plain": "BIIB", "bioes": "BIES", "bmes": "BMES"}
_TAG = re.compile(r"O|([BIMELSU])(?:[-_](\S+))?")
_COMMENT = re.compile(r"#(\t[^\t]*\t\[| *(newdoc|newpar|[\w.]+ *=))")
_MISC_FIELD = re.compile(r"(?:^|\|)(Id|SpaceAfter|SpacesAfter|SpacesBefore|Link\d*)=([^|]*)")
_UNSPACED_CHARACTER = regex.compile(rf"{UNSPACED.pattern}|[\u3000-\u303f\uff01-\uff65]")
_CHUNK_TYPES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "NC", "VC", "PC"}
_SAMPLE_LINES = 300


class _InputLine(NamedTuple):
    """A token's line, with its line number from 1."""

    line: int
    cells: list[str]


Sentence = list[_InputLine]


class _ColumnLayout(NamedTuple):
    """The indexes of the token's column and of the tag columns."""

    token_column: int
    tag_columns: list[int]  # counted from the end, the last column first


class _OutputLine(NamedTuple):
    token: str
    misc: dict[str, str]  # the fields of the middle column, like CoNLL-U's MISC
    tags: list[str]  # one per nesting depth, the outermost first


def looks_like_conll(sample: str) -> bool:
    """Return whether nearly all lines of `sample`, the start of a file, end in a tag."""
    lines = (line for line in split_lines(sample) if line.strip() and line[0] != "#")
    rows = [_split_cells(line) for line in islice(lines, _SAMPLE_LINES)]
    tags = [cells[-1] for cells in rows if 1 < len(cells) < 12 and _TAG.fullmatch(cells[-1])]
    has_evidence = any(len(tag) > 2 for tag in tags) or tags.count("O") > 4
    has_evidence = has_evidence or sample.startswith(DOCUMENT_START)
    return has_evidence and len(tags) >= max(min(0.9 * len(rows), len(rows) - 1), 0.6 * len(rows))


def read_conll(
    text: str, origin: str, counter: NoteCounter, *, as_names: bool
) -> Iterator[MarkedText]:
    """Yield a document per sentence, or per `-DOCSTART-` section if the file has them.

    With `as_names`, each sentence is a name, regardless of document markers.
    """
    groups = _split_documents(text)
    rows = [row for group in groups for sentence in group for row in sentence]
    if (
        len(rows) > 1
        and not _is_tag(rows[0].cells[-1])
        and all(_is_tag(row.cells[-1]) for row in rows[1:])
    ):
        header = next(filter(None, groups))[0].pop(0)
        counter.add("Skipped {} that has no tag, as a header", "line", " ".join(header.cells))
        groups, rows = [list(filter(None, group)) for group in groups], rows[1:]
    if not rows:
        return
    layout = _detect_layout(rows, [sentence for group in groups for sentence in group], origin)
    # Label Studio writes one start line for a whole file of tasks.
    has_single_marker = len(groups) == 2 and not groups[0] and rows[0].cells[1:3] == ["-X-", "_"]
    if as_names or len(groups) == 1 or has_single_marker:
        groups = [[sentence] for group in groups for sentence in group]
    yield from (_build_document(group, layout) for group in groups if group)


def _get_default_separators(tokens: Sequence[str]) -> list[str]:
    """Return the default whitespace after each token of a sentence: none in Chinese."""
    is_unspaced = [bool(_UNSPACED_CHARACTER.search(token)) or token == " " for token in tokens]
    by_character = any(is_unspaced) and all(len(token) == 1 for token in tokens)
    pairs = pairwise(is_unspaced)
    return [*("" if by_character or (left and right) else " " for left, right in pairs), "\n"]


def _is_tag(cell: str) -> bool:
    return bool(_TAG.fullmatch(cell))


def _split_cells(line: str) -> list[str]:
    """A line that starts with its separator has a space for a token."""
    line = line.rstrip(" \t")
    cells = line.split("\t") if "\t" in line else re.split(" +", line)
    if len(cells) > 2 and not cells[0] and "\t" not in line:
        del cells[0]  # it is only indented
    return [cells[0] or " ", *map(str.strip, cells[1:])]


def _split_documents(text: str) -> list[list[Sentence]]:
    documents: list[list[Sentence]] = [[]]
    in_sentence = False
    for line_number, line in enumerate(split_lines(text), 1):
        cells = _split_cells(line)
        if line.startswith((DOCUMENT_START, "# newdoc")):
            documents.append([])
            in_sentence = False
        elif not line.strip(" \t"):
            in_sentence = False
        elif line[0] != "#" or in_sentence or (_is_tag(cells[-1]) and not _COMMENT.match(line)):
            if not in_sentence:
                documents[-1].append([])
            documents[-1][-1].append(_InputLine(line_number, cells))
            in_sentence = True
    return documents


def _detect_layout(
    rows: Sequence[_InputLine], sentences: Sequence[Sentence], origin: str
) -> _ColumnLayout:
    width = len(rows[0].cells)
    has_prefixes = any(len(row.cells[-1]) > 2 and _is_tag(row.cells[-1]) for row in rows)
    is_tagged = has_prefixes or any(row.cells[-1] == "O" for row in rows)
    for line, cells in rows:
        if (
            len(cells) != width
            or width < 2
            or not is_tagged
            or (has_prefixes and not _is_tag(cells[-1]))
        ):
            raise UserError(
                f"Line {line} of {origin} is not a token with its tag. Give every line the same "
                "columns, with the token first and a tag such as B-ORG or O last."
            )
    is_numbered = width > 2 and all(
        row.cells[0] == str(index)
        for sentence in sentences
        for index, row in enumerate(sentence, 1)
    )
    tags = [-1]
    for column in range(-2, -width + is_numbered, -1):
        matches = [_TAG.fullmatch(row.cells[column]) for row in rows]
        types = [tag[2] for tag in matches if tag and tag[2]]
        if not all(matches) or 2 * sum(tag_type in _CHUNK_TYPES for tag_type in types) > len(types):
            break
        tags.append(column)
    return _ColumnLayout(int(is_numbered), tags)


def _build_document(sentences: Sequence[Sentence], layout: _ColumnLayout) -> MarkedText:
    id, text, marks = "", "", []
    for sentence in sentences:
        tokens = [row.cells[layout.token_column] for row in sentence]
        misc = [_parse_misc(row.cells[layout.token_column + 1]) for row in sentence]
        separators = _get_default_separators(tokens)
        if sentence is sentences[-1]:
            separators[-1] = ""
        token_offsets = []
        for token, fields, separator in zip(tokens, misc, separators, strict=True):
            id = id or fields.get("Id", "")
            text += fields.get("SpacesBefore", "")
            token_offsets.append((len(text), len(text) + len(token)))
            text += token + (
                "" if fields.get("SpaceAfter") == "No" else fields.get("SpacesAfter", separator)
            )
        for depth, column in enumerate(layout.tag_columns):
            for first, last, label in _decode_tags([row.cells[column] for row in sentence]):
                link = misc[first].get(f"Link{depth or ''}", "")
                marks.append(
                    Mark(token_offsets[first][0], token_offsets[last][1], label).with_link(link)
                )
    return MarkedText(id, text, validate_marks(text, marks), reviewed=True)


def _parse_misc(cell: str) -> dict[str, str]:
    return {key: unquote(value) for key, value in _MISC_FIELD.findall(cell)} if "=" in cell else {}


def _decode_tags(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """Decode any scheme to (first token, last token, label).

    A mention continues until a tag begins or ends one.
    """
    spans: list[tuple[int, int, str]] = []
    open_label = None
    for index, tag in enumerate(tags):
        match = _TAG.fullmatch(tag)
        prefix, label = (match[1], match[2] or UNTYPED) if match else ("I", tag)
        if prefix and prefix in "IMEL" and label == open_label:
            spans[-1] = (spans[-1][0], index, label)
        elif prefix:
            spans.append((index, index, label))
        open_label = label if prefix and prefix in "BIM" else None
    return spans


def format_conll(
    documents: Sequence[MarkedText], file_format: str, counter: NoteCounter, *, as_names: bool
) -> str:
    """Return the reviewed `documents` as CoNLL text.

    Args:
        documents: The documents or names.
        file_format: A key of `SCHEMES`. Only `conll` keeps spacing, ids and links.
        counter: Counts what the format omits.
        as_names: Whether each text is one sentence, with no `-DOCSTART-` line.
    """
    groups = []
    for document in documents:
        if document.reviewed:
            counter.add(
                "Left out {}, for which CoNLL has no tag",
                "rejected span",
                "",
                len(document.rejections),
            )
            groups.append(
                list(
                    _encode_sentences(
                        document, SCHEMES[file_format], counter, single_sentence=as_names
                    )
                )
            )
        else:
            counter.add(
                'Left out {} not fully reviewed, since O says "no name"', "document", document.id
            )
    lines = [line for group in groups for sentence in group for line in sentence]
    depth = max([1, *(len(line.tags) for line in lines)])
    has_misc = any(line.misc for line in lines)
    if has_misc and file_format != "conll":
        lossy_count = sum(
            any(line.misc for sentence in group for line in sentence) for group in groups
        )
        counter.add(
            "Two columns drop the spacing, id or links of {}; --format conll keeps them",
            "text",
            "",
            lossy_count,
        )
        has_misc = False

    def format_line(token: str, misc: dict[str, str], tags: list[str]) -> str:
        middle = "|".join(f"{key}={quote(value, safe=':/')}" for key, value in misc.items())
        first = [token, middle or "_"] if has_misc else [token]
        padded = [*tags, *"O" * (depth - len(tags))]
        # Other readers take the last column, so that has the outermost mentions.
        return "\t".join([*first, *reversed(padded)]) + "\n"

    document_marker = "" if as_names else f"{DOCUMENT_START} -X- O O\n\n"
    return "".join(
        document_marker
        + "".join("".join(format_line(*line) for line in sentence) + "\n" for sentence in group)
        for group in groups
    )


def _encode_sentences(
    document: MarkedText, scheme: str, counter: NoteCounter, *, single_sentence: bool
) -> Iterator[list[_OutputLine]]:
    text, token_offsets = document.text, tokenize_document(document)
    starts, ends = [start for start, _ in token_offsets], [end for _, end in token_offsets]
    lines: list[_OutputLine] = [
        _OutputLine(text[start:end], {}, []) for start, end in token_offsets
    ]
    if not lines:
        return
    inside_mention: set[int] = set()  # the tokens at which no sentence may start
    for depth, layer in enumerate(split_layers(document.mentions)):
        for line in lines:
            line.tags.append("O")
        for mark in layer:
            first, stop = bisect_left(starts, mark.start), bisect_right(ends, mark.end)
            if (mention_text := text[mark.start : mark.end]) != mention_text.strip():
                counter.add("Took the white space off the ends of {}", "span", mention_text)
            inner = scheme[1] * (stop - first - 2)
            prefixes = scheme[3] if stop - first == 1 else scheme[0] + inner + scheme[2]
            for index, prefix in zip(range(first, stop), prefixes, strict=False):
                lines[index].tags[depth] = f"{prefix}-{mark.label}"
            if mark.link and first < stop:
                lines[first].misc[f"Link{depth or ''}"] = mark.link
            inside_mention.update(range(first + 1, stop))
    first_fields = {"Id": document.id, "SpacesBefore": text[: starts[0]]}
    lines[0].misc.update((key, value) for key, value in first_fields.items() if value)
    sentence_starts = (
        ()
        if single_sentence
        else (bisect_left(starts, start) for start, _ in sentence_offsets(text))
    )
    for first, stop in pairwise(sorted({0, len(lines), *sentence_starts} - inside_mention)):
        _record_spacing(text, token_offsets, lines, first, stop)
        yield lines[first:stop]


def _record_spacing(
    text: str, token_offsets: Sequence[Offsets], lines: Sequence[_OutputLine], first: int, stop: int
) -> None:
    for index, default_separator in enumerate(
        _get_default_separators([line.token for line in lines[first:stop]]), first
    ):
        is_last = index + 1 == len(token_offsets)
        separator = text[token_offsets[index][1] : None if is_last else token_offsets[index + 1][0]]
        if separator != ("" if is_last else default_separator):
            lines[index].misc.update(
                {"SpacesAfter": separator} if separator else {"SpaceAfter": "No"}
            )
