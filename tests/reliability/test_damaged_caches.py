import pytest

from workbench import Project
from workbench.store.cache import DiskCache


def zero_middle(file):
    content = bytearray(file.read_bytes())
    third = len(content) // 3
    content[third : 2 * third] = bytes(third)
    file.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        zero_middle,
        lambda file: file.write_bytes(file.read_bytes()[:-1]),
        lambda file: file.unlink(),
        lambda file: file.with_name("checksums.json").unlink(missing_ok=True),
    ],
)
def test_a_damaged_directory_is_not_found_and_can_be_replaced(tmp_path, damage):
    cache = DiskCache(tmp_path, "index")
    for _ in range(2):
        cache.put("name", lambda directory: (directory / "data").write_bytes(b"content"))
        [directory] = cache.find("name")
        assert (directory / "data").read_bytes() == b"content"
        damage(directory / "data")
        assert cache.find("name") == []


def test_damaged_indexes_and_weights_change_no_result(listed_project):
    def compute_results():
        project = Project(listed_project.folder)
        names = ["Norvik", "Kestrel Freight", "Kestrel Foods Limited"]
        return list(project.matching.matches(names)), list(project.structure.parse(names))

    listed_project.labelling.label("Norvik AS", [(0, 6, "name"), (7, 9, "suffix")])
    expected = compute_results()
    for pattern in ("arrays-*.bin", "weights.npy"):
        [file] = listed_project.folder.rglob(pattern)
        zero_middle(file)
        damaged_content = file.read_bytes()
        assert compute_results() == expected
        [rebuilt] = listed_project.folder.rglob(pattern)
        assert rebuilt.read_bytes() != damaged_content
