"""Splits documents into passages of subword pieces, which a transformer encodes at once."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from workbench.tagging.features import TokenFeatures
from workbench.tagging.gazetteer import Gazetteer
from workbench.tagging.records import MentionLists
from workbench.text.sentences import sentence_offsets
from workbench.utils.arrays import IntArray, lengths_to_offsets

Spans = Sequence[tuple[int, int]]
_MAX_PASSAGE_PIECES = 320
_MAX_ACRONYM_LENGTH = 5


class Passage(NamedTuple):
    """Consecutive whole sentences of one document.

    Attributes:
        sentences: Their indices in the corpus.
        tokens: The indices of their tokens in the corpus.
        piece_ids: The subword ids, without special tokens.
        piece_starts: For each token, the index of its first piece.
        piece_ends: For each token, the index after its last piece.
    """

    sentences: range
    tokens: slice
    piece_ids: IntArray
    piece_starts: IntArray
    piece_ends: IntArray


class _SentencePieces(NamedTuple):
    ids: IntArray
    starts: IntArray
    ends: IntArray


class PassageCorpus:
    """Some documents, as token features of their sentences and as passages.

    Args:
        texts: The documents.
        offsets: The start and end of each sentence of each text.
        gazetteer: Gives the features' matches.
        tokenizer: The transformer's.
    """

    def __init__(
        self,
        texts: Sequence[str],
        offsets: Sequence[Spans],
        gazetteer: Gazetteer,
        tokenizer: Tokenizer,
    ) -> None:
        spans = [(text, *span) for text, row in zip(texts, offsets, strict=True) for span in row]
        sentences = [text[start:end] for text, start, end in spans]
        self.features = TokenFeatures.from_sentences(sentences, gazetteer)
        self._sentence_starts = np.array([start for _, start, _ in spans], np.int64)
        self._text_offsets = lengths_to_offsets(
            np.array(list(map(len, offsets)), np.int64)
        ).tolist()
        self._truecase = cache(partial(_truecase, tokenizer))
        self._token_texts: list[str] = []  # each with the space before it
        self.passages: list[Passage] = []
        for start, end in pairwise(self._text_offsets):
            pieces = [_encode_words(tokenizer, words) for words in self._iter_words(start, end)]
            self._add_passages(start, pieces)
        self._passage_indices = np.full(len(self.features.tokens), -1)
        for index, passage in enumerate(self.passages):
            self._passage_indices[passage.tokens] = index

    @classmethod
    def from_texts(
        cls, texts: Sequence[str], gazetteer: Gazetteer, tokenizer: Tokenizer
    ) -> PassageCorpus:
        """Split each text into sentences."""
        return cls(texts, list(map(sentence_offsets, texts)), gazetteer, tokenizer)

    @classmethod
    def from_sentences(
        cls, texts: Sequence[str], gazetteer: Gazetteer, tokenizer: Tokenizer
    ) -> PassageCorpus:
        """Take each text as one sentence."""
        return cls(texts, [[(0, len(text))] for text in texts], gazetteer, tokenizer)

    def group_by_text(self, by_sentence: MentionLists) -> MentionLists:
        """Convert each sentence's mentions to each text's, with offsets into the text."""
        starts = self._sentence_starts.tolist()
        return [
            [
                mention.shift(starts[index])
                for index in range(*row)
                for mention in by_sentence[index]
            ]
            for row in pairwise(self._text_offsets)
        ]

    def locate_spans(self, text_index: int, spans: Spans) -> tuple[IntArray, IntArray, IntArray]:
        """Map character spans of one text to tokens.

        Returns:
            Each span's passage, or -1 if it has no token; its first token; and its end token.
        """
        tokens = self.features.tokens
        base, limit = tokens.offsets[self._text_offsets[text_index : text_index + 2]]
        shift = self._sentence_starts[tokens.sequence_index[base:limit]]
        starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
        first = base + (tokens.end[base:limit] + shift).searchsorted(starts, "right")
        end = base + (tokens.start[base:limit] + shift).searchsorted(ends)
        passages = np.full(len(first), -1)
        passages[first < end] = self._passage_indices[first[first < end]]
        return passages, first, end

    def get_text(self, start_token: int, end_token: int) -> str:
        """Return a span of tokens as the transformer reads it."""
        return "".join(self._token_texts[start_token:end_token]).lstrip()

    def _add_passages(self, first_sentence: int, sentences: list[_SentencePieces]) -> None:
        tokens = self.features.tokens
        offsets = lengths_to_offsets(np.array([len(pieces.ids) for pieces in sentences], np.int64))
        hashes = [zlib.crc32(pieces.ids[:4].tobytes()) for pieces in sentences]
        for start, end in _split_by_content(offsets, hashes, 0, len(sentences)):
            ids, starts, ends = map(np.concatenate, zip(*sentences[start:end], strict=True))
            indices = range(first_sentence + start, first_sentence + end)
            shift = np.repeat(offsets[start:end] - offsets[start], tokens.lengths[indices])
            token_slice = slice(*tokens.offsets[[indices.start, indices.stop]].tolist())
            self.passages.append(Passage(indices, token_slice, ids, starts + shift, ends + shift))

    def _iter_words(self, start: int, end: int) -> Iterator[list[str]]:
        """Yield the words of one text's sentences, truecased if they are in capitals."""
        features, tokens = self.features, self.features.tokens
        rows = [slice(*tokens.offsets[index : index + 2]) for index in range(start, end)]
        sentences = [
            [features.words[word] for word in tokens.word_ids[row].tolist()] for row in rows
        ]
        headlines = [text.isupper() for text in tokens.texts[start:end]]
        body = [words for words, is_upper in zip(sentences, headlines, strict=True) if not is_upper]
        body_forms = {word.upper(): word for words in reversed(body) for word in words[1:]}
        for words, row, is_headline in zip(sentences, rows, headlines, strict=True):
            if is_headline:
                words = [body_forms.get(word) or self._truecase(word) for word in words]
                words[:1] = [word[:1].upper() + word[1:] for word in words[:1]]
            else:
                words = [self._truecase(word) if _is_long_upper(word) else word for word in words]
            attached = features.token_flags[row, 0].tolist()
            words = [
                word if is_attached else f" {word}"
                for word, is_attached in zip(words, attached, strict=True)
            ]
            self._token_texts += words
            yield words


def _split_by_content(
    piece_offsets: IntArray, hashes: list[int], start: int, end: int
) -> Iterator[tuple[int, int]]:
    """Content-defined chunking of the sentences `start` to `end`: an edit moves few other cuts."""
    size = piece_offsets[end] - piece_offsets[start]
    if size <= _MAX_PASSAGE_PIECES or end - start == 1:
        if size:
            yield start, end
        return
    cuts = np.arange(start + 1, end)
    balanced = cuts[abs(piece_offsets[cuts] - piece_offsets[start] - size / 2) <= size / 4].tolist()
    cut = min(balanced, key=hashes.__getitem__, default=(start + end) // 2)
    yield from _split_by_content(piece_offsets, hashes, start, cut)
    yield from _split_by_content(piece_offsets, hashes, cut, end)


def _is_long_upper(word: str) -> bool:
    return len(word) > _MAX_ACRONYM_LENGTH and word.isupper() and word.isalpha()


def _truecase(tokenizer: Tokenizer, word: str) -> str:
    """A vocabulary has the commoner spelling in fewer pieces, or else with a lower id."""

    def estimate_rarity(spelling: str) -> tuple[int, int]:
        ids = tokenizer.encode(f" {spelling}", add_special_tokens=False).ids
        return len(ids), max(ids, default=0)

    if len(word) < 2 or "." in word:
        return word
    best = min((word.capitalize(), word.lower(), word), key=estimate_rarity)
    piece_count, _ = estimate_rarity(best)
    return best if piece_count == 1 else word.capitalize() if len(word) > 3 else word


def _encode_words(tokenizer: Tokenizer, words: list[str]) -> _SentencePieces:
    word_ends = np.cumsum(list(map(len, words)), dtype=np.int64)
    word_starts = word_ends - [len(word.lstrip()) for word in words]
    encoding = tokenizer.encode("".join(words), add_special_tokens=False)
    offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)
    starts = offsets[:, 1].searchsorted(word_starts, "right")
    ends = np.maximum(starts, offsets[:, 0].searchsorted(word_ends))
    return _SentencePieces(np.array(encoding.ids, np.int64), starts, ends)
