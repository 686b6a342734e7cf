from evalspec.core.metrics import judge_metrics
from evalspec.core.records import Answer, Grade, Sample
from evalspec.grading.eval import Eval
from evalspec.grading.judging import Judging
from evalspec.grading.setup import TemplateSetup
from evalspec.support.errors import EvalspecError


class Judge(Eval):
    """Right when a second model says so. Its replies are stored, so grading again asks it nothing."""

    def on_setup(self, setup: TemplateSetup) -> None:
        self._judge = judge = setup.use(Judging(setup, "equivalence", ("answer",)))
        self.needs_ideal = judge.prompt.needs_ideal
        setup.metrics = judge_metrics(judge.prompt.settings)
        if not setup.reader.pick:
            setup.vote = None
        formulas = judge.prompt.settings.metrics or {}
        if taken := sorted(formulas.keys() & {"accuracy", "bootstrap_std", setup.metrics.headline}):
            raise EvalspecError(
                f"{judge.place}: judge.metrics.{taken[0]} has the name of one of evalspec's own metrics, "
                "which would be shown in its place. Rename it."
            )

    def on_sample(self, sample: Sample) -> None:
        self._judge.prompt.check(sample)

    async def grade(self, sample: Sample, answer: Answer) -> Grade:
        [verdict] = await self._judge.verdicts(sample, answer)
        if verdict.label is None:
            return Grade(answer.id, None, verdict.reason)
        grade = Grade(answer.id, verdict.score == 1, verdict.reason, verdict.score, confidence=verdict.confidence)
        if self._judge.prompt.scale:
            grade.values = {"rating": float(verdict.label)}
        else:
            grade.label = verdict.label
        return grade
