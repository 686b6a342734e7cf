"""The check that a Jinja expression is true of an answer."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evalspec.core.halt import Halted
from evalspec.core.records import Answer, Grade, Sample, passages_of
from evalspec.data.fields import Row
from evalspec.data.recorded.answers import split_messages
from evalspec.grading.assertion import MEASURES, OF_THE_REPLY, VARIABLES, Assertion
from evalspec.grading.assertion_mistakes import mistakes
from evalspec.grading.eval import Eval
from evalspec.grading.setup import TemplateSetup
from evalspec.models.providers import provider_of
from evalspec.rules.tags import all_calls
from evalspec.support import jsonio
from evalspec.support.cells import BadCell
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.templating import NotJson

_LONGEST_CALLS = 300
_NO_CALLS = {
    "http": "an http application reports none without model.tool_calls. Set that to their path in its response.",
    "python": "the python: model returned only text. Have it return its messages, or remove the check.",
    "recorded": "the recorded answers have no messages. Add those to the file, or remove the check.",
}


class AssertCheck(Eval):
    """It does its own negating, since an answer on which it cannot be evaluated fails either way."""

    source: str
    negate: bool

    needs_ideal = False
    grades_empty = True

    def __init__(self, source: str, place: str, *, negate: bool) -> None:
        self.source, self._place, self.negate = source, place, negate

    def on_setup(self, setup: TemplateSetup) -> None:
        place = self._place
        try:
            self.assertion = Assertion(self.source, negate=self.negate)
        except ValueError as error:
            raise EvalspecError(f"{place}: assert is {error}. Correct it.") from None
        if unknown := sorted(self.assertion.names.difference(VARIABLES)):
            hint = f"{did_you_mean(unknown[0], VARIABLES)} A column is row.{unknown[0]}."
            raise EvalspecError(f'{place}: assert names "{unknown[0]}", which is not set. {hint}')
        if problems := [f"{place}: assert {mistake}" for mistake in mistakes(self.assertion.template.tree)]:
            raise EvalspecError(*problems)
        try:
            self.assertion.check_patterns()
        except ValueError as error:
            raise EvalspecError(f"{place}: in assert, {error}. Correct it.") from None
        setup.take_row(self.assertion.template)
        self._halt, self._picks = setup.halt, bool(setup.reader.pick)
        self._author = provider_of(setup.settings.model) if setup.asks else "recorded"
        self._reads_calls = not self.assertion.names.isdisjoint(("calls", "tool_calls"))
        if "context" in self.assertion.names:
            setup.take_field("context")
        if not setup.spec.invalid_keys & {"data", "model"} and (problems := list(self._unavailable(setup))):
            raise EvalspecError(*problems)

    def _unavailable(self, setup: TemplateSetup) -> Iterator[str]:
        """What it reads, and no answer of this run would have."""
        if setup.asks and not setup.spec.is_set("model.name"):  # the spec is only looked at
            return
        names, model, about = self.assertion.names, setup.settings.model, f"{self._place}: assert reads"
        if self._reads_calls and self._author == "http" and not model.tool_calls:
            yield self._without_calls()
        if "context" in names and not setup.fields and not setup.model_gives_context:
            yield f"{about} context, and there is none. Set data.fields.context, or ask a model with model.context."
        if "response" in names and self._author not in ("http", "python"):
            yield f"{about} response, which only an application that is asked has. Read answer, or remove the check."

    def on_all_samples(self, samples: Sequence[Sample]) -> Iterator[str]:
        if self._reads_calls and self._author == "recorded" and not any(_records_calls(own.row) for own in samples):
            yield self._without_calls()

    def grade(self, sample: Sample, answer: Answer) -> Grade:
        names, calls = self.assertion.names, self._calls(sample, answer)
        if not answer.text:
            has_acted = calls or "response" in names or (self._picks and answer.reply.strip())
            if not has_acted or "answer" in names:
                return Grade(answer.id, False, "there is no answer")
        tokens = answer.usage.output if answer.usage.requests and not answer.usage.unmetered else None
        known = {"seconds": answer.seconds, "tokens": tokens, "tool_calls": None if calls is None else len(calls)}
        used: dict[str, Any] = known | {"calls": calls, "response": answer.response}
        used = {name: value for name, value in used.items() if name in names}
        if missing := [name for name, value in used.items() if value is None]:
            verb = "was" if missing[0] == "response" else "were"
            return Grade(answer.id, None, f"this answer's {missing[0]} {verb} never recorded")
        variables = used | {"answer": answer.text, "row": sample.row}
        if "context" in names:
            variables["context"] = sample.context or _passages(answer.context or "")
        try:
            holds = self.assertion.holds(variables)
            if holds and answer.is_cut_off and not self.assertion.is_settled(variables):
                return Grade(answer.id, False, "the reply was cut off, so what it lacks does not count")
        except ValueError as error:
            return self._without_value(answer, error)
        values = "".join(f", with {name} at {used[name]:g}" for name in MEASURES if name in used)
        if "calls" in used:
            values += f", with the calls {_written(used['calls'])}" if calls else ", with no calls"
        said = f"{self.source} is {'false' if holds == self.negate else 'true'}{values}"
        return Grade(answer.id, holds, f"it must not pass, and did: {said}" if self.negate and not holds else said)

    def _without_value(self, answer: Answer, error: ValueError) -> Grade:
        """The row's own part was tried before the run, so the answer is to blame unless the expression plainly is."""
        if isinstance(error.__cause__, NotJson):
            return Grade(answer.id, False, "the answer is not JSON")
        # What these give may be of any type. Without them, a type or a method is wrong for every answer.
        is_typed_by_answer = any(word in self.source for word in ("fromjson", "regex_search", "arguments", "response"))
        is_misused = isinstance(error.__cause__, TypeError) or "'str object' has no attribute" in str(error)
        is_own_fault = (is_misused and not is_typed_by_answer) or isinstance(error.__cause__, re.error)
        if is_own_fault or isinstance(error, BadCell) or self.assertion.names.isdisjoint(OF_THE_REPLY):
            return Grade(answer.id, None, f"the assert cannot be evaluated: {error}")
        return Grade(answer.id, False, f"the answer is not of the form that the assert reads ({error})")

    def _calls(self, sample: Sample, answer: Answer) -> list[dict[str, Any]] | None:
        """Those of all its turns, or None if they were not recorded."""
        is_only_text = answer.transcript is None or isinstance(answer.response, str)
        if self._reads_calls and is_only_text:
            if self._author == "python":  # which only its first answer shows
                self._halt.fail(EvalspecError(self._without_calls()))
                raise Halted
            if self._author == "recorded" and not _records_calls(sample.row):
                return None
        calls = (call for said in answer.transcript or () if said["role"] == "assistant" for call in all_calls(said))
        return [{"name": call.name, "arguments": call.arguments} for call in calls]

    def _without_calls(self) -> str:
        return f"{self._place}: assert reads the tool calls, but {_NO_CALLS[self._author]}"


def _written(calls: list[dict[str, Any]]) -> str:
    text = ", ".join(f"{call['name']}({json.dumps(call['arguments'], ensure_ascii=False)})" for call in calls)
    return text if len(text) <= _LONGEST_CALLS else f"{text[:_LONGEST_CALLS]}..."


def _passages(context: str) -> str:
    """An application's list is stored as JSON, whose brackets and escapes are no part of what it says."""
    with suppress(ValueError):
        if context.startswith("["):
            return passages_of(jsonio.loads(context))
    return context


def _records_calls(row: Row) -> bool:
    """An export has a transcript, which is null where the reply was all."""
    return "transcript" in row or bool(split_messages(row)[1])
