"""The answers of a stored run, as the other side of pairs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from evalspec.core.records import Answer, Sample, text_of
from evalspec.grading.setup import Resource
from evalspec.results.pairing import in_data_order
from evalspec.store.run import StoredRun
from evalspec.support.disk import files_digest
from evalspec.support.errors import RolloutError
from evalspec.support.jsonio import digest


class _Row(NamedTuple):
    system: str | None  # the row's own system message, or None if the run does not show it
    answers: list[str]


class BaselineRun(Resource):
    """Finds answers by their question and its system message. Ids only tell repeats apart, as rows can move."""

    def __init__(self, run: StoredRun, extract: Callable[[Answer], str]) -> None:
        self._data_digest = run.saved.provenance.data_digest
        self._rows: dict[str, dict[str, _Row]] = defaultdict(dict)  # by input, and then by id
        self._unpaired: set[str] = set()  # by `_name_of`
        for question in in_data_order(run):
            tried = [result.answer for result in run.rollouts(question) if result.answer]
            system = _system_in(tried[0], run.values.get("system")) if tried else None
            answers = [extract(answer) for answer in tried if answer.error is None]
            self._rows[digest(question.input)][question.id] = _Row(system, answers)
        run.ledger.close_readers()

    def answers_to(self, sample: Sample) -> list[str]:
        if _name_of(sample) in self._unpaired:
            return []
        rows = self._with_system_of(sample) or self._with_input_of(sample)
        if sample.id in rows:
            return rows[sample.id].answers
        # Rows that share their words can differ in their attachments, so another's answer would not do.
        return [] if sample.files else next((row.answers for row in rows.values() if row.answers), [])

    def before_asking(self, sample: Sample) -> None:
        if not self.answers_to(sample):
            raise RolloutError("the baseline run has no answer to this question")

    def pair(self, samples: Sequence[Sample]) -> list[Sample]:
        """Keeps rows that share their words from taking each other's answers. Returns those that cannot be placed."""
        by_input: dict[str, dict[str, set[str]]] = defaultdict(dict)  # each system message, with its sets of files
        for sample in samples:
            by_input[digest(sample.input)].setdefault(_system_of(sample), set()).add(digest(sample.files))
        by_id = []
        for sample in samples:
            alike = by_input[digest(sample.input)]
            rows, own = self._with_input_of(sample), self._with_system_of(sample)
            systems = {row.system for row in rows.values()}
            if not own and not systems.isdisjoint(alike):
                self._unpaired.add(_name_of(sample))  # what the run has belongs to the others
                continue
            is_clear = (own or len(alike) == len(systems) == 1) and len(alike[_system_of(sample)]) == 1
            if rows and (not is_clear or (sample.files and len(own or rows) > 1)):
                by_id.append(sample)
                if sample.id not in (own or rows):
                    self._unpaired.add(_name_of(sample))
        return by_id if by_id and self._may_have_moved(samples) else []

    def _with_input_of(self, sample: Sample) -> dict[str, _Row]:
        return self._rows.get(digest(sample.input), {})

    def _with_system_of(self, sample: Sample) -> dict[str, _Row]:
        system = _system_of(sample)
        return {name: row for name, row in self._with_input_of(sample).items() if row.system == system}

    def _may_have_moved(self, samples: Sequence[Sample]) -> bool:
        """Whether the ids are only row numbers, of files that are not those of the run."""
        if any(sample.id != str(sample.index) for sample in samples):
            return False
        files = dict.fromkeys(Path(sample.source) for sample in samples)
        return files_digest(filter(Path.is_file, files)) != self._data_digest


def _name_of(sample: Sample) -> str:
    """Rows that are graded from Python may share an id."""
    return digest(sample.id, sample.input)


def _system_of(sample: Sample) -> str:
    return str(sample.field("system") or "").strip()


def _system_in(answer: Answer, of_spec: str | None) -> str | None:
    if not answer.prompt:
        return None
    text = text_of(answer.prompt[0]) if answer.prompt[0]["role"] == "system" else ""
    return "" if text == of_spec else text.strip()
