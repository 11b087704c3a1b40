"""Lets people add, edit, pin and switch off rules, and move them in and out as text."""

import os

from workbench.errors import UserError
from workbench.formats.files import InputFile, Source, write_file
from workbench.formats.rule_files import format_rule_lines, parse_rule_lines
from workbench.project.events.actions import Action
from workbench.project.parsing.labelling import LabellingService
from workbench.project.parsing.structure import StructureService, encode_rule_setting
from workbench.store.log import Decision
from workbench.structure.feedback import RuleChanges
from workbench.structure.rule_controls import RuleControls


class RuleService:
    """A project's rule controls. `Learner.controls` says what each one records."""

    def __init__(self, structure: StructureService, labelling: LabellingService) -> None:
        self._structure = structure
        self._labelling = labelling

    def add(self, text: str, *, state: str = "on", kind: str | None = None) -> None:
        """Add a rule, or make an existing one "on", "pinned" or "off"."""
        self.save(self._get_controls(kind).set_state(str(text), state), kind=kind)

    def switch_off(self, text: str, *, kind: str | None = None) -> None:
        """Bar the structure of a starter or learned rule, or drop a rule that the user wrote."""
        self.save(self._get_controls(kind).switch_off(str(text)), kind=kind)

    def switch_on(self, text: str, *, kind: str | None = None) -> None:
        """Reverse `switch_off`."""
        self.save(self._get_controls(kind).switch_on(str(text)), kind=kind)

    def replace(self, old: str, new: str, *, state: str = "on", kind: str | None = None) -> None:
        """Drop the rule `old`, which bars nothing, and add `new`."""
        self.save(self._get_controls(kind).replace(str(old), str(new), state), kind=kind)

    def text(self, kind: str | None = None) -> str:
        """Return all rules and their states, in the format of a rules file."""
        reports = self._structure.learner(kind).get_rule_reports()
        return format_rule_lines((str(report.rule), report.setting) for report in reports)

    def import_file(
        self, source: Source, *, kind: str | None = None, encoding: str | None = None
    ) -> int:
        """Add all the rules of a file or none, and return how many it holds."""
        file, controls = InputFile.open(source), self._get_controls(kind)
        changes: RuleChanges = {}
        previous_text = None
        for line in parse_rule_lines(file.read_text(encoding)):
            try:
                text = str(controls.validate(line.text))
                if line.state == "revises":
                    if previous_text is None:
                        raise UserError('"revises:" must follow the revised rule.')
                    changes[previous_text] = changes[previous_text]._replace(revises=text)
                    continue
                if line.state == "off":
                    changes |= controls.drop(text, line.origin)
                else:
                    state = "off" if line.state == "barred" else line.state
                    changes |= controls.set_state(text, state, line.origin)
                if line.was_pinned:
                    changes[text] = changes[text]._replace(was_pinned=True)
                previous_text = text
            except UserError as error:
                raise UserError(f"Line {line.number} of {file.name}: {error}") from error
        self.save(changes, kind=kind)
        return len(changes)

    def export_file(self, path: str | os.PathLike[str], *, kind: str | None = None) -> None:
        """Write `text()` to `path`."""
        write_file(path, self.text(kind).encode())

    def save(self, changes: RuleChanges, *, kind: str | None = None) -> None:
        """Record `changes` from `Learner.controls`, as one step that can be undone."""
        name = self._structure.learner(kind).kind.name
        decisions = [
            Decision(Action.RULE, name, encode_rule_setting(text, setting))
            for text, setting in changes.items()
        ]
        self._labelling.record(decisions, kind=name)

    def _get_controls(self, kind: str | None) -> RuleControls:
        return self._structure.learner(kind).controls
