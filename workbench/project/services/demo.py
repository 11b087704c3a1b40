"""The sample project, built from the bundled data files."""

import os
from importlib.resources import files

from workbench.formats.annotations import read_documents
from workbench.formats.files import InputFile
from workbench.project.events.actions import Action
from workbench.project.matching.matcher_cache import MatchSettings
from workbench.project.project import Project

_DATA_PACKAGE = "workbench.bundled_data"
_NAME_LISTS = {
    "company": "companies.txt",
    "academic_title": "academic_titles.txt",
    "job_title": "job_titles.txt",
}


def load_sample_file(name: str) -> InputFile:
    """Load the bundled data file at the relative path `name`."""
    return InputFile(name, (files(_DATA_PACKAGE) / name).read_bytes())


def open_demo_project(directory: str | os.PathLike[str]) -> Project:
    """Open the sample project in `directory`, adding what is missing. Earlier work is kept."""
    project = Project.open_or_create(directory)
    for kind, name in _NAME_LISTS.items():
        if kind not in project.kinds:
            project.names.add(load_sample_file(name), kind=kind)
    if not project.kb:
        project.kb.import_file(load_sample_file("knowledge_base.csv"), kind="company")
        suppliers = project.names.add(load_sample_file("suppliers.csv"), kind="company")
        project.matching.configure(MatchSettings(list_key=suppliers.key))
    if not project.log.get_active(Action.DOCUMENTS):
        file_names = sorted(path.name for path in (files(_DATA_PACKAGE) / "documents").iterdir())
        samples = (load_sample_file(f"documents/{name}") for name in file_names)
        project.documents.add(document for file in samples for document in read_documents(file))
    return project
