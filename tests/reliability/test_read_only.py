import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from workbench.project.rounds.options import RoundOptions

# Root ignores modes, so that process continues under an unprivileged id.
READER_SCRIPT = """
import os, sys
from workbench import Project, UserError
from workbench.project.rounds.options import RoundOptions
if os.getuid() == 0:
    # Python may lie where only root can read, so the writable original triggers the lazy imports.
    original = Project(sys.argv[2])
    original.matching.matches(["Norvik"]), original.linking.link("Norvik AS")
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
project = Project(sys.argv[1])
assert project.history.events() and not project.training.status().running
assert project.matching.matches(["Norvik"])[0].candidates[0].id == "1"
assert project.linking.link("Norvik AS")[0]["spans"][0]["kb_id"] == "1"
project.leases.release_all("visitor")
for write in (
    lambda: project.labelling.skip("Norvik"),
    lambda: project.names.add(["Norvik"]),
    lambda: project.training.run(RoundOptions("spotter")),
    lambda: project.purging.erase(name="Norvik AS"),
):
    try:
        write()
    except UserError as error:
        print(error)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX modes.")
def test_a_read_only_project_allows_reads_and_rejects_writes(listed_project, reviewed_notes):
    listed_project.documents.add(reviewed_notes(0, 1))
    listed_project.training.run(RoundOptions("spotter"))
    with TemporaryDirectory() as parent:  # unlike tmp_path, another id can reach it
        directory = shutil.copytree(listed_project.folder, Path(parent, "project"))
        for path in (Path(parent), *Path(parent).rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        reader = subprocess.run(
            [sys.executable, "-c", READER_SCRIPT, directory, listed_project.folder],
            capture_output=True,
            text=True,
        )
    assert reader.returncode == 0, reader.stderr
    assert reader.stdout.count("is read-only for you") == 4, reader.stdout
