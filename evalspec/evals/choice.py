import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Annotated, Literal

from msgspec.structs import replace

from evalspec.core.metrics import MetricSet, Value
from evalspec.core.records import Answer, Grade, Sample
from evalspec.grading.eval import Eval
from evalspec.grading.options import LetteredOptions, ScoredOptions
from evalspec.grading.reading import READING, Reader
from evalspec.grading.setup import TemplateSetup
from evalspec.rules import lm_eval
from evalspec.rules.choice import choice as chosen_letter
from evalspec.settings.kinds import LITERAL, Column
from evalspec.solvers.logprob import set_up_scoring

# For each value of choice.normalize: its metric, and what an option's log-probability is divided by.
_NORMALIZATIONS: dict[str, tuple[str, Callable[[str], int]]] = {
    "none": ("acc", lambda option: 1),
    "chars": ("acc_norm", len),
    "bytes": ("acc_bytes", lambda option: len(option.encode())),
}
# With fewer rows, the right options may share a position by chance.
_ROWS_TO_SUSPECT = 10


class Choice(Eval):
    """A question with a list of options. The model writes a letter, or the option that it finds likeliest wins."""

    key: Literal["letter", "index", "text"] = "letter"
    """What the ideal is: the right option's letter, its index from 0, or its text."""
    scoring: Literal["generate", "logprob"] = "generate"
    """Whether the model writes a letter, or the option with the highest log-probability wins."""
    shuffle: bool = False
    """With generate: each rollout shows the options in its own seeded order. Options that refer to each other keep
    theirs. An explicit false allows data whose rows all have one key."""
    normalize: Literal["none", "chars", "bytes"] = "none"
    """With logprob: what a value is divided by for accuracy, which then equals acc, acc_norm or acc_bytes."""
    delimiter: Annotated[str, LITERAL] = " "
    """With logprob: what comes before each option. By default a space."""
    continuation: Column | None = None
    """With logprob: a field. Each option is then the whole context, and this text is scored after it."""

    def on_setup(self, setup: TemplateSetup) -> None:
        setup.take_field("choices", "each row's options")
        setup.add_field("continuation", "choice.continuation", self.continuation)
        grading = setup.take_grading(*READING, compat={lm_eval.NAME: READING})
        self._setup, self._is_imported = setup, bool(grading.compat)
        # lm-evaluation-harness has no rules for reading a letter, and the extractor would not know the row's letters.
        extract = None if grading.extract == "choice" else grading.extract
        setup.reader = Reader(replace(grading, compat=None, extract=extract), setup.spec)
        setup.dependencies.append(grading.compat)
        setup.problems.extend(self._mistakes(setup))
        self._options: LetteredOptions | ScoredOptions
        if self.scoring == "logprob":
            set_up_scoring(setup)
            self._options = ScoredOptions(setup, self.key, self.delimiter, are_contexts=bool(self.continuation))
            setup.metrics = MetricSet({name: Value(name) for name, _ in _NORMALIZATIONS.values()})
            setup.vote, self.grades_empty = None, True
        else:
            self._options = LetteredOptions(setup, self.key, shuffle=self.shuffle)
        setup.asking = self._options

    def _mistakes(self, setup: TemplateSetup) -> Iterator[str]:
        spec = setup.spec
        if self.scoring == "logprob":
            if self.shuffle:
                cause = "with scoring: logprob each option is scored alone, so they have no order."
                yield spec.refusal("choice.shuffle", cause, "Remove choice.shuffle.")
            return
        if self.shuffle and not setup.asks:
            yield (
                f"{spec.where('choice.shuffle')}: recorded answers were given to an order of the options that this "
                "cannot know. Set choice.shuffle=false, and data.fields.choices to the options in the order that was "
                "shown."
            )
        if self.continuation:
            place = spec.where("choice.continuation")
            yield f"{place}: choice.continuation needs scoring: logprob. Set that, or remove it."
        for name in ("normalize", "delimiter"):
            spec.unused(f"choice.{name}", "it needs scoring: logprob", by=("template", "choice.scoring"))

    def on_sample(self, sample: Sample) -> None:
        self._options.check(sample)

    def on_all_samples(self, samples: Sequence[Sample]) -> Iterator[str]:
        spec = self._setup.spec
        is_meant = self._is_imported or (spec.is_set("choice.shuffle") and not self.shuffle)
        if isinstance(self._options, ScoredOptions) or is_meant or not self._setup.asks:
            return
        with suppress(ValueError):  # a bad row is reported already
            if letter := _constant_key(self._options, samples):
                rows = "every row whose options cannot be shuffled" if self.shuffle else "every row"
                fix = "Vary its place in the data" if self.shuffle else "Set choice.shuffle=true"
                yield (
                    f"{spec.where('template')}: option {letter} is right in {rows}, so a liking for that letter would "
                    f"pay. {fix}, or set choice.shuffle=false to ask the rows as they are."
                )

    def grade(self, sample: Sample, answer: Answer) -> Grade:
        options, right = self._options.of(sample)
        if isinstance(self._options, ScoredOptions):
            return self._grade_values(answer, options, right)
        order = self._options.order(sample, options, answer.rollout)
        letters, shown = ascii_uppercase[: len(options)], self._options.shown(options, order)
        letter = chosen_letter(answer.text, letters, options=shown, is_cut_off=answer.is_cut_off)
        chosen = order[letters.index(letter)] if letter else None
        grade = Grade(answer.id, chosen in right, extracted=letter, vote="" if chosen is None else str(chosen))
        if self.shuffle or self.key != "letter":
            grade.reason = f"The right option was shown as {' or '.join(letters[order.index(n)] for n in right)}."
        return grade

    def _grade_values(self, answer: Answer, options: list[str], right: list[int]) -> Grade:
        if not answer.logprobs:  # the prompt was too long
            return Grade(answer.id, False, values={name: False for name, _ in _NORMALIZATIONS.values()})
        best = {}
        for name, length in _NORMALIZATIONS.values():
            tied = _likeliest(answer.logprobs, options, length)
            # A tie with a wrong option is no choice of the right one. lm-evaluation-harness takes the first.
            best[name] = tied[0] if self._is_imported else min(tied, key=lambda position: position in right)
        chosen = best[_NORMALIZATIONS[self.normalize][0]]
        values = {name: position in right for name, position in best.items()}
        reason = "" if chosen in right else f"The right option is: {options[right[0]]}"
        extracted = options[chosen] or "(the empty option)"  # which is an answer all the same
        return Grade(answer.id, chosen in right, reason, values=values, extracted=extracted)


def _constant_key(lettered: LetteredOptions, samples: Sequence[Sample]) -> str | None:
    """The letter that is right in every row that is asked in its own order, if most rows are."""
    shared, count = set(range(len(ascii_uppercase))), 0
    for sample in samples:
        options, right = lettered.of(sample)
        if not lettered.is_shuffled(options):
            shared.intersection_update(right)
            count += 1
            if not shared:
                return None
    return ascii_uppercase[min(shared)] if count >= max(_ROWS_TO_SUSPECT, len(samples) / 2) else None


def _likeliest(logprobs: list[float], options: list[str], length: Callable[[str], int]) -> list[int]:
    """The positions that tie for the best value. An option of no length comes last, as in lm-evaluation-harness."""
    lengths = map(length, options)
    values = [logprob / size if size else -math.inf for logprob, size in zip(logprobs, lengths, strict=True)]
    best = max(values)
    return [position for position, value in enumerate(values) if value == best]
