"""The definitions of a template's metrics. A run keeps them, so that reading it needs no template."""

from typing import Literal

from msgspec import Struct

from evalspec.settings.grading import JudgeSettings


class _Definition(Struct, frozen=True, tag=True, tag_field="kind", omit_defaults=True):
    pass


class Credit(_Definition, frozen=True):
    """The mean of the grades' scores."""


class Value(_Definition, frozen=True):
    """The mean of one of the grades' `values`. With `is_share` each is 1 or 0."""

    name: str
    is_share: bool = False


class LabelShare(_Definition, frozen=True):
    label: str


class LabelFormula(_Definition, frozen=True):
    """A Jinja expression on the shares of the labels."""

    formula: str
    labels: list[str]


class Rating(_Definition, frozen=True):
    """The score on a judge's own scale."""

    low: float
    high: float


class CalibrationError(_Definition, frozen=True):
    method: Literal["rms", "ece"]


class Ratio(_Definition, frozen=True):
    """Of the two numbers in one of the grades' `counts`, the sum of the first over that of the second."""

    name: str


class Corpus(_Definition, frozen=True):
    """One of sacrebleu's scores, from the sums of the grades' `counts` of that name."""

    name: Literal["chrf", "bleu"]


class Perplexity(_Definition, frozen=True):
    """By row and not by token, from the log-probability in the grades' `counts["perplexity"]`."""


class CorpusLoss(_Definition, frozen=True):
    """From the sums of the grades' `counts` of that name: a log-probability, and its tokens or bytes."""

    name: Literal["token_perplexity", "bits_per_byte"]


class PartRate(_Definition, frozen=True):
    """How often the part of this name is right, where a grade has it."""

    part: str


class OfPart(_Definition, frozen=True):
    """A metric of the grade inside the part of this name, where a grade has it."""

    part: str
    metric: "Definition"


Definition = (
    Credit
    | Value
    | LabelShare
    | LabelFormula
    | Rating
    | CalibrationError
    | Ratio
    | Corpus
    | Perplexity
    | CorpusLoss
    | PartRate
    | OfPart
)


class MetricSet(Struct, frozen=True, omit_defaults=True):
    """A template's own metrics, by name. A number in the grades' `values` is averaged even if it is not among them."""

    own: dict[str, Definition] = {}
    # What runs are ranked by, unless the spec names another. None is score if the grades have scores, else accuracy.
    headline: str | None = "accuracy"
    # How the names of values start that are scores with penalties, and that only the grades can list.
    score_prefixes: tuple[str, ...] = ()
    # Whether a value of any name may turn up, as with a user's template.
    is_open: bool = False
    # For people who label answers: what one that is right does, if that is not plain.
    right_means: str = ""


def judge_metrics(judge: JudgeSettings) -> MetricSet:
    labels = judge.labels or {}
    own: dict[str, Definition] = {f"share:{label}": LabelShare(label) for label in labels}
    own |= {name: LabelFormula(formula, list(labels)) for name, formula in (judge.metrics or {}).items()}
    if judge.scale:
        own["rating"] = Rating(*judge.scale)
    if judge.confidence:
        own["calibration_error"] = CalibrationError(judge.confidence.method)
    has_fractions = judge.scale or any(0 < score < 1 for score in labels.values())
    return MetricSet(own, "score" if has_fractions else "accuracy")
