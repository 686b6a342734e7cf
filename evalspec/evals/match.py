from string import ascii_uppercase

from msgspec.structs import replace

from evalspec.core.records import Answer, Grade, Sample
from evalspec.data.formats import is_table
from evalspec.data.ideals import LATEX, LIST
from evalspec.grading.setup import TemplateSetup
from evalspec.grading.text_rule import TextRule
from evalspec.rules import compat, lm_eval
from evalspec.rules.match import MODES, number, prefix, vote
from evalspec.rules.numbers import parse_number
from evalspec.rules.spellings import is_share
from evalspec.support.errors import EvalspecError
from evalspec.support.workers import MOST_WORKERS

# How far past the ideal a prefix is read, to find the end of its word and of any emphasis around it.
_MARGIN = 1000
_LETTERS = frozenset(ascii_uppercase)
_IGNORING = ("ignore_case", "ignore", "ignore_punctuation")


class Match(TextRule):
    """Right when the answer starts with an ideal, or equals one in the sense of `grading.mode`."""

    def on_setup(self, setup: TemplateSetup) -> None:
        of_lm_eval = ("extract", "filters", "until", *_IGNORING)
        self.take_grading(setup, "mode", *_IGNORING, compat={"openai-evals": [], lm_eval.NAME: of_lm_eval})
        grading = self.grading
        self._is_lm_eval = grading.compat == lm_eval.NAME
        self._is_rendered = self._is_lm_eval and "{" in (setup.settings.data.fields.ideal or "")
        self._takes_number = grading.extract in ("number", "last_number")
        if self._takes_number:
            self._ambiguities = (LIST, LATEX)
        try:
            self._comparable = lm_eval.comparable(
                grading.ignore,
                ignore_case=self._is_lm_eval and grading.ignore_case,
                ignore_punctuation=grading.ignore_punctuation,
            )
        except ValueError as error:
            raise EvalspecError(f"{setup.spec.where('grading.ignore')}: {error}. Correct it.") from None
        if grading.mode == "math":
            from evalspec.grading import maths_workers  # slow to import

            maths_workers.require_library()
            self._compare, setup.workers = maths_workers.compare, MOST_WORKERS

    def on_sample(self, sample: Sample) -> None:
        super().on_sample(sample)
        for ideal in () if self.grading.compat else filter(str.strip, sample.ideals):
            if not (kept := self._comparable(ideal)).strip():
                raise ValueError("nothing is left of the ideal without what grading ignores")
            if self.grading.mode == "number" and parse_number(self.reader.fold(kept)) is None:
                raise ValueError(f'the ideal "{kept[-60:]}" is not a number, as grading.mode: number needs')
        if self.grading.extract == "choice" and any(map(str.strip, sample.ideals)) and not self._has_letter(sample):
            raise ValueError(
                f'the ideal "{sample.ideals[0][:60]}" can never match the letter that grading.extract: choice gives '
                "(template: choice also takes an option's index or text, with choice.key)"
            )

    def _has_letter(self, sample: Sample) -> bool:
        """Whether any letter would be right."""
        ideals = list(map(self._comparable, sample.ideals))
        if self.grading.compat or self.grading.mode == "math":
            return any(ideal.strip(" ().").upper() in _LETTERS for ideal in ideals)
        letters = _LETTERS.intersection("".join(ideals).upper())
        return any(self._matches(self._comparable(letter), ideals, sample) for letter in letters)

    async def grade(self, sample: Sample, answer: Answer) -> Grade | bool:
        if self._is_lm_eval:
            targets = lm_eval.targets(sample.ideal, is_rendered=self._is_rendered)
            return self._comparable(answer.text) in map(self._comparable, targets)
        if self.grading.compat:
            return any(compat.match(answer.text, ideal) for ideal in sample.ideals)
        text, ideals = self._comparable(answer.text), list(map(self._comparable, sample.ideals))
        if self.grading.mode == "math":
            return await self._as_mathematics(replace(answer, text=text), ideals)
        return self._matches(text, ideals, sample)

    def _matches(self, text: str, ideals: list[str], sample: Sample) -> bool:
        mode = self.grading.mode
        if mode in ("prefix", "number") and any(is_share(text, one) for one in ideals) and is_table(sample.source):
            return True
        if mode != "prefix":
            return self.passes(MODES[mode], text, ideals, sample)
        # Only the start matters, and normalizing never shrinks text more than fourfold.
        text = text[: 4 * max(map(len, ideals)) + _MARGIN]
        if self.passes_by_value(prefix, text, ideals, sample):
            return True
        return self._takes_number and self.passes(number, text, ideals, sample)

    async def _as_mathematics(self, answer: Answer, ideals: list[str]) -> Grade:
        is_extracted = bool(self.reader.pick) and answer.form == ""
        text = self.stated(answer)
        found = await self._compare(text, ideals, is_extracted=is_extracted, is_cut_off=answer.is_cut_off)
        result = None if found.is_equal is None else found.result
        return Grade(answer.id, found.is_equal, found.reason, extracted=result, vote=found.vote)

    def vote(self, text: str) -> str:
        text = self._comparable(text)
        return text if self._is_lm_eval else vote(self.grading.mode, super().vote(text))
