"""Generates the fixture of the current format: a project with every action, and its description.

Run it once, when FORMAT_VERSION is incremented. Never regenerate an earlier format's fixture.
"""

import json
import shutil
import tempfile
from pathlib import Path

from safetensors.numpy import load_file, save_file

from workbench import Project
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.project.events.curation import CurationStore
from workbench.project.linking.linking import UnlistedEntity
from workbench.project.matching.matcher_cache import MatchSettings
from workbench.project.rounds.options import RoundOptions
from workbench.project.standalone.table_operations import parse_column_uses
from workbench.store.database import FORMAT_VERSION

FIXTURE_DIRECTORY = Path(__file__).with_name("formats")


def describe_project(project):
    """Return the project's stored content, as read through the Python API, as JSON values."""
    feedback, base = project.structure.get_feedback(), project.kb.base()
    [linked] = project.linking.link("Order 900 went from Norvik to Tolvex today.")
    view = {
        "log": [(e.number, e.made_at, e.author, e.action) for e in project.log.get_entries()],
        "parts": {kind: project.kinds.get(kind).part_names for kind in project.kinds},
        "names": [
            dict(project.names.table(item).columns) for item in project.names.list_all_tables()
        ],
        "labels": dict(project.labelling.labels()),
        "skipped": sorted(feedback.skipped),
        "words": feedback.words,
        "checks": [(check.text, check.spans, check.correct) for check in feedback.checks],
        "rules": {text: setting.state for text, setting in feedback.rules.items()},
        "dictionary": project.dictionaries.get("owners").entries,
        "recipes": project.variants.get_user_recipes(),
        "entries": {id: [base.get_name(id), base.get_attributes(id)] for id in base.ids},
        "aliases": [(alias.id, alias.text, alias.accepted) for alias in project.aliases.all()],
        "answers": sorted(project.matching.get_answers().values()),
        "list under review": project.matching.get_reviewed_list().origin,
        "documents": [
            (
                item.id,
                item.text,
                [(m.start, m.end, m.label, m.verdict, m.kb_id) for m in item.marks],
                item.reviewed,
            )
            for item in project.documents.all()
        ],
        "rounds": [(item.number, item.tagger) for item in project.models.rounds()],
        "serving": project.models.serving(),
        "the model's links": [[s["start"], s["end"], s["kb_id"]] for s in linked["spans"]],
    }
    # Format 1 has none of these.
    if project.aliases.has_rules:
        view["synonyms"] = project.aliases.export("solr").content.decode()
    if declined := [(alias.id, alias.text) for alias in project.aliases.all() if alias.is_declined]:
        view["declined aliases"] = declined
    answers = CurationStore(project.log).get_current().list_answers()
    if scoped := [(answer.text, answer.id, answer.columns) for answer in answers if answer.columns]:
        view["answers with columns"] = scoped
    if project.duplicates.get_list():
        view["groups"] = project.duplicates.cluster()["cluster"].tolist()
    return json.loads(json.dumps(view))


def _populate_project(project):
    rows = "no,name\n007,Norvik AS\n008,青岚科技有限公司\n009,Erased Ltd\n"
    name_list = project.names.add(InputFile("suppliers.csv", rows.encode()))
    project.kinds.add("product", parts=["brand", "model"])
    project.labelling.label("Norvik AS", [(0, 6, "name"), (7, 9, "suffix")])
    project.labelling.label("Erased Ltd", [(0, 6, "name")])
    project.labelling.undo(project.labelling.label("VARIOUS", []))
    project.labelling.skip("青岚科技有限公司")
    project.labelling.label_word("as", "suffix")
    project.labelling.check(project.structure.parse("Kestrel Ltd")[0], correct=True)
    project.rules.add('<name: caps> <suffix: "Oy">', state="pinned")
    project.dictionaries.save("owners", "Brador | Bradore\nQuenby")
    project.variants.add_recipes("drop <suffix>")
    project.variants.judge("Norvik AS", {"Norvik": True})
    project.parts.rename("suffix", "legal_form")
    rows = "id,name,city\n001,Norvik AS,Oslo\n002,Kestrel Inc.,Reno\n003,Kestrel Corp,\n"
    project.kb.import_file(InputFile("kb.csv", rows.encode()))
    project.aliases.accept("003", "KSTRL")
    project.aliases.reject("001", "Nor")
    project.aliases.decline("001", "Norvik A")
    project.matching.decide("Petty cash", None)
    project.matching.set_target_precision(0.99)
    project.matching.configure(MatchSettings(parse_column_uses(veto=["city"])))
    project.matching.decide("Norvik", "001", columns={"city": "Bergen"})
    project.matching.configure(MatchSettings(list_key=name_list.key))
    synonyms = b"# Ours\nNorvik AS, NVK\nsofa, couch\n"
    project.aliases.import_file(InputFile("synonyms.txt", synonyms))
    project.duplicates.select_list(name_list, [("evidence", "no")])
    project.duplicates.label_pair(0, 1, is_same=True)
    project.duplicates.make_master_list()
    project.kb.merge("003", into="002")
    project.purging.erase(name="Erased Ltd")
    marks = Mark(18, 24, "ORG", "linked", "001"), Mark(28, 34, "ORG", "nil")
    project.documents.add(
        MarkedText(firm, f"Order {number} went from Norvik to {firm} today.", marks, reviewed=True)
        for number, firm in enumerate(["Brador", "Quenby", "Marzil", "Halvex", "Ostwik"])
    )
    project.documents.save(MarkedText("note", "🚚 Norvik\r\n", (Mark(2, 8, "ORG"),)))
    project.documents.discard("Ostwik")
    project.linking.add_entry(UnlistedEntity("Brador", "ORG", ["Brador"], [("Brador", 28, 34)]))
    project.training.run(RoundOptions(encoder=None, force=True))
    project.models.use(1)


def _quantize_weights(directory):
    """Round the tagger's weights, so that the archive is small."""
    [file] = Path(directory).rglob("tagger-*.safetensors")
    arrays = load_file(file)
    floats = {name: array for name, array in arrays.items() if array.dtype == "float32"}
    save_file(arrays | {name: (array * 8).round() / 8 + 0 for name, array in floats.items()}, file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        _populate_project(Project.create(directory, kind="company", author="steward"))
        _quantize_weights(directory)
        Path(directory, "shown.json").write_text(
            json.dumps(describe_project(Project(directory)), indent=1)
        )
        shutil.rmtree(Path(directory, "cache"))
        shutil.make_archive(FIXTURE_DIRECTORY / str(FORMAT_VERSION), "xztar", directory)
