"""Snapshots of what programs depend on. After an intended change, run with UPDATE_SNAPSHOTS=1."""

import dataclasses
import inspect
import json
import os
import subprocess
import sys
import tomllib
import typing
from annotationlib import Format
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType

import typer

from workbench import Stream
from workbench.cli.main import app
from workbench.server.openapi import build_openapi_document

SNAPSHOT_DIRECTORY = Path(__file__).parent
BENCHMARK_DIRECTORY = SNAPSHOT_DIRECTORY.parents[1] / "benchmarks"
HEAVY_LIBRARIES = {"duckdb", "numpy", "pandas", "pyarrow", "scipy", "streamlit", "torch"}


def assert_snapshot(file_name, lines):
    path = SNAPSHOT_DIRECTORY / file_name
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    assert lines == path.read_text(encoding="utf-8").splitlines()


def list_options(command, path):
    """Yield a line for each parameter of `command` and of its subcommands."""
    yield path
    for parameter in command.params:
        default = "required" if parameter.required else f"= {parameter.default}"
        yield f"    {' '.join([*parameter.opts, *parameter.secondary_opts])} {default}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_options(subcommand, f"{path} {name}")


def list_record_fields(annotation):
    """Return the field names of the named tuples and dataclasses in a type annotation."""
    if hasattr(annotation, "_fields"):
        return [" ".join(annotation._fields)]
    if dataclasses.is_dataclass(annotation) and annotation is not Stream:  # its fields are internal
        names = (field.name for field in dataclasses.fields(annotation))
        return [" ".join(name for name in names if not name.startswith("_"))]
    return [fields for inner in typing.get_args(annotation) for fields in list_record_fields(inner)]


def describe_signature(path, project):
    """Return `path`, then its parameters with their defaults, then the fields of its result."""
    module, _, attributes = path.partition(":")
    root = project if module == "project" else import_module(module)
    target = reduce(getattr, attributes.split("."), root)
    target = getattr(target, "fget", target)
    if not callable(target) or (inspect.isclass(target) and issubclass(target, BaseException)):
        return path
    signature = inspect.signature(target, annotation_format=Format.FORWARDREF)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    results = "".join(f" -> {fields}" for fields in list_record_fields(signature.return_annotation))
    return f"{path} {inspect.Signature(parameters)}{results}"


def test_documented_python_signatures(new_project):
    snapshot = (SNAPSHOT_DIRECTORY / "python_api.txt").read_text(encoding="utf-8")
    paths = [line.split()[0] for line in snapshot.splitlines()]
    assert paths
    assert_snapshot("python_api.txt", [describe_signature(path, new_project) for path in paths])


def test_command_options():
    assert_snapshot("commands.txt", list(list_options(typer.main.get_command(app), "workbench")))


def test_openapi_description():
    document = build_openapi_document("http://localhost:8501", needs_token=True)
    del document["info"]["version"]
    assert_snapshot("openapi.json", json.dumps(document, indent=1, sort_keys=True).splitlines())


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "workbench.cli", "--help"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in modules
    assert not modules & HEAVY_LIBRARIES


def test_distribution_lists_exactly_the_source_packages():
    root = SNAPSHOT_DIRECTORY.parents[1]
    settings = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    sources = (path.parent.relative_to(root) for path in root.glob("workbench/**/__init__.py"))
    assert set(settings["packages"]) == {
        *(".".join(p.parts) for p in sources),
        *settings["package-dir"],
    }


def test_every_benchmark_imports(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    # This peer needs a compiler, so the test environment lacks it.
    monkeypatch.setitem(sys.modules, "probablepeople", ModuleType("probablepeople"))
    names = sorted(path.stem for path in BENCHMARK_DIRECTORY.glob("*.py"))
    assert names
    for name in names:
        assert import_module(name).__doc__
