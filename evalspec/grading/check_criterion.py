"""The check that a judge finds one sentence true of an answer."""

import copy

from evalspec.core.records import Answer, Grade, Sample
from evalspec.data.fields import Field, Row, as_shown
from evalspec.grading.eval import Eval
from evalspec.grading.judging import Judging
from evalspec.grading.setup import TemplateSetup
from evalspec.support.cells import is_blank
from evalspec.support.errors import EvalspecError
from evalspec.support.templating import find_column

_SOME_CELL = "evalspec0cell"


class CriterionCheck(Eval):
    """`field` gives the sentence, unless that is the same for all rows."""

    source: str

    def __init__(self, source: str, place: str) -> None:
        self.source, self._place = source, place

    def on_setup(self, setup: TemplateSetup) -> None:
        field = Field("criterion", self.source, self._place)
        self.field = None if field.is_column else field
        if not setup.settings.judge and "judge" not in setup.spec.invalid_keys:
            raise EvalspecError(
                f"{self._place}: a criterion needs a judge. Add judge: MODEL, such as judge: default-judge."
            )
        self._judge = setup.use(Judging(setup, "criterion", ("answer", "criterion"), self._variants))
        self.needs_ideal = self._judge.prompt.needs_ideal
        setup.row_readers.append(lambda sample: self.sentence(sample.row))

    def on_sample(self, sample: Sample) -> None:
        self._judge.prompt.check(sample, criterion=self.sentence(sample.row))

    async def grade(self, sample: Sample, answer: Answer) -> Grade:
        [verdict] = await self._judge.verdicts(sample, answer)
        if verdict.score is None:
            return Grade(answer.id, None, verdict.reason)
        return Grade(answer.id, verdict.score == 1, verdict.reason, verdict.score)

    def sentence(self, row: Row) -> str:
        """Empty if a blank cell would leave a gap in it. Raises ValueError for a bad row."""
        if not self.field:
            return self.source
        row = as_shown(row)
        named = [name for name in (*self.field.columns, *self.field.row_columns) if name != "row" and name[0] != "_"]
        columns = [find_column(row, name) or name for name in named]
        blanks = [name for name in columns if name not in row or is_blank(row[name])]
        text = _written(self.field, row, dict.fromkeys(blanks, ""))
        for name in blanks:
            # A sentence that reads otherwise without the cell has provided for that.
            filled = _written(self.field, row, dict.fromkeys(blanks, "") | {name: _SOME_CELL})
            if filled != text and filled.casefold().replace(_SOME_CELL, "").split() == text.casefold().split():
                return ""
        return text

    def _variants(self, sample: Sample, answer: Answer) -> list[dict[str, str]]:
        return [{"criterion": self.sentence(sample.row)}]


def _written(field: Field, row: Row, cells: Row) -> str:
    row = copy.copy(row)
    row.update(cells)
    value = field(row)
    if isinstance(value, list | dict):
        raise ValueError("it gives a list or an object, not a sentence (template: rubric takes several criteria)")
    return "" if value is None else str(value).strip()
