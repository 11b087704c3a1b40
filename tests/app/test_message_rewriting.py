"""Rewriting of the core's messages for the app."""

import ast
import re
from pathlib import Path

import pytest

import workbench
from workbench.app.message_rewriting import rewrite_message

ENCODING = "“Encoding” (under “Does the preview look wrong?”)"


@pytest.mark.parametrize(
    ("message", "shown_options", "expected"),
    [
        (
            "Can't read a.csv as utf-8. Mend the file, or name its encoding with --encoding.",
            ["--encoding"],
            f"Can't read a.csv as utf-8. Mend the file, or name its encoding with {ENCODING}.",
        ),
        (
            "Can't read a.csv as utf-8. Mend the file, or name its encoding with --encoding.",
            [],
            "Can't read a.csv as utf-8. Mend the file. A file saved as UTF-8 is read reliably.",
        ),
        (
            "Line 2 opens a quotation. If that is one cell, give --separator ,. If not, remove it.",
            ["--separator"],
            "Line 2 opens a quotation. If that is one cell, set “Separator” (under “Does the "
            "preview look wrong?”) to Comma. If not, remove it.",
        ),
        (
            "The id 'A. B --x' is used twice. Give each entry one row, or choose an --id-column.",
            [],
            "The id 'A. B --x' is used twice. Give each entry one row.",
        ),
        (
            "a.xlsx has several sheets. Choose one with --sheet: 'Q1. Old', 'Q2'. Read 3 rows.",
            [],
            "a.xlsx has several sheets. Upload a workbook with one sheet. Read 3 rows.",
        ),
        (
            "Took 'Acme' for a namesake. If they are the same, use: workbench entries merge",
            [],
            "Took 'Acme' for a namesake. If they are the same, use the Upkeep page.",
        ),
        ("Undone: Skipped “Acme. Ltd --new”", [], "Undone: Skipped “Acme. Ltd --new”"),
        ("report --final.csv is empty. Add rows.", [], "report --final.csv is empty. Add rows."),
    ],
)
def test_rewrite_replaces_options_with_widget_labels_and_preserves_quoted_text(
    message, shown_options, expected
):
    assert rewrite_message(message, shown_options) == expected


def test_rewritten_reader_errors_contain_no_command_line_option():
    """An option in a message's first clause would survive, since that clause states the cause."""
    option_pattern, messages = re.compile(r"(?<!\S)--[a-z]"), []
    formats_directory = Path(workbench.__file__).with_name("formats")
    for path in [*formats_directory.glob("*.py"), *formats_directory.glob("tables/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "UserError":
                parts = getattr(node.args[0], "values", node.args[:1])
                texts = (part.value if isinstance(part, ast.Constant) else "X" for part in parts)
                messages.append("".join(texts))
    assert sum(bool(option_pattern.search(message)) for message in messages) > 5
    assert [
        message for message in messages if option_pattern.search(rewrite_message(message))
    ] == []
