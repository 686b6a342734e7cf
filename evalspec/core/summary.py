"""A run's summary as typed values. docs/generate.py writes its schema and its page from them.

Every key has a default, so that the summary of any earlier release can be read.
"""

from enum import StrEnum
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

Interval = tuple[float, float]


class Status(StrEnum):
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    INTERRUPTED = "interrupted"
    STOPPED_EARLY = "stopped_early"


class Counts(Struct):
    samples: int = 0
    """Questions."""
    rollouts: int = 0
    """Attempts at each question."""
    planned: int = 0
    """samples times rollouts."""
    graded: int = 0
    """Answers with a verdict."""
    errors: int = 0
    """Rollouts that got no answer."""
    ungraded: int = 0
    """Answers whose grader gave no verdict."""
    pending: int = 0
    """Not yet asked, or not yet graded."""
    truncated: int = 0
    """Replies cut off by the token limit."""
    refusals: int = 0
    """Replies that the API marks as refused, and prompts that its filter blocked."""
    overflow: int = 0
    """Prompts that were too long for the model, and that grading.overflow counts as wrong."""
    no_answer: int = 0
    """Graded replies with nothing to grade."""
    reused: int = 0
    """Answers that the last command found on disk."""
    unattached: int = 0
    """Questions asked without one of their attachments."""
    unanswered: int = 0
    """For recorded answers, the data's questions that no file has. They are in no other count, and make the run
    incomplete."""

    @property
    def expected(self) -> int:
        """The grades of a complete run: those planned, and those of the questions that no file answers."""
        return self.planned + self.unanswered * self.rollouts


class Headline(Struct):
    metric: str = "accuracy"
    """Its name in metrics."""
    value: float | None = None
    """The score."""
    interval: Interval | None = None
    """Its 95% interval: the low and the high end."""
    bounds: Interval = (0.0, 1.0)
    """Its value if all missing grades were the worst, and if all were the best."""


class GroupHeadline(Struct):
    value: float | None = None
    interval: Interval | None = None


class Group(Struct):
    samples: int
    accuracy: float | None
    interval: Interval | None
    headline: GroupHeadline = field(default_factory=GroupHeadline)


class BehaviorMeans(Struct):
    turns: float | None = None
    tool_calls: float | None = None
    answer_chars: float | None = None
    think_chars: float | None = None
    assistant_tokens: float | None = None
    tokens_per_message: float | None = None
    no_answer_tag: float | None = None
    over_long: float | None = None
    assistant_tokens_estimated: bool = False
    tool_calls_by_name: dict[str, float] = {}
    termination: dict[str, float] = {}


class Behavior(BehaviorMeans):
    correct_only: BehaviorMeans = field(default_factory=BehaviorMeans)
    """For the right answers alone."""


class RoleUsage(Struct):
    requests: int
    """Replies."""
    input_tokens: int | None
    """Tokens sent, or null if no server counted."""
    output_tokens: int | None
    """Tokens written, likewise."""
    usd: float | None
    """US dollars, as the server reported them or else by the price. Null without either."""
    unmetered: int
    """Replies without a token count."""
    estimated_tokens: int
    """A guess at their tokens, which counts towards a budget and usd."""
    cached_tokens: int = 0
    """The input tokens that the server read from its cache."""


class CacheCounts(Struct):
    hits: int = 0
    """Those that came from the cache."""
    paid: int = 0
    """Those that had to be fetched."""


class Role(Struct):
    """A model that the run asks, and who in fact replied."""

    name: str = ""
    """The name asked for."""
    label: str | None = None
    """Its model.label."""
    price: dict[str, float] | None = None
    """The dollars per million tokens behind usd: input and output, and for a list price also cached and cache_writes.
    batch is the share that a batch costs."""
    prompt: str | None = None
    """The name of a judge's prompt."""
    reported: list[str] = []
    """The model names that the servers reported."""
    urls: list[str] = []
    """The servers."""
    adjusted: list[str] = []
    """Defaults that the model refused, and what was sent instead."""
    hosts: list[str] = []
    """The hosts to which OpenRouter passed the requests."""
    defaults: list[str] = []
    """The server's own sampling settings, as name=value, where they are known and the request set none."""
    tools: list[str] = []
    """Where an agent's searches and MCP calls went."""
    unknown_finish_reasons: dict[str, int] = {}
    """How many replies ended with each finish reason that evalspec does not know."""


class Provenance(Struct):
    version: str = ""
    """evalspec's version."""
    data_digest: str = ""
    """The SHA-256 of the data files; for recorded answers, a digest of their questions and ideals."""
    grader: str = ""
    """A digest of the template and its settings."""
    model: Role = field(default_factory=Role)
    """The model under test, and where it replied."""
    judge: Role | None = None
    """The same for the judge, or null."""
    others: dict[str, Role] = {}
    """The same for any further model, by its role in usage."""
    answered: tuple[str, str] | None = None
    """When the oldest and the newest answer were stored, in UTC."""

    @property
    def roles(self) -> dict[str, Role]:
        return {"model": self.model} | ({"judge": self.judge} if self.judge else {}) | self.others

    def with_roles(self, roles: dict[str, Role]) -> "Provenance":
        others = {name: role for name, role in roles.items() if name not in ("model", "judge")}
        return msgspec.structs.replace(self, model=roles["model"], judge=roles.get("judge"), others=others)


class Against(Struct):
    path: str
    """The other run."""
    samples: int
    """Questions that the test has seen."""
    decision: Literal["better", "worse"] | None
    """This run, against the other, or null."""
    interval: Interval
    """The 95% confidence sequence of the difference."""


class Summary(Struct):
    format: int = 1
    """The version of the summary's format."""
    name: str = ""
    """The benchmark."""
    model: str = ""
    """The model's label, or else its name."""
    path: str = ""
    """The run's folder."""
    status: Status = Status.INCOMPLETE
    """Only a complete run has a final score."""
    demo: bool = False
    """Whether the spec's demo block ran."""
    closed_book: bool = False
    """Whether a benchmark for agents ran without tools."""
    shard: str | None = None
    """K/N if this is one shard."""
    counts: Counts = field(default_factory=Counts)
    """Each planned rollout is graded, an error, ungraded or pending."""
    headline: Headline = field(default_factory=Headline)
    """The metric that the run is ranked by."""
    metrics: dict[str, float | None] = {}
    """The scores, by name, such as accuracy, pass@3 or check:tone."""
    intervals: dict[str, Interval | None] = {}
    """95% intervals of those metrics that have one."""
    bounds: Interval = (0.0, 1.0)
    """The accuracy if all missing grades were wrong, and if all were right."""
    per_rollout: list[float | None] = []
    """The accuracy of each rollout."""
    groups: dict[str, dict[str, Group]] = {}
    """By each group_by column, and by each of its values. Its headline has a value and an interval."""
    behavior: Behavior = field(default_factory=Behavior)
    """Means per answered rollout, which docs/agents.md defines."""
    usage: dict[str, RoleUsage | None] = {}
    """What the stored replies cost, whichever command paid for them, by each model's role: model, judge (which may
    be null), judge:NAME for a check's own judge, and summary for the model that summarises pages."""
    cache: CacheCounts | None = None
    """The searches and pages of an agent that has agent.cache, whichever command asked for them."""
    causes: dict[str, int] = {}
    """The most frequent reasons for errors and ungraded answers, with their counts."""
    unattached: list[str] = []
    """The ids of questions asked without one of their attachments."""
    against: Against | None = None
    """The result of --against."""
    provenance: Provenance = field(default_factory=Provenance)
    """Where the number came from."""

    @property
    def standing(self) -> float | None:
        """What runs are ranked by. Missing grades count as wrong, or one lucky answer could head the table."""
        return None if self.headline.value is None else self.headline.bounds[0]


def as_json(value: Any) -> Any:
    """Typed values as the plain dicts and lists that `--json` prints."""
    return msgspec.json.decode(msgspec.json.encode(value))
