import os
import stat

import pytest

from workbench import Project
from workbench.project.rounds.options import RoundOptions

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX modes.")


@pytest.fixture(autouse=True)
def use_common_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("directory_mode", "file_mode"), [(0o755, 0o600), (0o1777, 0o600), (0o2775, 0o660)]
)
def test_new_files_are_private_unless_the_directory_is_group_shared(
    tmp_path, reviewed_notes, directory_mode, file_mode
):
    tmp_path.chmod(directory_mode)
    (tmp_path / "kb.csv").write_text("id,name\n1,Norvik AS\n")
    project = Project.create(tmp_path / "project")
    project.kb.import_file(tmp_path / "kb.csv")
    project.matching.matches(["Norvik"])
    project.leases.release_all("visitor")
    project.documents.add(reviewed_notes(0, 1))
    project.training.run(RoundOptions("spotter"))
    paths = [project.folder, *project.folder.rglob("*")]
    assert {"cache", "models", "revision"} <= {path.name for path in paths}
    assert {get_mode(path) for path in paths if path.is_file()} == {file_mode}
    assert {get_mode(path) & 0o666 for path in paths if path.is_dir()} == {file_mode}


def test_an_existing_directory_keeps_its_mode_and_exposes_no_file(tmp_path):
    tmp_path.chmod(0o755)
    with Project.create(tmp_path).log.database.transaction() as connection:
        connection.execute("CREATE TABLE written AS SELECT 1; COMMIT; BEGIN")
        assert (tmp_path / "project.duckdb.wal").stat().st_size
        assert {get_mode(path) for path in tmp_path.iterdir()} == {0o600}
    assert get_mode(tmp_path) == 0o755


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_purge_keeps_the_modes_of_the_files_that_it_replaces(listed_project, mode):
    files = [listed_project.folder / name for name in ("project.duckdb", "revision")]
    for file in files:
        file.chmod(mode)
    listed_project.purging.erase(name="Norvik AS")
    assert list(map(get_mode, files)) == [mode, mode]
