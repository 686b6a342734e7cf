"""Reads runs one benchmark at a time, so that a table of many needs only the memory of its largest column."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from evalspec.core.summary import Summary
from evalspec.report.boards import Board, boards
from evalspec.report.names import shareable
from evalspec.store.run import StoredRun, open_runs
from evalspec.support.containers import grouped


def boards_in_turn(
    paths: list[Path], shown: Callable[[list[StoredRun]], list[StoredRun]] = list, *, skip_damaged: bool = False
) -> Iterator[Board]:
    """Once the caller moves on to another benchmark, a board's runs lose their questions and records."""
    names = {path: _names(path) for path in paths}
    models = {model for _, model in names.values() if model}
    for own in grouped(paths, lambda path: shareable(names[path][0])).values():
        found = boards(shown(open_runs(own, skip_damaged=skip_damaged)), models)
        yield from found
        for entry in (entry for board in found for entry in board.entries):
            entry.is_limited = entry.is_limited  # while the questions can still tell
            entry.run = _without_records(entry.run)


def _without_records(run: StoredRun) -> StoredRun:
    bare = copy.copy(run)
    bare.questions, bare.wordings = (), {}
    del bare.ledger
    return bare


def _names(run: Path) -> tuple[str, str]:
    """Of its benchmark and its model. Opening the run says what is wrong if these cannot be read."""
    with contextlib.suppress(OSError, ValueError):
        summary = msgspec.json.decode((run / "summary.json").read_bytes(), type=Summary)
        return summary.name, summary.model
    return "", ""
