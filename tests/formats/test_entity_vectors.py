import gzip

import pytest

from workbench import UserError
from workbench.formats.entity_vectors import read_entity_vectors
from workbench.formats.files import InputFile

NAMES = {"2": "Łąka Sørli", "Q7": "Alder", "Q8": "Kestrel Freight"}
TEXT = "2 2\nAlder 9 9\nENTITY/Alder 1 2\nENTITY/Łąka_Sørli 3 4\nthe 5 6\n"


def read_vectors(content):
    vectors = read_entity_vectors(InputFile("vectors.txt", content), NAMES)
    return {id: vector.tolist() for id, vector in vectors.items()}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", " \r\n").encode("utf-16"),
        "Q7\t1 2\n\nENTITY/Łąka Sørli\t3 4".encode("utf-8-sig"),
    ],
)
def test_vectors_are_keyed_by_id_or_name_and_entities_outrank_words(content):
    assert read_vectors(content) == {"Q7": [1, 2], "2": [3, 4]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("the 1 2", "no vector for any entry"),
        ("Q7 1 2\nQ8 1", "differ in length"),
        ("Q7 1 2\nQ8 1 nan", "Line 2"),
        ("Q7 one", "Line 1"),
    ],
)
def test_a_malformed_vector_file_raises_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        read_vectors(text.encode())
