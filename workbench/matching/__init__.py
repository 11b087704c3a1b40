"""Matching names to a knowledge base. See docs/matching.md.

    matcher = NameMatcher([Entry("1", "General Electric Corporation")], kind=kind, parser=parser)
    [match] = matcher.match(["GE Corp."])
    match.decision, match.id, match.score, match.reason, match.candidates

`NameMatcher(entries, *, kind=None, parser=None, recipes="", columns=None, embedder=None)` builds
the index. It is ready at once, on the bundled ranker. `recipes` is the user's own recipe text.
`columns` maps names in `Entry.attributes` to a `Role`. `embedder` is `SentenceEmbedder(model)`.
For measuring, `variants=False` switches off recipes, word lists and acronyms, and `ranker` gives
other weights to start from. Ids must be distinct; a method that is given an unknown one raises.

- `match(texts, *, top=5, attributes=None)` gives one `Match` for each text, whatever the text.
  Each is scored independently of the batch. `attributes` holds one mapping for each text.
- `learn(examples)` trains on `Example`s, and keeps what cross-validation supports. Each call
  starts from the bundled ranker, so pass all the examples, review decisions included.
- `decide(text, id, attributes)` records a person's answer, which outranks the model; `id=None`
  means "none". It covers the rows whose veto and identifier cells don't contradict the entry's or
  the answered row's `attributes`, and returns to review once a close entry is added.
  `reject(text, id)` bars one entry for a text. `forget(text)` undoes both. None of them trains.
- `add_aliases(pairs)`, `remove_aliases(pairs)` (of id and alias) and `add_entries(entries)` take
  effect at once, with no rebuild.
- `save(folder)` keeps all of the above. `NameMatcher.load(folder, *, kind, parser, embedder)`
  memory-maps it; hand it the same kind.
- `len(matcher)`, `id in matcher` and `name_of(id)` describe the knowledge base.

Any number of threads may call `match`; the methods that change a matcher need one at a time.

`review_order` puts the most instructive questions first, by each one's `doubt_of(match)`.
"""

from workbench.matching.encoder import DEFAULT_MODEL, Embedder, SentenceEmbedder
from workbench.matching.matcher import NameMatcher
from workbench.matching.overrides import StoredAnswer
from workbench.matching.records import (
    Candidate,
    Decision,
    Entry,
    Example,
    Match,
    Role,
    doubt_of,
    review_order,
)

__all__ = [
    "DEFAULT_MODEL",
    "Candidate",
    "Decision",
    "Embedder",
    "Entry",
    "Example",
    "Match",
    "NameMatcher",
    "Role",
    "SentenceEmbedder",
    "StoredAnswer",
    "doubt_of",
    "review_order",
]
