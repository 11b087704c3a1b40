"""Models that version 0.1.0 saved still load, and give the output that it recorded.

The archive has each tagger and two linkers. To keep it small, every weight tensor repeats 101
random values, so the recorded output is arbitrary but depends on every stored name and feature.
"""

import json
import tarfile
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from workbench.linking import Entity, Linker
from workbench.tagging import Mention, Name, Spotter, load_tagger

TAGGERS = ["bilstm", "fofe", "cnn-gru", "attention", "bilstm+fofe", "pretrained", "transformer"]


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    with tarfile.open(Path(__file__).parent / "formats" / "format-1.tar.xz") as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def expected(models_directory):
    return json.loads((models_directory / "expected.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def entities(expected):
    return [
        Entity(id, name, tuple(aliases), *rest) for id, name, aliases, *rest in expected["entities"]
    ]


def read_stored_names(directory):
    """Return the manifest's settings and the array keys, without what the libraries write."""
    settings = json.loads((directory / "tagger.json").read_text("utf-8"))["settings"]
    keys = {key for file in directory.glob("*.safetensors") for key in load_file(file)}
    return settings | {"config": None, "tokenizer": None}, keys


@pytest.mark.parametrize("name", TAGGERS)
def test_a_saved_tagger_gives_the_recorded_candidates(name, models_directory, expected, entities):
    spotter = Spotter(
        Name(text, entity.id, entity.type)
        for entity in entities
        for text in (entity.name, *entity.aliases)
    )
    [candidates] = load_tagger(models_directory / name, spotter).candidates_in([expected["text"]])
    scores = {(start, end, label): score for start, end, label, score in candidates}
    recorded = {
        (start, end, label): score for start, end, label, score in expected["taggers"][name]
    }
    assert {key: scores.get(key) for key in recorded} == pytest.approx(recorded, abs=0.003)


@pytest.mark.parametrize("name", [name for name in TAGGERS if "+" not in name])
def test_a_tagger_is_saved_under_the_same_names(name, models_directory, tmp_path):
    load_tagger(models_directory / name).save(tmp_path)
    assert read_stored_names(tmp_path) == read_stored_names(models_directory / name)


@pytest.mark.parametrize("name", ["linker", "joint-linker"])
def test_a_saved_linker_gives_the_recorded_scores(name, models_directory, expected, entities):
    is_joint = name == "joint-linker"
    embedder = load_tagger(models_directory / "transformer").embedder if is_joint else None
    linker = Linker(entities).with_model(models_directory / name, embedder=embedder)
    rankings = linker.all_candidates(
        expected["text"], [Mention(*row) for row in expected["mentions"]]
    )
    for candidates, recorded in zip(rankings, expected["linkers"][name], strict=True):
        scores = {candidate.id: candidate.score for candidate in candidates}
        assert scores == pytest.approx(recorded, abs=0.001)
