from workbench.project.rounds.control import CRASHED
from workbench.project.rounds.options import RoundOptions


def test_a_training_process_that_fails_to_start_logs_the_cause(
    listed_project, reviewed_notes, capfd
):
    training = listed_project.training
    listed_project.documents.add(reviewed_notes(0, 1))
    training.start(RoundOptions("spotter"))
    (listed_project.folder / "project.duckdb").unlink()
    training._process.wait()
    assert "There is no project" in capfd.readouterr().err
    assert training.status().problem == CRASHED
