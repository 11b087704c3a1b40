"""Formats counts and lists for messages."""

from collections.abc import Mapping, Sequence

_MAX_CELLS = 3
_MAX_CELL_LENGTH = 60  # in characters


def pluralize(count: int, singular: str, plural: str | None = None) -> str:
    """Return `1 row` or `4,312 rows`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def join_truncated(
    texts: Sequence[str], max_items: int, *, separator: str = ", ", total: int | None = None
) -> str:
    """Return `a, b, and 12 more`. `total` counts them, where `texts` has only the first few."""
    left_out = (len(texts) if total is None else total) - max_items
    return separator.join([*texts[:max_items], f"and {left_out:,} more"] if left_out > 0 else texts)


def format_cells(cells: Mapping[str, str], limit: int = _MAX_CELLS) -> list[str]:
    """Return the first `limit` non-empty `cells` as truncated "header: value" strings.

    They distinguish rows that have the same name.
    """
    texts = [f"{header}: {cell}" for header, cell in cells.items() if cell.strip()]
    return [
        text if len(text) <= _MAX_CELL_LENGTH else f"{text[:_MAX_CELL_LENGTH]}…"
        for text in texts[:limit]
    ]
