"""The values that pass between layers. Those with a `format` are lines of a run folder's files."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct, field

# Of stored records. Releases 1.0 and 1.1 wrote 1, and would misread the costs, clusters and episodes of this one.
FORMAT = 2
HIDDEN = "[private]"
# The termination of the error that stands for a prompt that is too long for the model.
OVERFLOW = "overflow"

Message = dict[str, Any]
# Dollars per million tokens of `input` and `output`, and maybe of `cached` input and `cache_writes`. `batch` is the
# share of these that a batch costs.
Price = dict[str, float]
# For each column of group_by, the group that a row is in, or several.
Groups = dict[str, str | list[str]]


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """What requests cost. `unmetered` of them came back without a token count, and `estimated` guesses theirs.

    Of the `input` tokens, `cached` were read from the server's cache, and `cache_writes` were written to it.
    `batched` is the part of all this that went through a batch, at a lower price. `billed` is the dollars that the
    server itself reported.
    """

    requests: int = 0
    input: int = 0
    output: int = 0
    unmetered: int = 0
    estimated: int = 0
    cached: int = 0
    cache_writes: int = 0
    batched: "Usage | None" = None
    billed: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.input + other.input,
            self.output + other.output,
            self.unmetered + other.unmetered,
            self.estimated + other.estimated,
            self.cached + other.cached,
            self.cache_writes + other.cache_writes,
            self.batched + other.batched if self.batched and other.batched else self.batched or other.batched,
            self.billed + other.billed,
        )

    def usd(self, price: Price) -> float:
        """Estimated tokens are charged at the higher rate, so that a budget errs on the safe side."""
        usual = price["input"]
        millionths = (
            (self.input - self.cached - self.cache_writes) * usual
            + self.cached * price.get("cached", usual)
            + self.cache_writes * price.get("cache_writes", usual)
            + self.output * price["output"]
            + self.estimated * max(usual, price["output"])
        )
        discount = self.batched.usd(price) * (1 - price.get("batch", 1)) if self.batched else 0
        return millionths / 1e6 - discount


NO_USAGE = Usage()


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """Who replied: the address, the model name that it reported, the defaults that it refused and its tools' URLs."""

    url: str = ""
    model: str = ""
    adjusted: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    unknown_finish: str = ""  # the finish reason, if it is none that we know
    host: str = ""  # to which a router passed the request
    defaults: tuple[str, ...] = ()  # the server's own sampling settings, as name=value, where the request had none
    weights: tuple[str, ...] | None = None  # what a server or a file told of them. None for any other model
    pool: tuple[str, ...] = ()  # all the addresses, if there were several


class Cost(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one model's replies cost, and who gave the last of them."""

    usage: Usage = NO_USAGE
    origin: Origin | None = None

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.usage + other.usage, other.origin or self.origin)


NO_COST = Cost()

# By the role of each model, such as "judge".
Costs = dict[str, Cost]


class ToolUse(Struct, frozen=True, omit_defaults=True, gc=False):
    """The searches and pages that the cache had or lacked, and the ids of the corpus's documents that were shown."""

    hits: int = 0
    paid: int = 0
    found: tuple[str, ...] = ()

    def __add__(self, other: "ToolUse") -> "ToolUse":
        return ToolUse(self.hits + other.hits, self.paid + other.paid, tuple(sorted({*self.found, *other.found})))


NO_TOOL_USE = ToolUse()


class Verification(Struct, frozen=True, omit_defaults=True, gc=False):
    """What an environment showed when its rollout ended. `reward` is None if it has no verifier."""

    reward: float | None = None
    values: dict[str, float] | None = None  # the verifier's other named numbers
    log: str = ""
    collected: str | None = None


class Prompt(Struct, frozen=True, gc=False):
    """What a rollout puts to the model. `extra` is any plain data that its solver needs besides."""

    messages: list[Message]
    tools: Sequence[dict[str, Any]] = ()
    extra: Any = None


class Request(Struct, frozen=True, gc=False):
    """One call to a model. Calls with the same `question` id go to the same server of a pool."""

    messages: list[Message]
    question: str
    tools: Sequence[dict[str, Any]] = ()
    extra: dict[str, Any] | None = None  # more keys of the request's body
    files: Sequence[str] = ()
    row: dict[str, Any] | None = None
    # For any other call of the server's API. `extra` is then the whole body, and the reply's message the response's.
    path: str = ""
    key: str = ""  # the same in every invocation, and different for each draw. The rollout sets it for a batch.
    previous: Any = None  # the `response` of the last reply in this conversation


class Reply(Struct, frozen=True, gc=False):
    """`ending` is answer, truncated, refusal or malformed_call. An outside agent also gives its `transcript`."""

    message: Message
    ending: str
    usage: Usage
    origin: Origin
    seconds: float
    transcript: list[Message] | None = None
    reused: bool = False  # read from disk, and not paid for now
    context: str | None = None  # what an application says that its answer rests on
    response: Any = None  # all that an application gave back


class StoredReply(Struct, frozen=True, omit_defaults=True, gc=False):
    """A line of paid-replies.jsonl: a reply that is no answer, such as a judge's."""

    format: int
    key: str
    at: float
    message: Message
    ending: str = "answer"
    usage: Usage = NO_USAGE
    origin: Origin = Origin()
    seconds: float = 0
    context: str | None = None
    response: Any = None
    transcript: list[Message] | None = None


class Sample(Struct, frozen=True, gc=False):
    """One row of a benchmark.

    `row` holds all its columns, `files` the attachments that the model gets, and `fields` the values of the further
    `data.fields` that its template or solver reads.
    """

    id: str
    input: str | list[Message]
    ideal: Any
    row: dict[str, Any]
    files: tuple[str, ...] = ()
    unattached: tuple[str, ...] = ()
    groups: Groups | None = None
    index: int = 0
    source: str = ""
    line: int = 0
    fields: dict[str, Any] | None = None
    cluster: str | None = None  # shared by rows that are not independent
    images: dict[int, str] | None = None  # those of `files` that are images, by the N of <image N>

    def field(self, name: str) -> Any:
        """The value of one of `fields`, or None if the spec does not set it."""
        return self.fields.get(name) if self.fields else None

    @property
    def messages(self) -> list[Message]:
        """The input as a chat that the caller may change."""
        if isinstance(self.input, str):
            return [{"role": "user", "content": self.input}]
        return [dict(message) for message in self.input]

    @property
    def question(self) -> str:
        return question_of(self.input)

    @property
    def ideals(self) -> list[str]:
        """Every right answer, as text."""
        return alternatives(self.ideal)

    @property
    def context(self) -> str:
        return passages_of(self.field("context"))

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}"


class Options(Struct, frozen=True, gc=False):
    """A question's options in the order of their letters, and the positions of the right ones."""

    texts: list[str]
    right: list[int]


class Question(Struct, omit_defaults=True, gc=False):
    """A line of samples.jsonl. `requests` has the key of each rollout's answer, and `grade_key` finds its grade."""

    format: int
    id: str
    index: int
    input: str | list[Message]
    ideal: Any
    requests: tuple[str, ...]
    grade_key: str = field(name="case")
    groups: Groups | None = None
    unattached: tuple[str, ...] = ()
    lowest_score: float = 0  # below 0 where a template gives penalties
    evidence: tuple[str, ...] = ()  # the ids of the documents that an agent should find
    images: int | None = None  # how many are attached. None without data.fields.files, and in runs of 1.x
    image_files: dict[str, str] = {}  # their names in the model's folder, by the N of <image N>
    cluster: str | None = None
    options: Options | None = None  # for recorded answers, which have no prompt that shows them

    def groups_in(self, column: str) -> tuple[str, ...]:
        value = self.groups.get(column, ()) if self.groups else ()
        return (value,) if isinstance(value, str) else tuple(dict.fromkeys(value))


class Answer(Struct, frozen=True, omit_defaults=True, gc=False):
    """A line of answers.jsonl: one rollout's reply, or the error in its place.

    `text`, `is_cut_off` and `rollout` are not stored, and are set for a template's `grade`. `text` is the part of
    `reply` that is graded.
    """

    format: int
    id: str
    request: str
    at: float
    reply: str = ""
    reasoning: str = ""
    termination: str | None = None
    error: str | None = None
    form: str = ""  # "extracted": the reply is the answer alone. "tags": the answer is in <answer> tags.
    usage: Usage = NO_USAGE
    origin: Origin | None = None
    prompt: list[Message] | None = None
    transcript: list[Message] | None = None  # all that followed the prompt, if it is more than the reply
    text: str = ""
    is_cut_off: bool = False  # whether `text` stops short
    rollout: int = 0  # which of its question's, from 0
    asked: tuple[str, ...] = ()  # the ids of the answers that it sums up, where a user's class does the asking
    seconds: float | None = None  # spent on its requests and tools, without our queue
    others: Costs | None = None  # of models other than the one under test
    context: str | None = None  # as in its reply
    response: Any = None  # as in its last reply
    logprobs: list[float] | None = None  # of each continuation, when they are scored and nothing is written
    greedy: list[bool] | None = None  # whether all of a continuation's tokens were the likeliest
    tokens: list[int] | None = None  # how many each continuation has. Not in answers of 1.x
    tools: list[dict[str, Any]] | None = None  # the schemas that the model was offered
    tool_use: ToolUse = NO_TOOL_USE
    verification: Verification | None = None
    is_episode: bool = False  # with an environment or a simulated user, and so graded even if it has no reply
    image: str = ""  # the id of the container's image, if its key has only the name


class Turn(Struct, frozen=True, omit_defaults=True, gc=False):
    """A line of turns.jsonl: one step of an unfinished agent rollout, kept so that it is not paid for again."""

    format: int
    request: str
    number: int
    at: float
    messages: list[Message]
    seconds: float = 0
    usage: Usage = NO_USAGE
    origin: Origin | None = None
    ending: str | None = None
    others: Costs | None = None  # of the replies that were stored since the last step
    response: Any = None  # as in its reply
    tool_use: ToolUse = NO_TOOL_USE
    context: str | None = None  # as in its reply
    counted: tuple[str, ...] = ()  # the keys of the replies in `others`


class Part(Struct, frozen=True, omit_defaults=True, gc=False):
    """One piece of a grade: a check, a criterion, an instruction, or one order of a pair."""

    name: str
    correct: bool | None
    score: float | None = None
    reason: str = ""
    weight: float = 1
    grade: "Grade | None" = None  # what a check's template gave for its own metrics

    @property
    def credit(self) -> float:
        """The score, or else 1 or 0."""
        return float(bool(self.correct)) if self.score is None else self.score


class Grade(Struct, omit_defaults=True, gc=False):
    """A line of grades.jsonl. `correct` is None when no verdict was reached.

    A template gives the fields up to `confidence`, and `parts` and `counts`. Numbers in `values` are averaged into
    the metrics.
    """

    answer_id: str
    correct: bool | None
    reason: str = ""
    score: float | None = None
    values: dict[str, Any] | None = None
    label: str | None = None
    confidence: float | None = None
    extracted: str | None = None  # None when it is the whole reply
    vote: str | None = None
    grade_key: str = field(name="case", default="")
    at: float = 0
    format: int = 0
    parts: list[Part] | None = None
    counts: dict[str, list[float]] | None = None  # by metric, for those that are computed from sums over the corpus
    costs: Costs | None = None
    pending: bool = False  # the run stopped halfway through this grade, which only records what was paid
    may_change: bool = False  # with what is installed, and so is never reused
    context: str | None = None  # the row's, if grading read it

    @property
    def credit(self) -> float:
        """The score, or else 1 or 0."""
        return float(bool(self.correct)) if self.score is None else self.score


def text_of(message: Message) -> str:
    """A message's text, whether its content is text, parts or null."""
    content = message.get("content")
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else ""


def reasoning_field(message: Message) -> str:
    """The thinking that a server sent beside the content, under either of its names."""
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    return reasoning if isinstance(reasoning, str) else ""


def question_of(given: str | list[Message]) -> str:
    """The text of an input. A chat with more than one message besides the system's is written out."""
    if isinstance(given, str):
        return given
    spoken = [message for message in given if message["role"] != "system"] or given
    if len(spoken) == 1:
        return text_of(spoken[0])
    return "\n".join(f"{message['role']}: {text_of(message)}" for message in spoken)


def alternatives(ideal: Any) -> list[str]:
    if isinstance(ideal, str):
        return [ideal]
    if isinstance(ideal, list):
        return [text for item in ideal for text in alternatives(item)]
    if isinstance(ideal, bool):
        return [str(ideal).lower(), str(ideal)]
    if isinstance(ideal, float):
        # A table with one gap turns every 18 into 18.0, so both spellings are right.
        written = format(Decimal(repr(ideal)), "f")
        return [written.removesuffix(".0"), written] if written.endswith(".0") else [written]
    return [""] if ideal is None else [json.dumps(ideal, ensure_ascii=False)]


def passages_of(context: Any) -> str:
    """Several passages stand apart by an empty line."""
    passages = context if isinstance(context, list) else [context]
    return "\n\n".join(filter(None, (alternatives(passage)[0] for passage in passages if passage != []))).strip()


def estimate_tokens(text: str) -> int:
    """About four bytes make a token, in English and in Chinese alike."""
    return (len(text.encode()) + 3) // 4


def without_quotes(message: str) -> str:
    """A message about private data, less all that it quotes."""
    return re.sub(r"""(["']).*\1""", HIDDEN, message, flags=re.DOTALL)
