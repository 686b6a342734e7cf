"""Runs an answer's code on each of a row's cases, and compares its output outside the sandbox."""

import re
import textwrap
from collections.abc import Sequence
from functools import partial

from evalspec.core.records import Sample
from evalspec.grading.case_file import Case, CaseFile
from evalspec.grading.sandboxed import OUTPUT_BYTES, Sandboxed, reason_of
from evalspec.grading.setup import TemplateSetup
from evalspec.rules.outputs import is_same_json, is_same_text, json_value
from evalspec.rules.solution import Use, solution_of
from evalspec.rules.source import syntax_error
from evalspec.sandbox import Ending, Outcome
from evalspec.solvers.base import Rollout
from evalspec.support import limits

_SHOWN_BYTES = 500
# A right output can be longer than the expected one, by spaces and by zeros after the point.
_LONGER, _SPARE_BYTES = 20, limits.MB


class Cases(Sandboxed):
    """`cases` and `function` are fields of the row."""

    def __init__(self, setup: TemplateSetup, cases: str, function: str | None, seconds: float, prelude: str) -> None:
        super().__init__(setup, seconds)
        self._prelude = prelude
        if prelude:
            fix = "Correct it, or install what it imports."
            self._needs[prelude] = f"{setup.spec.where('code.prelude')}: code.prelude", fix
        self._file = CaseFile()
        self._callable: set[str] = set()  # the stored cases that are known to be JSON
        setup.add_field("cases", "code.cases", cases)
        setup.add_field("function", "code.function", function)
        setup.field_stores["cases"] = self._file.store

    def check(self, sample: Sample) -> None:
        """Raises ValueError for a row whose cases no code could pass."""
        stored = self._file.store(sample.field("cases"))
        if not _function_of(sample) or stored in self._callable:
            return
        for number, case in enumerate(self._file.cases(stored), 1):
            try:
                for line in [*filter(bytes.strip, case.input.split(b"\n")), case.output]:
                    json_value(line.decode())
            except ValueError:
                form = "each line of its input, and its output, must be JSON"
                raise ValueError(f"case {number} calls a function, so {form}") from None
        self._callable.add(stored)

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str:
        return "The sandbox runs programs."  # or `open` would have failed

    def solution(self, sample: Sample, text: str) -> str:
        function = _function_of(sample)
        forms = frozenset(re.findall(rf"^(?:class|def) (Solution|{function})\b", text, re.MULTILINE))
        # With both a class and a function, one may be a draft, and so only the last block counts.
        use = Use(wanted=forms) if function and len(forms) == 1 else Use(is_script=True)
        code = solution_of(text, use)
        return textwrap.dedent(code) if code[:1].isspace() and syntax_error(code) else code

    async def grade(self, sample: Sample, code: str) -> tuple[bool, str]:
        failure = await self._unless_interrupted(partial(self._first_failure, sample, code))
        return not failure, failure

    async def _first_failure(self, sample: Sample, code: str) -> str:
        stored, function = self._file.store(sample.field("cases")), _function_of(sample)
        is_same = is_same_json if function else is_same_text
        async with self._sandbox.turn(code, self._seconds, OUTPUT_BYTES) as turn:
            for number, case in enumerate(self._file.cases(stored), 1):
                most = _LONGER * len(case.output) + _SPARE_BYTES
                outcome = await turn.run_case(case.input, prelude=self._prelude, function=function, result_bytes=most)
                is_whole = outcome.ending == Ending.FINISHED and len(outcome.result) < most
                if not is_whole or not is_same(outcome.result.decode(errors="replace"), case.output.decode()):
                    return _failure(f"case {number} of {self._file.count(stored)}", case, outcome)
        return ""


def _function_of(sample: Sample) -> str:
    name = sample.field("function")
    name = "" if name is None else str(name).strip()
    if name and not name.isidentifier():
        raise ValueError(f'code.function gives "{name[:40]}", which is no name of a function')
    return name


def _failure(name: str, case: Case, outcome: Outcome) -> str:
    parts = {"Input": case.input, "Expected": case.output, "Got": outcome.result}
    shown = [f"{title}:\n{_start_of(data)}" for title, data in parts.items() if data or not outcome.reason]
    rest = reason_of(outcome).removeprefix(outcome.reason).strip()
    return "\n\n".join(filter(None, [f"{name}: {outcome.reason or 'wrong output'}", *shown, rest]))


def _start_of(data: bytes) -> str:
    start = data[:_SHOWN_BYTES].decode(errors="replace").rstrip()
    return start + ("\n[the rest is cut]" if len(data) > _SHOWN_BYTES else "")
