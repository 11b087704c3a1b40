"""Look-ups in the bundled word lists, which tell ordinary words from names."""

from collections import defaultdict
from functools import cache, lru_cache
from importlib.resources import files
from itertools import permutations

from workbench.structure.kind import Dictionary
from workbench.text.keys import word_key, word_keys

_SUFFIX_RULES = (("s", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"))


@lru_cache(1 << 16)
def compute_phrase_key(text: str) -> str:
    """Return the keys of the words of `text`, concatenated."""
    return "".join(word_keys(text))


@cache
def _load_dictionary(name: str) -> Dictionary:
    path = files("workbench.bundled_dictionaries") / f"{name}.txt"
    return Dictionary(name, path.read_text("utf-8"))


def _read_words(file_name: str) -> set[str]:
    lines = (files(__package__) / file_name).read_text("utf-8").splitlines()
    return {word for line in lines if not line.startswith("#") for word in line.split()}


@cache
def load_word_keys(*names: str) -> frozenset[str]:
    """Return the keys of the one-word entries of some bundled lists."""
    entries = (entry for name in names for entry in _load_dictionary(name).entries)
    return frozenset(word_key(entry) for entry in entries if " " not in entry)


@cache
def load_phrase_keys(*names: str) -> frozenset[str]:
    """Return the `compute_phrase_key` of every entry of some bundled lists."""
    entries = (entry for name in names for entry in _load_dictionary(name).entries)
    return frozenset(map(compute_phrase_key, entries))


@cache
def load_place_keys() -> frozenset[str]:
    """Return the phrase keys of cities, regions and countries."""
    ambiguous = map(word_key, _read_words("ambiguous_places.txt"))
    return load_phrase_keys("city", "region", "country").union(ambiguous)


@cache
def load_brand_keys() -> frozenset[str]:
    """Return the phrase keys of well-known companies."""
    return load_phrase_keys("brand").union(map(word_key, _read_words("ambiguous_brands.txt")))


@cache
def load_stop_words() -> frozenset[str]:
    """Return the keys of the words that are never a name on their own, even if capitalised."""
    return load_word_keys("small_word", "month", "weekday", "number_word", "ordinal", "honorific")


def is_listed_name(word: str, dictionary: str) -> bool:
    """Whether the bundled `dictionary` has `word`, and it is not also an ordinary word."""
    return (key := word_key(word)) in load_word_keys(dictionary) and not is_ordinary_word(key)


def is_ordinary_word(key: str) -> bool:
    """Whether `key` is one of about 2,000 common English words, or an inflection of one."""
    return _has_stem(key, _load_ordinary_words())


@lru_cache(1 << 16)
def is_dictionary_word(key: str) -> bool:
    """Whether `key` is one of about 20,000 lower-case English words, or an inflection of one."""
    return _has_stem(key, _load_dictionary_words())


def _has_stem(key: str, words: frozenset[str]) -> bool:
    return key in words or any(
        key.removesuffix(suffix) + replacement in words
        for suffix, replacement in _SUFFIX_RULES
        if key.endswith(suffix) and len(key) - len(suffix) > 2
    )


@cache
def _load_ordinary_words() -> frozenset[str]:
    listed = load_word_keys("common_word", "colour", "direction", "sport", "job_role")
    return load_stop_words() | listed | _read_words("ordinary_words.txt")


@cache
def _load_dictionary_words() -> frozenset[str]:
    return _load_ordinary_words() | _read_words("english_words.txt")


def is_well_known(name: str) -> bool:
    """Whether well_known_names.txt has `name`, as a full name or as a short form."""
    return compute_phrase_key(name) in _load_well_known_keys() or bool(list_known_meanings(name))


def list_known_meanings(name: str) -> list[str]:
    """Return the full names that `name` is known to stand for: `United Nations` for `U.N.`.

    An acronym must be in capitals, and any other form capitalised. That may be a plural.
    """
    if name[:1].islower():
        return []
    key, meanings = compute_phrase_key(name), _load_known_meanings()
    pairs = meanings.get(key) or (meanings.get(key[:-1], []) if name.endswith("s") else [])
    return [full_name for form, full_name in pairs if name.isupper() or not form.isupper()]


@cache
def _load_well_known_names() -> list[list[str]]:
    text = (files(__package__) / "well_known_names.txt").read_text("utf-8")
    return Dictionary("well_known_names", text).groups


@cache
def _load_well_known_keys() -> frozenset[str]:
    return frozenset(compute_phrase_key(full_name) for full_name, *_ in _load_well_known_names())


@cache
def _load_known_meanings() -> dict[str, list[tuple[str, str]]]:
    """Return each short form and its full name, by the short form's phrase key."""
    pairs = [(form, full) for full, *forms in _load_well_known_names() for form in forms]
    for forms in _load_dictionary("country").groups:
        pairs += [pair for pair in permutations(forms, 2) if not pair[1].isupper()]
    meanings = defaultdict(list)
    for form, full_name in pairs:
        meanings[compute_phrase_key(form)].append((form, full_name))
    return dict(meanings)
