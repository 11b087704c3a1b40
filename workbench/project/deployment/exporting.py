"""Writes a project's learned state as the members of a model file, which `Model` reads.

Each package saves its own components, so this module knows none of their fields.
"""

import json
import os
from pathlib import Path

import orjson

from workbench.formats.knowledge_base import ALIASES
from workbench.project.aliases.aliases import AliasService
from workbench.project.aliases.variants import VariantService
from workbench.project.deployment import model
from workbench.project.deployment.archive import create_archive
from workbench.project.deployment.corrections import HashedCorrections, encode_lexicon
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.linking.linking import LinkingService
from workbench.project.matching.matching import MatchingService
from workbench.project.parsing.kinds import KindService
from workbench.project.parsing.structure import StructureService
from workbench.project.standalone.table_operations import NO_KIND
from workbench.structure.storage import save_learner


def export_model(
    path: str | os.PathLike[str],
    *,
    kinds: KindService,
    structure: StructureService,
    variants: VariantService,
    kb: KnowledgeBaseService,
    aliases: AliasService,
    matching: MatchingService,
    linking: LinkingService,
) -> None:
    """Write the model of the project that these services belong to. See `Project.export_model`."""
    kb_kind = kb.kind if kb else None
    kind_names = list(dict.fromkeys([*kinds.list_in_use(), *filter(None, [kb_kind])]))
    match_settings = matching.settings()
    with create_archive(path) as directory:
        for index, name in enumerate(kind_names):
            save_learner(structure.learner(name), directory / model.PARSER_DIRECTORY.format(index))
        for stem, name in [*enumerate(kind_names), (NO_KIND, NO_KIND)]:
            feedback = variants.get_generator(name).feedback
            _write_json(directory / model.GENERATOR_FILE.format(stem), feedback)
        _write_master_list(directory, kb, aliases)
        if kb:
            matching.get_matcher().save(directory / model.MATCHER_DIRECTORY)
        settings = {
            "kinds": kind_names,
            "default_kind": kinds.default(),
            "variant_kind": variants.resolve_kind_name(),
            "kb_kind": kb_kind,
            "kb_headers": kb.other_headers,
            "entry_count": len(kb.base()),
            "redirects": dict(kb.get_redirects()),
            "column_uses": match_settings.uses,
            "embeddings": match_settings.embeddings,
            "round": _write_linking(directory, linking),
        }
        _write_json(directory / model.SETTINGS_FILE, settings)


def _write_master_list(directory: Path, kb: KnowledgeBaseService, aliases: AliasService) -> None:
    base, texts = kb.base(), aliases.group_by_entry()
    cells = [orjson.dumps(texts[id]).decode() if id in texts else "" for id in base.ids]
    _write_json(directory / model.MASTER_LIST_FILE, {**base.table.columns, ALIASES: cells})


def _write_linking(directory: Path, linking: LinkingService) -> int:
    """Write the index, the corrections and the round in use, and return that round's number."""
    pipeline = linking.get_pipeline()
    (index := linking.get_index()).save(directory / model.INDEX_DIRECTORY)
    _write_json(directory / model.INDEX_RECORDS_FILE, index.to_records())
    if pipeline.round:
        pipeline.save(directory / model.ROUND_DIRECTORY)
    documents = (record.document for record in linking.list_corrected_documents())
    corrections = {
        "names": pipeline.name_overrides,
        "lexicon": encode_lexicon(pipeline.lexicon),
        "documents": HashedCorrections.from_documents(documents).records,
    }
    _write_json(directory / model.CORRECTIONS_FILE, corrections)
    return pipeline.round


def _write_json(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(json.dumps(value).encode())
