"""The `--author` option of the commands that record decisions."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option, Typer

from workbench.cli.options import declare_options
from workbench.project.events.authors import AUTHOR_VARIABLE

_AuthorOption = Annotated[
    str | None,
    Option(
        "--author",
        metavar="NAME",
        help=f"Who decides. Default: ${AUTHOR_VARIABLE}, or the login name.",
    ),
]


def add_author_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--author` to `command`. The value is passed on as an environment variable."""

    @wraps(command)
    def with_author(author: str | None, **arguments: Any) -> None:
        if author:
            os.environ[AUTHOR_VARIABLE] = author  # inherited by subprocesses
        command(**arguments)

    declare_options(with_author, {"author": _AuthorOption})
    return with_author


def add_author_option_to_group(group: Typer) -> Typer:
    """Add `--author` to every command of `group`, and return the group."""
    for command in group.registered_commands:
        command.callback = command.callback and add_author_option(command.callback)
    return group
