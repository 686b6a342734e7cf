"""Sorts files of recorded answers into rollouts, and lines up their rows."""

import re
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from evalspec.core.records import Sample
from evalspec.support.containers import grouped
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest

SPLIT = re.compile(r"_split(\d+)of(\d+)", re.IGNORECASE)
_ROUND = re.compile(r"iter(\d+)", re.IGNORECASE)

Key = tuple[str, str, int]  # the id or the question, a digest of question and ideal, and the copy number


class Entry(NamedTuple):
    sample: Sample
    has_id: bool
    content: str  # a digest of the answer
    failed: bool
    prompt_length: int | None  # how many of its messages are the prompt, if that is known
    is_episode: bool
    is_cut_off: bool  # by its finish reason, which `content` does not cover


def rollouts_of(paths: list[Path]) -> list[list[Path]]:
    """The files of each rollout. iterN files are put in the order of N."""
    for path, times in Counter(path.resolve() for path in paths).items():
        if times > 1:
            raise EvalspecError(f"{path}: the file is given twice, and would count as two rollouts. Give it once.")
    rollouts = grouped(paths, lambda path: path.with_name(SPLIT.sub("", path.name)))
    for whole, files in rollouts.items():
        splits = sorted((int(found[1]), int(found[2])) for path in files if (found := SPLIT.search(path.name)))
        if splits and (len(splits) < len(files) or len({total for _, total in splits}) > 1):
            raise EvalspecError(f"{whole}: this rollout is given in two different splittings. Give one of them.")
        if whole.with_name(whole.name.replace("_scored", "")) in rollouts.keys() - {whole}:
            raise EvalspecError(f"{whole}: it holds the same answers as the file without _scored. Give one of them.")
    numbers = {whole: int(found[1]) for whole in rollouts if (found := _ROUND.search(whole.name))}
    order = sorted(rollouts, key=numbers.__getitem__) if len(numbers) == len(rollouts) else list(rollouts)
    return [sorted(rollouts[whole]) for whole in order]


def share_given(files: list[Path]) -> Fraction:
    """The part of a rollout's split files that these are."""
    found = SPLIT.search(files[0].name)
    return Fraction(len(files), max(len(files), int(found[2]))) if found else Fraction(1)


def match(rounds: list[list[Entry]], by_id: bool, problems: list[str]) -> list[dict[Key, Entry]]:
    """Each rollout's rows by id, or by question and copy number. A success replaces an error."""
    ambiguous = _ambiguous_questions(rounds)
    # A simulated user opens each episode of a task in other words.
    by_id_alone = by_id and any(entry.is_episode for entries in rounds for entry in entries)
    matched = [_one_rollout(entries, by_id, by_id_alone, ambiguous, problems) for entries in rounds]
    _check_agreement(matched, problems)
    return matched


def _ambiguous_questions(rounds: list[list[Entry]]) -> set[str]:
    """Those that one rollout asks in several different chats, so that the whole chat must tell its rows apart.

    Other rows are matched by the question alone, since a system message can differ between rollouts, by a date.
    """
    ambiguous: set[str] = set()
    for entries in rounds:
        chats: dict[str, set[str]] = defaultdict(set)
        for entry in entries:
            if isinstance(entry.sample.input, list):
                chats[entry.sample.question.strip()].add(digest(entry.sample.input))
        ambiguous.update(question for question, versions in chats.items() if len(versions) > 1)
    return ambiguous


def _one_rollout(
    entries: list[Entry], by_id: bool, by_id_alone: bool, ambiguous: set[str], problems: list[str]
) -> dict[Key, Entry]:
    rows: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        sample = entry.sample
        question = digest(sample.input) if sample.question.strip() in ambiguous else sample.question.strip()
        # Rows come in the order in which they finished, so only their ideals tell copies of a question apart.
        rows[sample.id if by_id else question, digest("" if by_id_alone else question, sample.ideals)].append(entry)
    matched: dict[Key, Entry] = {}
    firsts: dict[str, Sample] = {}
    for (name, content), same in rows.items():
        for copy, entry in enumerate([entry for entry in same if not entry.failed] or same[-1:]):
            matched[name, content, copy] = entry
            if by_id and (first := firsts.setdefault(name, entry.sample)) is not entry.sample:
                problems.append(
                    f'{entry.sample.place}: id "{name}" is already used at {first.place}. '
                    "Give each rollout a file of its own."
                )
    return dict(sorted(matched.items(), key=lambda item: item[1].sample.index))


def _check_agreement(matched: list[dict[Key, Entry]], problems: list[str]) -> None:
    """An id or a question that comes in more versions than any one file has is changed, not repeated."""
    versions: dict[str, dict[Key, Sample]] = defaultdict(dict)
    most: Counter[str] = Counter()
    for entries in matched:
        most |= Counter(name for name, _, _ in entries)
        for key, entry in entries.items():
            versions[key[0]].setdefault(key, entry.sample)
    for name, found in versions.items():
        if len(found) > most[name]:
            first, *_, last = found.values()
            problems.append(
                f"{last.place}: its question or ideal differs from that of the matching row {first.place}. "
                "Grade files of the same data together."
            )
