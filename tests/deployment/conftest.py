"""One project with every type of feedback, and its exported model."""

from importlib.resources import files

import pytest

from workbench import Project, load_model
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.project.linking.linking import UnlistedEntity
from workbench.project.matching.matcher_cache import MatchSettings
from workbench.project.rounds.options import RoundOptions
from workbench.project.standalone.table_operations import parse_column_uses

DATA = files("workbench.bundled_data")


def create_document(id, text, *answers, reviewed=True):
    """Each answer is a substring of `text`, with its verdict and its entry's id."""
    marks = tuple(
        Mark(text.index(name), text.index(name) + len(name), "ORG", *verdict)
        for name, *verdict in answers
    )
    return MarkedText(id, text, marks, reviewed)


def teach_parsers(project):
    project.names.add(DATA / "suppliers.csv", column="supplier")
    project.names.add(InputFile("payees.txt", b"Zyxquor Pumps Ltd\nZyxquor Valves Ltd\n"))
    project.labelling.label("Norvik Marine AS", [(0, 13, "name"), (14, 16, "suffix")])
    project.labelling.label("VARIOUS", [])
    project.labelling.label_word("oy", "suffix")
    project.dictionaries.save("owners", "Brador | Bradore\nQuenby")
    project.labelling.check(project.structure.parse("Kestrel Foods Ltd")[0], correct=False)
    project.rules.add('<name: @owners wild*> <suffix: "Trust">', state="pinned")
    starter_rules = [rule for rule in project.structure.learner().rules if rule.origin == "starter"]
    project.rules.switch_off(starter_rules[-1])
    project.parts.rename("suffix", "legal_form")
    project.kinds.add("a/../product", parts=["brand", "model"])
    project.labelling.label("Canon R5", [(0, 5, "brand"), (6, 8, "model")], kind="a/../product")


def teach_matcher(project):
    project.kb.import_file(DATA / "knowledge_base.csv", kind="company")
    rows = "id,name,country\nK1,Kestrel Freight Inc.,US\nK2,Kestrel Freight Corp,US\n"
    project.kb.import_file(InputFile("more.csv", rows.encode()))
    project.variants.add_recipes('0.9 drop <legal_form>; append "Worldwide"')
    project.variants.judge("Norvik Marine AS", {"Norvmar": True, "Norvik Marine": False})
    project.aliases.accept("K2", "KSTRL")
    project.aliases.reject("C002", "General Motors")
    project.matching.configure(MatchSettings(parse_column_uses(veto=["land=country"])))
    project.matching.decide("Petty cash", None)
    project.matching.decide("The Bulb People", "C001", columns={"land": "US"})
    project.matching.decide("Gen. Motors Co", "C002", alias=True)
    project.matching.set_target_precision(0.9)


def teach_linker(project):
    project.documents.add(
        create_document(
            f"order-{number}",
            f"Confidential order {number} went from Big Bulb to {firm} and KSTRL.",
            ("Big Bulb", "linked", "C001"),
            (firm, "nil"),
            ("KSTRL", "linked", "K2"),
        )
        for number, firm in enumerate(["Brador", "Quenby", "Marzil", "Halvex", "Ostwik"] * 2)
    )
    for document in [
        create_document("a", "The General makes turbines.", ("The General", "linked", "C001")),
        create_document("b", "The General sells trucks.", ("The General", "linked", "C002")),
        create_document("c", "Boeing is a surname.", ("Boeing", "rejected"), reviewed=False),
    ]:
        project.documents.save(document)
    project.training.run(RoundOptions(tagger="spotter", encoder=None, force=True))
    project.kb.merge("K2", into="K1")
    project.linking.add_entry(UnlistedEntity("Brador", "ORG", ["Brador"]))


@pytest.fixture(scope="session")
def taught_project(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("taught") / "project", kind="company")
    teach_parsers(project)
    teach_matcher(project)
    teach_linker(project)
    return project


@pytest.fixture(scope="session")
def model_path(taught_project):
    path = taught_project.folder.with_name("model.zip")
    taught_project.export_model(path)
    return path


@pytest.fixture(scope="session")
def model(model_path):
    return load_model(model_path)
