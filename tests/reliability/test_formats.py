import json
import runpy
import shutil
from pathlib import Path

import pytest

from workbench import Project, UserError
from workbench.project.events.actions import Action
from workbench.store.database import FORMAT_VERSION

SAVED_PROJECT = runpy.run_path(Path(__file__).with_name("saved_project.py"))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_opens_intact_and_accepts_writes(version, tmp_path):
    shutil.unpack_archive(SAVED_PROJECT["FIXTURE_DIRECTORY"] / f"{version}.tar.xz", tmp_path)
    project = Project(tmp_path)
    assert SAVED_PROJECT["describe_project"](project) == json.loads(
        (tmp_path / "shown.json").read_text()
    )
    if version == FORMAT_VERSION:
        assert {entry.action for entry in project.log.get_entries()} >= set(Action)
    project.labelling.label("Talwerk GmbH", [(0, 7, "name")])
    assert "Talwerk GmbH" in Project(tmp_path).labelling.labels()


def test_a_newer_format_is_rejected_without_modification(new_project):
    with new_project.log.database.transaction() as connection:
        connection.execute("UPDATE format SET version = 999")
    before = new_project.log.database.path.read_bytes()
    with pytest.raises(UserError, match=r"format 999.*Upgrade"):
        Project(new_project.folder)
    assert new_project.log.database.path.read_bytes() == before
