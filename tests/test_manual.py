"""The examples of the README and the tutorials run as written, and every link has a target."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from workbench.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE_PATTERN = re.compile(
    r"^    workbench (?!app|demo)([^\n]+)|^```python\n(.+?)^```", re.M | re.S
)


def read_page(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorial-*.md"))], ids=lambda p: p.stem
)
def test_examples_run_and_print_the_documented_output(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    examples = EXAMPLE_PATTERN.findall(read_page(page))
    assert examples
    for command, code in examples:
        capfd.readouterr()
        if code:
            exec(code, {})
            assert capfd.readouterr().out == code.rpartition("# ")[2]
            continue
        monkeypatch.setattr(sys, "argv", ["workbench", *shlex.split(command)])
        with pytest.raises(SystemExit) as raised:
            main()
        assert not raised.value.code, capfd.readouterr().err
        assert all(Path(name).stat().st_size for name in re.findall(r" -o (\S+)", command))


def test_every_link_resolves_to_a_file_and_a_heading():
    def list_anchors(page):
        headings = re.findall(r"^#+ (.+)", read_page(page), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page.name, page.parent / path if path else page, anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page))
    ]
    broken = [
        (source, target.name, anchor)
        for source, target, anchor in links
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]
    assert links and not broken
