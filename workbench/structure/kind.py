"""A kind of name, as data: its parts, dictionaries, rules, examples and variant recipes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import regex

from workbench.errors import UserError
from workbench.text.spans import Spans

IDENTIFIER = r"\w[\w\-./+&]*(?: [\w\-./+&]+)*"


@dataclass(frozen=True)
class Part:
    """A label that spans of a name can have, such as `suffix`."""

    name: str
    description: str = ""
    dictionaries: tuple[str, ...] = ()  # the dictionaries whose entries are usually this part


@dataclass(frozen=True, eq=False)
class Kind:
    """The schema and prior knowledge of one type of name, such as company or person.

    `rules` and `examples` are its starter rules and starter examples.

    Raises:
        UserError: There is no part, or a part's name is invalid or repeated.
    """

    name: str
    parts: tuple[Part, ...]
    description: str = ""
    core: str | None = None  # the part that no name of this kind lacks
    dictionaries: Mapping[str, Dictionary] = field(default_factory=dict)  # all that rules may use
    rules: tuple[str, ...] = ()
    examples: Mapping[str, Spans] = field(default_factory=dict)
    recipes: str = ""  # in the text form that `workbench.variants` reads
    related: tuple[Kind, ...] = ()  # the starter kinds that its tagger may transfer from

    def __post_init__(self) -> None:
        names = self.part_names
        if not names:
            raise UserError(f"The kind {self.name!r} needs at least one part.")
        for name in names:
            if not regex.fullmatch(IDENTIFIER, name):
                raise UserError(f"{name!r} can't name a part. Use letters, digits, - and _.")
            if names.count(name) > 1:
                raise UserError(f"The part {name!r} is listed twice.")

    @property
    def part_names(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts)


@dataclass(frozen=True)
class Dictionary:
    """A gazetteer. In `text`, `#` starts a comment line and ` | ` separates synonyms."""

    name: str
    text: str = ""

    @cached_property
    def groups(self) -> list[list[str]]:
        """The forms on each line. The first form of a line is its standard one."""
        lines = (line.strip() for line in self.text.splitlines())
        return [
            [form.strip() for form in line.split("|") if form.strip()] if "|" in line else [line]
            for line in lines
            if line.strip("| ") and not line.startswith("#")
        ]

    @cached_property
    def entries(self) -> list[str]:
        """All forms of all lines."""
        return [form for group in self.groups for form in group]

    @cached_property
    def is_parser_feature(self) -> bool:
        """False if a comment line starts with `# For matching only`."""
        return "\n# For matching only" not in f"\n{self.text}"

    def with_entries(self, entries: Iterable[str]) -> Dictionary:
        """Return a copy with a line appended for each of `entries` that is new."""
        known = set(self.entries)
        lines = [entry for entry in dict.fromkeys(entries) if entry not in known]
        return Dictionary(self.name, "\n".join([*self.text.splitlines(), *lines, ""]))
