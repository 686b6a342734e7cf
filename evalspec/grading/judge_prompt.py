"""A judge's prompt and labels, from the prompt's file and the spec together."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evalspec.core.records import Answer, Message, Sample, question_of, text_of
from evalspec.data.recorded.chats import has_further_turns, whole_chat
from evalspec.grading.setup import TemplateSetup
from evalspec.rules.reasoning import strip_reasoning
from evalspec.rules.tags import hosted_calls, native_calls
from evalspec.rules.text import compiled
from evalspec.rules.verdict import label_of
from evalspec.settings.grading import JudgeSettings
from evalspec.spec import schema, validate
from evalspec.spec.files import find_prompt
from evalspec.spec.layer import Layer
from evalspec.spec.yamlfile import read_layer, read_text
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.shipped import PROMPTS
from evalspec.support.templating import Template, expression

_FRONT_MATTER = re.compile(r"\s*?^---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FRONT_MATTER_KEYS = ("labels", "scale", "marker", "extract", "schema", "field", "confidence", "metrics")
_ALWAYS_SET = ("question", "ideal", "ideals", "context", "row", "labels", "scale", "marker")
_PLACEHOLDER = Answer(0, "", "", 0, reply="answer", text="answer")
_MEANINGS = {
    "answer": "the model's answer",
    "criterion": "the criterion",
    "first": "the first answer",
    "second": "the second answer",
    "question": "the question",
    "ideal": "the ideal",
    "context": "the context",
}
# Each shows what the other would.
_SHOWN_BY = {"answer": "transcript", "question": "transcript", "ideal": "ideals"}
_JINJA = re.compile(r"\{%-? *raw.*?endraw *-?%\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
# As str.format has them. After a letter or a brace, it is LaTeX.
_IN_SINGLE_BRACES = re.compile(r"(?<![\w}])\{ *(\w+) *\}")
_SOME_CONTEXT = "evalspec0context"


class JudgePrompt:
    """`settings` is the spec's judge block, completed by the prompt's front matter.

    `default` is the template's shipped prompt, and `needed` the variables without which a prompt makes no sense.
    """

    def __init__(self, setup: TemplateSetup, default: str, needed: tuple[str, ...]) -> None:
        spec, fields = setup.spec, setup.settings.data.fields
        self._has_turns, self._is_recorded = bool(fields.turns), not setup.asks
        self._model_gives_context = setup.model_gives_context
        block = dict(spec.values["judge"])
        if not spec.is_set("judge.prompt"):
            block["prompt"] = "rating" if "scale" in block and needed == ("answer",) else default
        place = spec.place("judge.prompt")
        if not (path := place.folder / block["prompt"]).is_file():
            path = find_prompt(block["prompt"], place, PROMPTS)
        text = read_text(path)
        front = _FRONT_MATTER.match(text)
        self.source = text[front.end() :] if front else text
        own = _front_matter(text[: front.end(1)], path) if front else {}
        if "labels" in block or "scale" in block:  # either takes the other's place
            own = {key: value for key, value in own.items() if key not in ("labels", "scale")}
        self._is_shipped = path.is_relative_to(PROMPTS)
        if not self._is_shipped:
            block["prompt"] = str(path.resolve())
        setup.blocks["judge"] = own | block
        self.settings = msgspec.convert(own | block, JudgeSettings)
        self.labels, self.scale = self.settings.labels or {}, self.settings.scale
        self.marker = self.settings.marker or "Verdict"
        try:
            self._template = Template(self.source)
        except ValueError as error:
            raise EvalspecError(f"{path}: {error}, counted after any front matter. Correct it.") from None
        self._names = names = self._template.names
        known = [*_ALWAYS_SET, *needed, *(["transcript"] if "answer" in needed else [])]
        problems = [
            f'{path}: unknown name "{name}". {did_you_mean(name, known)} A column is row.{name}.'
            for name in sorted(names.difference(known))
        ]
        problems += [f"{path}: {mistake}" for mistake in self._unshown(needed)]
        mistakes = [*self._label_mistakes(path), *self._reading_mistakes(), *self._metric_mistakes()]
        has_context = fields.context or self._model_gives_context or spec.invalid_keys & {"data", "model"}
        if "context" in names and not has_context:
            mistakes.append(
                f"the prompt {path.name} needs a context. Set data.fields.context, or ask a model with model.context."
            )
        problems += [f"{spec.where('judge')}: {mistake}" for mistake in mistakes]
        if problems:
            raise EvalspecError(*problems)
        self.needs_ideal, self.needs_row = bool(names & {"ideal", "ideals"}), "row" in names
        setup.dependencies += [self.source, [getattr(self.settings, key) for key in _FRONT_MATTER_KEYS]]
        if self.needs_row:
            setup.take_row(self._template)
        if "context" in names:
            setup.take_field("context")

    def render(self, sample: Sample, answer: Answer, variants: list[dict[str, str]]) -> list[str]:
        """The prompt once for each set of further variables."""
        question, ideals = sample.question, sample.ideals
        if answer.transcript and (self._has_turns or (self._is_recorded and has_further_turns(answer.transcript))):
            # The last reply answers the whole conversation.
            question = question_of(_spoken(whole_chat(sample.messages, answer.transcript)[:-1]))
        variables: dict[str, Any] = {"question": question, "answer": answer.text}
        variables |= {"ideal": " OR ".join(ideals), "ideals": ideals}
        variables |= {"row": sample.row, "labels": self.labels, "scale": self.scale, "marker": self.marker}
        if "context" in self._names:
            variables["context"] = sample.context or answer.context or ""
        if "transcript" in self._names:
            variables["transcript"] = _transcript(sample, answer)
        return [str(self._template.render(variables | variant)) for variant in variants]

    def preview(self, sample: Sample, **more: str) -> str:
        """The prompt with a word in the answer's place."""
        return self.render(sample, _PLACEHOLDER, [more])[0]

    def check(self, sample: Sample, **more: str) -> None:
        """Raises ValueError if the prompt cannot be made from this row."""
        if self._is_shipped and self._names.isdisjoint(("row", "context")):  # every row has all that it shows
            return
        text = self.preview(sample, **more)
        if "context" in self._names and not self._model_gives_context and not sample.context:
            # A prompt that reads otherwise without a context has provided for that.
            [given] = self.render(sample, replace(_PLACEHOLDER, context=_SOME_CONTEXT), [more])
            if given != text and given.replace(_SOME_CONTEXT, "").split() == text.split():
                raise ValueError(
                    "the context is empty, and the judge needs it (data.where leaves out such rows, and a prompt "
                    "with {% if context %} allows them)"
                )

    def _unshown(self, needed: tuple[str, ...]) -> Iterator[str]:
        """What the judge must see, or is evidently meant to, and would not."""
        miswritten = _IN_SINGLE_BRACES.findall(_JINJA.sub(" ", self.source))
        for name, meaning in _MEANINGS.items():
            is_meant = name in needed or (name in miswritten and name in _ALWAYS_SET)
            if is_meant and self._names.isdisjoint((name, _SHOWN_BY.get(name))):
                fix = f"Write {{{name}}} with two braces on each side." if name in miswritten else "Add it."
                yield f"the prompt never uses {{{{ {name} }}}}, so the judge would not see {meaning}. {fix}"

    def _label_mistakes(self, path: Path) -> Iterator[str]:
        labels = list(self.labels)
        if self.scale:
            if labels or "labels" in self._names:
                yield f"judge.scale takes the place of labels, and {path.name} or the spec has both. Keep one."
            if not self.scale[0] < self.scale[1]:
                yield "judge.scale goes from the lowest rating to the highest. Write it as [1, 10]."
        elif "scale" in self._names:
            yield f"the prompt {path.name} asks for a rating. Set judge.scale, and no judge.labels."
        elif not labels:
            yield f"the prompt {path.name} has no labels. Add judge.labels: {{Correct: true, Incorrect: false}}."
        elif max(self.labels.values()) <= 0.5:
            yield "no label counts as right. Set one of judge.labels to true or 1."
        elif not self.settings.extract and (unclear := [one for one in labels if label_of(one, labels) != one]):
            yield f'the label "{unclear[0]}" cannot be told from another, or is only punctuation. Rename it.'

    def _reading_mistakes(self) -> Iterator[str]:
        """Those in the settings that say where a reply has its verdict."""
        judge = self.settings
        if judge.extract:
            try:
                compiled(judge.extract.regex)
            except ValueError as error:
                yield f"judge.extract.regex: {error}. Correct it."
            if judge.schema is not None:
                yield "judge.extract and judge.schema each say where the verdict is. Keep one."
        if judge.schema is not None and not judge.field:
            yield "judge.schema needs judge.field, the property that holds the label. Add it."
        properties = (judge.schema or {}).get("properties", {})
        for key, name in (("field", judge.field), ("confidence", judge.confidence and judge.confidence.field)):
            if name and name not in properties:
                hint = did_you_mean(name, properties) if properties else "Add a schema with that property."
                yield f'judge.{key} "{name}" is no property of judge.schema. {hint}'

    def _metric_mistakes(self) -> Iterator[str]:
        labels = list(self.labels)
        for name, formula in (self.settings.metrics or {}).items():
            try:
                for unknown in sorted(expression(formula).names - {*labels, "share"}):
                    yield f'judge.metrics.{name} uses "{unknown}", which is no label. {did_you_mean(unknown, labels)}'
            except ValueError as error:
                yield f"judge.metrics.{name} is {error}. Correct it."


def _spoken(messages: list[Message]) -> list[Message]:
    """The messages as text, with the model's calls and without its reasoning."""
    spoken = []
    for message in messages:
        text = text_of(message)
        if message["role"] == "assistant":
            calls = [f"[calls {call.name} with {call.written}]" for call in native_calls(message)]
            calls += [f"[calls {name}]" for name in hosted_calls(message)]
            text = "\n".join([strip_reasoning(text).strip(), *calls]).strip()
        spoken.append({"role": message["role"], "content": text})
    return spoken


def _transcript(sample: Sample, answer: Answer) -> str:
    replies = answer.transcript or [{"role": "assistant", "content": answer.reply}]
    # The system message, if the spec added one. Its few-shot examples are left out.
    system = [said for said in (answer.prompt or [])[:1] if said["role"] == "system" and said not in sample.messages]
    chat = whole_chat(sample.messages, replies)
    has_user = any(said["role"] != "system" for said in sample.messages)  # a row may be a system message alone
    if has_user and answer.prompt is not None and all(said["role"] == "system" for said in answer.prompt):
        # The row went to a simulated user, and not to the model.
        system, chat = answer.prompt, [{"role": "user's private brief", "content": sample.question}, *replies]
    spoken = _spoken([*system, *chat])
    return "\n\n".join(f"{said['role']}: {said['content']}" for said in spoken)


def _front_matter(text: str, path: Path) -> dict[str, Any]:
    problems: list[str] = []
    own = read_layer(text, path, problems)
    for key in own.values.keys() - {*_FRONT_MATTER_KEYS}:
        problems.append(f'{own.place((key,)).text}: unknown key "{key}". {did_you_mean(key, _FRONT_MATTER_KEYS)}')
    layer = own.under(("judge",)).expanded()
    problems = problems or [message for _, message in validate.mistakes(layer)]
    whole = Layer(layer.values, layer.places | {(): own.place(())})
    problems += [message for at, message in validate.missing(whole) if len(at) > 2]  # the spec gives the rest
    if problems:
        raise EvalspecError(*problems)
    settings = schema.with_defaults(layer.values)["judge"]
    return {key: settings[key] for key in _FRONT_MATTER_KEYS if key in settings}
