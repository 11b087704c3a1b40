"""Reports a failed command as one line and an exit code, without a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from typer import BadParameter
from typer.core import TyperGroup

from workbench.cli.output import print_messages
from workbench.errors import UserError

_UsageError: Any = BadParameter.__base__  # Typer has no public name for it
_EXIT_USAGE, _EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE = 2, 130, 141  # shell conventions


class ErrorHandlingGroup(TyperGroup):
    """Command group that handles errors before Typer, which prints nothing or several lines."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _report_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _report_errors():
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result


@contextmanager
def _report_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _exit_with_message(f"Error: {error}")
    except _UsageError as error:
        if "\n" in (message := error.format_message()):  # a group's help, for no arguments
            raise
        command = error.ctx.command_path if error.ctx else "workbench"
        _exit_with_message(f"Error: {message} See: {command} --help", _EXIT_USAGE)
    except KeyboardInterrupt:
        _exit_with_message("Stopped. What was reported as done is saved.", _EXIT_INTERRUPTED)
    except BrokenPipeError:
        _exit_with_message(
            "Stopped, since the program that read the output has closed it.", _EXIT_BROKEN_PIPE
        )
    except ModuleNotFoundError as error:  # in the small runtime
        _exit_with_message(
            f"Error: This needs the package {error.name}, which is not installed. Install it, or "
            "the whole product with `pip install .` in your clone."
        )
    except MemoryError:
        _exit_with_message(
            "Error: There is not enough memory. Close other programs, or split the file."
        )
    except OSError as error:
        path_suffix = f": {error.filename}" if error.filename else ""
        advice = "Check the path, that you may use it, and that the disk has room."
        _exit_with_message(f"Error: {error.strerror or error}{path_suffix}. {advice}")


def _exit_with_message(message: str, exit_code: int = 1) -> NoReturn:
    with suppress(OSError):
        print_messages(message)
    try:
        sys.stdout.flush()
    except OSError:  # Python would flush again at exit, and print a warning
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(exit_code)
