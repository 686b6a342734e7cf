"""The running score on stderr: a bar in a terminal, and a line now and then in a log."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from evalspec.core.records import Grade
from evalspec.runner.meter import Meter
from evalspec.support.errors import log
from evalspec.support.streams import stderr_is_terminal
from evalspec.support.terminal import printable

_BAR_SECONDS = 0.25
_LINE_SECONDS = 30


class Progress:
    """Its counts are for the eye alone. The summary comes from the records."""

    def __init__(self, title: str, planned: int, meter: Meter) -> None:
        self._title, self.planned, self.meter = title, planned, meter
        self.done = self._graded = 0
        self._credit = 0.0

    def finished(self, grade: Grade | None) -> None:
        self.done += 1
        if grade and grade.correct is not None:
            self._graded += 1
            self._credit += grade.credit

    def __str__(self) -> str:
        parts = [self._title] if self._title else []
        parts.append(f"{self.done:,}/{self.planned:,}")
        if self._graded:
            parts.append(f"{self._credit / self._graded:.1%} so far")
        if self.done > self._graded:
            parts.append(f"{self.done - self._graded:,} not scored")
        return " | ".join(parts)


@contextlib.asynccontextmanager
async def shown(running: list[Progress]) -> AsyncIterator[None]:
    """Show the progress of whatever is in the list, as it changes."""
    task = asyncio.create_task(_bars(running) if stderr_is_terminal() else _lines(running))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])  # the bars are gone before anything else is printed


async def _lines(running: list[Progress]) -> None:
    while True:
        await asyncio.sleep(_LINE_SECONDS)
        for each in running:
            log.info(f"{each} | {each.meter}".removesuffix(" | "))


async def _bars(running: list[Progress]) -> None:
    await asyncio.sleep(_BAR_SECONDS)
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    columns = (
        progress.BarColumn(12),
        progress.TimeRemainingColumn(),
        # Short of 80 columns in all, or the terminal's own "^C" would wrap the line and leave a copy of it.
        progress.TextColumn("{task.description}", markup=False, table_column=Column(max_width=55)),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bars:
        bars.console.show_cursor()  # a second Ctrl-C leaves at once, with no chance to bring it back
        tasks: dict[Progress, progress.TaskID] = {}
        while True:
            for ended in tasks.keys() - set(running):
                bars.remove_task(tasks.pop(ended))
            for each in running:
                if each not in tasks:
                    tasks[each] = bars.add_task("", total=each.planned, completed=each.done)
                bars.update(tasks[each], completed=each.done, description=printable(f"{each}\n{each.meter}"))
            bars.refresh()
            await asyncio.sleep(_BAR_SECONDS)
