"""What the templates that compare an answer's text with its ideals share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product, starmap

from evalspec.core.records import Answer, Sample
from evalspec.data.formats import is_table
from evalspec.data.ideals import LATEX, LIST, NUMBER, Ambiguity, ambiguous_ideals, are_few
from evalspec.grading.eval import Eval
from evalspec.grading.reading import READING
from evalspec.grading.setup import TemplateSetup
from evalspec.rules.extract import answer_tag
from evalspec.rules.spellings import is_amount, is_boolean, plain_amounts
from evalspec.rules.text import answer_forms, ideal_forms, plain_text
from evalspec.support.errors import log


class TextRule(Eval):
    compares = "text"
    # The ideals that it would misread.
    _ambiguities: tuple[Ambiguity, ...] = (LIST, NUMBER, LATEX)

    def take_grading(self, setup: TemplateSetup, *keys: str, compat: Mapping[str, Sequence[str]]) -> None:
        """With `grading.compat`, the reply is graded as it stands, even if it is empty."""
        self.grading, self.reader = setup.take_grading(*READING, *keys, compat=compat), setup.reader
        self.grades_empty = bool(self.grading.compat)
        self._says_how_ideals_are_meant = self.grading.compat or setup.spec.is_set("grading.mode")
        self.reader.reads_numbers |= self.grading.mode not in ("exact", "quasi_exact")
        setup.vote = self.vote

    def on_sample(self, sample: Sample) -> None:
        if _holds_object(sample.ideal):
            raise ValueError("the ideal is an object, which needs a path into it or template: json")

    def on_all_samples(self, samples: Sequence[Sample]) -> Iterator[str]:
        found = [] if self._says_how_ideals_are_meant else ambiguous_ideals(samples, self._ambiguities)
        for ambiguity, place, rows in found:
            message = (
                f"{place}: the ideal {ambiguity.cause} ({rows:,} of {len(samples):,} rows). {ambiguity.fix} "
                "If its very text is meant, say so with grading.mode: prefix."
            )
            if are_few(found, len(samples)):
                log.warning(message)
            else:
                yield message

    def stated(self, answer: Answer) -> str:
        """The text in which to look for an ideal. An extractor has already minded that a reply was cut off."""
        if self.reader.pick or not answer.is_cut_off or (answer.form == "tags" and answer_tag(answer.reply)):
            return answer.text
        from evalspec.rules.cut_off import settled, stated_text  # slow to import, and seldom needed

        return settled(answer.text).strip() if self.grading.mode == "math" else stated_text(answer.text)

    def passes(self, rule: Callable[[str, str], bool], text: str, ideals: list[str], sample: Sample) -> bool:
        """Whether the rule passes any form of the answer for any form of an ideal."""
        given = answer_forms(text)
        wanted = [form for ideal in ideals for form in ideal_forms(ideal)]
        if self.grading.ignore_case or (any(map(is_boolean, wanted)) and _may_be_boolean(sample)):
            given, wanted = [form.casefold() for form in given], [form.casefold() for form in wanted]
        return any(starmap(rule, product(given, wanted)))

    def passes_by_value(self, rule: Callable[[str, str], bool], text: str, ideals: list[str], sample: Sample) -> bool:
        """As `passes`, but an ideal such as 18.0 or 1,000 may be spelt in any way."""
        if self.passes(rule, text, ideals, sample):
            return True
        amounts = [plain_amounts(ideal) for ideal in map(str.strip, ideals) if is_amount(ideal, text)]
        return bool(amounts) and self.passes(rule, plain_amounts(plain_text(text)), amounts, sample)

    def vote(self, text: str) -> str:
        vote = self.reader.fold(plain_text(text))
        return vote.lower() if is_boolean(vote) else vote


def _may_be_boolean(sample: Sample) -> bool:
    """A table has no other way to hold a boolean than as text."""
    ideals = sample.ideal if isinstance(sample.ideal, list) else [sample.ideal]
    return any(isinstance(ideal, bool) for ideal in ideals) or is_table(sample.source)


def _holds_object(ideal: object) -> bool:
    return any(map(_holds_object, ideal)) if isinstance(ideal, list) else isinstance(ideal, dict)
