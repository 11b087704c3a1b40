"""Linking mentions in running text to a knowledge base. See docs/linking.md.

    linker = Linker([Entity("1", "Kestrel Freight Inc.", type="ORG")])     # day one: no training
    [links] = linker.link(texts, mentions_in(texts, tagger))
    links[0].start, links[0].end, links[0].label, links[0].id, links[0].score
    trained = linker.trained([LinkedDocument(text, checked_links)])
    trained.save(folder)
    trained = linker.with_model(folder)

`Entity(id, name, aliases=(), type="", description="", popularity=0)` is one entry.

`Link(start, end, label=UNTYPED, id=None, score=1.0, choices=())` is a mention and its entry. An
`id` of None is NIL, "not in the knowledge base". `score` is the estimated probability that this
answer is right. Where entries tie, `choices` has their `Candidate`s, the one of `id` first.

`Linker(entities=(), *, kind=None, parser=None, recipes="")` builds the index, which is the costly
step (the options are `NameMatcher`'s). With no entities, every answer is NIL. So is that for a
mention of the type `NOMINAL`, unless a person has linked it.

- `link(texts, mentions)` takes a list of `Mention`s for each text, and gives a `Link` for each, in
  the same order. A `Link` in place of a `Mention` is a person's answer: it comes back unchanged,
  and guides the rest of its text. A text's result doesn't depend on the other texts. What is known
  of a mention's string is cached, so an editor can link the whole document again after each key.
- `candidates(text, mentions, position, *, top=10)` ranks the entries for `mentions[position]`, as
  `Candidate(id, name, score)`, whether or not a person has answered it. `top=None` gives them all.
  `all_candidates(text, mentions)` gives every mention's list at once.
- `search(words, *, top=10)` ranks the entries for words that were typed into a search box.
- `trained(documents, *, vectors=None, embedder=None, seed=0)` gives a new linker, taught by
  `LinkedDocument(text, links)`s. Pass all the documents each time, with only the links that people
  made or checked. Ids that are not in the knowledge base are skipped. With nothing to learn it
  gives the day-one model. With a tagger's `vectors`, it also compares mean word vectors.
- `answers(documents)` gives a transformer tagger's `Knowledge` its links and their negatives. Pass
  that tagger's `embedder` to `trained` and `with_model`, and its similarity is evidence too.
  `hurried()` then gives a linker that does without it, and `without_candidates()` one that asks
  nothing else: it compares each mention with every entry.
- `save(folder)` writes the model as safetensors with a JSON header, without the knowledge base.
  `with_model(folder)` gives a linker with that model, or with the day-one model for None. With
  `merged={old id: new id}`, what it learned of an entry counts for the one that it was merged into.
- `save_index(folder)` writes the knowledge base and its index, without the model.
  `Linker.load_index(folder, *, kind=None, parser=None)` opens that far sooner than it was built.
- `add_entities(entities)`, `add_aliases(pairs)` and `remove_aliases(pairs)` (of id and alias) take
  effect at once, also in every linker that came of this one: they all share one index.
- `len(linker)`, `iter(linker)`, `id in linker` and `entity(id)` describe the knowledge base.

Any number of threads may use a linker at once.

`mentions_in(texts, tagger)` gives the tagger's mentions, and the short forms that each text gives
them: a defined abbreviation, a person's family name, or `S. vitulinus`. With the spotter, it also
finds the short and shared names that their context supports.

`cluster_nils(texts, links, *, kind=None, parser=None)` groups the NIL mentions of many documents
by name and variants. It gives `NilCluster(name, label, spellings, members)`s, the largest first.
`members` holds (position of the text, position of the link), and every NIL link is in one cluster.
`cluster.as_entity(id)` is the entry that a cluster becomes.
"""

from workbench.linking.linker import Linker
from workbench.linking.nil_clusters import NilCluster, cluster_nils
from workbench.linking.records import Entity, Link, LinkedDocument
from workbench.linking.short_forms import mentions_in
from workbench.matching import Candidate

__all__ = [
    "Candidate",
    "Entity",
    "Link",
    "LinkedDocument",
    "Linker",
    "NilCluster",
    "cluster_nils",
    "mentions_in",
]
