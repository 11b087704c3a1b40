from workbench import Project
from workbench.project.parsing import progress

NAMES = [f"{brand} {item}" for brand in ("Zor", "Mux", "Blen") for item in ("shim", "dowel", "pin")]


def create_blank_project(directory):
    project = Project.create(directory)
    project.kinds.add("product", parts=["brand", "item"])
    return project, project.names.add(NAMES, kind="product")


def label_name(project, text):
    space = text.index(" ")
    return project.labelling.label(text, [(0, space, "brand"), (space + 1, len(text), "item")])


def test_the_curve_refits_only_uncached_points(tmp_path, monkeypatch):
    refits, learner = [], progress.Learner
    monkeypatch.setattr(progress, "Learner", lambda *a: refits.append(a) or learner(*a))
    project, _ = create_blank_project(tmp_path)
    cached_points, keys = [], []
    for labels, text in enumerate(NAMES[:3]):
        cached_points.append((labels, project.progress.compute_coverage()))
        keys.append(label_name(project, text))
    assert sorted(Project(tmp_path).progress.curve())[:3] == cached_points
    assert not refits

    project.labelling.undo(keys[0])
    assert [point.labels for point in project.progress.curve()] == [2, 0, 1]
    assert [list(feedback.labels) for *_, feedback in refits] == [[NAMES[1]]]


def test_a_sample_of_rows_keeps_their_order(tmp_path):
    project, imported = create_blank_project(tmp_path)
    sampled = [parse.text for parse in project.structure.parse_imported(imported, max_rows=4)]
    assert sampled == [name for name in NAMES if name in sampled] != NAMES[:4]
    assert len(sampled) == 4
    assert len(project.structure.parse_imported(imported, max_rows=99)) == len(NAMES)
