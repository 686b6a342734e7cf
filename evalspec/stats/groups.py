"""Groups whose names differ only in letter case or in outer spaces are one."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from evalspec.core.records import Question


def group_key(name: str) -> str:
    return name.strip().casefold()


def group_keys(question: Question, column: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(group_key, question.groups_in(column))))


def ids_by_group(questions: Iterable[Question]) -> dict[str, dict[str, list[str]]]:
    """By column, and by the key of each of its groups."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for question in questions:
        for column in question.groups or ():
            for key in group_keys(question, column):
                found[column][key].append(question.id)
    return found


class GroupNames:
    """Calls each group by its most frequent spelling in the questions that it has seen."""

    def __init__(self, questions: Iterable[Question] = ()) -> None:
        self._spellings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for question in questions:
            self.add(question)

    def add(self, question: Question) -> None:
        for column in question.groups or ():
            for name in question.groups_in(column):
                self._spellings[column, group_key(name)][name.strip()] += 1

    def of(self, column: str, name: str) -> str:
        spellings = self._spellings[column, group_key(name)]
        return max(spellings, key=lambda spelt: (spellings[spelt], spelt), default=name)
