"""The closing table of `run -m`, and of a suite."""

import argparse
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from evalspec.cli import Exit
from evalspec.cli.output import exit_code, say, say_how_to_continue, say_json, say_table
from evalspec.core.summary import Status
from evalspec.report import tables
from evalspec.report.boards import Board, Entry, Place
from evalspec.report.formatting import first_of, graded, one_line, percent, span
from evalspec.report.loading import boards_in_turn
from evalspec.report.names import with_detail
from evalspec.report.notes import nothing_new, warnings
from evalspec.report.overview import Overview
from evalspec.runner.flags import Flags
from evalspec.support.containers import grouped
from evalspec.support.errors import log
from evalspec.support.terminal import stdout_kept_clear
from evalspec.sweep import sweep, track_jobs
from evalspec.sweep.jobs import Job


def multirun(args: argparse.Namespace, flags: Flags) -> Exit:
    started = datetime.now(UTC).replace(microsecond=0)
    with stdout_kept_clear():
        jobs, interrupted = sweep(args.spec, args.overrides, flags, multirun=args.multirun)
    asked = {job.model_folder for job in jobs if job.summary and not nothing_new(job.summary)}
    for job in jobs:
        for message in warnings(job.summary) if job.summary else [job.error or "not run"]:
            log.warning(f"{job.title}: {message}")
        # Answers that another job has just asked for are not old.
        since = started if job.model_folder in asked else None
        if job.summary and job.same_as is None and (note := nothing_new(job.summary, unless_since=since)):
            log.info(f"{job.title}: {note}")
        if args.json and job.summary:
            say_json(job.summary)
    if not args.json:
        _say_results(jobs)
    with stdout_kept_clear():
        track_jobs(jobs)
    codes = {_exit_code(job, args.min) for job in jobs}
    if interrupted or codes & {Exit.INCOMPLETE, Exit.BAD_INPUT}:
        say_how_to_continue("the unfinished jobs", fresh=args.fresh)
    if interrupted:
        return Exit.INTERRUPTED
    return Exit.BAD_INPUT if Exit.BAD_INPUT in codes else max(codes)


def _exit_code(job: Job, minimum: float | None) -> Exit:
    if job.summary:
        return exit_code(job.summary, minimum)
    return Exit.INCOMPLETE if job.disk_failed else Exit.BAD_INPUT


def _say_results(jobs: list[Job]) -> None:
    table = _overview(jobs)
    if jobs[0].member:
        _say_suite(jobs, table)
    else:
        _say_ranking(jobs, table)
    if table.drops:
        say("\n".join(["\nDrops", *(f"- {one_line(drop)}" for drop in table.drops)]))


def _overview(jobs: list[Job]) -> Overview:
    """A model has a row for each point of the grid, unless that has the same answers as another."""
    # A repeat of another job is no further evidence, and would only weaken the corrected tests.
    by_path = {_run_of(job): job for job in jobs if job.summary and not _original(job)}

    def named_by_job(board: Board) -> Board:
        for entry in board.entries:
            entry.name = with_detail(entry.name, by_path[entry.run.path].variant)
        return board

    table = Overview(map(named_by_job, boards_in_turn(list(by_path))), wanted=by_path.keys())
    if absent := {job.benchmark for job in jobs} - {job.benchmark for job in by_path.values()}:
        table.leave_out_average(f"There is no average, since no model has a run of {first_of(sorted(absent), 3)}.")
    return table


def _say_suite(jobs: list[Job], table: Overview) -> None:
    if table.boards:
        say_table(tables.terminal_rows(table))
        say("\n" + "\n".join([tables.legend(table, best='"best"', tied="≈"), *tables.notes(table)]))
        say(f"For the runs' folders:  evalspec list runs {shlex.quote(str(jobs[0].model_folder.parents[1]))}")
    for job in jobs:
        if not job.summary:
            say(f"{job.title} failed." if job.error else f"{job.title} was not run.")
        elif original := _original(job):
            say(f"{job.title} has the same answers as {original.title}, and so no cell of its own.")


def _original(job: Job) -> Job | None:
    """The job that this one repeats, if that has a result."""
    return job.same_as if job.same_as and job.same_as.summary else None


def _run_of(job: Job) -> Path:
    """The run that stands for a job with a result."""
    summary = (_original(job) or job).summary
    assert summary
    return Path(summary.path).resolve()


def _say_ranking(jobs: list[Job], table: Overview) -> None:
    by_run = grouped((job for job in jobs if job.summary), _run_of)
    is_split = len(table.boards) > 1
    rows = []
    for board, column in table.boards.items():
        places = {} if is_split and len(column.places) == 1 else column.places  # alone, a job is no better than any
        for entry in dict.fromkeys([*places, *board.entries]):
            rows += [_row(job, entry, places, board.title if is_split else "") for job in by_run[entry.run.path]]
    for job in jobs:
        if not job.summary:
            rows.append(("-", job.title, "n/a", "", "", "", "failed" if job.error else "not run", ""))
    metrics = {board.metric for board in table.boards}
    title = min(metrics) if len(metrics) == 1 else "headline"
    _say_filled_columns(("rank", "job", title, "95% interval", "graded", "against the best", "note", "folder"), rows)
    if any(place.is_tied for column in table.boards.values() for place in column.places.values()):
        say("\n≈ marks runs that cannot be told from the best (paired tests with Holm's correction, at 5%).")
    if any(entry.is_trial for board in table.boards for entry in board.entries):
        say("\nA job with only a part of the others' questions is not ranked.")
    if is_split:
        say("\nEach job is ranked only among those with its questions, headline and grading, as its note says.")


def _row(job: Job, entry: Entry, places: dict[Entry, Place], board_title: str) -> tuple[str, ...]:
    assert job.summary
    headline = job.summary.headline
    place = str(places[entry].rank) if entry in places else "-"
    score = percent(headline.value), span(headline.interval), graded(job.summary.counts)
    bounds = "" if job.summary.status is Status.COMPLETE else f"bounds {span(headline.bounds)}"
    note = ", ".join(filter(None, [*entry.tags, bounds, board_title]))
    return place, job.title, *score, _verdict(job, entry, places), note, job.summary.path


def _say_filled_columns(head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    filled = [column for column in range(len(head)) if any(row[column] for row in rows)]
    say_table([row[column] for column in filled] for row in [head, *rows])


def _verdict(job: Job, entry: Entry, places: dict[Entry, Place]) -> str:
    if original := _original(job):
        return f"same answers as {original.title}"
    if entry not in places:
        return ""
    if entry is next(iter(places)):
        return "best"
    if (gap := places[entry].gap) is None:
        return "other questions"
    words = {"tied": "≈ tied", "worse": "worse", "better": f"better on the {gap.samples:,} that both graded"}
    return f"{words[gap.verdict]} (p = {gap.p_value:.2g})"
