"""RLIMIT_FSIZE simulates a full disk: a write fails partway through."""

import random
from contextlib import contextmanager

import pytest

from workbench import Project, UserError
from workbench.formats.files import InputFile
from workbench.project.rounds.options import RoundOptions

resource = pytest.importorskip("resource")


@contextmanager
def expect_disk_full(size_limit):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, previous_limits[1]))
    try:
        with pytest.raises(UserError, match=r"disk|File too large") as error:
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
    assert "\n" not in str(error.value)


def create_names_file(rows):
    rng = random.Random(0)
    return InputFile("big.txt", "".join(f"{rng.random()} AS\n" for _ in range(rows)).encode())


@pytest.mark.parametrize("size_limit", [0, 100, 20_000])
def test_a_failed_append_leaves_the_log_unchanged(listed_project, size_limit):
    project, before = listed_project, listed_project.log.get_entries()
    with expect_disk_full(size_limit):
        project.names.add(create_names_file(5000))
    assert project.log.get_entries() == Project(project.folder).log.get_entries() == before
    project.labelling.label("Norvik AS", [(0, 6, "name")])
    assert list(Project(project.folder).labelling.labels()) == ["Norvik AS"]


def test_a_failed_round_or_purge_leaves_the_serving_model_intact(listed_project, reviewed_notes):
    project = listed_project
    project.documents.add(reviewed_notes(0, 3))
    project.training.run(RoundOptions("spotter", force=True))
    before = project.log.get_entries()
    with expect_disk_full(1000):
        project.training.run(RoundOptions("spotter"))
    with expect_disk_full(100_000):
        project.purging.erase(document="note-1")
    reopened = Project(project.folder)
    assert (reopened.log.get_entries(), reopened.models.serving()) == (before, 1)
    assert reopened.linking.link("Norvik AS")[0]["spans"][0]["kb_id"] == "1"


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl.gz", "out.parquet", "out.xlsx"])
def test_a_failed_write_leaves_the_existing_output_intact(new_project, tmp_path, name):
    results = new_project.structure.build_results(new_project.names.add(create_names_file(1000)))
    (directory := tmp_path / "out").mkdir()
    (directory / name).write_text("last month")
    with expect_disk_full(4000):
        results.write(directory / name)
    assert {path.name: path.read_text() for path in directory.iterdir()} == {name: "last month"}
