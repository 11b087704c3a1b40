"""A starter kind's canonical form keeps every word of the name, whatever the parse."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from workbench.formats.kinds import list_starter_kinds, load_kind
from workbench.structure.parse import MODEL, Parse
from workbench.text.keys import word_keys
from workbench.text.spans import Span
from workbench.text.tokens import find_word_offsets
from workbench.variants import VariantGenerator

# No dictionary lists these words, so no step has grounds to remove or replace one.
UNLISTED_WORDS = ["Zorvath", "Quillim", "BRANDIQ", "telvane", "Oskrel", "Wyxe", "Ñurao", "Ждрам"]
LISTED_WORDS = ["Dr.", "Jr.", "and", "van", "of", "née", "et al.", "Ltd", "Senior", "II", "J."]


def generate_names(rng, name_count):
    for _ in range(name_count):
        words = rng.sample(UNLISTED_WORDS, rng.randint(1, 4))
        words += rng.sample(LISTED_WORDS, rng.randint(0, 3))
        rng.shuffle(words)
        yield "".join(word + rng.choice([" ", " ", " ", ", "]) for word in words).strip(", ")


def create_random_parser(rng, part_names):
    """Return a parser that gives each word a random part, or none."""

    def parse_name(text):
        spans = [
            Span(*offsets, rng.choice([*part_names, ""])) for offsets in find_word_offsets(text)
        ]
        return Parse(text, tuple(span for span in spans if span.label), 0.5, MODEL)

    return SimpleNamespace(parse=lambda names: list(map(parse_name, names)))


def count_unlisted_words(text):
    unlisted_keys = word_keys(" ".join(UNLISTED_WORDS))
    return Counter(key for key in word_keys(text) if key in unlisted_keys)


@pytest.mark.parametrize("kind_name", list_starter_kinds())
@pytest.mark.parametrize("has_random_parser", [False, True])
def test_no_word_is_lost_or_repeated(create_generator, kind_name, has_random_parser):
    rng, kind = random.Random(0), load_kind(kind_name)
    names = list(generate_names(rng, 300))
    if has_random_parser:
        generator = VariantGenerator(kind, create_random_parser(rng, kind.part_names))
    else:
        generator = create_generator(kind_name)

    canonical_forms = generator.canonical(names)

    assert [
        (name, form)
        for name, form in zip(names, canonical_forms, strict=True)
        if count_unlisted_words(name) != count_unlisted_words(form)
    ] == []


@pytest.mark.parametrize(
    ("kind_name", "name", "expected"),
    [
        ("person", "Dr. Oren Bishop", "Oren Bishop"),
        ("person", "The Hon. Ada Quennell", "Ada Quennell"),
        ("person", 'Tolland, Prof. Edith "Edie"', "Edith Tolland"),
        ("person", 'Edith "Edie" Tolland (Marsh)', "Edith Tolland (Marsh)"),
        ("person", "Amos T. Leonard Pellworth", "Amos T. Leonard Pellworth"),
        ("person", "Clara Vantrell née Ashdown", "Clara Vantrell née Ashdown"),
        ("person", "Prince Harkel", "Prince Harkel"),
        ("person", "Ilse und Tomas Verrin", "Ilse und Tomas Verrin"),
        ("person", "김서윤", "김서윤"),
        ("company", "Larkmoor LLC d/b/a Blue Oar Cafe", "Larkmoor LLC"),
        ("company", "Larkmoor LLC c/o Ashby Agents", "Larkmoor LLC"),
        ("company", "Undivided Attention Coaching LLC", "Undivided Attention Coaching LLC"),
        ("company", "B T A Roofing LLC", "B T A Roofing LLC"),
    ],
)
def test_only_titles_nicknames_and_other_names_are_removed(
    create_generator, kind_name, name, expected
):
    assert create_generator(kind_name).canonical([name]) == [expected]


def test_user_steps_apply_as_written(create_generator):
    generator = create_generator("person", recipes="canonical: reorder <given> <family>")

    assert generator.canonical(["Quillan, Marta R"]) == ["Marta Quillan"]
