import json
from collections.abc import Iterator, Sequence

from evalspec.core.records import Answer, Grade, Message, Prompt, Sample
from evalspec.data.fields import as_data
from evalspec.grading.asking import Asking
from evalspec.grading.eval import Eval
from evalspec.grading.setup import TemplateSetup
from evalspec.models.providers import provider_of
from evalspec.rules import calls
from evalspec.rules.fences import code_of
from evalspec.rules.reasoning import strip_reasoning
from evalspec.rules.tags import Call, unparsed_call
from evalspec.spec.load import Spec
from evalspec.support.jsonio import digest


class Calls(Eval):
    """Right when the reply makes the expected function calls, and no others."""

    none: bool = False
    """Expects no call, so that rows need no ideal."""

    grades_empty = True
    compares = "json"

    def on_setup(self, setup: TemplateSetup) -> None:
        settings = setup.settings
        setup.take_field("tools", "the functions to offer")
        setup.asking = _Offering(setup.prompter)
        self._is_bfcl = bool(setup.take_grading("until", "truncated", compat={"bfcl": ["until", "truncated"]}).compat)
        self.needs_ideal, self._reader = not self.none, setup.reader
        self._reads_text = self._is_recorded = not setup.asks
        self._has_turns = bool(settings.data.fields.turns)
        if setup.asks and settings.model.name:
            setup.problems.extend(_conflicts(setup.spec))
            self._reads_text = provider_of(settings.model) == "python"

    def on_sample(self, sample: Sample) -> None:
        self._expected(sample, _functions(sample))

    def grade(self, sample: Sample, answer: Answer) -> Grade:
        if self._reader.grading.truncated == "wrong" and answer.termination == "truncated":
            return Grade(answer.id, False, extracted="", vote="")
        made = [{"name": call.name, "arguments": call.arguments} for call in self._calls_in(answer)]
        listed = json.dumps(made, ensure_ascii=False, default=str)
        grade = self._grade_calls(sample, answer, calls.calls_in_text(listed))
        grade.extracted = listed
        return grade

    def _calls_in(self, answer: Answer) -> list[Call]:
        messages = answer.transcript or []
        if self._has_turns:  # only the last reply is the answer
            last_question = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=-1)
            messages = messages[last_question + 1 :]
        listed = [call for message in messages for call in _calls_of(message)]
        if not listed and self._reads_text:
            return calls.calls_in_text(code_of(answer.text))
        return [calls.read_call(call) or Call("", None) for call in listed]

    def _grade_calls(self, sample: Sample, answer: Answer, made: list[Call]) -> Grade:
        if answer.termination == "malformed_call":
            return Grade(answer.id, False, "the model's call is malformed", vote="")
        functions = _functions(sample)
        expected = self._expected(sample, functions)
        # To BFCL, all that it cannot read as a call is none.
        if not made and not self._is_bfcl and (cause := self._why_not_declined(answer, functions)):
            written = unparsed_call(answer.reply, "") if expected and self._is_recorded else None
            if written and written.is_whole:  # in a run, the solver has made this an error
                return Grade(answer.id, None, f"the server's tool-call parser left a call as text ({written.marker})")
            return Grade(answer.id, False, cause, vote="")
        mistake = calls.mistake(made, expected, functions, self._is_bfcl)
        vote = digest(sorted(digest(calls.sent_name(call.name), call.arguments) for call in made))
        return Grade(answer.id, mistake is None, mistake or "", vote=vote)

    def _why_not_declined(self, answer: Answer, functions: list[calls.Function]) -> str | None:
        """For a reply that made no call. To decline is to finish without trying one."""
        # Whatever follows reasoning that was never closed is still part of it.
        if answer.is_cut_off or not strip_reasoning(f"{answer.reply}\nmore"):
            return "the reply stops before the model has decided"
        said = self._reader.visible_reply(answer)
        is_whole_reply = said == strip_reasoning(answer.reply)  # which still has the special tokens that mark a call
        written = unparsed_call(answer.reply if is_whole_reply else said, answer.reasoning)
        if written or calls.tries_call(said, functions):
            return "the reply tries a call in its text, and makes none"
        return None

    def _expected(self, sample: Sample, functions: list[calls.Function]) -> list[calls.Expected]:
        expected = calls.read_expected(as_data(sample.ideal)) if self.needs_ideal else []
        return expected if self._is_bfcl else [_as_offered(call, functions) for call in expected]


class _Offering(Asking):
    def prompt(self, sample: Sample, rollout: int) -> Prompt:
        return Prompt(self.prompter.messages(sample), [function.as_tool() for function in _functions(sample)])


def _functions(sample: Sample) -> list[calls.Function]:
    return calls.read_functions(as_data(sample.field("tools")))


def _calls_of(message: Message) -> Sequence[object]:
    """A recorded message of Anthropic's API has them among its parts."""
    parts = message["content"] if isinstance(message.get("content"), list) else []
    in_parts = [part for part in parts if isinstance(part, dict) and part.get("type") == "tool_use"]
    return message.get("tool_calls") or in_parts


def _as_offered(call: calls.Expected, functions: list[calls.Function]) -> calls.Expected:
    """Raises ValueError if no right call could meet it."""
    if not (function := calls.function_for(call, functions)):
        raise ValueError("the ideal expects a function that the row does not offer (grading.compat: bfcl allows it)")
    for name, values in call.allowed.items():
        if name not in function.parameters.get("properties", {}) and calls.OPTIONAL not in values:
            raise ValueError(f'the ideal expects "{name}", which is no parameter of {function.name}')
    for name in function.parameters.get("required") or ():
        if name not in call.allowed:
            raise ValueError(f'the ideal allows no value for "{name}", which {function.name} requires')
    if array := next(calls.bare_arrays(call.allowed, function.parameters), None):
        raise ValueError(f'"{array}" is an array, so each of its allowed values is a list, as in [["a", "b"]]')
    return calls.allowing_null(call, function)


def _conflicts(spec: Spec) -> Iterator[str]:
    settings = spec.settings
    cause = "an agent runs its tools, and the calls template only offers them."
    if settings.environment:
        yield spec.refusal("environment", cause, "Remove environment.")
    elif settings.agent and settings.agent.tools:
        yield spec.refusal("agent", cause, "Remove agent.")
    if settings.model.api == "completions":
        yield f"{spec.where('model.api')}: the completions API cannot be offered functions. Use chat or responses."
    if spec.is_set("sampling.extra.tools"):
        yield f"{spec.where('sampling.extra.tools')}: the calls template sends each row's own tools. Remove these."
    if settings.few_shot.count and not settings.few_shot.fields.ideal:
        yield spec.refusal("few_shot.count", "allowed values are no example of a reply.", "Set few_shot.fields.ideal.")
