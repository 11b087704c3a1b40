"""The document sets, as the tagging benchmarks load and score them."""

import argparse
import gzip
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from workbench.tagging import Document, Mention, Name, Spotter, Tagger
from workbench.tagging.dataset import split_into_sentences
from workbench.text.spans import PrecisionRecall, score_spans

UNLIMITED = 1e7  # seconds, so that a busy machine cuts no training short


@dataclass
class DocumentSet:
    directory: Path

    def load_documents(self, split: str) -> list[Document]:
        return [
            Document(
                row["text"],
                [Mention(span["start"], span["end"], span["label"]) for span in row["spans"]],
                reviewed=True,
            )
            for row in self._read_rows(split)
        ]

    def sample_documents(
        self, count: int, *, sentences: bool = False, seed: int = 0
    ) -> list[Document]:
        """Return random training documents, or random sentences of them."""
        documents = self.load_documents("train")
        return random.Random(seed).sample(
            split_into_sentences(documents) if sentences else documents, count
        )

    @cached_property
    def names(self) -> list[Name]:
        return [
            Name(text, row["id"], row.get("type", ""), "alias" if index else "name")
            for row in self._read_rows("kb")
            for index, text in enumerate([row["name"], *row.get("aliases", ())])
        ]

    @cached_property
    def spotter(self) -> Spotter:
        return Spotter(self.names)

    def _read_rows(self, name: str) -> list[dict[str, Any]]:
        with gzip.open(self.directory / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
            return list(map(json.loads, file))


def score_tagger(
    tagger: Tagger, documents: Sequence[Document]
) -> tuple[PrecisionRecall, PrecisionRecall]:
    """Return the untyped and the typed score. Nested gold mentions all count."""
    predicted = tagger.tag([document.text for document in documents])
    gold = [document.mentions for document in documents]
    untyped, typed = (
        score_spans(
            *([[mention[:size] for mention in row] for row in side] for side in (predicted, gold))
        )
        for size in (2, 3)
    )
    return untyped, typed


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, required=True, help="the directory that holds documents/"
    )
    parser.add_argument("--split", choices=["test", "dev"], default="test")
    return parser
