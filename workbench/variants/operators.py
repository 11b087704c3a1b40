"""The operators of the recipe language. Each maps the selected words of a batch to new rows."""

from collections.abc import Callable, Hashable

import numpy as np
from anyascii import anyascii

from workbench.utils.arrays import (
    BoolArray,
    IntArray,
    concatenate_ranges,
    lengths_to_offsets,
    roll_array,
)
from workbench.utils.hashing import Array, hash_texts
from workbench.variants import word_forms
from workbench.variants.config import CONFIG
from workbench.variants.recipes import RecipeStep
from workbench.variants.selection import Selection, find_phrases
from workbench.variants.synonyms import (
    depends_on_language,
    detect_language,
    is_homograph,
    list_replacements,
)
from workbench.variants.word_batch import (
    ATOMIC,
    CLOSING,
    FLAGS,
    MERGED,
    OPENING,
    REPLACED,
    SEPARATOR,
    SHORTENED,
    STOPWORD,
    TERM,
    WHOLE,
    WordBatch,
)
from workbench.variants.words import EMPTY, SPACE, compute_compact_key

# The rows are ordered by parent, and may equal their input. None stands for no rows.
Operator = Callable[[Selection, RecipeStep], WordBatch | None]

_AND_HASH, _AMPERSAND_HASH = hash_texts(["and", "&"])
_MAX_BLENDED_WORDS = 3
_MAX_COUNTRY_CODE_LENGTH = 3


def _drop_words(selection: Selection, _: RecipeStep) -> WordBatch:
    batch, remaining = selection.batch, ~selection.mask
    # "Bank of" is no name: a stopword that is left at either end is dropped too.
    if (remaining & batch.is_stopword).any():
        first = batch.find_bounds(remaining & (~batch.is_stopword | (batch.positions == 0)))[0]
        last = batch.find_bounds(remaining & (~batch.is_stopword | batch.is_last))[1]
        has_content = batch.count(remaining & ~batch.is_stopword) > 0
        remaining &= batch.mask_between(first, np.where(has_content, last, -1))
    outputs = batch.select(remaining)
    # The dot of "Amazon.com" joins two words, and goes with the second.
    is_cut = ~remaining & (batch.words[:, SEPARATOR] | batch.words[:, OPENING] == EMPTY)
    if is_cut.any():
        ends = roll_array(is_cut, -1)[remaining]
        outputs.words[ends, CLOSING] = batch.vocabulary.map(
            _remove_dot, outputs.words[ends, CLOSING]
        )
    return outputs


def _keep_words(selection: Selection, step: RecipeStep) -> WordBatch:
    return _drop_words(Selection(selection.batch, ~selection.mask), step)


def _mark_shortened(words: Array, mask: BoolArray) -> None:
    moved = words[:, WHOLE] * mask
    words[:, SHORTENED] |= moved
    words[:, WHOLE] -= moved


def _get_initial(word: str) -> str:
    return word[0].upper()


def _get_prefix(word: str, length: int) -> str:
    return word[:length]


def _remove_dot(closing: str) -> str:
    return closing.lstrip(".")


def _add_dot(closing: str) -> str:
    return f".{closing.lstrip('.')}"


def _rewrite_words(
    batch: WordBatch, mask: BoolArray, function: Callable[..., str], *arguments: Hashable
) -> WordBatch:
    """Apply `function` to the masked words, and return the rows in which one changes."""
    terms = batch.terms.copy()
    terms[mask] = batch.vocabulary.map(function, terms[mask], *arguments)
    is_changed = batch.count(terms != batch.terms) > 0
    outputs = batch.take(is_changed.nonzero()[0])
    outputs.words[:, TERM] = terms[is_changed[batch.rows]]
    return outputs


def _shorten_words(selection: Selection, step: RecipeStep) -> WordBatch:
    """Implement `initial` and `clip to`."""
    batch, mask = selection
    vocabulary, words, is_clip = batch.vocabulary, batch.words.copy(), step.letter_count > 0
    min_length = step.letter_count + 3 if is_clip else 2
    mask = mask & ~batch.has_flag(ATOMIC if is_clip else ATOMIC | STOPWORD)
    mask &= vocabulary.text_lengths[batch.terms] >= min_length
    indices = mask.nonzero()[0]
    if is_clip:
        words[indices, TERM] = vocabulary.map(_get_prefix, batch.terms[indices], step.letter_count)
    else:
        words[indices, TERM] = vocabulary.map(_get_initial, batch.terms[indices])
    closings = words[indices, CLOSING]
    words[indices, CLOSING] = vocabulary.map(_remove_dot if is_clip else _add_dot, closings)
    _mark_shortened(words, mask)
    return batch.with_words(words)


def _merge_words(selection: Selection, pieces: Array, counts: IntArray) -> WordBatch:
    """Replace each row's selected words by one word: the concatenation of `counts` `pieces`."""
    batch, mask = selection
    first, last = batch.find_bounds(mask)
    merged, starts = batch.words.take(first, axis=0), lengths_to_offsets(counts)[:-1]
    merged[:, TERM] = batch.vocabulary.concatenate(pieces[:, TERM].astype(np.int64), counts, pieces)
    merged[:, FLAGS] = merged[:, FLAGS] & ~STOPWORD | ATOMIC | MERGED
    merged[:, CLOSING] = batch.vocabulary.map(_remove_dot, batch.words[last, CLOSING])
    for column in (WHOLE, SHORTENED):
        merged[:, column] = np.bitwise_or.reduceat(pieces[:, column], starts)
    if mask.all():
        return batch.with_words(merged, np.ones(len(batch), np.int64))
    remaining = ~mask
    remaining[first] = True
    outputs = batch.select(remaining)
    outputs.words[outputs.starts + batch.positions[first]] = merged
    return outputs


def _remove_dots(word: str) -> str:
    return word.replace(".", "")


def _get_capitals(word: str, length: int) -> str:
    return word[:length].upper() if word[:length].isalpha() else word[0].upper()


def _get_small_initial(word: str) -> str:
    return "&" if compute_compact_key(word) == "and" else word[0].lower()


def _make_acronym(selection: Selection, step: RecipeStep) -> WordBatch | None:
    batch, mask = selection
    if step.letter_count:  # the selected words give several letters to the whole name's acronym
        is_extended, mask = mask & ~batch.is_stopword, np.ones_like(mask)
        selection = Selection(batch, mask)
    is_content, is_atomic = mask & ~batch.is_stopword, batch.has_flag(ATOMIC)
    if keeps_case := step.operator == "acronym with case":
        is_capitalized = batch.vocabulary.evaluate(str.istitle, batch.terms) > 0
        is_content |= mask & is_capitalized & (batch.positions > 0)
    counts, is_piece = batch.count(is_content), is_content
    is_valid = (counts >= 2) & (counts <= CONFIG.max_acronym_words)
    is_valid &= batch.count(is_content & is_atomic) < counts
    if step.operator in ("acronym with small words", "acronym with ampersand"):
        is_inner = mask & batch.is_stopword & batch.mask_between(*batch.find_bounds(is_content))
        if step.operator == "acronym with ampersand":
            is_inner &= batch.key_hashes == _AND_HASH
        is_piece, inner_counts = is_content | is_inner, batch.count(is_inner)
        is_valid &= inner_counts > 0
        counts = counts + inner_counts
    if not is_valid.any():
        return None
    indices = (is_piece & is_valid[batch.rows]).nonzero()[0]
    pieces, terms, vocabulary = batch.words.take(indices, 0), batch.terms[indices], batch.vocabulary
    is_small, is_whole = ~is_content[indices], is_atomic[indices] & is_content[indices]
    pieces[:, TERM] = vocabulary.map(word_forms.extract_acronym_letter, terms, keeps_case)
    if step.letter_count:
        is_long = is_extended[indices]
        pieces[is_long, TERM] = vocabulary.map(_get_capitals, terms[is_long], step.letter_count)
    for is_special, function in ((is_small, _get_small_initial), (is_whole, _remove_dots)):
        if is_special.any():
            pieces[is_special, TERM] = vocabulary.map(function, terms[is_special])
    _mark_shortened(pieces, ~is_whole)
    return _merge_words(selection.filter(is_valid), pieces, counts[is_valid])


def _join_words(selection: Selection, step: RecipeStep) -> WordBatch | None:
    batch, mask = selection
    is_letter = mask & (batch.vocabulary.text_lengths[batch.terms] == 1)
    counts = batch.count(mask)
    if not (is_valid := (counts > 1) & (batch.count(is_letter) == 0)).any():
        return None
    selection, counts = selection.filter(is_valid), counts[is_valid]
    pieces = selection.batch.words.compress(selection.mask, axis=0)
    if step.operator == "join":
        is_later = np.ones(len(pieces), np.bool_)
        is_later[lengths_to_offsets(counts)[:-1]] = False
        pieces[is_later, TERM] = batch.vocabulary.map(str.lower, pieces[is_later, TERM])
    return _merge_words(selection, pieces, counts)


def _blend_words(selection: Selection, _: RecipeStep) -> WordBatch | None:
    """Join the first syllables of all words, and then of three words' outer two: `Caltech`."""
    batch, mask = selection
    vocabulary, is_content = batch.vocabulary, mask & ~batch.is_stopword
    counts = batch.count(is_content)
    is_valid = (counts >= 2) & (counts <= _MAX_BLENDED_WORDS)
    terms = batch.terms * (is_content & is_valid[batch.rows])
    syllables = vocabulary.map(word_forms.extract_first_syllable, terms)
    is_valid &= batch.count(is_content & ((syllables == EMPTY) | batch.has_flag(ATOMIC))) == 0
    if not is_valid.any():
        return None
    first, last = (bounds[is_valid] for bounds in batch.find_bounds(is_content))
    syllables[first] = vocabulary.map(str.capitalize, syllables[first])
    is_outer = np.zeros(len(mask), np.bool_)
    is_outer[first] = is_outer[last] = True
    outputs = []
    for is_blended, is_piece in ((is_valid, is_content), (is_valid & (counts > 2), is_outer)):
        if is_blended.any():
            is_piece = is_piece & is_blended[batch.rows]
            pieces = batch.words.compress(is_piece, axis=0)
            pieces[:, TERM] = syllables[is_piece]
            _mark_shortened(pieces, np.ones(len(pieces), np.bool_))
            piece_counts = batch.count(is_piece)[is_blended]
            outputs.append(_merge_words(selection.filter(is_blended), pieces, piece_counts))
    both = WordBatch.concatenate(outputs)
    return both.take(both.parents.argsort(kind="stable"))


def _split_words(selection: Selection, step: RecipeStep) -> WordBatch | None:
    batch, mask = selection
    if step.operator == "split":
        mask = mask & (batch.vocabulary.evaluate(str.istitle, batch.terms) == 0)
        batch = _rewrite_words(batch, mask, word_forms.split_at_capitals)
    else:
        mask = mask & (batch.vocabulary.text_lengths[batch.terms] >= word_forms.MIN_COMPOUND_LENGTH)
        known_words = batch.context.lexicon.common_words
        batch = _rewrite_words(batch, mask, word_forms.split_compound, known_words)
    if not batch:
        return None
    pieces = [text.split() for text in batch.vocabulary.list_texts(batch.terms)]
    counts = np.array(list(map(len, pieces)))
    words, offsets = batch.words.repeat(counts, axis=0), lengths_to_offsets(counts)
    words[:, TERM] = batch.vocabulary.add([text for texts in pieces for text in texts])
    is_later = np.ones(len(words), np.bool_)
    is_later[offsets[:-1]] = False
    words[is_later, SEPARATOR], words[is_later, OPENING] = SPACE, EMPTY
    words[roll_array(is_later, -1), CLOSING] = EMPTY
    return batch.with_words(words, np.add.reduceat(counts, batch.starts))


def _hyphenate_words(selection: Selection, _: RecipeStep) -> WordBatch:
    """`Lina Meyer` stays whole: another word must be one syllable, as a Chinese surname is."""
    batch, mask = selection
    is_syllable = batch.vocabulary.evaluate(word_forms.is_name_syllable, batch.terms * ~mask) > 0
    has_syllable = batch.count(is_syllable & ~batch.is_stopword) > 0
    return _rewrite_words(batch, mask & has_syllable[batch.rows], word_forms.hyphenate_syllables)


def _inflect_words(selection: Selection, _: RecipeStep) -> WordBatch:
    batch, mask = selection
    mask = mask & ~batch.has_flag(ATOMIC | STOPWORD)
    return _rewrite_words(batch, mask, word_forms.toggle_plural)


def _rewrite_non_ascii(selection: Selection, step: RecipeStep) -> WordBatch:
    """Implement `transliterate` and `expand umlauts`."""
    batch = selection.batch
    function = anyascii if step.operator == "transliterate" else word_forms.expand_umlauts
    batch = _rewrite_words(
        batch, batch.vocabulary.evaluate(str.isascii, batch.terms) == 0, function
    )
    return batch.take((batch.count(batch.words[:, TERM] == EMPTY) == 0).nonzero()[0])


def _reorder_words(selection: Selection, step: RecipeStep) -> WordBatch:
    """Move the selected words to the front, unless `step` lists parts."""
    if step.parts:
        return _reorder_parts(selection.batch, step.parts)
    batch, mask = selection.filter(~selection.mask[selection.batch.starts])
    words = batch.words.copy()
    words[mask, OPENING] = words[mask, CLOSING] = EMPTY
    first, last = batch.find_bounds(~mask)
    words[first, SEPARATOR] = SPACE
    is_kept = np.ones(len(words), np.bool_)
    is_kept[last] = ~batch.is_stopword[last]
    order = (2 * batch.rows + ~mask).argsort(kind="stable")
    return batch.with_words(words.take(order[is_kept[order]], axis=0), batch.count(is_kept))


def _reorder_parts(batch: WordBatch, items: tuple[str, ...]) -> WordBatch:
    """Write only the parts among `items`, in that order, and with its quoted marks."""
    separators, groups, rows = np.full(len(batch), SPACE), [], []
    is_and = batch.key_hashes == _AND_HASH
    for item in items:
        if item.startswith('"'):
            separators[:] = batch.vocabulary.add([item.strip('" ') + " "])
            continue
        mask = batch.has_part([item])
        first, last = batch.find_bounds(mask)
        if is_and.any():  # the "and" of "Ilse and Tomas" stays between them
            mask |= is_and & batch.mask_between(first, last)
        indices, is_present = mask.nonzero()[0], last >= 0
        group = batch.words.take(indices, axis=0)
        group[first[batch.rows[indices]] == indices, SEPARATOR] = separators[is_present]
        separators[is_present] = SPACE
        groups.append(group)
        rows.append(batch.rows[indices])
    all_rows = np.concatenate(rows)
    words = np.concatenate(groups).take(all_rows.argsort(kind="stable"), axis=0)
    return batch.with_words(words, np.bincount(all_rows, minlength=len(batch)))


def _replace_ranges(
    batch: WordBatch, starts: IntArray, lengths: IntArray, terms: IntArray
) -> WordBatch:
    """Replace each of the disjoint ranges of words by one of `terms`."""
    vocabulary, words, old_terms = batch.vocabulary, batch.words.copy(), batch.terms[starts]
    is_lower = (vocabulary.evaluate(str.islower, old_terms) > 0) & ~batch.is_stopword[starts]
    if is_lower.any():
        is_lower &= vocabulary.evaluate(str.istitle, terms) > 0
        terms = terms.copy()
        terms[is_lower] = vocabulary.map(str.lower, terms[is_lower])
    last, covered = starts + lengths - 1, concatenate_ranges(starts, lengths)
    words[starts, TERM] = terms
    words[starts, CLOSING] = vocabulary.map(_remove_dot, words[last, CLOSING])
    words[starts, FLAGS] |= REPLACED * ((terms != old_terms) | (lengths > 1))
    offsets = lengths_to_offsets(lengths)[:-1]
    words[starts, WHOLE] = np.bitwise_or.reduceat(words[covered, WHOLE], offsets)
    is_ampersand = (vocabulary.spelling_hashes[old_terms] == _AMPERSAND_HASH) & ~batch.is_last[last]
    # AT&T needs spaces around "and".
    words[starts[is_ampersand], SEPARATOR] = words[last[is_ampersand] + 1, SEPARATOR] = SPACE
    remaining = np.ones(len(words), np.bool_)
    remaining[covered] = False
    remaining[starts] = True
    return batch.with_words(words.compress(remaining, axis=0), batch.count(remaining))


def _replace_words(selection: Selection, step: RecipeStep) -> WordBatch:
    batch, mask = selection
    first, last = batch.find_bounds(mask)
    terms = batch.vocabulary.add([step.words[1].strip()]).repeat(len(batch))
    return _replace_ranges(batch, first, last - first + 1, terms)


def _add_word(selection: Selection, step: RecipeStep) -> WordBatch:
    batch = selection.batch
    term = batch.vocabulary.add([step.words[0].strip()])
    is_present = batch.count(batch.key_hashes == batch.vocabulary.key_hashes[term]) > 0
    batch = selection.filter(~is_present).batch
    indices = batch.starts + batch.lengths * (step.operator == "append")
    added = WordBatch.from_terms(batch.context, term, term).words
    return batch.with_words(np.insert(batch.words, indices, added, axis=0), batch.lengths + 1)


def _replace_synonyms(selection: Selection, step: RecipeStep) -> WordBatch | None:
    """Implement `standardize` for all listed forms at once, and `substitute` and `clip` singly."""
    batch, mask = selection
    vocabulary, lexicon, _, texts = batch.context
    index = lexicon.get_index(step.dictionary)
    starts, lengths, phrase_ids, phrases = find_phrases(batch, index, mask)
    if not len(starts):
        return None
    # A case is a phrase with its first word as written, and for a few phrases also its name.
    codes = (phrase_ids * len(vocabulary) + batch.terms[starts]) * 2 + batch.is_stopword[starts]
    names = batch.names[batch.rows[starts]]
    needs_name = np.zeros(len(phrases), np.bool_)
    for phrase_id in set(phrase_ids.tolist()) if step.operator == "substitute" else ():
        needs_name[phrase_id] = depends_on_language(index, phrases[phrase_id])
    codes = codes * (len(texts) + 1) + needs_name[phrase_ids] * (names + 1)
    _, examples, cases = np.unique(codes, return_index=True, return_inverse=True)
    replacements = []
    for phrase_id, word, is_stopword, name in zip(
        phrase_ids[examples].tolist(),
        vocabulary.list_texts(batch.terms[starts[examples]]),
        batch.is_stopword[starts[examples]].tolist(),
        names[examples].tolist(),
        strict=True,
    ):
        phrase = phrases[phrase_id]
        language = detect_language(texts[name]) if needs_name[phrase_id] else ""
        forms = list_replacements(step.operator, index, phrase, word, language)
        if forms and len(phrase) == 1 and not step.parts:  # IN may be Indiana, but "in" is not
            if is_stopword:
                forms = forms if phrase == ("and",) else ()
            elif is_homograph(word, index.lines[phrase], lexicon.common_words):
                forms = ()
        replacements.append(forms)
    form_counts = np.array(list(map(len, replacements)))
    form_terms = vocabulary.add([form for forms in replacements for form in forms])
    matches = np.arange(len(starts)).repeat(form_counts[cases])
    if not len(matches):
        return None
    ranks = concatenate_ranges(np.zeros_like(cases), form_counts[cases])
    terms = form_terms[lengths_to_offsets(form_counts)[cases[matches]] + ranks]
    starts, lengths = starts[matches], lengths[matches]
    if step.operator == "standardize":
        return _replace_ranges(batch, starts, lengths, terms)
    order = np.lexsort((ranks, batch.rows[starts]))
    copies = batch.take(batch.rows[starts[order]])
    copy_starts = copies.starts + batch.positions[starts[order]]
    return _replace_ranges(copies, copy_starts, lengths[order], terms[order])


def _truecase_words(selection: Selection, _: RecipeStep) -> WordBatch | None:
    """Restore the usual case of a name that is all in one case."""
    batch, vocabulary = selection.batch, selection.batch.vocabulary
    bits = vocabulary.evaluate(word_forms.compute_case_bits, batch.terms)
    cases = np.bitwise_or.reduceat(bits, batch.starts)
    is_uncased = (cases == word_forms.HAS_UPPER) | (cases == word_forms.HAS_LOWER)
    if not (batch := selection.filter(is_uncased).batch):
        return None
    terms, words, key_lengths = batch.terms, batch.words.copy(), vocabulary.key_lengths[batch.terms]
    is_inner = (batch.positions > 0) & ~batch.is_last
    # UK, USA and the two sides of AT&T are initialisms, though they can be pronounced.
    is_tight = words[:, SEPARATOR] == EMPTY
    is_link = (
        (vocabulary.spelling_hashes[terms] == _AMPERSAND_HASH)
        & is_inner
        & is_tight
        & roll_array(is_tight, -1)
    )
    is_initialism = (roll_array(is_link, 1) | roll_array(is_link, -1)) & (key_lengths <= 2)
    countries = batch.context.lexicon.get_index("country").lines
    short = (key_lengths <= _MAX_COUNTRY_CODE_LENGTH).nonzero()[0]
    is_initialism[short] |= np.array(
        [(k,) in countries for k in vocabulary.list_keys(terms[short])], bool
    )
    for mask, function in (
        (~batch.has_flag(ATOMIC), word_forms.truecase_word),
        (batch.is_stopword & is_inner, str.lower),
        (is_initialism, str.upper),
    ):
        words[mask, TERM] = vocabulary.map(function, terms[mask])
    return batch.with_words(words)


OPERATORS: dict[str, Operator] = {
    "drop": _drop_words,
    "keep": _keep_words,
    "initial": _shorten_words,
    "clip to": _shorten_words,
    "acronym": _make_acronym,
    "acronym with small words": _make_acronym,
    "acronym with ampersand": _make_acronym,
    "acronym with case": _make_acronym,
    "acronym with": _make_acronym,
    "blend": _blend_words,
    "join": _join_words,
    "join with case": _join_words,
    "split": _split_words,
    "split compounds": _split_words,
    "hyphenate": _hyphenate_words,
    "inflect": _inflect_words,
    "reorder": _reorder_words,
    "substitute": _replace_synonyms,
    "clip": _replace_synonyms,
    "standardize": _replace_synonyms,
    "replace": _replace_words,
    "append": _add_word,
    "prepend": _add_word,
    "transliterate": _rewrite_non_ascii,
    "expand umlauts": _rewrite_non_ascii,
    "recase": _truecase_words,
}
