"""Reports across a project: combined results, changed parses and document scores."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.errors import UserError
from workbench.evaluation.documents import evaluate_documents, score_linking
from workbench.formats.documents import MarkedText
from workbench.formats.tables.table import Table
from workbench.linking import LinkedDocument
from workbench.project.events.id_redirects import redirect_document
from workbench.project.knowledge_base.lookup import resolve_foreign_ids
from workbench.project.parsing.names import NameList
from workbench.project.project import Project
from workbench.project.rounds.comparison import get_gold_links, select_measure
from workbench.project.rounds.validation import CrossValidation, has_enough_data
from workbench.structure.parse import Parse
from workbench.text.formatting import pluralize
from workbench.text.spans import PrecisionRecall

_SCORE_HEADERS = ("measure", "precision", "recall", "f1", "value")


def build_results_table(project: Project, imported: NameList, *, kind: str | None = None) -> Table:
    """Return the list `imported` with its parts, canonical names and, given a KB, its matches."""
    kind = project.kinds.get(kind).name
    table = project.structure.build_results(imported, kind=kind).to_table()
    names = project.names.table(imported)[imported.header]
    distinct = list(dict.fromkeys(names))
    canonical_names = dict(
        zip(distinct, project.variants.get_generator(kind).canonical(distinct), strict=True)
    )
    table = table.with_columns(
        {"canonical": [canonical_names[name] for name in names]}, prefix="generated"
    )
    if not project.kb:
        return table
    matched = project.matching.build_result_table(imported)
    return table.with_columns(matched.build_columns(), prefix=matched.prefix)


class ParseChange(NamedTuple):
    """The parses of one name before and after some decisions."""

    before: Parse
    after: Parse


def find_parse_changes(
    project: Project,
    imported: NameList,
    decision_count: int,
    *,
    kind: str | None = None,
    max_rows: int | None = None,
) -> list[ParseChange]:
    """Return the parses that the latest labels, answers and rules changed.

    Args:
        project: The project.
        imported: The list whose names are parsed.
        decision_count: How many of the latest decisions the baseline model is trained without.
        kind: The kind of name, or None for the default.
        max_rows: Compare only this many rows, or all if None.
    """
    structure, entries = project.structure, project.structure.get_feedback_entries(kind)
    earlier_entries = entries[: max(len(entries) - decision_count, 0)]
    learner = structure.get_learner_for(project.kinds.get(kind), earlier_entries, slot="earlier")
    current_parses = list(
        dict.fromkeys(structure.parse_imported(imported, kind=kind, max_rows=max_rows))
    )
    pairs = map(
        ParseChange,
        learner.parse([parse.text for parse in current_parses]),
        current_parses,
        strict=True,
    )
    return [change for change in pairs if change.before.spans != change.after.spans]


def build_score_table(
    project: Project, documents: Sequence[MarkedText] | None = None, *, round: int | None = None
) -> Table:
    """Evaluate a round's model, and return one row for each measure, in percent.

    Args:
        project: The project.
        documents: The gold documents. None cross-validates over the project's reviewed ones.
        round: The number of the round, or None for the active one.

    Raises:
        UserError: If there is no fully reviewed document that the model can be scored on.
    """
    pipeline = project.linking.get_pipeline(round)
    validation = CrossValidation(project.linking, project.models)
    notes: list[str] = []
    if documents is None:
        predictions = validation.predict(pipeline, given_mentions=True)
        groups = [
            *validation.folds,
            [item.document for item in validation.records if not item.document.reviewed],
        ]
        counts_by_id = Counter(id for group in groups for id in _collect_linked_ids(group))
        seen_ids = {id for id, count in counts_by_id.items() if count > 1}
        if predictions and not has_enough_data(list(predictions)):
            notes.append("These few documents say little about others. Review more of them.")
    else:
        documents, notes = resolve_foreign_ids(documents, project.kb.load_imported())
        redirects = project.kb.get_redirects()
        reviewed = [redirect_document(item, redirects) for item in documents if item.reviewed]
        if unreviewed_count := len(documents) - len(reviewed):
            notes.append(f"Skipped {pluralize(unreviewed_count, 'document')} not fully reviewed.")
        predictions = validation.predict_given(pipeline, reviewed)
        trained_ids = validation.list_trained_ids(pipeline.round)
        trained_texts = {project.documents[id].text for id in trained_ids}
        if trained_count := sum(item.text in trained_texts for item in predictions):
            notes.append(
                f"Round {pipeline.round} was trained on {trained_count:,} of these documents, so "
                "the scores are too high. Give no file to cross-validate instead."
            )
        seen_ids = _collect_linked_ids(record.document for record in validation.records)
    if not (documents := list(predictions)):
        raise UserError(
            "There is no fully reviewed document to score, beside those that were trained on. "
            "Review more documents, or give a file of documents with `spans`."
        )
    texts, gold = [document.text for document in documents], get_gold_links(documents)
    links, given_links, candidate_ids = zip(*predictions.values(), strict=True)
    report = evaluate_documents(links, gold, seen=seen_ids)
    span_scores = {"mentions": report.mentions, "typed mentions": report.typed_mentions}
    other_scores: dict[str, PrecisionRecall | float | None] = {}
    counts = {"round": f"{pipeline.round}", "documents": f"{len(documents)}"}
    if select_measure(documents, pipeline.linker) == "with_nil":
        linked = list(map(LinkedDocument, texts, gold, strict=True))
        linker_report = score_linking(linked, given_links, candidate_ids, seen=seen_ids)
        span_scores |= {"end to end, in KB": report.in_kb, "end to end, with NIL": report.with_nil}
        other_scores = {
            "end to end, seen entities": report.seen,
            "end to end, unseen entities": report.unseen,
            "the answer NIL, given mentions": linker_report.nil,
            "clusters (CEAF)": linker_report.ceaf,
            "linking accuracy (micro)": linker_report.accuracy,
            "linking accuracy (macro)": linker_report.macro_accuracy,
            "linking accuracy, seen entities": linker_report.seen_accuracy,
            "linking accuracy, unseen entities": linker_report.unseen_accuracy,
            "linking accuracy, with NIL": linker_report.accuracy_with_nil,
            "candidate recall": linker_report.candidate_recall,
        }
        counts["mean candidates"] = f"{linker_report.mean_candidates or 0:.1f}"
    elif len(pipeline.linker):
        unlinked_count = sum(
            mark.verdict == "mention" for document in documents for mark in document.marks
        )
        counts["links not scored: mentions with no kb_id"] = f"{unlinked_count}"
    measures: dict[str, PrecisionRecall | float | None] = {
        f"{name} ({average})": score
        for name, averages in span_scores.items()
        for average, score in averages._asdict().items()
    }
    if inner_count := report.nesting.inner_count:
        measures["typed mentions, outermost only"] = report.nesting.outer
        measures[f"inner mentions found (of {inner_count})"] = report.nesting.inner_recall
    for number, accepted, judged in project.training.acceptance():
        other_scores[f"suggestions accepted, round {number} (of {judged})"] = accepted / judged
    rows = [
        *_format_score_rows(measures | other_scores),
        *([name, "", "", "", count] for name, count in counts.items()),
    ]
    return replace(Table.from_rows(_SCORE_HEADERS, rows), notes=tuple(notes))


def _collect_linked_ids(documents: Iterable[MarkedText]) -> set[str]:
    return {mark.kb_id for document in documents for mark in document.marks if mark.kb_id}


def _format_score_rows(measures: dict[str, PrecisionRecall | float | None]) -> Iterator[list[str]]:
    for name, value in measures.items():
        if isinstance(value, PrecisionRecall):
            yield [name, *(f"{100 * fraction:.1f}" for fraction in value)]
        elif value is not None:
            yield [name, "", "", "", f"{100 * value:.1f}"]
