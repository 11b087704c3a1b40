"""Chooses the forms that may replace a dictionary phrase: in its script, sense and language."""

from functools import lru_cache

import regex

from workbench.variants.config import CONFIG
from workbench.variants.dictionaries import Phrase, SynonymIndex
from workbench.variants.word_forms import is_latin
from workbench.variants.words import compute_compact_key

# The legal forms that share a dictionary line with a form of another language.
_FORMS_BY_LANGUAGE = {
    "en": "Limited|Ltd|Incorporated|Inc",
    "fr": "Limitée|Ltée|Incorporée|Société Anonyme|Société par actions simplifiée"
    "|Société en nom collectif|Société Coopérative",
    "es": "Sociedad Anónima|Sociedad por Acciones Simplificada|Sociedad por Acciones"
    "|Sociedad de Responsabilidad Limitada|Sociedad Cooperativa|Sociedad Civil|Compañía",
    "pt": "Sociedade Anônima|Companhia",
    "it": "Società in accomandita semplice|Società in nome collettivo|Società per Azioni"
    "|Società a responsabilità limitata|Società Cooperativa",
    "pl": "Spółka Akcyjna|Spółka Cywilna",
    "no": "Aksjeselskap",
    "et": "Aktsiaselts",
    "cs": "Akciová společnost",
    "tr": "Anonim Şirketi",
}
_LANGUAGE_BY_KEY = {
    compute_compact_key(form): language
    for language, forms in _FORMS_BY_LANGUAGE.items()
    for form in forms.split("|")
}
# Letters, endings and words that suggest a name's language.
_LANGUAGE_CUES = {
    language: regex.compile(pattern, regex.IGNORECASE)
    for language, pattern in {
        "fr": r"[èëîûœ]|[éè]\w*é|(?:ique|aire|eaux?|[ée]e|ances?)s?\b"
        r"|\b(?:et|du|des|les?|aux?|soci[ée]t[ée]|groupe|compagnie|cr[ée]dit|banque|france)\b",
        "es": r"ñ|(?:ci[oó]n|ciones|dad|dades|er[ií]a|eros)\b"
        r"|\b(?:y|el|los|las|servicios|industrias|espa[nñ]a|m[eé]xico|chile|argentina|colombia)\b",
        "pt": r"[ãõ]|ç[ao]|(?:dade|[aá]rios?)\b|\b(?:d[oa]s?|brasil|portugal)\b",
        "it": r"(?:zion[ei]|t[aà]\b(?<=à)|etti|ell[io])\b"
        r"|\b(?:di|della|dei|degli|gruppo|fratelli|officine|banca|servizi|italian?[ao]?)\b",
        "pl": r"[ąćęłńśźż]|sz|cz|(?:sk[ai]e?|ow[eya])\b",
        "no": r"[øæå]|\b(?:og|norsk|norge|norway)\b",
        "et": r"\b(?:eesti|tallinna|estonia)\b",
        "cs": r"[čěřšůýž]",
        "tr": r"[ğş]|(?-i:[ıİ])|\b(?:ve|sanayi|ticaret)\b",
    }.items()
}


def detect_language(name: str) -> str:
    """Return the one language that has the most cues in `name`, or else "en"."""
    counts = {language: len(cues.findall(name)) for language, cues in _LANGUAGE_CUES.items()}
    best, second = sorted(counts, key=counts.__getitem__, reverse=True)[:2]
    return best if counts[best] > counts[second] else "en"


@lru_cache(maxsize=1 << 12)
def depends_on_language(index: SynonymIndex, phrase: Phrase) -> bool:
    """Return whether `phrase` is an abbreviation that several languages share, such as `S.A.`."""
    keys = [compute_compact_key(form) for line in index.lines[phrase] for form in line]
    return "".join(phrase) not in _LANGUAGE_BY_KEY and not _LANGUAGE_BY_KEY.keys().isdisjoint(keys)


@lru_cache(maxsize=1 << 14)
def list_replacements(
    operator: str, index: SynonymIndex, phrase: Phrase, first_word: str, language: str
) -> tuple[str, ...]:
    """Return the forms that `operator` writes for `phrase`, best first.

    Args:
        operator: `substitute`, `clip` or `standardize`.
        first_word: The first word of `phrase` as the name writes it.
        language: That of the name, where `depends_on_language`.
    """
    key, script = "".join(phrase), is_latin(first_word)
    lines = [[form for form in line if is_latin(form) == script] for line in index.lines[phrase]]
    lines = list(filter(None, lines))
    if operator == "standardize":
        return (lines[0][0],) if len(lines) == 1 else ()
    language = _LANGUAGE_BY_KEY.get(key, language)
    # "John" heads a line of its own, so it is not short for the "Ioannis" of another line.
    lines = [line for line in lines if compute_compact_key(line[0]) == key] or lines
    replacements = []
    for line in lines:
        forms = [
            form
            for form in line
            if _LANGUAGE_BY_KEY.get(compute_compact_key(form), language) == language
        ]
        # "Tech" is short for several words, which are not short for each other.
        if len(lines) > 1 and compute_compact_key(line[0]) != key:
            forms = forms[:1]
        elif operator == "substitute":
            usual_forms = line[: CONFIG.substitute_form_count]
            forms = [
                f for f in forms if f in usual_forms or compute_compact_key(f) in _LANGUAGE_BY_KEY
            ]
        replacements += [
            form
            for form in forms
            if (compute_compact_key(form) != key or (key == "and" and form != first_word))
            and (operator != "clip" or len(form) < len(key))
        ]
    return tuple(dict.fromkeys(replacements))


def is_homograph(word: str, lines: list[list[str]], common_words: frozenset[str]) -> bool:
    """Return whether `word` is an everyday word that only looks like a code: "Us" is not "US"."""
    is_common = word.istitle() and compute_compact_key(word) in common_words
    return is_common and any(word.upper() in line for line in lines)
