"""The keys that several templates share. A template's own are the fields of its class."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from evalspec.settings.kinds import (
    ALWAYS,
    KEEP_NULL,
    LITERAL,
    WHOLE,
    Block,
    Column,
    Concurrency,
    Text,
    Verbatim,
    mark,
    matching,
)
from evalspec.settings.model import ModelSettings, Sampling
from evalspec.support.limits import PROGRAM_MEMORY_MB

Extractor = Literal["answer_tag", "final_answer", "number", "last_number", "choice", "boxed"]


class Pattern(Block, frozen=True):
    regex: Verbatim
    """A Python pattern. Its first group, or else the whole match, is the answer."""


class Filter(Block, frozen=True):
    regex: Text
    """A Python pattern. Its first group that is not empty, or else the whole match, is kept."""
    match: int = 0
    """Which match. -1 is the last."""
    fallback: str = "[invalid]"
    """The result if there is no such match."""


class Grading(Block, frozen=True):
    extract: Annotated[Extractor | Pattern, LITERAL] | None = None
    """Picks the answer from the reply: answer_tag, final_answer, number, last_number, choice, boxed or {regex: ...}."""
    mode: Literal["prefix", "exact", "number", "math", "quasi_exact"] = "prefix"
    """How template: match compares. Setting it also says how ideals such as 025 or LaTeX are meant."""
    until: Annotated[Text | list[Text], LITERAL] | None = None
    """A text or texts, at the first of which the reply is cut. For base models that run on."""
    truncated: Literal["grade", "wrong"] = "grade"
    """With wrong, a reply that was cut off has no answer. With grade, it counts for what it has stated."""
    overflow: Literal["wrong"] | None = None
    """wrong counts a prompt that is too long for the model as a wrong answer. Unset, it is an error."""
    filters: Annotated[list[Literal["strip"] | Filter], LITERAL] = []
    """In place of extract, steps that work on the reply in turn: strip, or a pattern's match."""
    ignore: Annotated[list[str], LITERAL] = []
    """For match: Python patterns whose matches are removed from the answer and the ideal."""
    ignore_punctuation: bool = False
    """For match: removes ASCII punctuation from both."""
    ignore_case: bool = False
    """For match and includes: letter case does not count."""
    compat: Literal["openai-evals", "lm-eval", "bfcl"] | None = None
    """Grades by the rules of openai/evals, lm-evaluation-harness or BFCL, bit for bit."""


class VerdictPattern(Block, frozen=True):
    regex: Verbatim
    """A Python pattern. The first group of its last match, or else that whole match, is the label or the rating."""


class Confidence(Block, frozen=True):
    shorthand = "field"

    field: Verbatim
    """The property of the judge's reply that holds the answer's confidence, 0 to 100."""
    method: Literal["rms", "ece"] = "rms"
    """rms over bins of 100 answers, or ece over five bins of confidence."""


Labels = dict[str, bool | Annotated[float, Meta(ge=0, le=1)]]


class JudgeSettings(Block, frozen=True):
    shorthand = "model"

    model: ModelSettings
    """The judge's model, with the same keys as model."""
    prompt: Text = "equivalence"
    """A shipped prompt's name or a Jinja file. The default is criterion for a rubric, pairwise for pairs, and rating
    with a scale. Its front matter may give labels, scale, marker, extract, schema, field, confidence and metrics."""
    labels: Annotated[Labels, Meta(min_length=2), LITERAL, WHOLE] | None = None
    """Each verdict, with true, false or a score from 0 to 1. Only 1 is right."""
    scale: Annotated[list[int | float], Meta(min_length=2, max_length=2)] | None = None
    """The lowest and the highest rating, such as [1, 10], in place of labels."""
    extract: Annotated[VerdictPattern, LITERAL] | None = None
    """Picks the verdict from the judge's reply."""
    marker: Verbatim | None = None
    """The word before the label on a verdict line; Verdict unless set."""
    schema: Annotated[dict[str, Any], LITERAL, WHOLE, KEEP_NULL] | None = None
    """A JSON schema for the judge's reply, sent as strict structured output."""
    field: Verbatim | None = None
    """The property of that reply which holds the label."""
    confidence: Confidence | None = None
    """Reports calibration_error. A bare value is the field."""
    metrics: Annotated[dict[str, str], LITERAL] | None = None
    """More metrics, each a Jinja expression on the shares of the labels."""
    sampling: Annotated[Sampling, ALWAYS] = {}
    """The judge's generation settings, with the same keys as sampling."""
    concurrency: Concurrency | None = None
    """Judge requests in flight. By default concurrency."""


class CheckSettings(Block, frozen=True):
    name: Verbatim
    """Names the check in messages and in the metric check:NAME."""
    template: str | None = None
    """The template that grades the answer: a shipped one, or package.module:name."""
    ideal: Column | None = None
    """Its ideal: a column, a dotted path or a Jinja template. By default the row's. An empty one skips the check."""
    grading: Annotated[dict[str, Any], LITERAL] | None = None
    """Its own grading keys, over those of the spec."""
    judge: Annotated[str | dict[str, Any], LITERAL] | None = None
    """Its own judge keys, over those of the spec."""
    settings: Annotated[dict[str, Any], LITERAL] | None = None
    """The settings of its template, if that is your own."""
    schema: Annotated[str | dict[str, Any], LITERAL, WHOLE] | None = None
    """A JSON schema, or its file, that the answer must satisfy."""
    condition: Verbatim | None = field(default=None, name="assert")
    """A Jinja expression on answer, row, calls, context, response, seconds, tokens and tool_calls that must be true."""
    criterion: Verbatim | None = None
    """A sentence, or Jinja on the row, that the judge must find true of the answer."""
    where: Verbatim | None = None
    """A Jinja expression on the row. Where it is false, the check is skipped."""
    all: bool = False
    """Every item of the ideal must pass, and not just one."""
    negate: bool = False
    """The check passes where its grader fails. A cut-off reply fails it."""
    weight: Annotated[float, Meta(gt=0)] = 1
    """Its weight in score."""


# Any other key of a check is a template's block, which is checked once the check's own spec is put together.
Check = Annotated[CheckSettings, mark("additionalProperties", {"x-literal": True})]


class SandboxSettings(Block, frozen=True):
    command: Annotated[str, matching(r"\S", "Give a command.")] | Annotated[list[str], Meta(min_length=1)] | None = None
    """A prefix for python3 in place of bubblewrap, such as docker run --rm -i --network=none IMAGE."""
    memory_mb: Annotated[int, Meta(ge=50, le=10_000_000)] = PROGRAM_MEMORY_MB
    """The memory that a program may use, its files included."""
