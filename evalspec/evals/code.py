from typing import Annotated

from msgspec import Meta

from evalspec.core.records import Answer, Grade, Sample
from evalspec.grading.cases import Cases
from evalspec.grading.eval import Eval
from evalspec.grading.programs import DEFAULT_PROGRAM, Programs
from evalspec.grading.setup import TemplateSetup
from evalspec.rules.source import syntax_error
from evalspec.settings.kinds import Column, Verbatim
from evalspec.support.errors import log


class Code(Eval):
    """Right when the answer's code passes the row's tests, or gives the output of each of its cases."""

    program: Verbatim | None = None
    """The Python program to run, as a Jinja template that sees code and row. By default the code and then row.tests."""
    isolate: bool = True
    """Runs the program's tests in another process than the code, which then can neither read them nor cheat them."""
    cases: Column | None = None
    """In place of a program, the row's list of {input, output}. The code runs once for each, with input on stdin."""
    function: Column | None = None
    """Where it is not blank, each case calls this function, or this method of Solution, with one JSON argument on each
    line of its input."""
    prelude: Verbatim | None = None
    """Python that runs before the code."""
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 10
    """Seconds of CPU time for a program, or for each case. It may also wait for ten times that."""

    needs_ideal = False
    reuse_grades = True

    def on_setup(self, setup: TemplateSetup) -> None:
        spec, prelude = setup.spec, self.prelude or ""
        if cause := syntax_error(prelude):
            setup.problems.append(f"{spec.where('code.prelude')}: code.prelude is not Python ({cause}). Correct it.")
        self._tests: Cases | Programs
        if self.cases:
            self._tests = setup.use(Cases(setup, self.cases, self.function, self.timeout, prelude))
            for key in ("code.program", "code.isolate"):
                spec.unused(key, "code.cases runs the code by itself", by=("code.cases",))
        else:
            program = self.program or DEFAULT_PROGRAM
            self._tests = setup.use(Programs(setup, program, self.timeout, prelude, self.isolate))
            spec.unused("code.function", "there are no code.cases to call it with", by=("code.cases",))
        # A reward is never withheld for what the code imports, or a model could learn to escape a 0.
        self._is_reward = not setup.has_all_rows
        setup.vote = None

    def on_sample(self, sample: Sample) -> None:
        self._tests.check(sample)

    async def grade(self, sample: Sample, answer: Answer) -> Grade:
        code = self._tests.solution(sample, _with_indentation(answer))
        is_right, reason = await self._tests.grade(sample, code)
        if is_right or self._is_reward:
            return Grade(answer.id, is_right, reason, extracted=code)
        if missing := await self._tests.lacking_package(code, reason):
            reason = f"the sandbox lacks {missing}. Install it beside evalspec, or in the image of sandbox.command"
            return Grade(answer.id, None, reason, extracted=code)
        if lacks_module := "ModuleNotFoundError: No module named" in reason:
            log.warning(
                "Some answers are wrong because they import a package that the sandbox lacks. "
                "If they may use it, install it and repeat the command."
            )
        return Grade(answer.id, False, reason, extracted=code, may_change=lacks_module)


def _with_indentation(answer: Answer) -> str:
    """The text is stripped, and a function's body needs its indentation back."""
    reply, text = answer.reply, answer.text
    before = reply.partition(text)[0] if reply.lstrip().startswith(text) else reply.rpartition(text)[0]
    return before[len(before.rstrip()) :] + text
