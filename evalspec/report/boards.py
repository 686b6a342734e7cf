"""Sorts runs into benchmarks, and ranks those of each."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from evalspec.core.summary import Interval, Status, Summary
from evalspec.report.formatting import counted, percent
from evalspec.report.names import data_of, distinctions, model_names, shareable
from evalspec.report.notes import tags
from evalspec.results.conditions import asked_differently, contrasts, grading_of
from evalspec.results.difference import Difference, Measured, corrected
from evalspec.results.likeness import grading_differences, served_judges
from evalspec.results.pairing import shared_questions
from evalspec.results.summary import summarize
from evalspec.stats.paired import ROUNDING
from evalspec.store.run import StoredRun
from evalspec.support.containers import grouped

# With less than this share of the largest run's questions, a run is not just of a version with a few rows fewer.
_NEARLY_ALL = 0.95
_LONGEST_LABEL = 60


@dataclass(eq=False)
class Entry:
    """A run on a leaderboard.

    `metric` is the name that it is ranked under.
    `detail` tells it from runs of the same name. `is_trial` says that it asked only a part of the others' questions.
    `asked` has the settings in which the runs of its board were not all asked alike.
    """

    run: StoredRun
    summary: Summary
    name: str
    metric: str
    detail: str = ""
    is_trial: bool = False
    asked: list[str] = field(default_factory=list)

    @property
    def step(self) -> float | None:
        """As its spec states it."""
        return self.run.settings.model.step

    @property
    def size(self) -> int:
        return self.summary.counts.samples

    @property
    def expected_size(self) -> int:
        """With the questions that its files of answers lack."""
        return self.size + self.summary.counts.unanswered

    @property
    def is_subset(self) -> bool:
        """Whether questions of the data were left out by `limit` or by `shard`."""
        return self.is_limited or bool(self.summary.shard)

    @cached_property
    def is_limited(self) -> bool:
        """A limit that takes every row leaves no gap in the rows' numbers."""
        return self.run.settings.limit == self.size and any(q.index >= self.size for q in self.run.questions)

    @cached_property
    def measured(self) -> Measured:
        return Measured(self.run, self.metric)

    def minus(self, other: "Entry") -> Difference | None:
        return self.measured.minus(other.measured)

    @property
    def is_complete(self) -> bool:
        return self.summary.status is Status.COMPLETE

    @property
    def has_score(self) -> bool:
        """A run that was stopped early chose its own length by its score, which is therefore not shown."""
        return self.summary.headline.value is not None and self.summary.status is not Status.STOPPED_EARLY

    @property
    def value(self) -> float | None:
        return self.summary.headline.value if self.has_score else None

    @property
    def interval(self) -> Interval | None:
        return self.summary.headline.interval if self.has_score else None

    @property
    def standing(self) -> float:
        return self.summary.standing or 0

    @property
    def is_ranked(self) -> bool:
        return self.has_score and not self.is_trial

    @property
    def why_here(self) -> str:
        """Why its place is not the one that its score suggests, as a sentence without its subject."""
        counts = self.summary.counts
        if self.summary.status is Status.STOPPED_EARLY:
            return "was stopped early by its own results, so its score would be biased, and is not ranked."
        if not self.has_score:
            return f"is not ranked, since {'too little' if counts.graded else 'nothing'} is graded."
        if self.is_trial:
            return f"has only {counted(self.size, 'question')}, and is not ranked."
        if not self.is_complete:
            return (
                f"has grades for {counts.graded:,} of {counted(counts.expected, 'answer')}, "
                f"and is ranked at {percent(self.standing)}, as if the rest were wrong."
            )
        return ""

    @property
    def tags(self) -> list[str]:
        found = tags(self.summary)
        if (self.is_trial or self.is_limited) and not self.summary.shard and "partial" not in found:
            found.append("partial")
        return found + self.asked


@dataclass(eq=False)
class Board:
    """The runs of one benchmark: they have one name and one headline metric, share questions, and were graded alike.

    `data` has the settings that tell its questions from those of other boards of that name, and `grading` is a
    sentence on how it differs from the first board of the same questions.
    """

    title: str
    entries: list[Entry]
    data: str = ""
    grading: str = ""

    @property
    def metric(self) -> str:
        return self.entries[0].metric

    @property
    def benchmark(self) -> str:
        return self.entries[0].summary.name

    @property
    def is_demo(self) -> bool:
        return self.entries[0].summary.demo

    def by_model(self) -> dict[str, list[Entry]]:
        return grouped(self.entries, lambda entry: entry.name)


class _Scored(Protocol):
    """A run, or an average of runs."""

    @property
    def is_ranked(self) -> bool: ...
    @property
    def standing(self) -> float: ...
    def minus(self, other: Self) -> Difference | None: ...


Scored = TypeVar("Scored", bound=_Scored)


class Place(NamedTuple):
    """`gap` is the corrected test against the best. The best has none, nor has a run that cannot be tested."""

    rank: int
    gap: Difference | None

    @property
    def is_tied(self) -> bool:
        return self.gap is not None and self.gap.verdict == "tied"


def rank(scores: Iterable[Scored]) -> dict[Scored, Place]:
    """The places of those that can be ranked, best first."""
    ranked = sorted((score for score in scores if score.is_ranked), key=lambda score: -score.standing)
    standings = [score.standing for score in ranked]
    gaps = corrected([None if score is ranked[0] else score.minus(ranked[0]) for score in ranked])
    ranks = [1 + sum(other > own + ROUNDING for other in standings) for own in standings]
    return dict(zip(ranked, map(Place, ranks, gaps), strict=True))


class Column(Generic[Scored]):
    """A table's scores on one board, or its averages, by model."""

    def __init__(self, title: str, metric: str, scores: dict[str, Scored]) -> None:
        self.title, self.metric, self.scores = title, metric, scores
        self.places = rank(scores.values())

    def mark(self, model: str) -> str:
        """Says "best" or "tied" with the best, or else nothing."""
        if len(self.places) < 2 or not (place := self.places.get(self.scores[model])):
            return ""
        return "best" if place.rank == 1 else "tied" if place.is_tied else ""

    def is_untested(self, model: str) -> bool:
        """If so, to have no mark does not mean that it is worse than the best."""
        place = self.places.get(self.scores[model])
        return place is not None and place.rank > 1 and place.gap is None


def boards(runs: Iterable[StoredRun], other_models: Iterable[str] = ()) -> list[Board]:
    """In the order in which their names first appear. The models' names are also told from `other_models`."""
    summaries = [(run, summarize(run)) for run in runs]
    names = model_names([*(summary.model for _, summary in summaries), *other_models])
    entries = [Entry(run, summary, names[summary.model], summary.headline.metric) for run, summary in summaries]
    _name_by_step(entries)
    _rank_by_score_where_a_class_gives_one(entries)
    by_name = grouped(entries, lambda entry: shareable(entry.summary.name))
    found = [board for name, own in by_name.items() for board in _boards_of(name, own)]
    for board in found:
        _mark_trials(board.entries)
        for entry, asked in zip(board.entries, asked_differently([own.run for own in board.entries]), strict=True):
            entry.asked = asked
        for same_model in board.by_model().values():
            for entry, detail in zip(same_model, distinctions([entry.run for entry in same_model]), strict=True):
                entry.detail = detail
    return found


def _by_grading(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Sets of runs that were all graded alike, each under a label that tells it from the others."""
    sets: list[list[list[Entry]]] = []
    # Most runs have the very same keys as another, and need not be compared question by question.
    for same_keys in grouped(entries, _grade_keys).values():
        fitting = (found for found in sets if not any(_grading_differences(other[0], same_keys[0]) for other in found))
        if alike := next(fitting, None):
            alike.append(same_keys)
        else:
            sets.append([same_keys])
    members = [[entry for same_keys in found for entry in same_keys] for found in sets]
    labels = [shareable(" ".join(own)) for own in contrasts([grading_of(own[0].run) for own in members])]
    if len(set(labels)) < len(labels) or any(len(label) > _LONGEST_LABEL or "variant" in label for label in labels):
        labels = [f"grading {number}" for number in range(1, len(members) + 1)]
    return dict(zip(labels, members, strict=True))


def _grade_keys(entry: Entry) -> Hashable:
    origin, run = entry.summary.provenance, entry.run
    keys = hash(tuple((run.wordings[question.id], question.grade_key) for question in run.questions))
    return origin.version, origin.grader, repr(grading_of(run)), served_judges(run), keys


def _grading_differences(a: Entry, b: Entry) -> list[str]:
    return grading_differences(a.run, b.run, shared_questions(a.run, b.run))


def _name_by_step(entries: list[Entry]) -> None:
    """An application keeps its name while the checkpoint behind it changes."""
    stated = [entry for entry in entries if entry.step is not None]
    for alike in grouped(stated, lambda entry: (entry.summary.name, entry.name)).values():
        if len({entry.step for entry in alike}) > 1:
            for entry in alike:
                entry.name = f"{entry.name} step {entry.step}"


def _rank_by_score_where_a_class_gives_one(entries: list[Entry]) -> None:
    """A user's template may happen to give no fraction in one run, whose accuracy is then its score."""
    own = [entry for entry in entries if entry.run.settings.is_user_template and not entry.run.settings.metric]
    for alike in grouped(own, lambda entry: (entry.summary.name, entry.run.settings.template)).values():
        if any(entry.metric == "score" for entry in alike):
            for entry in alike:
                entry.metric = "score"


def _boards_of(name: str, entries: list[Entry]) -> Iterable[Board]:
    """One name can stand for a demo, for other data or for another metric. The titles then say which."""
    kinds = grouped(entries, lambda entry: (entry.summary.demo, entry.metric))
    metric_counts = Counter(is_demo for is_demo, _ in kinds)
    for (is_demo, metric), alike in sorted(kinds.items()):
        title = name
        if is_demo and len(metric_counts) > 1:
            title += " (DEMO)"
        if metric_counts[is_demo] > 1:
            title += f", by {metric}"
        sets = _question_sets(alike)
        data = data_of([members[0].run for members in sets])
        for index, members in enumerate(sets):
            yield from _graded_alike(
                f"{title}, question set {index + 1}" if len(sets) > 1 else title, members, data[index]
            )


def _graded_alike(title: str, entries: list[Entry], data: str) -> Iterable[Board]:
    (label, first), *others = _by_grading(entries).items()
    first_title = f"{title}, {label}" if others else title
    yield Board(first_title, first, data)
    for label, members in others:
        why = next(filter(None, (_grading_differences(a, b) for a in first for b in members)), [])
        sentences = [f'"{first_title}" (A) and "{title}, {label}" (B) were not graded alike.', *why]
        yield Board(f"{title}, {label}", members, data, shareable(" ".join(sentences)))


def _question_sets(entries: list[Entry]) -> list[list[Entry]]:
    """Each set's runs have the same questions as its largest, or some of them."""
    sets: list[list[Entry]] = []
    for entry in sorted(entries, key=lambda entry: -entry.size):
        if home := next((members for members in sets if _same_questions(members[0], entry)), None):
            home.append(entry)
        else:
            sets.append([entry])
    return sets


def _same_questions(a: Entry, b: Entry) -> bool:
    same_data = a.summary.provenance.data_digest == b.summary.provenance.data_digest
    are_parts = all(entry.is_subset or entry.size < entry.expected_size for entry in (a, b))
    return (same_data and are_parts) or bool(shared_questions(a.run, b.run))


def _mark_trials(entries: list[Entry]) -> None:
    """A score on a few questions can be anything, and would head the table by luck."""
    largest = max(entry.expected_size for entry in entries)
    shards = {entry.summary.shard for entry in entries if entry.expected_size >= largest - 1}
    for entry in entries:
        # Shards differ in size by one question at most, and have none in common.
        if entry.summary.shard and len(shards) > 1:
            entry.is_trial = True
        elif entry.is_subset or entry.run.settings.limit == entry.size:
            entry.is_trial = entry.expected_size < largest
        else:  # a filter or a shorter file
            entry.is_trial = entry.expected_size < _NEARLY_ALL * largest
