"""A run's summary as typed values. schemas/summary.schema.json describes each key.

Every key has a default, so that the summary of any earlier release can be read.
"""

from enum import StrEnum
from typing import Any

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
    rollouts: int = 0
    planned: int = 0
    graded: int = 0
    errors: int = 0
    ungraded: int = 0
    pending: int = 0
    truncated: int = 0
    refusals: int = 0
    overflow: int = 0
    no_answer: int = 0
    reused: int = 0
    unattached: int = 0
    unanswered: int = 0

    @property
    def expected(self) -> int:
        """The grades of a complete run: those planned, and those of the questions that no file answers."""
        return self.planned + self.unanswered * self.rollouts


class Headline(Struct):
    metric: str = "accuracy"
    value: float | None = None
    interval: Interval | None = None
    bounds: Interval = (0.0, 1.0)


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


class RoleUsage(Struct):
    requests: int
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None
    unmetered: int
    estimated_tokens: int
    cached_tokens: int = 0


class CacheCounts(Struct):
    """An agent's searches and pages: those that came from the cache, and those that were fetched into it."""

    hits: int = 0
    paid: int = 0


class Role(Struct):
    """A model that the run asks, and who in fact replied."""

    name: str = ""
    label: str | None = None
    price: dict[str, float] | None = None
    prompt: str | None = None
    reported: list[str] = []
    urls: list[str] = []
    adjusted: list[str] = []
    hosts: list[str] = []
    defaults: list[str] = []
    tools: list[str] = []
    unknown_finish_reasons: dict[str, int] = {}


class Provenance(Struct):
    version: str = ""
    data_digest: str = ""
    grader: str = ""
    model: Role = field(default_factory=Role)
    judge: Role | None = None
    others: dict[str, Role] = {}
    answered: tuple[str, str] | None = None

    @property
    def roles(self) -> dict[str, Role]:
        return {"model": self.model} | ({"judge": self.judge} if self.judge else {}) | self.others

    def with_roles(self, roles: dict[str, Role]) -> "Provenance":
        others = {name: role for name, role in roles.items() if name not in ("model", "judge")}
        return msgspec.structs.replace(self, model=roles["model"], judge=roles.get("judge"), others=others)


class Against(Struct):
    path: str
    samples: int
    decision: str | None
    interval: Interval


class Summary(Struct):
    format: int = 1
    name: str = ""
    model: str = ""
    path: str = ""
    status: Status = Status.INCOMPLETE
    demo: bool = False
    closed_book: bool = False
    shard: str | None = None
    counts: Counts = field(default_factory=Counts)
    headline: Headline = field(default_factory=Headline)
    metrics: dict[str, float | None] = {}
    intervals: dict[str, Interval | None] = {}
    bounds: Interval = (0.0, 1.0)
    per_rollout: list[float | None] = []
    groups: dict[str, dict[str, Group]] = {}
    behavior: Behavior = field(default_factory=Behavior)
    usage: dict[str, RoleUsage | None] = {}
    cache: CacheCounts | None = None
    causes: dict[str, int] = {}
    unattached: list[str] = []
    against: Against | None = None
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def standing(self) -> float | None:
        """What runs are ranked by. Missing grades count as wrong, or one lucky answer could head the table."""
        return None if self.headline.value is None else self.headline.bounds[0]


def as_json(value: Any) -> Any:
    """Typed values as the plain dicts and lists that `--json` prints."""
    return msgspec.json.decode(msgspec.json.encode(value))
