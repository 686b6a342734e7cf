"""Reads a row's options, and puts them to the model: under letters, or each as a text to score."""

from string import ascii_uppercase
from typing import Any

from evalspec.core.records import Message, Options, Prompt, Sample
from evalspec.data.fields import as_label
from evalspec.data.formats import is_table
from evalspec.grading.asking import Asking
from evalspec.models.logprobs import Pair
from evalspec.rules.options import depend_on_order, without_letters
from evalspec.solvers.logprob import check_input, prompt_of
from evalspec.solvers.setup import Setup
from evalspec.support import limits
from evalspec.support.images import with_parts
from evalspec.support.jsonio import digest

_NOT_A_LIST: dict[type, str] = {
    str: "text, not a list. Use a filter such as fromjson, or list their columns as {{ [a, b, c] }}",
    dict: "an object, not a list. Give the path to the list in it",
}


class _Options(Asking):
    """`key` says what the ideal is. The methods that read a row raise ValueError for a bad one."""

    def __init__(self, setup: Setup, key: str) -> None:
        super().__init__(setup.prompter)
        self._key = key

    def check(self, sample: Sample) -> None:
        self.of(sample)

    def of(self, sample: Sample) -> tuple[list[str], list[int]]:
        """The options, and the positions of the right ones."""
        options = self._texts(sample)
        ideals = sample.ideal if isinstance(sample.ideal, list) and sample.ideal else [sample.ideal]
        return options, [position for ideal in ideals for position in _positions_of(ideal, options, self._key)]

    def _texts(self, sample: Sample) -> list[str]:
        given = sample.field("choices")
        if isinstance(given, dict) and sorted(given) == list(ascii_uppercase[: len(given)]):
            given = [given[letter] for letter in sorted(given)]
        if not isinstance(given, list):
            raise ValueError(f"the options are {_NOT_A_LIST.get(type(given), 'not a list')}")
        # A published list can end in an empty option, which lm-evaluation-harness scores. A blank cell is no option.
        if not self.by_logprob or is_table(sample.source) or given[-1:] == [None]:
            given = _without_blank_end(given)
        most = limits.OPTIONS if self.by_logprob else len(ascii_uppercase)
        if not 2 <= len(given) <= most:
            raise ValueError(f"a row needs 2 to {most:,} options, and this one has {len(given):,}")
        options = [each if isinstance(each, str) else _as_text(each, f"option {n}") for n, each in enumerate(given, 1)]
        if not self.by_logprob and (blank := [n for n, option in enumerate(options, 1) if not option.strip()]):
            raise ValueError(f"option {blank[0]} is empty, though a later one is not")
        return options


class LetteredOptions(_Options):
    def __init__(self, setup: Setup, key: str, *, shuffle: bool) -> None:
        super().__init__(setup, key)
        self.varies_by_rollout = shuffle
        self._seed = setup.spec.settings.seed
        self._has_worked_examples = bool(setup.spec.settings.few_shot.fields.ideal)

    def prompt(self, sample: Sample, rollout: int) -> Prompt:
        options = self._texts(sample)
        shown = self.shown(options, self.order(sample, options, rollout))
        return Prompt(self._with_options(self.prompter.messages(sample), shown))

    def options(self, sample: Sample) -> Options:
        return Options(*self.of(sample))

    def example(self, sample: Sample) -> list[Message]:
        if self._has_worked_examples:  # their text names letters, so their options keep their order
            options, said = self._texts(sample), "".join(sample.ideals[:1])
            if not said.strip():
                raise ValueError("the example's ideal is empty")
        else:
            options, right = self.of(sample)
            order = self.order(sample, options, 0)
            options, said = self.shown(options, order), ascii_uppercase[order.index(right[0])]
        return [*self._with_options(sample.messages, options), {"role": "assistant", "content": said}]

    def order(self, sample: Sample, options: list[str], rollout: int) -> list[int]:
        """The position in the row of the option that each letter stands for."""
        positions = list(range(len(options)))
        if not self.is_shuffled(options):
            return positions
        draw = digest(self._seed, sample.input, options, rollout)
        return sorted(positions, key=lambda position: digest(draw, position))

    def is_shuffled(self, options: list[str]) -> bool:
        return self.varies_by_rollout and not depend_on_order(options)

    def shown(self, options: list[str], order: list[int]) -> list[str]:
        """Once they are shuffled, letters that the data gave them would contradict those that they get."""
        texts = without_letters(options) if self.is_shuffled(options) else options
        return [texts[position] for position in order]

    def _with_options(self, messages: list[Message], options: list[str]) -> list[Message]:
        lines = [f"{ascii_uppercase[position]}. {option.strip()}" for position, option in enumerate(options)]
        if self.prompter.is_plain:  # a base model would go on with the last option
            lines.append("Answer:")
        listed, question = "\n".join(lines), messages[-1]
        if isinstance(question["content"], list):
            return with_parts(messages, [{"type": "text", "text": listed}])
        return [*messages[:-1], {**question, "content": f"{question['content'].rstrip()}\n\n{listed}"}]


class ScoredOptions(_Options):
    """With `are_contexts`, the row's continuation is scored after each option, and not each option after the input."""

    by_logprob = True

    def __init__(self, setup: Setup, key: str, delimiter: str, *, are_contexts: bool) -> None:
        super().__init__(setup, key)
        self._delimiter, self._are_contexts = delimiter, are_contexts

    def check(self, sample: Sample) -> None:
        super().check(sample)
        check_input(sample)
        self._pairs(sample, "")

    def prompt(self, sample: Sample, rollout: int) -> Prompt:
        return prompt_of(self._pairs(sample, self.prompter.opening(sample)))

    def example(self, sample: Sample) -> list[Message]:
        options, right = self.of(sample)
        asked, said = sample.question, options[right[0]]
        if self._are_contexts:
            asked, said = said, _continuation(sample)
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]

    def _pairs(self, sample: Sample, opening: str) -> list[Pair]:
        options, delimiter = self._texts(sample), self._delimiter
        if not self._are_contexts:
            if not delimiter and "" in options:
                raise ValueError("an option is empty, and so is choice.delimiter, which leaves nothing to score")
            return [Pair(opening + sample.question, delimiter + option) for option in options]
        if not all(map(str.strip, options)):
            raise ValueError("an option is empty, and with choice.continuation it is the context")
        return [Pair(opening + option, delimiter + _continuation(sample)) for option in options]


def _as_text(value: Any, what: str) -> str:
    if value is None or isinstance(value, list | dict):
        raise ValueError(f"{what} is {'null' if value is None else 'a list or an object'}, not text")
    return value if isinstance(value, str) else as_label(value)


def _without_blank_end(options: list[Any]) -> list[Any]:
    """In a table with a column for each option, a row that has fewer leaves the last ones blank."""
    end = len(options)
    while end and (options[end - 1] is None or not str(options[end - 1]).strip()):
        end -= 1
    return options[:end]


def _continuation(sample: Sample) -> str:
    if not (text := _as_text(sample.field("continuation"), "choice.continuation")).strip():
        raise ValueError("choice.continuation is empty")
    return text


def _positions_of(ideal: Any, options: list[str], key: str) -> list[int]:
    """The positions of the options that one ideal names. Only a text can name several."""
    text, count = _as_text(ideal, "the ideal"), len(options)
    if key == "text":
        found = [n for n, option in enumerate(options) if option == text]
        found = found or [n for n, option in enumerate(options) if option.strip() == text.strip()]
        found = found or [n for n, option in enumerate(without_letters(options)) if option.strip() == text.strip()]
        wanted = "the text of an option"
    else:
        names = list(ascii_uppercase[:count]) if key == "letter" else list(map(str, range(count)))
        name = text.strip().removeprefix("(").rstrip(".)").upper()
        found = [names.index(name)] if name in names else []
        wanted = f"one of {names[0]} to {names[-1]}"
    if not found:
        raise ValueError(f'the ideal "{text[:60]}" is not {wanted}, as choice.key: {key} needs')
    return found
