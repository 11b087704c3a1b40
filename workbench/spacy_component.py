"""The spaCy pipeline component `entity_workbench`, which spaCy finds by an entry point.

spaCy imports this module for every pipeline, so the model's own modules are imported on use.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans

import workbench

if TYPE_CHECKING:
    from workbench.project.deployment.model import Model

_MODEL_FILE = "model.zip"


class LinkingComponent:
    """Sets `doc.ents` with `kb_id`, which is "NIL" for a name that the master list lacks.

    Earlier components' entities stay unless they overlap one. `doc.spans[name]` also has the nested
    mentions, with `attrs["scores"]`. A saved pipeline contains the model.

    Args:
        path: The model file. It is read on first use, since a saved pipeline doesn't need it.
        name: The component's name in the pipeline.
        given_mentions: Link the existing `doc.ents` instead of finding mentions.
    """

    def __init__(self, path: str, name: str, *, given_mentions: bool = False) -> None:
        self._path, self.name, self._given_mentions = path, name, given_mentions

    @cached_property
    def _model(self) -> Model:
        return workbench.load_model(self._path)

    def __call__(self, doc: Doc) -> Doc:
        [doc] = self.pipe([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Annotate `docs` in batches."""
        from workbench.formats.documents import Mark, MarkedText

        for batch in batched(docs, batch_size, strict=False):
            documents = [
                MarkedText("", doc.text, marks)
                for doc in batch
                for marks in [tuple(Mark(e.start_char, e.end_char, e.label_) for e in doc.ents)]
            ]
            records = self._model.link(documents, given_mentions=self._given_mentions)
            for doc, record in zip(batch, records, strict=True):
                if "skipped" in record:
                    raise workbench.UserError(
                        f"Can't link a text of {len(doc.text):,} characters: {record['skipped']}."
                    )
                self._set_annotations(doc, record["spans"])
                yield doc

    def _set_annotations(self, doc: Doc, links: Sequence[dict[str, Any]]) -> None:
        from workbench.formats.documents import NIL

        spans: list[Span] = []
        scores = []
        for link in links:
            # spaCy's tokens may differ: its `Inc.` includes the dot, and `A/B` is sometimes one.
            span = doc.char_span(
                link["start"],
                link["end"],
                link["label"],
                kb_id=link["kb_id"] or NIL,
                alignment_mode="expand",
            )
            if span is not None:
                spans.append(span)
                scores.append(link["score"])
        doc.spans[self.name] = SpanGroup(doc, name=self.name, attrs={"scores": scores}, spans=spans)
        covered = {token.i for span in spans for token in span}
        replaced = [ent for ent in doc.ents if not covered.isdisjoint(range(ent.start, ent.end))]
        # "unmodified" keeps the other entities, and leaves other tokens open to a later recognizer.
        doc.set_ents([], missing=replaced, default="unmodified")
        doc.set_ents(filter_spans(spans), default="unmodified")

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return self._model.to_bytes()

    def from_bytes(self, content: bytes, *, exclude: Iterable[str] = ()) -> Self:
        from workbench.formats.files import InputFile

        self._model = workbench.load_model(InputFile(_MODEL_FILE, content))
        return self

    def to_disk(self, path: Path, *, exclude: Iterable[str] = ()) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)
        Path(path, _MODEL_FILE).write_bytes(self.to_bytes())

    def from_disk(self, path: Path, *, exclude: Iterable[str] = ()) -> Self:
        self._model = workbench.load_model(Path(path, _MODEL_FILE))
        return self


@Language.factory(  # type: ignore[untyped-decorator]
    "entity_workbench",
    default_config={"given_mentions": False},
    assigns=["doc.ents", "doc.spans", "token.ent_kb_id"],
)
def create_component(nlp: Language, name: str, path: str, given_mentions: bool) -> LinkingComponent:
    """Return the component for the model file `path`."""
    return LinkingComponent(path, name, given_mentions=given_mentions)
