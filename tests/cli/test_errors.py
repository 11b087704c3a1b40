import errno

import pytest
from typer import Typer

from workbench.cli.errors import ErrorHandlingGroup


@pytest.mark.parametrize(
    ("error", "exit_code", "expected_message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left on device"),
        (PermissionError(errno.EACCES, "Permission denied", "out.csv"), 1, "denied: out.csv"),
        (BrokenPipeError(errno.EPIPE, "Broken pipe"), 141, "has closed it"),
        (KeyboardInterrupt(), 130, "Stopped."),
        (MemoryError(), 1, "not enough memory"),
    ],
)
def test_a_failed_command_prints_one_line_and_sets_the_exit_code(
    error, exit_code, expected_message, capsys
):
    app = Typer(cls=ErrorHandlingGroup, callback=lambda: None)

    @app.command("fail")
    def raise_error():
        raise error

    with pytest.raises(SystemExit) as raised:
        app(["fail"])
    (line,) = capsys.readouterr().err.splitlines()
    assert raised.value.code == exit_code
    assert expected_message in line
