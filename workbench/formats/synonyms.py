"""Solr and Elasticsearch synonym files, in and out, with each rule's direction and comments."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.aliases import AliasRow
from workbench.formats.analyzer import analyze_text, fails_behind_stop_filter
from workbench.formats.tables.delimited import split_lines
from workbench.text.formatting import pluralize

_RULE_TOKEN = re.compile(r"\\(.)|(=>|,)|([^\\=,]+|.)", re.DOTALL)
_ID_COMMENT = "id: "


class SynonymRule(NamedTuple):
    """One rule of a synonym file, with its comments as `note` and its line number from 1."""

    left: list[str]
    right: list[str]  # empty where the terms on the left are equivalent
    id: str  # from the comment that `format_synonym_file` writes
    note: str
    line: int


def parse_synonym_file(text: str, origin: str) -> Iterator[SynonymRule]:
    """Parse a file. `origin` names it in the `UserError` for a line that is no rule."""
    line_number = 0
    for comments, line in split_blocks(text):
        line_number += len(comments) + 1
        if not line:
            continue
        left, *right_sides = _split_sides(line)
        if len(right_sides) > 1 or not left or [] in right_sides:
            raise UserError(
                f"Line {line_number} of {origin} is not a synonym rule. Write `a, b, c` for "
                "equals, or `a, b => c` with one arrow."
            )
        ids = [c[1:].strip().removeprefix(_ID_COMMENT) for c in comments if is_id_comment(c)]
        note = "\n".join(c[1:].strip() for c in comments if c and not is_id_comment(c)).strip()
        yield SynonymRule(
            left, right_sides[0] if right_sides else [], ids[-1] if ids else "", note, line_number
        )


def split_blocks(text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each rule's line with the comments and empty lines above it, then any closing ones."""
    comments: list[str] = []
    for line in split_lines(text):
        if line.startswith("#"):
            comments.append(line)
        elif line.strip():
            yield tuple(comments), line
            comments = []
        else:
            comments.append("")  # Lucene would read a line of spaces as a rule
    if comments:
        yield tuple(comments), ""


def is_id_comment(comment: str) -> bool:
    """Whether this comment line gives the id of the entry that the next rule is about."""
    return comment[1:].strip().startswith(_ID_COMMENT)


def parse_synonym_rule(line: str) -> tuple[list[str], list[str]]:
    """Return the terms left and right of a valid rule's arrow. An equivalence has none right."""
    left, *right_sides = _split_sides(line)
    return left, right_sides[0] if right_sides else []


def format_synonym_rule(left: Iterable[str], right: Iterable[str] = ()) -> str:
    """Return a rule's line, with its terms escaped."""
    return " => ".join(filter(None, map(_format_terms, (left, right))))


def format_synonym_file(rows: Iterable[AliasRow]) -> tuple[str, list[str]]:
    """Return the file for rows that are sorted by entry, and remarks on what it leaves out."""
    lines: list[str] = []
    empty_aliases: list[str] = []
    stop_word_terms: list[str] = []
    for (id, name), entry_rows in groupby(rows, key=lambda row: (row.id, row.name)):
        exported_rows = []
        for row in entry_rows:
            if not (analyze_text(name) and analyze_text(row.alias)):
                empty_aliases.append(row.alias)
            elif row.alias.lower() != name.lower():
                exported_rows.append(row)
                stop_word_terms += (
                    term
                    for term in (row.alias, name)
                    if fails_behind_stop_filter(analyze_text(term))
                )
        for rule, members in _build_rules(name, exported_rows):
            notes = dict.fromkeys(line for row in members for line in row.note.splitlines())
            lines += [
                *(f"# {note}".rstrip() for note in notes),
                f"# {_ID_COMMENT}{_collapse_whitespace(id)}",
                rule,
            ]
    remarks = []
    if empty_aliases:
        remarks.append(
            f"Left out {pluralize(len(empty_aliases), 'alias', 'aliases')} that an analyzer would "
            f"erase, such as {empty_aliases[0]!r}."
        )
    if stop_word_terms:
        remarks.append(
            f"Terms such as {stop_word_terms[0]!r} have English stop words. Put the synonym filter "
            "before any stop filter, or set lenient."
        )
    return "".join(f"{line}\n" for line in lines), remarks


def _build_rules(name: str, rows: Sequence[AliasRow]) -> Iterator[tuple[str, list[AliasRow]]]:
    if equivalent_rows := [row for row in rows if row.direction == "both"]:
        yield format_synonym_rule([name, *(row.alias for row in equivalent_rows)]), equivalent_rows
    if replacement_rows := [row for row in rows if row.direction == "replace"]:
        yield format_synonym_rule([row.alias for row in replacement_rows], [name]), replacement_rows
    for row in rows:
        if row.direction == "add":
            yield format_synonym_rule([row.alias], [row.alias, name]), [row]


def _format_terms(terms: Iterable[str]) -> str:
    return ", ".join(
        re.sub(r"\\|,|=>|^#", r"\\\g<0>", _collapse_whitespace(term)) for term in terms
    )


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _split_sides(line: str) -> list[list[str]]:
    sides = [[""]]
    for escaped, delimiter, plain in _RULE_TOKEN.findall(line):
        if delimiter == "=>":
            sides.append([""])
        elif delimiter:
            sides[-1].append("")
        else:
            sides[-1][-1] += escaped or plain
    return [list(filter(None, map(str.strip, side))) for side in sides]
