"""The author names that decisions are logged under."""

import getpass
import os

AUTHOR_VARIABLE = "WORKBENCH_AUTHOR"
MAX_AUTHOR_LENGTH = 60


def normalize_author(name: str | None) -> str | None:
    """Return `name` as one printable line of limited length, or None if it is blank."""
    printable = "".join(char if char.isprintable() else " " for char in name or "")
    return " ".join(printable.split())[:MAX_AUTHOR_LENGTH].strip() or None


def get_default_author() -> str:
    """Return the author in `AUTHOR_VARIABLE`, or else the login name."""
    try:
        return normalize_author(os.environ.get(AUTHOR_VARIABLE)) or getpass.getuser()
    except KeyError, OSError:  # a container may run under an id that has no name
        return "unknown"
