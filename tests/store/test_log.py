import pytest

from workbench.store.database import Database
from workbench.store.log import Decision, Log


@pytest.fixture
def log(tmp_path):
    Database(tmp_path).create()
    return Log(tmp_path, "first")


def test_undo_is_a_new_entry_that_can_be_undone(log):
    undo = Decision.create_undo("a")
    log.append([Decision("note", key="a"), undo])
    assert log.get_active("note") == []
    log.append([Decision.create_undo(undo.key)])
    assert [entry.key for entry in log.get_active("note")] == ["a"]
    assert len(log.get_entries()) == 3


def test_append_is_idempotent_and_visible_to_other_readers(log, tmp_path):
    other = Log(tmp_path, "second")
    assert other.get_entries() == ()
    decision = Decision("note", "scope", {"text": "青\0🚚"}, table=[["007", ""], ["NA", "x"]])
    log.append([decision])
    assert other.get_entries() == log.get_entries()
    other.append([decision])
    assert [(entry.author, entry.details) for entry in log.get_entries()] == [
        ("first", {"text": "青\0🚚"})
    ]
    assert other.read_table(decision.key, [1, 0]) == [["NA", "x"], ["007", ""]]
