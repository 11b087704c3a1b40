"""People's corrections of documents, in a form that holds none of the documents' text."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from workbench.formats.documents import Mark, MarkedText
from workbench.linking.lexicon import Context, Lexicon, NameTable, Spelling, Vote
from workbench.linking.usage import Usage


class HashedCorrections:
    """The marks on checked documents, by the SHA-256 of each text.

    Attributes:
        records: As JSON values: whether each document is reviewed, and its marks.
    """

    def __init__(self, records: Mapping[str, Any]) -> None:
        self.records = records

    @classmethod
    def from_documents(cls, documents: Iterable[MarkedText]) -> HashedCorrections:
        return cls(
            {
                _hash_text(text): {
                    "reviewed": reviewed,
                    "marks": [[m.start, m.end, m.label, m.verdict, m.kb_id] for m in marks],
                }
                for _, text, marks, reviewed in documents
            }
        )

    def get(self, text: str, default: MarkedText, /) -> MarkedText:
        """Return `text` with the marks that people made on it, or `default` if there are none."""
        if not self.records or (record := self.records.get(_hash_text(text))) is None:
            return default
        marks = tuple(Mark(*fields) for fields in record["marks"])
        return MarkedText(default.id, text, marks, record["reviewed"])


def _hash_text(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def encode_lexicon(lexicon: Lexicon) -> dict[str, Any]:
    """Return `lexicon` as JSON values. The words of its contexts are hashes."""
    return {
        "mentions": _encode_table(lexicon.mentions),
        "links": _encode_table(lexicon.links),
        "extensions": sorted(lexicon.extensions),
    }


def decode_lexicon(fields: Mapping[str, Any]) -> Lexicon:
    """Invert `encode_lexicon`."""
    return Lexicon(
        NameTable(_decode_spellings(fields["mentions"]), shares_none=False),
        NameTable(_decode_spellings(fields["links"]), shares_none=True),
        frozenset(fields["extensions"]),
    )


def _encode_table(table: NameTable) -> dict[str, Any]:
    def encode_vote(vote: Vote) -> list[Any]:
        meaning, weight, context = vote
        words = context and [context.before, context.after, sorted(context.word_ids)]
        return [meaning, weight, words]

    return {
        name: {
            "votes": list(map(encode_vote, votes)),
            "signature": signature,
            "exceptions": sorted(map(str, exceptions)),
        }
        for name, (votes, signature, exceptions) in table.spellings.items()
    }


def _decode_spellings(records: Mapping[str, Any]) -> dict[str, Spelling]:
    def decode_vote(meaning: str | None, weight: float, words: list[Any] | None) -> Vote:
        context = Context(words[0], words[1], frozenset(words[2])) if words else None
        return Vote(meaning, weight, context)

    return {
        name: Spelling(
            [decode_vote(*vote) for vote in record["votes"]],
            record["signature"],
            frozenset(map(Usage, record["exceptions"])),
        )
        for name, record in records.items()
    }
