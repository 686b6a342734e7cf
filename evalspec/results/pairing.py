"""Finds the questions that two runs share."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from evalspec.core.records import Question, alternatives
from evalspec.core.summary import Status
from evalspec.results.likeness import Pairs, asking_differences, grading_differences, have_the_same_answers
from evalspec.store.run import StoredRun, Wording
from evalspec.support.errors import EvalspecError


class Lineup(NamedTuple):
    """All that pairing reads of a run: each question's id, wording and ideals, in the order of the data."""

    data_digest: str
    questions: tuple[tuple[str, Wording, tuple[str, ...]], ...]

    @classmethod
    def of(cls, run: StoredRun) -> "Lineup":
        questions = tuple((own.id, run.wordings[own.id], tuple(alternatives(own.ideal))) for own in in_data_order(run))
        return cls(run.saved.provenance.data_digest, questions)


def partners(a: Lineup, b: Lineup) -> dict[int, int]:
    """By a question's place in B, its place in A. They are matched by the strictest key, and what is left by the next.

    Ids alone pair nothing, since two data sets can both count their rows from 0.
    """
    if a.questions == b.questions:
        return {place: place for place in range(len(b.questions))}
    texts = [Counter(wording.text for _, wording, _ in own.questions) for own in (a, b)]
    keys: list[Callable[[str, Wording, tuple[str, ...]], Hashable]] = [
        lambda id, wording, ideals: (wording.whole, id, ideals),
        lambda id, wording, ideals: (wording.whole, ideals),
        lambda id, wording, ideals: wording.whole,
        # Under another system message, unless that is what tells the rows apart.
        lambda id, wording, ideals: wording.text if all(own[wording.text] == 1 for own in texts) else object(),
    ]
    if a.data_digest == b.data_digest:
        keys.append(lambda id, wording, ideals: (id, ideals))  # worded in two ways
    found: dict[int, int] = {}
    for key in keys:
        taken = set(found.values())
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for place, question in enumerate(a.questions):
            if place not in taken:
                free[key(*question)].append(place)
        for place, question in enumerate(b.questions):
            if place not in found and (candidates := free.get(key(*question))):
                found[place] = candidates.popleft()
    return dict(sorted(found.items()))


def shared_questions(a: StoredRun, b: StoredRun) -> Pairs:
    """In the order of B's data. It is quick to find that there are none, as a table tries every two data sets."""
    is_one_file = a.saved.provenance.data_digest == b.saved.provenance.data_digest
    share_an_id = is_one_file and not a.wordings.keys().isdisjoint(b.wordings)
    texts = {wording.text for wording in a.wordings.values()}
    if not share_an_id and not any(wording.text in texts for wording in b.wordings.values()):
        return []
    of_a, of_b = in_data_order(a), in_data_order(b)
    return [(of_a[in_a], of_b[in_b]) for in_b, in_a in partners(Lineup.of(a), Lineup.of(b)).items()]


def pair(a: StoredRun, b: StoredRun) -> Pairs:
    """The shared questions of runs that must have some."""
    if pairs := shared_questions(a, b):
        return pairs
    raise EvalspecError(
        f"{a.path} and {b.path} share no question, so they are runs on different data. Name two on one."
    )


def in_data_order(run: StoredRun) -> list[Question]:
    return sorted(run.questions, key=lambda question: question.index)


def refuse_stopped(run: StoredRun) -> None:
    if run.saved.status is Status.STOPPED_EARLY:
        raise EvalspecError(
            f"{run.path} was stopped early, at a point chosen by its own results, so a fixed-size test does not apply. "
            "Use the confidence sequence in its summary, or finish it by repeating its command without --against."
        )


def caveats(a: StoredRun, b: StoredRun, pairs: Pairs) -> list[str]:
    """Every way, besides the model, in which the runs differ."""
    notes = []
    if have_the_same_answers(a, b, pairs):
        notes.append(
            "By their stored answers, A and B are one and the same run. "
            "To test a changed model, run it with its own model.label."
        )
    if len(pairs) < max(len(a.questions), len(b.questions)):
        notes.append(
            f"Partial overlap: only the {len(pairs):,} shared questions are compared, "
            f"of A's {len(a.questions):,} and B's {len(b.questions):,}."
        )
    notes += [*grading_differences(a, b, pairs), *asking_differences(a, b)]
    if reworded := sum(a.wordings[x.id].exact != b.wordings[y.id].exact for x, y in pairs):
        notes.append(f"{reworded:,} shared questions are worded differently in the two runs.")
    for name, run in (("A", a), ("B", b)):
        if unanswered := run.saved.counts.unanswered:
            notes.append(
                f"{name} has no answer to {unanswered:,} of its data's questions, and so is partial and incomplete."
            )
        if run.saved.demo:
            notes.append(f"{name} is a DEMO run.")
    return notes
