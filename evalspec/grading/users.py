"""A user's class or function as the template: finds it, checks what it returns, and serves the hooks of `Eval`."""

import inspect
import math
import numbers
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from evalspec.core.metrics import MetricSet
from evalspec.core.records import Answer, Grade, Message, Prompt, Request, Sample, text_of
from evalspec.data.fields import as_chat
from evalspec.grading.asking import Asking
from evalspec.grading.eval import Eval, Outcome
from evalspec.grading.fields import with_settings
from evalspec.grading.grader import Grader
from evalspec.grading.reading import READING
from evalspec.grading.recorder import CURRENT, Ask, Current, Metrics, Recorder
from evalspec.grading.setup import Resource, TemplateSetup
from evalspec.rules.reasoning import strip_reasoning
from evalspec.solvers.base import Rollout
from evalspec.solvers.prompt import Prompter
from evalspec.support.errors import EvalspecError, RolloutError, log
from evalspec.support.usercode import as_plain, describe, import_object, mentions, source_digest


class UserGrader(Grader):
    def __init__(self, setup: TemplateSetup) -> None:
        self._name, self._place = setup.settings.template, setup.spec.where("template")
        self._source = _Unloaded if setup.dry else _load(setup)
        template = _Unloaded() if setup.dry else self._built(setup)
        template._grader, template.recorder = self, Recorder()
        self.asks_freely = type(template).eval_sample is not Eval.eval_sample
        self.wraps_run = type(template).run is not Eval.run
        self.attempted: dict[str, Grade] = {}  # by the key of the answer, until the runner asks for its grade

        keys = (*READING, "mode", "ignore_case")
        if setup.take_grading(*keys, compat={"openai-evals": keys, "lm-eval": keys}).compat:
            template.grades_empty = True
        setup.take_row()
        setup.use(_Code(self._name))
        setup.metrics = MetricSet(headline=None, is_open=True)
        if type(template).prompt is not Eval.prompt:
            setup.asking = _OwnPrompt(setup.prompter, template)
        self._judge = None
        # A class that never asks the judge must not need its key, or pay for its opening check.
        may_ask = setup.dry or (isinstance(self._source, type) and mentions(self._source, "ask_judge"))
        if setup.settings.judge and may_ask:
            self._judge, setup.blocks["judge"] = setup.take_judge(setup.settings.judge), setup.spec.values["judge"]
        super().__init__(template, setup)

    def _built(self, setup: TemplateSetup) -> Eval:
        kind = self._source if isinstance(self._source, type) else _class_around(self._source)
        try:
            return with_settings(kind, setup.spec, "settings")
        except EvalspecError:
            raise
        except Exception as error:
            raise EvalspecError(
                f"{self._place}: {self._name} cannot be built ({describe(error)}). "
                "An __init__ takes only **settings, and passes them on to that of Eval."
            ) from None

    def _code_digest(self) -> object:
        return self._name, source_digest(self._source)

    async def grade(self, sample: Sample, answer: Answer, rollout: Rollout) -> Grade:
        if not self.asks_freely:
            return await super().grade(sample, answer, rollout)

        async def recorded(_: list[Message]) -> Answer:
            return answer

        return self.attempted.pop(answer.request, None) or await self.attempt(sample, rollout, recorded)

    async def attempt(self, sample: Sample, rollout: Rollout, ask: Ask) -> Grade:
        """Runs `eval_sample`. Its grade is that of the last answer to arrive."""
        answers: list[Answer] = []

        async def read(messages: list[Message]) -> Answer:
            answers.append(self.setup.reader.read(await ask(messages), rollout.index, sample))
            return answers[-1]

        token = CURRENT.set(Current(rollout, sample, {}, read))
        try:
            outcome = await self.template.eval_sample(sample, self.setup.prompter.rng(sample))
            if not answers:
                raise RolloutError("eval_sample graded without calling ask")
            return self.completed(outcome, answers[-1])
        finally:
            CURRENT.reset(token)

    def completed(self, outcome: Outcome, answer: Answer) -> Grade:
        grade, recorded = _as_grade(outcome), CURRENT.get().values
        if "score" in recorded and (grade.score is not None or self.setup.settings.metric == "score"):
            self.template.recorder.warn_of_taken("score")
        grade.values = (grade.values or {}) | recorded or None
        # As the run folder will read it back, or else this fails now.
        stored = msgspec.json.decode(msgspec.json.encode(grade, enc_hook=as_plain), type=Grade)
        return super().completed(stored, answer)

    async def run(self, run_samples: Callable[[], Awaitable[None]], metrics: Callable[[], Metrics]) -> Metrics:
        self.run_samples, self.template.recorder.metrics = run_samples, metrics
        if not self.wraps_run:
            return await super().run(run_samples, metrics)
        try:
            returned = await self.template.run(self.template.recorder) or {}
            found = {name: None if value is None else float(value) for name, value in returned.items()}
        except (EvalspecError, OSError):
            raise
        except Exception as error:
            raise EvalspecError(
                f"{self._place}: the template's run failed ({describe(error)}). "
                "It must return a mapping of numbers. Correct it and repeat the command: the answers are kept."
            ) from None
        for name, value in metrics().items():
            if found.pop(name, value) != value:
                log.warning(f'The "{name}" that run returns is not used, since it comes from the grades. Rename it.')
        return found

    async def ask(self, messages: list[Message]) -> Answer:
        if (ask := CURRENT.get().ask) is None:
            raise RuntimeError("ask works only within an eval_sample of your own")
        return await ask(as_chat(messages))

    async def ask_judge(self, messages: list[Message]) -> str:
        if self._judge is None:
            raise RuntimeError("ask_judge needs judge: MODEL in the spec")
        current = CURRENT.get()
        try:
            reply = await current.rollout.ask(self._judge, Request(as_chat(messages), current.sample.id))
        except RolloutError as error:
            raise RolloutError(f"the judge failed: {error}") from None
        if reply.ending == "refusal":
            raise RolloutError("the judge refused to reply")
        return strip_reasoning(text_of(reply.message)).strip()


class _Unloaded(Eval):
    """Stands in for a class that a spec names but that is only being looked at."""

    needs_ideal = False


class _Code(Resource):
    def __init__(self, name: str) -> None:
        self._name = name

    def disclosures(self) -> Iterator[str]:
        yield f"import and run the Python class {self._name}"


class _OwnPrompt(Asking):
    def __init__(self, prompter: Prompter, template: Eval) -> None:
        super().__init__(prompter)
        self._template = template

    def prompt(self, sample: Sample, rollout: int) -> Prompt:
        return Prompt(as_chat(self._template.prompt(sample, self.prompter.rng(sample))))


def _load(setup: TemplateSetup) -> Any:
    name, place = setup.settings.template, setup.spec.where("template")
    found = import_object(name, place, setup.spec.folder_of("template"))
    if isinstance(found, type) and issubclass(found, Eval):
        if found.grade is Eval.grade and found.eval_sample is Eval.eval_sample:
            raise EvalspecError(f"{place}: {name} does not grade. Give it a method grade(self, sample, answer).")
    elif isinstance(found, type) or not callable(found):
        raise EvalspecError(f"{place}: {name} is not a subclass of evalspec.Eval, nor a function. Make it either.")
    elif not _takes_two_arguments(found):
        raise EvalspecError(f"{place}: {name} cannot be called with a sample and an answer. Have it take those two.")
    return found


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    return True


def _class_around(function: Callable[[Sample, Answer], Outcome | Awaitable[Outcome]]) -> type[Eval]:
    class Function(Eval):
        needs_ideal = False

        def grade(self, sample: Sample, answer: Answer) -> Outcome | Awaitable[Outcome]:
            return function(sample, answer)

    return Function


def _as_grade(outcome: Any) -> Grade:
    """Raises an error for what is no outcome."""
    if isinstance(outcome, numbers.Real) and not isinstance(outcome, numbers.Integral):
        score = 1.0 if math.isclose(outcome, 1) else float(outcome)  # ten tenths add up to less than 1
        outcome = Grade("", score == 1, score=score)
    grade, correct = (outcome, outcome.correct) if isinstance(outcome, Grade) else (Grade("", None), outcome)
    if correct is not None and correct not in (True, False):
        raise TypeError(f"a grade must be True, False, None or a number from 0 to 1, not {correct!r}")
    if grade.score is not None and not 0 <= grade.score <= 1:
        raise ValueError(f"a score is from 0 to 1, not {grade.score}")
    return replace(grade, correct=None if correct is None else bool(correct))
