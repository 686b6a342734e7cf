"""Reads the answer out of a reply. This comes before any template."""

from collections.abc import Callable

from msgspec.structs import replace

from evalspec.core.records import Answer, Sample
from evalspec.rules import lm_eval
from evalspec.rules.extract import answer_tag, cut_at, extractor
from evalspec.rules.reasoning import strip_reasoning
from evalspec.rules.scales import without_asked_scale
from evalspec.rules.text import normalize
from evalspec.settings.grading import Grading
from evalspec.spec.load import Spec
from evalspec.support.errors import EvalspecError

# The keys of `grading` that say how.
READING = ("extract", "filters", "until", "truncated")


class Reader:
    """`pick` is the spec's extractor, if it has one."""

    def __init__(self, grading: Grading, spec: Spec) -> None:
        self.grading, self.pick = grading, _extractor_of(grading, spec)
        self.reads_numbers = grading.extract == "number"  # which a template may also say of itself

    def read(self, answer: Answer, rollout: int = 0, sample: Sample | None = None) -> Answer:
        is_cut_off = answer.termination == "truncated" and not self._runs_past_end(answer)
        return replace(answer, text=self._text(answer, is_cut_off, sample), is_cut_off=is_cut_off, rollout=rollout)

    def visible_reply(self, answer: Answer) -> str:
        """Of an answer that was read: the reply without reasoning, as far as `until` and `truncated` allow."""
        return self._visible(answer.reply, answer.is_cut_off)

    def fold(self, text: str) -> str:
        return normalize(text).casefold() if self.grading.ignore_case else normalize(text)

    def _runs_past_end(self, answer: Answer) -> bool:
        """Such a reply had ended before it was cut off."""
        whole = strip_reasoning(answer.reply)
        return self.grading.until is not None and cut_at(self.grading.until, whole) != whole

    def _visible(self, reply: str, is_cut_off: bool) -> str:
        if is_cut_off and self.grading.truncated == "wrong":
            return ""
        whole = strip_reasoning(reply)
        return cut_at(self.grading.until, whole) if self.grading.until else whole

    def _text(self, answer: Answer, is_cut_off: bool, sample: Sample | None) -> str:
        if self.grading.compat == "openai-evals":
            return answer.reply
        if self.grading.compat == lm_eval.NAME:
            text = lm_eval.cut(answer.reply, self.grading.until)
            return self.pick(text) if self.pick else text
        text = self._visible(answer.reply, is_cut_off)
        if sample and self.reads_numbers:
            text = without_asked_scale(text, sample.question, sample.ideals)
        if answer.form == "tags" and (tagged := answer_tag(text)):
            return (self.pick(tagged) if self.pick else "").strip() or tagged.strip()
        if not self.pick or answer.form == "extracted":
            return text.strip()
        if is_cut_off:
            from evalspec.rules.cut_off import picked_from  # slow to import, and seldom needed

            return picked_from(text, self.pick, self.grading).strip()
        return self.pick(text).strip()


def _extractor_of(grading: Grading, spec: Spec) -> Callable[[str], str] | None:
    key = "grading.filters" if grading.filters else "grading.extract.regex"
    if grading.filters and grading.extract:
        raise EvalspecError(f"{spec.where(key)}: filters and extract both pick the answer. Set one of them to null.")
    try:
        if grading.filters:
            return lm_eval.filter_chain(grading.filters)
        return extractor(grading.extract) if grading.extract else None
    except ValueError as error:
        raise EvalspecError(f"{spec.where(key)}: {error}. Correct the pattern.") from None
