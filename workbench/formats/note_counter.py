"""Counts what a reader or writer leaves out or changes, for its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from workbench.errors import UserError
from workbench.text.formatting import pluralize


@dataclass
class NoteCounter:
    """Counts skipped or altered items by cause, with the first example of each."""

    _counts: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)

    def add(self, template: str, noun: str, example: str, count: int = 1) -> None:
        """Count items for one cause.

        Args:
            template: The note, with `{}` for the count and the noun.
            noun: What is counted, in the singular.
            example: One such item, or an empty string.
            count: The number of items. Zero or False adds no note.
        """
        if count:
            previous_count, first_example = self._counts.get((template, noun), (0, example[:60]))
            self._counts[template, noun] = previous_count + count, first_example

    def add_note(self, note: str) -> None:
        """Add a complete `note`, once."""
        self._counts[note.removesuffix("."), ""] = 1, ""

    @contextmanager
    def skip_errors(self) -> Iterator[None]:
        """Turn a `UserError` about one of several files into a note."""
        try:
            yield
        except UserError as error:
            self.add_note(f"Skipped: {error}")

    @property
    def notes(self) -> tuple[str, ...]:
        """One sentence for each cause, in order of first occurrence."""
        return tuple(
            template.replace(
                "{}",
                pluralize(count, noun, noun + "es" if noun.endswith("s") else None),
                count=-1 if noun else 0,
            )
            + (f" (first: {first_example!r})" if first_example else "")
            + "."
            for (template, noun), (count, first_example) in self._counts.items()
        )
