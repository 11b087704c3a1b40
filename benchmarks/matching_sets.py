"""The alias sets, as the matching and variants benchmarks load them."""

import argparse
import csv
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from workbench.formats.kinds import load_kind
from workbench.matching import Entry, Example, SentenceEmbedder
from workbench.structure.feedback import UserFeedback
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool

KINDS = {"companies": "company", "orgs": "company", "people": "person", "titles": "job_title"}
WITH_EMBEDDINGS = {"titles_esco"}


@dataclass
class AliasSet:
    directory: Path

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def family(self) -> str:
        """Sets of one family are alike, so a ranker that is new to one has seen none of them."""
        return self.name.split("_")[0]

    @cached_property
    def entries(self) -> list[Entry]:
        return [Entry(row["id"], row["name"]) for row in self._read_rows("kb")]

    def read_examples(self, split: str) -> list[Example]:
        return [Example(row["text"], row["id"] or None) for row in self._read_rows(split)]

    @cached_property
    def structure(self) -> dict[str, Any]:
        """The fitting starter kind and its parser, with no labels."""
        if self.family not in KINDS:
            return {}
        kind = load_kind(KINDS[self.family])
        pool = NamePool([entry.name for entry in self.entries])
        return {"kind": kind, "parser": Learner(kind, pool, UserFeedback())}

    @property
    def options(self) -> dict[str, Any]:
        return self.structure | (
            {"embedder": load_embedder()} if self.name in WITH_EMBEDDINGS else {}
        )

    def _read_rows(self, name: str) -> list[dict[str, str]]:
        with (self.directory / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))


load_embedder = cache(SentenceEmbedder)


def build_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, required=True, help="the directory that holds aliases/"
    )
    return parser


def find_alias_sets(data: Path) -> list[AliasSet]:
    return [AliasSet(file.parent) for file in sorted((data / "aliases").glob("*/kb.csv"))]
