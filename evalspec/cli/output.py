"""Results on stdout: JSON lines, tables and a run's summary."""

from collections.abc import Iterable, Sequence
from typing import Any

from evalspec.cli import Exit
from evalspec.core.summary import Status, Summary, as_json
from evalspec.report.formatting import counted, metric_texts, one_line, percent, points_span, span, usage
from evalspec.report.notes import tags, warnings
from evalspec.stats.paired import ROUNDING
from evalspec.support.errors import log
from evalspec.support.jsonio import json_line
from evalspec.support.terminal import printable

_MOST_GROUPS = 60
_MOST_ROUNDS = 8
_EVERY_K_UP_TO = 5
_SHOWN_KS = (2, 4, 8, 16, 64, 256)
_OTHER_COUNTS = ("errors", "ungraded", "pending", "truncated", "refusals", "no_answer", "reused", "unanswered")


def say(text: object = "") -> None:
    print(printable(text))


def say_json(value: Any) -> None:
    print(json_line(as_json(value)), flush=True)


def say_table(rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, which read the same in a terminal, a pipe and a log."""
    from rich.cells import cell_len

    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())


def say_how_to_continue(what: str, *, fresh: bool) -> None:
    log.info(f"The same command{', without --fresh,' if fresh else ''} continues {what}.")


def exit_code(summary: Summary, minimum: float | None = None) -> Exit:
    """`minimum` is the value of --min."""
    if summary.status is Status.INTERRUPTED:
        return Exit.INTERRUPTED
    if summary.status is Status.INCOMPLETE or summary.counts.errors or summary.counts.ungraded:
        return Exit.INCOMPLETE
    return Exit.COMPLETE if minimum is None else _exit_for_minimum(minimum, summary)


def _exit_for_minimum(minimum: float, summary: Summary) -> Exit:
    headline, run = summary.headline, f"{summary.name}: {summary.model}"
    low = high = headline.value
    score = percent(headline.value)
    if summary.status is Status.STOPPED_EARLY:
        low, high = headline.bounds
        score = f"at most {percent(high)}"
    wanted = percent(minimum)
    if score == wanted:  # rounding would hide the gap
        score, wanted = f"{high:.4%}", f"{minimum:.4%}"
    if low is None or high is None or high < minimum - ROUNDING:
        log.error(f"{run} FAILED: {headline.metric} is {score}, below the --min of {wanted}.")
        return Exit.GATE_FAILED
    if low < minimum - ROUNDING:
        log.error(f"{run} was stopped before it could be held against --min. Finish it without --against.")
        return Exit.INCOMPLETE
    return Exit.COMPLETE


def say_summary(summary: Summary, *, in_json: bool) -> None:
    for warning in warnings(summary):
        log.warning(warning)
    if in_json:
        say_json(summary)
        return
    counts, headline = summary.counts, summary.headline
    heading = f"{summary.name}: {summary.model}" + "".join(f"  [{tag}]" for tag in tags(summary) if tag != "DEMO")
    say(f"DEMO  {heading}" if summary.demo else heading)
    if judge := summary.provenance.judge:
        say(f"judged by {judge.label or judge.name}")
    say()
    say_table([("metric", "score", "95% interval"), *_metric_rows(summary)])
    if summary.status is not Status.COMPLETE:
        missing = counted(counts.expected - counts.graded, "missing grade")
        say(f"\nBounds: {span(headline.bounds)}, with {missing} all wrong or all right.")
    if race := summary.against:
        verdict = f"{race.decision} than" if race.decision else "not shown to differ from"
        say(f"\nThis run is {verdict} {race.path}, after {race.samples:,} questions.")
        say(f"95% confidence sequence of the difference: {points_span(race.interval)} points.")
        if summary.status is Status.STOPPED_EARLY:
            say("Quote that range, not the scores above: the gap at an early stop is inflated.")
    for column, groups in summary.groups.items():
        rows = [
            (value or "(empty)", group.samples, percent(group.headline.value), span(group.headline.interval))
            for value, group in groups.items()
        ]
        metric = "average" if headline.metric.startswith("macro:") else headline.metric
        say()
        say_table([(column, "samples", metric, "95% interval"), *rows[:_MOST_GROUPS]])
        if len(rows) > _MOST_GROUPS:
            say(f"... and {len(rows) - _MOST_GROUPS:,} more, which --json gives.")
    say()
    say_table(_detail_rows(summary))


def _metric_rows(summary: Summary) -> Iterable[tuple[str, str, str]]:
    """The headline comes first."""
    rollouts, headline = summary.counts.rollouts, summary.headline.metric
    # These repeat the accuracy, or say less than its interval does.
    skipped = {"bootstrap_std", "pass@1", f"avg_pass@{rollouts}", headline}
    if rollouts == 1:
        skipped |= {"pass^1", "best_pass@1"}
    if rollouts > _EVERY_K_UP_TO:
        skipped |= {f"pass@{k}" for k in range(rollouts) if k not in _SHOWN_KS}
    for name in (headline, *(name for name in summary.metrics if name not in skipped)):
        yield name, *metric_texts(name, summary.metrics[name], summary.intervals.get(name))


def _detail_rows(summary: Summary) -> Iterable[tuple[str, str]]:
    counts, behavior = summary.counts, summary.behavior
    size = counted(counts.samples, "sample")
    if counts.rollouts > 1:
        size += f" x {counts.rollouts} rollouts"
    others = [f"{count:,} {name}" for name in _OTHER_COUNTS if (count := getattr(counts, name))]
    yield "answers", ", ".join([size, f"{counts.graded:,} graded", *others])
    rounds = [score for score in summary.per_rollout if score is not None]
    if len(rounds) > _MOST_ROUNDS:
        yield "by rollout", f"from {percent(min(rounds))} to {percent(max(rounds))} right"
    elif counts.rollouts > 1 and rounds:
        yield "by rollout", ", ".join(map(percent, summary.per_rollout[:_MOST_ROUNDS]))
    if behavior.tool_calls:
        calls = ", ".join(f"{name} {mean:.2f}" for name, mean in behavior.tool_calls_by_name.items())
        yield "per rollout", f"{behavior.turns:.2f} turns, {behavior.tool_calls:.2f} tool calls ({calls})"
    if behavior.tool_calls or "malformed_call" in behavior.termination:
        yield "ended by", ", ".join(f"{name} {percent(share)}" for name, share in behavior.termination.items())
    for role, used in summary.usage.items():
        if spent := usage(used):
            yield role, spent
    for role, origin in summary.provenance.roles.items():
        if origin.hosts:
            yield f"{role}'s hosts", ", ".join(origin.hosts)
        if origin.defaults:
            yield f"{role}'s defaults", ", ".join(origin.defaults)
    if summary.cache:
        yield "cache", f"{counted(summary.cache.hits, 'hit')}, {counted(summary.cache.paid, 'paid call')}"
    yield "folder", summary.path
