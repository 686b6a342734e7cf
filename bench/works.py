"""What is measured, and the figures that evalspec has to reach."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

SEARCH_BYTES = 20_000
# The search tool keeps 1,000 characters of each result.
SEARCH_RESULTS = 20
# Each event of a stream holds about a token.
EVENT_CHARS = 4
OPTIONS = ("It holds seven more", "It holds seven fewer", "It holds as many", "It holds none")

FLOOR, EVALSPEC, LM_EVAL, INSPECT = "bare aiohttp", "evalspec", "lm-evaluation-harness", "inspect_ai"
LM_EVAL_BATCHED = "lm-evaluation-harness, batch_size=4"
RESUMED, FIFTH = "evalspec, resumed", "evalspec, a fifth of the samples"
DEFAULT_PROVIDER, STREAMED = "evalspec, default provider", "evalspec, streamed"


@dataclass(frozen=True)
class Target:
    """The row's figure is at most `limit`, or that many times the figure of the row `of`."""

    figure: str
    limit: float
    of: str | None = None
    row: str = EVALSPEC


@dataclass(frozen=True)
class Work:
    title: str
    samples: int
    rows: tuple[str, ...]
    targets: tuple[Target, ...]
    concurrency: int = 64
    delay: float = 0
    reply_bytes: int = 0
    turns: int = 1
    stream: bool = False
    criteria: int = 0
    by_logprob: bool = False
    is_judged: bool = False

    @property
    def verdicts(self) -> int:
        """For each answer."""
        return 1 if self.is_judged else self.criteria


ALL = (FLOOR, EVALSPEC, LM_EVAL, INSPECT)
BIG = (FLOOR, EVALSPEC, RESUMED, FIFTH)
# Time counts as linear if five times the samples take five times as long, give or take a tenth.
SCALES = (Target("wall", 5.5, FIFTH), Target("memory", 200), Target("memory", 200, row=RESUMED))

WORKS = {
    "one": Work("1 sample", 1, ALL, (Target("CPU", 1.6, FLOOR), Target("CPU", 0.5, LM_EVAL))),
    "instant": Work(
        "20,000 samples, instant replies, 64 in flight",
        20_000,
        (FLOOR, EVALSPEC, DEFAULT_PROVIDER, STREAMED, LM_EVAL, INSPECT),
        (Target("CPU", 1.2, FLOOR), Target("CPU", 1.2, FLOOR, DEFAULT_PROVIDER), Target("memory", 120)),
    ),
    "judged": Work(
        "20,000 samples with a judge, instant replies, 64 in flight",
        20_000,
        (FLOOR, EVALSPEC),
        (Target("CPU", 1.25, FLOOR),),
        is_judged=True,
    ),
    "stream": Work(
        "1,000 streamed replies of 1,000 events, 64 in flight",
        1_000,
        (FLOOR, EVALSPEC),
        (Target("CPU", 1.25, FLOOR),),
        reply_bytes=1_000 * EVENT_CHARS,
        stream=True,
    ),
    "slow": Work(
        "5,000 samples, 0.5 s replies, 512 in flight",
        5_000,
        ALL,
        (Target("span", 1.1, FLOOR), Target("wall", 1.3, FLOOR)),
        concurrency=512,
        delay=0.5,
    ),
    "many": Work("200,000 samples, instant replies, 64 in flight", 200_000, BIG, SCALES),
    "long": Work(
        "5,000 replies of 100 kB, 64 in flight", 5_000, BIG, (*SCALES, Target("CPU", 1.6, FLOOR)), reply_bytes=100_000
    ),
    "rubric": Work(
        "1,000 rows of 12 criteria, instant replies, 64 in flight",
        1_000,
        (FLOOR, EVALSPEC),
        (Target("CPU", 1.5, FLOOR),),
        criteria=12,
    ),
    "agent": Work(
        "500 rollouts of 30 turns with 20 kB tool results, 64 at a time",
        500,
        (EVALSPEC,),
        (Target("memory", 300),),
        turns=30,
    ),
    "logprob": Work(
        "10,000 questions of four options, by log-probability, 64 in flight",
        10_000,
        (EVALSPEC, LM_EVAL, LM_EVAL_BATCHED),
        (Target("CPU", 0.5, LM_EVAL), Target("CPU", 0.5, LM_EVAL_BATCHED)),
        by_logprob=True,
    ),
}


def ideal(number: int) -> str:
    return str(number + 7)


def reply_to(number: int) -> str:
    """One reply in four is wrong, so a harness that does not compare cannot get the score."""
    return "unknown" if number % 4 == 3 else ideal(number)


def expected_accuracy(samples: int) -> float:
    return sum(reply_to(number) == ideal(number) for number in range(samples)) / samples


def question(number: int) -> str:
    return f"Crate {number} holds seven more jars than its number. How many jars is that? Give only digits."


def likeliest_option(number: int) -> str:
    """The first is the right one, and is not the likeliest in one question of four."""
    return OPTIONS[1] if number % 4 == 3 else OPTIONS[0]


def tokens_of(text: str) -> list[str]:
    return re.findall(r" ?[A-Za-z]+|.", text)


VOCABULARY = sorted(set(tokens_of(" ".join([question(1234567890), *OPTIONS]))))


def write_data(path: Path, work: Work) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number in range(work.samples):
            key = {"options": OPTIONS, "ideal": 0} if work.by_logprob else {"ideal": ideal(number)}
            if work.criteria:
                key["criteria"] = [f"Counts the jars on shelf {shelf}." for shelf in range(work.criteria)]
            file.write(json.dumps({"input": question(number), **key}) + "\n")
