"""Reads PubTator: a title, an abstract, and a line for each mention."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.annotations import offsets
from workbench.formats.documents import NIL, Mark, MarkedText, validate_marks
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.delimited import split_lines
from workbench.tagging import UNTYPED

_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)", re.DOTALL)
_MENTION = re.compile(r"([^\s|]+)\t(\d+)\t(\d+)\t([^\t]*)\t?([^\t]*)\t?([^\t]*).*")
_ACCESSION = re.compile(r"-?|(?=\D*\d)[\w:#()-]+(\.\d+)?")


class _Article(NamedTuple):
    id: str
    passages: list[str]
    quoted: list[tuple[Mark, str]]  # each mark with its quoted text


def looks_like_pubtator(sample: str) -> bool:
    """Return whether `sample`, the start of a file, begins with a PubTator title line."""
    return bool(re.match(r"\s*(\d+\|t\||([^\s|]+)\|t\|.*[\r\n]+\2[|\t])", sample))


def read_pubtator(text: str, origin: str, counter: NoteCounter) -> Iterator[MarkedText]:
    """Yield a document for each article, with its title and abstract on separate lines."""
    articles: list[_Article] = []
    for line_number, line in enumerate(split_lines(text), 1):
        passage, mention = _PASSAGE.fullmatch(line), _MENTION.fullmatch(line)
        if passage and passage[2] == "t":
            articles.append(_Article(passage[1], [], []))
        if not line.strip():
            continue
        if not articles or not line.startswith((f"{articles[-1].id}|", f"{articles[-1].id}\t")):
            raise UserError(
                f"Line {line_number} of {origin} doesn't belong to the title above it. In "
                "PubTator, an article begins with ID|t|title, and each of its lines with that id."
            )
        if passage:
            articles[-1].passages.append(passage[3])
        elif mention:
            mark = Mark(int(mention[2]), int(mention[3]), mention[5].strip() or UNTYPED)
            articles[-1].quoted.append(
                (mark.with_link(_parse_link(mention[6], counter)), mention[4])
            )
        else:
            counter.add("Left out {} with a relation, or with no offsets", "line", line)
    is_annotated = any(article.quoted for article in articles)
    for id, passages, quoted in articles:
        # Space after a title may be the annotators' or a text editor's. The offsets decide.
        candidates = dict.fromkeys(
            "\n".join(lines) for lines in (passages, map(str.rstrip, passages))
        )
        article_text = max(
            candidates,
            key=lambda candidate: sum(
                candidate[mark.start : mark.end] == words for mark, words in quoted
            ),
        )
        marks = offsets.select_aligned_marks(article_text, quoted, counter)
        reviewed = is_annotated and len(marks) == len(quoted)
        yield MarkedText(id, article_text, validate_marks(article_text, marks), reviewed)


def _parse_link(cell: str, counter: NoteCounter) -> str:
    first, *others = (id for part in cell.split(";") for id in _split_ids(part.strip()))
    counter.add("Kept the first of the several links of {}", "span", cell, any(others))
    return NIL if first in ("-1", "-") else first


def _split_ids(text: str) -> list[str]:
    """Split `D1|D2` into ids, but keep variant ids such as `p|SUB|S|531|L` and `c.5+1G>A` whole."""
    pieces = [piece.strip() for piece in re.split(r"[|+,]", text)]
    return pieces if all(map(_ACCESSION.fullmatch, pieces)) else [text]
