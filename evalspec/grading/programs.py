"""Makes a program of a row's tests and an answer's code, and runs it in the sandbox."""

import ast
import re
import textwrap
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

from evalspec.core.halt import Halted, together
from evalspec.core.records import Sample
from evalspec.grading.sandboxed import OUTPUT_BYTES, Sandboxed, reason_of
from evalspec.grading.setup import TemplateSetup
from evalspec.rules.patches import check_changes
from evalspec.rules.program import PLACEHOLDER, flaw_of, needs_solution, packages_of, use_of
from evalspec.rules.sides import Sides, sides_of
from evalspec.rules.solution import Use, indentations_of, solution_of
from evalspec.rules.source import parsed, syntax_error
from evalspec.sandbox import Ending, Outcome, Tests
from evalspec.sandbox.inside.apart import RUN_CODE, USE_STREAMS
from evalspec.sandbox.pool import processors
from evalspec.solvers.base import Rollout
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.support.jsonio import digest
from evalspec.support.packed import PackedList
from evalspec.support.templating import Template, UnknownName, cell_of

DEFAULT_PROGRAM = '{{ code }}\n\n{{ row.tests if row.tests is string else row.tests | join("\\n") }}'
_TEST_COLUMN = re.compile(r"(\w+_)?tests?(_list|_cases|_code)?", re.IGNORECASE)
_FUTURE_IMPORT = re.compile(r"^from __future__ import [\w, ]+.*\n?", re.MULTILINE)


class _Layout(NamedTuple):
    use: Use
    sides: Sides | None  # None if it runs in one process


class Programs(Sandboxed):
    """`source` is the Jinja template of a program, and `seconds` its CPU time."""

    def __init__(self, setup: TemplateSetup, source: str, seconds: float, prelude: str, isolate: bool) -> None:
        super().__init__(setup, seconds)
        self._template = _compile(source, setup.spec.where("code.program"))
        self._is_default, self._isolate = source == DEFAULT_PROGRAM, isolate
        self._prelude = prelude and f"{prelude}\n"
        self._test_columns = list(filter(_TEST_COLUMN.fullmatch, self._template.row_columns))
        self._layouts: dict[str, _Layout] = {}  # by `_key`
        self._unproven = PackedList(Sample)  # rows whose tests may pass with no solution
        setup.take_row(self._template)

    def check(self, sample: Sample) -> None:
        """Raises ValueError for a row whose tests could not tell a right answer from a wrong one."""
        tests = [cell_of(sample.row, name) for name in self._test_columns]
        if tests and not any(test and str(test).strip() for test in tests):
            raise ValueError(f"it has no tests in the column {' or '.join(self._test_columns)}")
        program, statements = self._statements(sample)
        if statements:
            if flaw := flaw_of(statements):
                raise ValueError(flaw)
            for package in packages_of(statements):
                fix = "Install it beside evalspec, or in the image of sandbox.command."
                self._needs.setdefault(f"import {package}", (f"{sample.place}: the tests import {package}, which", fix))
        elif self._is_default and not self._sandbox.prefix:
            raise ValueError(f"its tests are not valid Python ({syntax_error(program)})")
        self._layouts[self._key(sample)] = layout = self._laid_out(sample, program, statements)
        if not statements or not needs_solution(statements, layout.use):
            self._unproven.append(sample)

    def has_columns(self, row: dict[str, Any]) -> bool:
        try:
            self._template.render({"code": "", "row": row})
        except ValueError as error:
            return not isinstance(error, UnknownName)
        return True

    async def open(self, stack: AsyncExitStack) -> None:
        await super().open(stack)
        with suppress(Halted):  # then nothing is asked either
            await self._refuse_rows_that_pass_unsolved()

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str:
        return "The sandbox runs programs, and every row's tests need a solution."  # or `open` would have failed

    def solution(self, sample: Sample, text: str) -> str:
        """Which part of a reply is the solution depends on the row."""
        return self._fitted(sample, solution_of(text, self._layout(sample).use))

    async def grade(self, sample: Sample, code: str) -> tuple[bool, str]:
        outcome = await self._unless_interrupted(partial(self._run, sample, code))
        return outcome.ending == Ending.FINISHED, reason_of(outcome)

    async def _run(self, sample: Sample, code: str) -> Outcome:
        program, tests = self._divided(sample, code)
        async with self._sandbox.turn(program, self._seconds, OUTPUT_BYTES) as turn:
            return await turn.run(tests=tests)

    def _divided(self, sample: Sample, code: str) -> tuple[str, Tests | None]:
        use, sides = self._layout(sample)
        if not sides:
            return self._program(sample, code), None
        # The tests' lines are counted from the end, since they may quote the code. None may be a line of the code.
        plain, lines = self._program(sample, PLACEHOLDER).split("\n"), self._program(sample, code).split("\n")
        shared, tests, own = plain[: sides.shared_lines], lines[-sides.test_lines :], lines[: -sides.test_lines]
        pairs = zip(plain[-sides.test_lines :], tests, strict=True)
        if any(line != usual and PLACEHOLDER not in usual for usual, line in pairs):
            raise RolloutError("the lines of its tests depend on the code. Set code.isolate=false")
        if use.is_script and not sides.opened:
            own.insert(len(shared) + len(_FUTURE_IMPORT.findall(code + "\n")), f"{USE_STREAMS}()")
        source = "\n".join([*shared, f"{RUN_CODE}()", *tests])
        reads = () if use.is_script else sides.reads
        objects = sides.expects_objects, sides.lent_names, sides.lent
        return "\n".join([*own, ""]), Tests(source, sides.opened, reads, sides.modules, use.is_script, *objects)

    def _program(self, sample: Sample, code: str) -> str:
        # Python takes these only at the top, and the template may put the row's own lines before the code.
        future = "".join(_FUTURE_IMPORT.findall(code + "\n"))
        try:
            program = self._template.render({"code": _FUTURE_IMPORT.sub("", code), "row": sample.row})
        except ValueError as error:
            raise ValueError(f"code.program cannot be filled in ({error})") from None
        return f"{future}{self._prelude}{program}".replace("\r\n", "\n").replace("\r", "\n")

    def _statements(self, sample: Sample) -> tuple[str, list[ast.stmt] | None]:
        """The row's program around a placeholder. It has no statements if it is meant for another Python."""
        for code in (f"    {PLACEHOLDER}", PLACEHOLDER):  # as a body, if a function is left open
            program = self._program(sample, code)
            if statements := parsed(program):
                return program, statements
        return program, None

    def _laid_out(self, sample: Sample, program: str, statements: list[ast.stmt] | None) -> _Layout:
        try:
            program_with = partial(self._program, sample)
            sides = sides_of(program_with, program, statements, str(sample.input)) if self._isolate else None
            if sides and statements:
                before = program.split("\n")[: -sides.test_lines]
                tests = [each for each in statements if each.lineno > len(before)]
                check_changes(tests, "\n".join([str(sample.input), *before]))
            return _Layout(use_of(program, statements), sides)
        except ValueError as error:
            fix = "code.isolate=false runs them in one process, where the code can cheat"
            raise ValueError(f"its tests cannot run apart from the code, as {error} ({fix})") from None

    def _layout(self, sample: Sample) -> _Layout:
        return self._layouts.get(self._key(sample)) or self._laid_out(sample, *self._statements(sample))

    def _key(self, sample: Sample) -> str:
        """Not its id, which rows that are graded from Python may share."""
        return digest(self._program(sample, PLACEHOLDER))

    def _fitted(self, sample: Sample, code: str) -> str:
        """The code, indented otherwise only if it does not compile as it stands."""
        if self._layout(sample).use.is_script:
            return textwrap.dedent(code) if syntax_error(code) else code
        if "def " in code and not syntax_error(code):  # which saves compiling the tests
            return code
        return next((own for own in indentations_of(code) if not syntax_error(self._program(sample, own))), code)

    async def _refuse_rows_that_pass_unsolved(self) -> None:
        rows, self._unproven = iter(self._unproven), PackedList(Sample)
        problems: dict[int, str] = {}

        async def try_rows() -> None:
            for sample in rows:
                try:
                    outcome = await self._unless_interrupted(partial(self._run, sample, self._fitted(sample, "pass")))
                except RolloutError as error:
                    raise EvalspecError(f"{sample.place}: its tests cannot be tried: {error}. Try again.") from None
                if outcome.ending == Ending.FINISHED:
                    fix = "Correct the row, or leave it out with data.where."
                    problems[sample.index] = f"{sample.place}: its tests pass with no solution. {fix}"

        await together(try_rows() for _ in range(processors()))
        if problems:
            raise EvalspecError(*(problems[index] for index in sorted(problems)))


def _compile(source: str, place: str) -> Template:
    try:
        template = Template(source)
    except ValueError as error:
        raise EvalspecError(f"{place}: code.program is {error}. Correct it.") from None
    if unknown := sorted(template.names - {"code", "row"}):
        raise EvalspecError(f"{place}: code.program sees only code and row. Write row.{unknown[0]} for a column.")
    if "code" not in template.names:
        raise EvalspecError(f"{place}: code.program leaves out the model's code. Add {{{{ code }}}}.")
    return template
