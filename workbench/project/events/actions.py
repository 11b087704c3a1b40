"""The actions in a project's log. Their values are stored, so they never change."""

from enum import StrEnum


class Action(StrEnum):
    """The type of a log entry. The comments give the keys of its details.

    An entry's scope is the name of a kind, unless noted. An answer may also have {second: true}, if
    it is a second opinion, or {settles: true}.
    """

    KIND = "kind"  # {} for a starter kind, else {parts: [{name, description}]}
    NAMES = "names"  # {origin, headers, header, rows} and the table; no scope: the first kind
    LABEL = "label"  # {text, spans}, {guessed} if a guess was shown, {origin} if from a file
    SKIP = "skip"  # {text}
    WORD = "word"  # {word, part}
    CHECK = "check"  # {text, spans, correct, audit}
    RULE = "rule"  # {rule, state} and, from format 2, {origin, was_pinned, exceptions, revises}
    DICTIONARY = "dictionary"  # {name, text}
    RECIPES = "recipes"  # {text}
    VARIANTS = "variants"  # {name, verdicts: {variant: is it right}}
    KB = "kb"  # {origin, headers, replace} and the table; no scope: the kind stays as it was
    # With one answer, {audited} is the id that it was matched to when it was drawn for an audit,
    # with that match's {confidence} and the {histogram} of the confidences in its table.
    # {related, relation} say which entry it is a branch or the parent of. An answer's
    # {columns} are the veto and identifier cells of its row, by knowledge base header.
    # {synonyms} holds the rules of a synonyms file; the KB entry before it has {search_only}.
    CURATION = "curation"  # {aliases: [Alias], answers: [Answer]}; no scope
    MATCH_SETTINGS = "match_settings"  # {uses: [[role, header, kb_header]], embeddings, list_key}
    MATCH_PRECISION = "match_precision"  # {target} for automatic matches; no scope
    DUPLICATE_SETTINGS = "duplicate_settings"  # {list_key, uses: [[role, header]], threshold}
    # The members of a set are one entity, and those of different sets are not. With {name}, it
    # only names the group of its one member.
    DUPLICATES = "duplicates"  # {headers, sets: [[[name, *cells]]]}; no scope
    # {origin, headers, groups, nameless_ids, next_id} and the table (id, name, *cells)
    GROUP_IDS = "group_ids"
    SPELLINGS = "spellings"  # {origin, count} and the table (entry id, text, rows); after a KB
    DOCUMENTS = "documents"  # {} and the table (id, text, marks, reviewed); no scope
    # {answered: [[start, end]]} are the spans that the author decided on, {review} says that they
    # finished or reopened the document, and {imported} that the version came from a file.
    EDIT = "edit"  # {id, base, splice: [at, removed, inserted], marks, reviewed}; no scope
    DISCARD = "discard"  # {id} of a document; no scope
    # It links NIL marks. With {confirms: true, label}, it also adds the mark if there is none.
    RELINK = "relink"  # {kb_id, spellings, places: [[document, start, end]]}; no scope
    ROUND = "round"  # the fields of a Round; no scope
    SERVE = "serve"  # {round}: the model to use, where 0 is the untrained one; no scope
    # {change, part, name} and: {description} to add, {to} to rename, {to, into} to merge.
    # `part` and `into` are identities (see part_schema.py); `name` and `to` are names at the time.
    PART = "part"
    ENTRY = "entry"  # {id, name, into, into_name}: a merge or, into None, a retirement; no scope


DOCUMENT_ACTIONS = (Action.DOCUMENTS, Action.EDIT, Action.DISCARD, Action.RELINK)
