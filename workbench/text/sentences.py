"""Rule-based sentence splitting. It is conservative, since a wrong split can break a name."""

from collections.abc import Iterator

import regex

_MAX_SENTENCE_LENGTH = 1200  # characters: longer text is split, to bound the work per edit
_BOUNDARY = regex.compile(
    r"""
        [.!?…؟।]++ ["'”’»)\]]*+ (?<! \b(?:\p{Lu}\p{Ll}{0,4}|\p{L}|vs|[\p{L}.]\.\p{L}++)\. )
        (?<! (?:^|\s)\d{1,2}\. | \s[.!?] )             # an ordinal; a mark that stands apart
        (?= [^\S\r\n]++ ["'“‘«¿¡(]? [\p{Lu}\p{Lo}] )
      | (?<=\p{Ll}) \. (?= [ ]++ (?:The|This|These|Then|There|It|He|She|We|They|In|But) [ ] )
      | [。！？]++ [”’」』）]*+
      | (?>\r\n|[\r\n\v\f\x85\u2028\u2029])
    """,
    regex.VERSION1 | regex.VERBOSE,
)
# Mail and PDF text is wrapped at a fixed width, so a line break there is only a space.
_SOFT_LINE_BREAK = regex.compile(
    r"""(?<= ^[^\r\n]{59,99}[\p{L},] [ ]? ) \r?\n (?=[ ]?\p{L})
      | (?<= [\p{L},] [ ]? ) \r?\n (?=[ ]?\p{Ll})""",
    regex.VERSION1 | regex.VERBOSE | regex.MULTILINE,
)
_LAST_PUNCTUATION = regex.compile(r"(?r)[.;,，；、]\s|[，；、]")
_LAST_SPACE = regex.compile(r"(?r)\s")


def sentence_offsets(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each sentence, without the white space around it."""
    ends = [
        match.end()
        for match in _BOUNDARY.finditer(text)
        if not _SOFT_LINE_BREAK.match(text, match.start())
    ]
    offsets = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        for chunk_start, chunk_end in _split_long_range(text, start, end):
            chunk = text[chunk_start:chunk_end]
            if length := len(chunk.strip()):
                offset = chunk_end - len(chunk.lstrip())
                offsets.append((offset, offset + length))
    return offsets


def _split_long_range(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while end - start > _MAX_SENTENCE_LENGTH:
        window = (text, start + _MAX_SENTENCE_LENGTH // 2, start + _MAX_SENTENCE_LENGTH)
        separator = _LAST_PUNCTUATION.search(*window) or _LAST_SPACE.search(*window)
        cut = separator.end() if separator else start + _MAX_SENTENCE_LENGTH
        yield start, cut
        start = cut
    yield start, end
