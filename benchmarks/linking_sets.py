"""The document sets with links, as the linking benchmarks load them."""

import csv
import json
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from tagging_sets import DocumentSet

from workbench import Project
from workbench.formats.documents import NIL, Mark, MarkedText
from workbench.linking import Entity, Link, LinkedDocument
from workbench.tagging import UNTYPED

LINKED_SETS = ("aida-conll", "ncbi-disease")
BUSINESS_NEWS = "business-news"
_INLINE_LINK = re.compile(r"\[([^\]]+)\]\((\d+|NIL)\)")
_CIK_LENGTH = 10


class LinkedSet(DocumentSet):
    kind = "none"  # of the knowledge base's names

    def load_linked_documents(self, split: str) -> list[LinkedDocument]:
        """A mention of several concepts counts as a mention of its first."""
        return [
            LinkedDocument(
                row["text"],
                [Link(s["start"], s["end"], s["label"], s["kb_id"]) for s in row["spans"]],
            )
            for row in self._read_rows(split)
        ]

    @cached_property
    def entities(self) -> list[Entity]:
        return [
            Entity(
                row["id"],
                row["name"],
                tuple(row.get("aliases", ())),
                row.get("type", ""),
                row.get("description", ""),
                row.get("popularity", 0),
            )
            for row in self._read_rows("kb")
        ]

    def create_project(self, directory: Path) -> Project:
        """Create a project in `directory` that holds only the knowledge base."""
        project = Project.create(directory, kind=None if self.kind == "none" else self.kind)
        path = directory / "entries.jsonl"
        path.write_text("\n".join(map(json.dumps, self._read_rows("kb"))), "utf-8")
        project.kb.import_file(path)
        return project


class BusinessNewsSet(LinkedSet):
    """The paragraphs in data/business-news. `directory` holds the companies_sec knowledge base."""

    kind = "company"

    def _read_rows(self, name: str) -> list[dict[str, Any]]:
        if name == "kb":
            with (self.directory / "kb.csv").open(encoding="utf-8", newline="") as file:
                return list(csv.DictReader(file))
        split = "train" if name == "dev" else name  # too small for a third split
        path = Path(__file__).parent / "data" / BUSINESS_NEWS / f"{split}.txt"
        return list(map(parse_inline_links, path.read_text("utf-8").splitlines()))


def parse_inline_links(line: str) -> dict[str, Any]:
    """Convert a line with `[mention](CIK)` and `[mention](NIL)` markup to a text and its spans."""
    spans, markup_length = [], 0
    for match in _INLINE_LINK.finditer(line):
        mention, id = match.groups()
        start = match.start() - markup_length
        kb_id = None if id == "NIL" else id.zfill(_CIK_LENGTH)
        spans.append(
            {"start": start, "end": start + len(mention), "label": UNTYPED, "kb_id": kb_id}
        )
        markup_length += len(match[0]) - len(mention)
    return {"text": _INLINE_LINK.sub(r"\1", line), "spans": spans}


def load_linked_set(data_directory: Path, name: str) -> LinkedSet:
    """Return one of `LINKED_SETS`, or `BUSINESS_NEWS`. `data_directory` is the `--data` option."""
    if name == BUSINESS_NEWS:
        return BusinessNewsSet(data_directory / "aliases" / "companies_sec")
    return LinkedSet(data_directory / "documents" / name)


def convert_to_reviewed(documents: Iterable[LinkedDocument]) -> list[MarkedText]:
    """Return `documents` as a project stores them once they are fully corrected."""
    return [
        MarkedText(
            str(number),
            text,
            tuple(Mark(*link.span, link.label).with_link(link.id or NIL) for link in links),
            reviewed=True,
        )
        for number, (text, links) in enumerate(documents)
    ]


def collect_linked_ids(documents: list[LinkedDocument]) -> set[str]:
    return {link.id for document in documents for link in document.links if link.id}
