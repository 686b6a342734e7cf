"""A comparison as a comment for a pull request, in GitHub's Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evalspec.report.formatting import counted, first_of, one_line, percent, points, points_span
from evalspec.results.difference import Comparison, Difference, Gate
from evalspec.results.regressions import BrokenCase, Regressions
from evalspec.results.suites import SuiteComparison
from evalspec.results.summary import summarize
from evalspec.store.run import StoredRun
from evalspec.support.secrets import redact

_OPENING = "## evalspec: "
EARLIER_COMMENT = re.compile(_OPENING)
_LONGEST_TEXT = 400
_MOST_IDS = 20
# GitHub refuses a comment of over 65,536 characters.
_ROOM = 65_000
_ROOM_FOR_CASES = 40_000


class Section(NamedTuple):
    """One benchmark that both sides have."""

    a: StoredRun
    b: StoredRun
    comparison: Comparison


def comment(sections: Mapping[str, Section], found: Mapping[str, Regressions], suites: SuiteComparison | None) -> str:
    """Both are by benchmark, and `found` also has those that B lacks."""
    broken = [len(own.broken) for own in found.values() if own.broken]
    blocks = [f"{_OPENING}{counted(sum(broken), 'case') if broken else 'no case'} broke"]
    if suites and (average := suites.average):
        blocks.append(f"The average goes from {percent(average.a)} to {percent(average.b)}. {_gap(average)}")
    blocks += [f"Note: {as_code(note)}" for note in (suites.notes if suites else ())]
    # What broke comes first, since the end may not fit.
    for name, own in sorted(found.items(), key=lambda item: not item[1].broken):
        blocks.append(f"### {as_code(name)}")
        if name in sections:
            blocks += _blocks(sections[name], own, _ROOM_FOR_CASES // max(len(broken), 1))
        else:
            blocks.append("**B lacks this benchmark.**")
    text = "\n\n".join(filter(None, blocks))
    if len(text) > _ROOM:  # no code span goes past the end of its line
        text = text[:_ROOM].rpartition("\n")[0].rstrip() + "\n\nThe rest does not fit. `compare --strict` lists it all."
    return text + "\n"


def refusal(problems: Sequence[str]) -> str:
    """The comment on runs that cannot be compared, as when one's application could not be reached."""
    causes = "".join(f"- {as_code(problem)}\n" for problem in problems[:_MOST_IDS])
    return f"{_OPENING}the runs could not be compared\n\n{causes}"


def as_code(text: str) -> str:
    """Only a code span keeps GitHub from making links, mentions and emoji of a text, as well as markup."""
    line = one_line(redact(text)) or " "
    line = line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]} [...]"
    ticks = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def gate_reach(gate: Gate) -> str:
    return f"B - A may be as low as {points(gate.lowest)} points, and the margin allows {points(-gate.margin)}."


def _gap(test: Difference) -> str:
    if not test.samples:
        return "No case is graded in both runs."
    interval = points_span(test.interval)
    return f"B - A: {points(test.difference)} points on {counted(test.samples, 'case')}, 95% interval {interval}."


def _blocks(section: Section, found: Regressions, room: int) -> Iterator[str]:
    a, b, result = section
    yield f"A is {as_code(result.a.model)}, and B is {as_code(result.b.model)}."
    yield "\n".join(_scores(section))
    yield _gap(result)
    if gate := result.gate:
        yield f"**Gate {'passed' if gate.passed else 'FAILED'}:** {gate_reach(gate)}"
    if found.broken:
        yield "**Passed in A, and not in B:**"
        yield "\n".join(_cases(found.broken, room))
        yield "The data is private, so the reasons are left out." if a.private or b.private else ""
    for title, ids in (("Not passed in B, with no verdict in A", found.undecided), ("Fixed", result.flipped["only_b"])):
        if ids:
            yield f"**{title}:** {first_of([as_code(id) for id in ids[: _MOST_IDS + 1]], _MOST_IDS)}"
    yield from (f"Note: {as_code(note)}" for note in result.notes)


def _scores(section: Section) -> Iterator[str]:
    """The metric on the cases that both runs have graded, and then each run's own rate for each check."""
    result = section.comparison
    rows = {result.metric: (result.a.value, result.b.value)}
    before, after = (summarize(run).metrics for run in (section.a, section.b))
    for check in section.b.settings.checks or ():
        name = f"check:{check.name}"
        rows.setdefault(name, (before.get(name), after.get(name)))
    yield "| Metric | A | B |\n| --- | ---: | ---: |"
    for name, values in rows.items():
        cell = as_code(name.replace("\\", "/")).replace("|", "\\|")  # a bar ends a cell even in a code span
        yield f"| {cell} | {' | '.join(map(percent, values))} |"


def _cases(broken: list[BrokenCase], room: int) -> Iterator[str]:
    for number, case in enumerate(broken):
        lines = [f"- {as_code(case.id)}" + (f": {as_code(case.reason)}" if case.reason else "")]
        lines += [f"  - {as_code(check.name)}: {as_code(check.reason)}" for check in case.checks]
        room -= len(text := "\n".join(lines)) + 1
        if room < 0:
            yield f"- and {len(broken) - number:,} more, which `compare --strict` lists"
            return
        yield text
