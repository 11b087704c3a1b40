"""The recipe language: a score and a chain of steps on each line. See docs/variants.md."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import regex

from workbench.errors import UserError

_TARGET = r"""(?:[ ]+(?:
    (?P<parts>(?:<[^<>]+>|"[^"\w]*")(?:[ ]*(?:<[^<>]+>|"[^"\w]*"))*)
  | all[ ]but[ ]+(?P<spared><[^<>]+>(?:[ ]*<[^<>]+>)*)
  | (?P<place>brackets|small[ ]words|after[ ]comma|before[ ]comma)
  | (?P<place>first|last|any|all[ ]but[ ]first|all[ ]but[ ]last)[ ]+(?P<count>[1-9])
))?"""
_QUOTED = r'"(?P<words>[^"]*\w[^"]*|&)"'
_STEP = regex.compile(
    rf"""(?:
        (?P<operator>drop|keep|initial|reorder|blend|split(?:[ ]compounds)?|hyphenate|inflect
          |join(?:[ ]with[ ]case)?|acronym(?:[ ]with[ ](?:small[ ]words|ampersand|case))?)
        (?:(?:[ ]+(?P<place>before|after|outer))?[ ]+(?:@(?P<dictionary>[\w\-]+)|{_QUOTED})
          |{_TARGET})
      | (?P<operator>clip|substitute|standardize)[ ]+@(?P<dictionary>[\w\-]+){_TARGET}
      | (?P<operator>clip[ ]to)[ ]+(?P<letters>[1-9]){_TARGET}
      | (?P<operator>acronym[ ]with)[ ]+(?P<letters>[2-9])[ ]letters[ ]of{_TARGET}
      | (?P<operator>replace)[ ]+{_QUOTED}[ ]+with[ ]+{_QUOTED}
      | (?P<operator>append|prepend)[ ]+{_QUOTED}
      | (?P<operator>transliterate|expand[ ]umlauts|recase)
    )(?P<optional>\?)?""",
    regex.VERBOSE,
)
_LINE = regex.compile(
    r"(?:(?P<head>canonical|matching|ignore|[01]?\.\d+|[01])(?::\s*|\s+))?(?P<steps>.+)"
)
_STEP_TEXT = regex.compile(r'(?:"[^"]*"|<[^<>]*>|[^;])+')
_PART_OR_MARK = regex.compile(r'<([^<>]+)>|("[^"]*")')
DEFAULT_SCORE = 0.5
# The origins of a recipe. A speculative one is a starter recipe that is right too rarely to use
# without the scorer, so matching and spotting leave it out.
STARTER, SPECULATIVE, USER, LEARNED = "starter", "speculative", "user", "learned"
_MIN_STARTER_SCORE = 0.1


class RecipeStep(NamedTuple):
    """One operator, and the words that it works on: all of them, unless a field narrows it."""

    operator: str
    parts: tuple[str, ...] = ()  # for `reorder`, also marks in their quotes
    excluded_parts: tuple[str, ...] = ()  # the parts in `all but <suffix>`
    selector: str = ""
    word_count: int = 0  # the number in `first 2`
    letter_count: int = 0  # the number in `clip to 4` or `acronym with 2 letters of`
    dictionary: str = ""
    words: tuple[str, ...] = ()  # the quoted texts
    optional: bool = False  # the recipe goes on where this step changes nothing


@dataclass(frozen=True)
class Recipe:
    """A way to make variants, and the probability that its output is a real alias."""

    text: str  # the steps, without the score
    score: float = DEFAULT_SCORE
    origin: str = STARTER
    accepted: int = 0
    rejected: int = 0
    steps: tuple[RecipeStep, ...] = field(init=False, repr=False, compare=False)
    needs_parts: bool = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        steps = tuple(_parse_step(text.strip()) for text in _STEP_TEXT.findall(self.text))
        if not steps:
            raise UserError("A recipe needs at least one step.")
        object.__setattr__(self, "steps", steps)
        object.__setattr__(self, "needs_parts", any(s.parts and not s.optional for s in steps))

    @property
    def is_speculative(self) -> bool:
        return self.origin == SPECULATIVE

    def __str__(self) -> str:
        return f"{self.score:.2f} {self.text}"


class ParsedRecipes(NamedTuple):
    """The parsed content of a recipe text."""

    recipes: list[Recipe]
    canonical: tuple[RecipeStep, ...]
    tail_dictionaries: tuple[
        str, ...
    ]  # dictionaries of words such as "c/o", after which comes someone else
    matching: tuple[RecipeStep, ...]  # edits of a text that don't change which entry it means


def parse_recipes(text: str, *, origin: str = USER) -> ParsedRecipes:
    """Parse a recipe text. Of two lines with the same steps, the later one counts.

    Raises:
        UserError: A line is invalid. The message gives its number.
    """
    recipes: dict[str, Recipe] = {}
    canonical: tuple[RecipeStep, ...] = ()
    tails: tuple[str, ...] = ()
    matching: tuple[RecipeStep, ...] = ()
    for number, line in enumerate(text.splitlines(), start=1):
        match = _LINE.fullmatch(" ".join(line.split()))
        if not match or line.lstrip().startswith("#"):
            continue
        head, steps = match["head"], match["steps"]
        try:
            if head == "ignore":
                tails += (_parse_tail_marker(steps),)
            elif head == "matching":
                matching = _parse_matching_steps(steps)
            elif head == "canonical":
                canonical = tuple(step._replace(optional=True) for step in Recipe(steps).steps)
            else:
                score = min(float(head or DEFAULT_SCORE), 1.0)
                is_speculative = origin == STARTER and score < _MIN_STARTER_SCORE
                recipes[steps] = Recipe(steps, score, SPECULATIVE if is_speculative else origin)
        except UserError as error:
            raise UserError(f"Line {number} of the recipes: {error}") from None
    return ParsedRecipes(list(recipes.values()), canonical, tails, matching)


def _parse_matching_steps(text: str) -> tuple[RecipeStep, ...]:
    steps = Recipe(text).steps
    for step in steps:
        is_drop = step.operator == "drop" and bool(step.parts or step.dictionary)
        is_lookup = step.operator in ("keep", "standardize") and step.dictionary and not step.parts
        if not (is_drop or is_lookup) or step.selector or step.excluded_parts:
            raise UserError(
                f"Can't use {text!r} for matching. The steps of that line are drop <part>, "
                "drop @dictionary, keep @dictionary and standardize @dictionary."
            )
    return steps


def _parse_tail_marker(text: str) -> str:
    match = regex.fullmatch(r"from @([\w\-]+)", text)
    if not match:
        raise UserError(f"Can't ignore {text!r}. Write it as: ignore: from @care_of_marker")
    return match[1]


@lru_cache(maxsize=4096)  # so that recipes share their steps, and with them the work
def _parse_step(text: str) -> RecipeStep:
    match = _STEP.fullmatch(text)
    if not match:
        raise UserError(
            f"{text!r} is not a step. Write one such as: drop <suffix>, acronym first 2, "
            'substitute @abbreviation, or replace "Manufacturing" with "Mfg".'
        )
    return RecipeStep(
        operator=match["operator"],
        parts=_parse_parts(match["parts"]),
        excluded_parts=_parse_parts(match["spared"]),
        selector=match["place"] or "",
        word_count=int(match["count"] or 0),
        letter_count=int(match["letters"] or 0),
        dictionary=match["dictionary"] or "",
        words=tuple(match.captures("words")),
        optional=bool(match["optional"]),
    )


def _parse_parts(text: str | None) -> tuple[str, ...]:
    return tuple(part or mark for part, mark in _PART_OR_MARK.findall(text or ""))
