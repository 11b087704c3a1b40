"""Finding the rows of one list that name the same entity. See docs/duplicates.md.

    finder = DuplicateFinder(names, columns=[Column("city", "veto", cities)])
    [(left, right)] = finder.rank_questions([]).list_pairs(1)
    answers = [Answer.from_pair(left, right, is_same=True)]
    finder.group_rows(answers).groups

Rows collapse to `records`. `blocking` finds the pairs worth comparing, `features` and `columns`
compare them, and `model` scores them. `linkage` merges groups within the `constraints`, and
`questions` ranks what is left in doubt.
"""

from workbench.deduplication.columns import Column
from workbench.deduplication.constraints import Answer
from workbench.deduplication.finder import DuplicateFinder
from workbench.deduplication.grouping import Grouping
from workbench.deduplication.questions import Question, QuestionQueue

__all__ = ["Answer", "Column", "DuplicateFinder", "Grouping", "Question", "QuestionQueue"]
