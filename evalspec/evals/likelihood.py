import re
from collections.abc import Iterator, Sequence
from statistics import fmean

from evalspec.core.metrics import CorpusLoss, Definition, MetricSet, Perplexity
from evalspec.core.records import Answer, Grade, Prompt, Sample
from evalspec.grading.asking import Asking
from evalspec.grading.eval import Eval
from evalspec.grading.setup import TemplateSetup
from evalspec.models.logprobs import Pair
from evalspec.rules import lm_eval
from evalspec.solvers.logprob import check_input, prompt_of, set_up_scoring

_LATIN = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"
# Where the input meets the ideal. After a bracket, a hyphen or an opening quote, a word needs no space.
_GLUED = re.compile(rf"""[{_LATIN}\d](?:[.,:;!?)]+["”]?)?\0[{_LATIN}]|[{_LATIN}][.,:;!?]*\0\d""")
_OF_CORPUS: dict[str, Definition] = {
    loss.name: loss for loss in (CorpusLoss("token_perplexity"), CorpusLoss("bits_per_byte"))
}
# The perplexity of a row grows exponentially with its length, so it is given only for ideals of about a word.
_MOST_WORDS, _MOST_BYTES = 3, 24


class Likelihood(Eval):
    """The ideal is scored as the continuation of the input, and is right if the model would have written just that."""

    grades_empty = True

    def on_setup(self, setup: TemplateSetup) -> None:
        self._is_imported = bool(setup.take_grading(compat={lm_eval.NAME: []}).compat)
        set_up_scoring(setup)
        setup.asking, setup.vote = _Continuation(setup.prompter), None
        setup.metrics = MetricSet({"perplexity": Perplexity()} | _OF_CORPUS)
        self._setup = setup
        if setup.settings.grading.overflow == "wrong":
            cause = "a text that is too long has no log-probability, and perplexity has no worst value to give it."
            setup.problems.append(setup.spec.refusal("grading.overflow", cause, "Leave such rows out with data.where."))

    def on_sample(self, sample: Sample) -> None:
        check_input(sample)
        _continuation(sample)

    def on_all_samples(self, samples: Sequence[Sample]) -> Iterator[str]:
        if not self._is_imported and not _are_short(samples):
            self._setup.metrics = MetricSet(_OF_CORPUS)
        if not self._is_imported and (glued := [sample for sample in samples if _is_glued(sample)]):
            yield (
                f"{glued[0].place}: with no space between them, the ideal's first word would be glued to the input's "
                f"last ({len(glued):,} of {len(samples):,} rows). Set data.fields.ideal to \"{{{{ ' ' ~ COLUMN }}}}\", "
                "or grading.compat=lm-eval to score the ideals as they stand."
            )

    def grade(self, sample: Sample, answer: Answer) -> Grade:
        assert answer.logprobs and answer.greedy
        [logprob], [tokens] = answer.logprobs, answer.tokens or [0]
        moved = sample.question.removeprefix(sample.question.rstrip())  # white space, which is scored with the ideal
        counts = {
            "perplexity": [logprob],
            "token_perplexity": [logprob, tokens],
            "bits_per_byte": [logprob, len((moved + _continuation(sample)).encode())],
        }
        return Grade(answer.id, answer.greedy[0], counts=counts)


class _Continuation(Asking):
    by_logprob = True

    def prompt(self, sample: Sample, rollout: int) -> Prompt:
        return prompt_of([Pair(self.prompter.opening(sample) + sample.question, _continuation(sample))])


def _are_short(samples: Sequence[Sample]) -> bool:
    """On average, so that a few odd rows do not count."""
    words = fmean(len("".join(sample.ideals).split()) for sample in samples)
    return words <= _MOST_WORDS and fmean(len("".join(sample.ideals).encode()) for sample in samples) <= _MOST_BYTES


def _is_glued(sample: Sample) -> bool:
    return bool(_GLUED.search(f"{sample.question[-5:]}\0{''.join(sample.ideals)[:1]}"))


def _continuation(sample: Sample) -> str:
    if isinstance(sample.ideal, dict) or (isinstance(sample.ideal, list) and len(sample.ideal) > 1):
        raise ValueError("the ideal is a list or an object, and only one text can be scored")
    if not (text := "".join(sample.ideals[:1])):
        raise ValueError("the ideal is empty")
    return text
