import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from evalspec.core.metrics import MetricSet
from evalspec.core.records import Answer, Grade, Part, Sample
from evalspec.data.fields import as_items, as_label
from evalspec.grading.eval import Eval
from evalspec.grading.judging import Judging, Verdict
from evalspec.grading.setup import TemplateSetup
from evalspec.settings.kinds import LITERAL, Text, Verbatim
from evalspec.support import limits
from evalspec.support.errors import did_you_mean
from evalspec.support.templating import cell_of, find_column

_OF_TAG = "rubric:"
# As rubric.weight, it names no key and is every criterion's weight.
_SAME_WEIGHT = "1"
_NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
# The keys of numbers that only count or name the criteria.
_NUMBERING = re.compile(r"(?i:(.*[ _-])?(id|idx|index|n|no|nr|num|number|order|position|step|#))|.*[a-z]I[dD]")


class Criterion(NamedTuple):
    """A negative `weight` is a penalty for meeting it."""

    text: str
    weight: float = 1
    tags: tuple[str, ...] = ()


class Rubric(Eval):
    """The judge rules on each of a row's criteria. Scores the weights that are met, over all positive ones."""

    text: Verbatim | None = None
    """For a criterion that is an object, the key of its text; text unless set."""
    weight: Annotated[Text | int, LITERAL] | None = None
    """The key of its weight, which is negative for a penalty; weight unless set. With 1, all weigh the same."""
    tags: Verbatim | None = None
    """The key of its tags; tags unless set."""

    grades_empty = True

    def on_setup(self, setup: TemplateSetup) -> None:
        setup.take_field("criteria", "criteria")
        self._judge = setup.use(Judging(setup, "criterion", ("answer", "criterion"), self._each, self._first_wanted))
        self.needs_ideal, self._spec, self._setup = self._judge.prompt.needs_ideal, setup.spec, setup
        named = {"text": self.text, "weight": self.weight, "tags": self.tags}
        self._named = {role: str(key) for role, key in named.items() if key is not None}
        right_means = "meets every criterion of positive weight, and none of negative weight"
        setup.metrics = MetricSet(headline="score", score_prefixes=(_OF_TAG,), right_means=right_means)
        setup.vote, setup.lowest_score = None, self._lowest_score

    def on_sample(self, sample: Sample) -> None:
        self._judge.prompt.check(sample, criterion=self._criteria(sample)[0].text)

    def on_all_samples(self, samples: Sequence[Sample]) -> Iterator[str]:
        keys: set[str] = set()  # of all the criteria that are objects
        unread: dict[str, str] = {}  # each with the place of its first row
        read = {self._named.get(role, role).strip().casefold() for role in ("text", "tags")}
        for sample in samples:
            given = sample.field("criteria")
            criteria = given if isinstance(given, list) else [given]
            keys.update(key.strip().casefold() for item in criteria if isinstance(item, dict) for key in item)
            for key in () if "weight" in self._named else _unread_numbers(criteria, read):
                unread.setdefault(key, sample.place)
        for key, place in unread.items():
            yield (
                f'{place}: a criterion has a number in "{key}", which nothing reads. If it is the weight, set '
                f"rubric.weight={key}. If all criteria weigh the same, set rubric.weight={_SAME_WEIGHT}."
            )
        if not self._setup.has_all_rows:
            return
        for role, key in self._named.items():
            if key != _SAME_WEIGHT and key.strip().casefold() not in keys:
                cause = f'no criterion is an object with the key "{key}"'
                self._spec.unused(f"rubric.{role}", cause, by=("data.path", "data.where", "data.fields.criteria"))
        if (metric := self._spec.settings.metric or "").startswith(_OF_TAG):
            yield from self._missing_tag(metric, samples)

    def _missing_tag(self, metric: str, samples: Sequence[Sample]) -> Iterator[str]:
        known: dict[str, None] = {}
        for sample in samples:
            with suppress(ValueError):  # a bad row is reported already
                wanted = [criterion for criterion in self._criteria(sample) if criterion.weight > 0]
                known |= dict.fromkeys(_OF_TAG + tag for criterion in wanted for tag in criterion.tags)
        if metric not in known:
            hint = did_you_mean(metric, known) if known else "Name the criteria's key for tags in rubric.tags."
            yield self._spec.refusal("metric", f'no criterion of positive weight has the tag of "{metric}". {hint}', "")

    async def grade(self, sample: Sample, answer: Answer) -> Grade:
        criteria = self._criteria(sample)
        if answer.text:
            return _grade(answer, criteria, await self._judge.verdicts(sample, answer))
        grade = _grade(answer, criteria, [Verdict(label="", reason="", score=0)] * len(criteria))
        grade.reason = "there is no answer"
        return grade

    def _each(self, sample: Sample, answer: Answer) -> list[dict[str, str]]:
        return [{"criterion": criterion.text} for criterion in self._criteria(sample)]

    def _first_wanted(self, sample: Sample, answer: Answer) -> list[dict[str, str]]:
        return [{"criterion": next(criterion.text for criterion in self._criteria(sample) if criterion.weight > 0)}]

    def _lowest_score(self, sample: Sample) -> float:
        return _score((criterion.weight, criterion.weight < 0) for criterion in self._criteria(sample)) or 0.0

    def _criteria(self, sample: Sample) -> list[Criterion]:
        items = as_items(sample.field("criteria"), "criteria", limits.CRITERIA)
        criteria = [self._criterion(item, number) for number, item in enumerate(items, 1)]
        if not any(criterion.weight > 0 for criterion in criteria):
            raise ValueError("no criterion has a positive weight" if criteria else "the row has no criteria")
        return criteria

    def _criterion(self, item: Any, number: int) -> Criterion:
        if not isinstance(item, dict):
            return Criterion(as_label(item))
        text, weight, tags = (self._member(item, role, number) for role in ("text", "weight", "tags"))
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"criterion {number} has no text (rubric.text names its key, among {', '.join(item)})")
        try:
            weight = 1.0 if weight is None and "weight" not in self._named else float(weight)
        except (TypeError, ValueError):
            weight = math.nan
        if not math.isfinite(weight):
            raise ValueError(f"the weight of criterion {number} is not a number")
        tags = tags if isinstance(tags, list) else [tags]
        return Criterion(text, weight, tuple(dict.fromkeys(filter(None, map(as_label, tags)))))

    def _member(self, item: dict[str, Any], role: str, number: int) -> Any:
        if role == "weight" and self._named.get(role) == _SAME_WEIGHT:
            return 1
        key = find_column(item, self._named.get(role, role))
        if key is None and role == "weight" and role in self._named:
            raise ValueError(f'criterion {number} has no "{self._named[role]}", which rubric.weight names')
        return None if key is None else item[key]


def _unread_numbers(criteria: list[Any], read: set[str]) -> Iterator[str]:
    """The keys of numbers that would change a row's score if they were the weights of criteria that have none."""
    objects = [item for item in criteria if isinstance(item, dict) and cell_of(item, "weight") is None]
    for key in dict.fromkeys(key for item in objects for key in item):
        if key.strip().casefold() in read or _NUMBERING.fullmatch(key.strip()):
            continue
        numbers = [float(item[key]) for item in objects if _NUMBER.fullmatch(str(item.get(key)))]
        weights = {*numbers, *([1] if len(numbers) < len(criteria) else [])}
        if len(weights) > 1 or min(weights) <= 0:
            yield key


def _grade(answer: Answer, criteria: list[Criterion], verdicts: list[Verdict]) -> Grade:
    parts, weighed, by_tag = [], [], defaultdict(list)
    for number, (criterion, verdict) in enumerate(zip(criteria, verdicts, strict=True), 1):
        name, met = f"{number}. {criterion.text}", verdict.score
        if met is None:
            parts.append(Part(name, None, None, verdict.reason, criterion.weight))
            continue
        is_good = met == (0 if criterion.weight < 0 else 1)
        parts.append(Part(name, is_good, met, verdict.reason, criterion.weight))
        weighed.append((criterion.weight, met))
        for tag in criterion.tags:
            by_tag[tag].append((criterion.weight, met))
    if unread := next((part for part in parts if part.correct is None), None):
        return Grade(answer.id, None, unread.reason, parts=parts)
    score = _score(weighed)
    values = {_OF_TAG + tag: own for tag, pairs in by_tag.items() if (own := _score(pairs)) is not None}
    faults = [f"{'penalty' if part.weight < 0 else 'not met'}: {part.name}" for part in parts if not part.correct]
    return Grade(answer.id, score == 1, "\n".join(faults), score, values or None, parts=parts)


def _score(weighed: Iterable[tuple[float, float]]) -> float | None:
    """From each criterion's weight and how far it is met. None if no weight is positive."""
    earned = possible = 0.0
    for weight, met in weighed:
        earned += weight * met
        possible += max(weight, 0)
    return earned / possible if possible else None
