"""The tables below the leaderboard. A column with nothing to tell is left out, and so is a table with no columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from evalspec.core.summary import Behavior, BehaviorMeans, Interval
from evalspec.report.boards import Entry
from evalspec.report.formatting import amount, metric_texts, percent, span, usage
from evalspec.report.html.leaderboard import Leaderboard
from evalspec.report.names import differences, shareable
from evalspec.results.metrics import Metrics, measures_of
from evalspec.stats.groups import group_key, ids_by_group
from evalspec.stats.metrics import with_value
from evalspec.support.ordering import natural_key

_MOST_GROUPS = 60
_MOST_TOOLS = 8
_MEANINGS = {
    r"pass@(\d+)": r"the chance that at least one of \1 rollouts of a question is right",
    r"pass\^(\d+)": r"the share of questions on which all \1 rollouts are right",
    r"majority@(\d+)": r"the share of questions on which the most common answer of \1 rollouts is right",
    r"macro:(.+)": r"the mean over the groups of \1, each counting the same",
}


class Cell(NamedTuple):
    """`notes` go below the text. With `share` and `interval`, the score is drawn too."""

    text: str = "–"
    notes: tuple[str, ...] = ()
    share: float | None = None
    interval: Interval | None = None
    size: str = ""


class Table(NamedTuple):
    """A run or a text heads each row and each column. A row's only cell holds for all columns."""

    columns: list[Any]
    rows: list[tuple[Any, list[Cell]]]
    corner: str = "Run"
    left_out: int = 0


def meaning(metric: str) -> str:
    """What a metric is, if its name does not say."""
    found = (match.expand(text) for pattern, text in _MEANINGS.items() if (match := re.fullmatch(pattern, metric)))
    return next(found, "")


def score_cell(entry: Entry, metric: str) -> Cell:
    if (value := entry.summary.metrics.get(metric)) is None:
        return Cell()
    text, interval = metric_texts(metric, value, entry.summary.intervals.get(metric))
    return Cell(text, (interval,) if interval else ())


def metrics(board: Leaderboard) -> Table | None:
    names = dict.fromkeys(
        name for entry in board.scored for name in entry.summary.metrics if not _is_repeat(name, entry)
    )
    rows = [(name, [score_cell(entry, name) for entry in board.scored]) for name in names if name != board.metric]
    return Table(board.scored, rows, "Metric") if rows else None


def _is_repeat(metric: str, entry: Entry) -> bool:
    """Whether it is shown elsewhere, or says no more than the accuracy does."""
    shares = [name for name in entry.summary.metrics if name.startswith("share:")]
    return metric in ("bootstrap_std", "pass^1") or "pass@" in metric or (metric in shares and len(shares) == 2)


def groups(board: Leaderboard) -> Iterator[Table]:
    for column in dict.fromkeys(column for entry in board.scored for column in entry.summary.groups):
        having = [entry for entry in board.scored if column in entry.summary.groups]
        sizes: Counter[str] = Counter()
        for entry in having:
            own_groups = entry.summary.groups[column].items()
            sizes |= Counter({board.group_names.of(column, value): group.samples for value, group in own_groups})
        cells = [_group_cells(entry, column) for entry in having]
        values = sorted((value for value, _ in sizes.most_common(_MOST_GROUPS)), key=natural_key)
        rows = [(value or "(empty)", [own.get(group_key(value), Cell()) for own in cells]) for value in values]
        yield Table(having, rows, column, len(sizes) - len(values))


def _group_cells(entry: Entry, column: str) -> dict[str, Cell]:
    known = Metrics.of(entry.run)
    metric = known[known.in_groups]
    rests_on_all = entry.is_complete and known.in_groups in ("accuracy", "score")
    measures = {} if rests_on_all else measures_of(entry.run, metric)
    ids = ids_by_group(entry.run.questions if measures else ())[column]
    cells = {}
    for value, group in entry.summary.groups[column].items():
        key, headline = group_key(value), group.headline
        own = [measures[id] for id in ids[key] if id in measures]
        notes = [span(headline.interval)] if headline.interval else []
        if any(measure.missing for measure in own):
            notes.append(f"bounds {span(metric.bounds(own))}")
        scored = group.samples if rests_on_all else len(with_value(own))
        size = f"{scored:,}" if scored == group.samples else f"{scored:,} of {group.samples:,}"
        cells[key] = Cell(percent(headline.value), tuple(notes), headline.value, headline.interval, size)
    return cells


def behavior(board: Leaderboard) -> Table | None:
    entries = [entry for entry in board.entries if entry.summary.behavior.turns is not None]
    found = [entry.summary.behavior for entry in entries]
    columns = {}

    def add(title: str, read: Callable[[BehaviorMeans], Any], usual: float = 0, is_guess: bool = False) -> None:
        def written(means: BehaviorMeans) -> str:
            text = amount(read(means))
            return f"about {text}" if is_guess and means.assistant_tokens_estimated else text

        def cell(own: Behavior) -> Cell:
            right = own.correct_only
            differs = right.turns is not None and written(right) != written(own)
            return Cell(written(own), (f"{written(right)} when right",) if differs else ())

        if any(read(own) != usual for own in found):
            columns[title] = list(map(cell, found))

    add("Turns", lambda means: means.turns, usual=1)
    tools: Counter[str] = sum((Counter(own.tool_calls_by_name) for own in found), Counter())
    if len(tools) > 1:
        add("Tool calls", lambda means: means.tool_calls)
    for tool, _ in tools.most_common(_MOST_TOOLS):
        add(f"{tool} calls", _calls_of(tool))
    add("Answer, characters", lambda means: means.answer_chars)
    add("Thinking, characters", lambda means: means.think_chars)
    add("Tokens written", lambda means: means.assistant_tokens, is_guess=True)
    return _by_run(entries, columns)


def _calls_of(tool: str) -> Callable[[BehaviorMeans], Any]:
    return lambda means: means.tool_calls_by_name.get(tool, 0)


def terminations(board: Leaderboard) -> Table | None:
    entries = [entry for entry in board.entries if entry.summary.behavior.termination]
    found = [entry.summary.behavior.termination for entry in entries]
    names = sorted({name for own in found for name in own}, key=lambda name: (name != "answer", name))
    columns = {name: [Cell(percent(own.get(name, 0)), share=own.get(name, 0)) for own in found] for name in names}
    return None if names == ["answer"] else _by_run(entries, columns)


def _by_run(entries: list[Entry], columns: dict[str, list[Cell]]) -> Table | None:
    rows = [(entry, [cells[at] for cells in columns.values()]) for at, entry in enumerate(entries)]
    return Table(list(columns), rows) if columns else None


def setup(board: Leaderboard) -> Table:
    """What is needed to find each run again and to repeat it, and every setting in which the runs differ."""
    described = [_described(entry) for entry in board.entries]
    lines = {name: [own[name] for own in described] for name in described[0]}
    lines |= differences([entry.run for entry in board.entries])
    rows = [
        (name, [Cell(text) if text else Cell() for text in (texts if len(set(texts)) > 1 else texts[:1])])
        for name, texts in lines.items()
        if any(texts)
    ]
    return Table(board.entries, rows, "Setting")


def _described(entry: Entry) -> dict[str, str]:
    settings, origin, used = entry.run.values, entry.summary.provenance, entry.summary.usage
    judge = origin.judge
    grading = _listed(settings.get("grading", {}) | ({} if settings["template"] == "match" else {"mode": None}))
    found = {
        "Served as": ", ".join(origin.model.reported[:5]),
        "Hosts": ", ".join(origin.model.hosts),
        "Server's defaults": ", ".join(origin.model.defaults),
        "Sampling": _listed({key: value for key, value in settings.get("sampling", {}).items() if key != "extra"}),
        "Examples": str(settings.get("few_shot", {}).get("count") or ""),
        "Grading": settings["template"] + (grading and f" ({grading})"),
        "Judge": (judge.label or judge.name) if judge else "",
        "Model's usage": usage(used["model"]),
        "Judge's usage": usage(used.get("judge")),
        "Data digest": origin.data_digest,
        "Folder": entry.run.path.resolve().name,
        "evalspec": origin.version,
    }
    return {name: shareable(text or "") for name, text in found.items()}


def _listed(block: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in block.items() if value is not None and value is not False)
