"""Merges sequences of parts into templates with optional slots, by minimum description length.

A template generates a sequence by including each slot independently. Two templates merge if the
slots that they share save more than the likelihood that is lost (Bayesian model merging).
"""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from math import log
from typing import NamedTuple

from workbench.structure.batch import NO_PART
from workbench.structure.induction.config import TEMPLATES

TagSequenceKey = tuple[int, ...]  # the tag of each segment of a name


class TemplateSlot(NamedTuple):
    tag: int
    name_count: int  # how many of the template's names have it


class Template(NamedTuple):
    """An ordered list of slots. A slot is optional if some of the template's names lack it."""

    slots: tuple[TemplateSlot, ...]
    name_count: int

    def is_optional(self, slot: TemplateSlot) -> bool:
        return slot.name_count < self.name_count

    def align(self, tags: Sequence[int], start: int = 0) -> list[int] | None:
        """Return the slot index of each of `tags`, or None if they don't fit the template."""
        for index, slot in enumerate(self.slots[start:], start):
            if (
                tags
                and slot.tag == tags[0]
                and (rest := self.align(tags[1:], index + 1)) is not None
            ):
                return [index, *rest]
            if not self.is_optional(slot):
                return None
        return None if tags else []


def merge_sequences(counts: Counter[TagSequenceKey]) -> list[Template]:
    """Return templates that generate the most frequent of `counts`, the most frequent first."""
    templates = [
        Template(tuple(TemplateSlot(tag, count) for tag in tags), count)
        for tags, count in counts.most_common(TEMPLATES.max_sequences)
    ]
    for _ in range(2):  # the second pass merges templates that the first has widened
        merged: list[Template] = []
        for template in templates:
            _merge_into(merged, template)
        templates = sorted(merged, key=lambda template: -template.name_count)
    return templates


def _merge_into(templates: list[Template], template: Template) -> None:
    """Merge `template` with the one of `templates` that saves most, or else append it."""
    best_saving, best = 0.0, None
    tags, length = {slot.tag for slot in template.slots}, _compute_description_length(template)
    for index, other in enumerate(templates):
        if len(tags ^ {slot.tag for slot in other.slots}) > TEMPLATES.max_optional_parts + 1:
            continue
        if _is_readable(merged := _merge_pair(other, template)):
            saving = length + _compute_description_length(other)
            saving -= _compute_description_length(merged)
            if saving > best_saving:
                best_saving, best = saving, (index, merged)
    if best is None:
        templates.append(template)
    else:
        index, templates[index] = best


def _merge_pair(first: Template, second: Template) -> Template:
    first_tags, second_tags = ([slot.tag for slot in t.slots] for t in (first, second))
    slots: list[TemplateSlot] = []
    for operation, *ends in SequenceMatcher(None, first_tags, second_tags).get_opcodes():
        left, right = first.slots[slice(*ends[:2])], second.slots[slice(*ends[2:])]
        if operation == "equal":
            pairs = zip(left, right, strict=True)
            slots += [TemplateSlot(a.tag, a.name_count + b.name_count) for a, b in pairs]
        else:
            slots += left + right
    return Template(tuple(slots), first.name_count + second.name_count)


def _is_readable(template: Template) -> bool:
    """Whether it has a required part, and only a few optional ones, none rare or doubled."""
    parts = [slot for slot in template.slots if slot.tag != NO_PART]
    optional_count = sum(map(template.is_optional, parts))
    required_count = len(parts) - optional_count
    min_name_count = TEMPLATES.min_slot_fraction * template.name_count
    return (
        required_count > 0
        and optional_count <= min(TEMPLATES.max_optional_parts, required_count + 2)
        and len(template.slots) <= TEMPLATES.max_segments
        and all(slot.name_count >= min_name_count for slot in template.slots)
        and not any(
            left.tag == right.tag and (template.is_optional(left) or template.is_optional(right))
            for left, right in pairwise(template.slots)
        )
    )


def _compute_description_length(template: Template) -> float:
    """Return the nats for the template and its names, up to a constant for all names."""
    total = template.name_count
    entropy = sum(
        _x_log_x(total) - _x_log_x(count) - _x_log_x(total - count) for _, count in template.slots
    )
    return TEMPLATES.slot_cost * len(template.slots) + entropy - _x_log_x(total)


def _x_log_x(count: int) -> float:
    return count * log(count) if count else 0.0
