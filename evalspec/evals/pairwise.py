from collections.abc import Iterator, Sequence

from evalspec.core.metrics import MetricSet, Value
from evalspec.core.records import Answer, Grade, Part, Sample
from evalspec.grading.baseline import BaselineRun
from evalspec.grading.eval import Eval
from evalspec.grading.judging import Judging
from evalspec.grading.setup import TemplateSetup
from evalspec.rules.reasoning import strip_reasoning
from evalspec.settings.kinds import RelativePath
from evalspec.store.run import open_run
from evalspec.support.errors import EvalspecError, log

_TIE = 0.5


class Pairwise(Eval):
    """The answer against another, judged in both orders. A win scores 1, a tie a half and a loss 0."""

    run_: RelativePath | None = None
    """The run whose answers are the baseline, in place of data.fields.baseline."""

    grades_empty = True

    def on_setup(self, setup: TemplateSetup) -> None:
        self._judge = setup.use(Judging(setup, "pairwise", ("first", "second"), self._orders))
        self.needs_ideal = self._judge.prompt.needs_ideal
        self._has_ids = bool(setup.settings.data.fields.id)
        self._run = self._open(setup, self.run_) if self.run_ else None
        if not self._run:
            fix = "Name its column in data.fields.baseline, or its run in pairwise.run."
            setup.take_field("baseline", "another answer", fix)
        right_means = "is better than the baseline's answer, which the sheet does not show"
        setup.metrics = MetricSet({"consistency": Value("consistency")}, "score", right_means=right_means)
        setup.vote = None

    def _open(self, setup: TemplateSetup, path: str) -> BaselineRun:
        if setup.settings.data.fields.turns:
            raise EvalspecError(
                f"{setup.spec.where('pairwise.run')}: with data.fields.turns, the two runs' last replies belong to "
                "different conversations. Judge each run by itself, and use evalspec compare."
            )
        run = open_run(path)
        baseline = setup.use(BaselineRun(run, lambda answer: setup.reader.read(answer).text))
        setup.row_readers.append(baseline.answers_to)
        setup.blocks["pairwise"] = {"run": str(run.path.absolute())}
        self.run_ = run.path.resolve().parent.name  # the same for any path to these answers
        return baseline

    def on_sample(self, sample: Sample) -> None:
        self._baselines(sample)
        self._judge.prompt.check(sample, first="first", second="second")

    def on_all_samples(self, samples: Sequence[Sample]) -> Iterator[str]:
        if not self._run:
            return
        if (unclear := self._run.pair(samples)) and not self._has_ids:
            yield (
                f"{unclear[0].place}: this row shares its question with another, and only its position would say which "
                "answer of pairwise.run is its own. Rows may have moved since that run. Give them the ids that they "
                "had there, in data.fields.id, or put the other answers in data.fields.baseline."
            )
        elif lacking := [sample for sample in samples if not self._run.answers_to(sample)]:
            log.warning(
                f"pairwise.run has no answer to {len(lacking):,} of the {len(samples):,} questions, such as "
                f"{lacking[0].place}. Each that is asked here is an error."
            )

    async def grade(self, sample: Sample, answer: Answer) -> Grade:
        if self._run:
            self._run.before_asking(sample)
        if not answer.text:
            return Grade(answer.id, False, "there is no answer", 0.0)
        ahead, behind = await self._judge.verdicts(sample, answer)
        first = ahead.score
        second = None if behind.score is None else 1 - behind.score  # a label scores the answer that is shown first
        parts = [_part("shown_first", first, ahead.reason), _part("shown_second", second, behind.reason)]
        if first is None or second is None:
            return Grade(answer.id, None, (ahead if first is None else behind).reason, parts=parts)
        score = (first + second) / 2
        reason = f"{_outcome(first)} when shown first, and {_outcome(second)} when shown second"
        theirs = self._orders(sample, answer)[0]["second"]
        values = {"consistency": _outcome(first) == _outcome(second), "baseline": theirs}
        return Grade(answer.id, score == 1, reason, score, values, parts=parts)

    def _orders(self, sample: Sample, answer: Answer) -> list[dict[str, str]]:
        """The rollouts meet the other side's answers in turn."""
        if not (baselines := self._baselines(sample)):
            return []
        ours, theirs = answer.text, baselines[answer.rollout % len(baselines)]
        return [{"first": ours, "second": theirs}, {"first": theirs, "second": ours}]

    def _baselines(self, sample: Sample) -> list[str]:
        if self._run:
            return self._run.answers_to(sample)
        given = sample.field("baseline")
        if isinstance(given, list | dict):
            raise ValueError("the baseline is a list or an object, which needs a path to its text")
        if given is None or not (text := strip_reasoning(str(given)).strip()):
            raise ValueError("the baseline is empty")
        return [text]


def _part(name: str, score: float | None, reason: str) -> Part:
    return Part(name, None if score is None else score > _TIE, score, reason)


def _outcome(score: float) -> str:
    if score == _TIE:
        return "a tie"
    return "a win" if score > _TIE else "a loss"
