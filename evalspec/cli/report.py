import argparse
import re
from pathlib import Path
from typing import get_args

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared
from evalspec.cli.output_file import check_replaceable, output_file
from evalspec.report import tables
from evalspec.report.boards import boards
from evalspec.report.loading import boards_in_turn
from evalspec.report.overview import Overview
from evalspec.results.resumed import once_each
from evalspec.stats.average import AverageKind
from evalspec.store.catalog import is_run, runs_below
from evalspec.store.folder import latest
from evalspec.store.run import StoredRun, open_run, open_runs
from evalspec.support.errors import EvalspecError, log

EXAMPLES = """\
  evalspec report runs --to report.html
  evalspec report runs --to results.md
  evalspec report RUN_A RUN_B --to results.tex"""

_PAGES = (".html", ".htm")
_EARLIER_PAGE = re.compile(r"<!doctype html>.*evalspec report</title>", re.DOTALL)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder, or any folder above runs")
    parser.add_argument(
        "--to", type=Path, required=True, metavar="FILE", help="a page (.html), or a table (.md, .csv or .tex)"
    )
    parser.add_argument(
        "--average", choices=get_args(AverageKind), help="what has equal weight in the average; a CSV then has it too"
    )
    add_shared(parser, "--reveal")


def main(args: argparse.Namespace) -> Exit:
    ending = args.to.suffix.lower()
    if ending not in (*_PAGES, *tables.WRITERS) or args.to.is_dir():
        raise EvalspecError(f"{args.to}: --to is not an HTML file or a table. End it in .html, .md, .csv or .tex.")
    check_replaceable(args.to, _EARLIER_PAGE if ending in _PAGES else tables.EARLIER_TABLE)
    table = _overview(args.runs, args.average, with_texts=ending in _PAGES)
    for choice in table.choices():
        log.info(choice)
    if ending in _PAGES:
        content = _page(table, args)
    elif ending == ".csv" and args.average:
        for note in table.notes:
            log.info(note)
        content = [tables.spreadsheet(table, with_averages=True).encode()]
    else:
        content = [tables.WRITERS[ending](table).encode()]
    with output_file(args.to) as stream:
        stream.buffer.writelines(content)
    return Exit.COMPLETE


def _overview(given: list[Path], average: AverageKind | None, *, with_texts: bool) -> Overview:
    paths, named = [], set()
    for path in given:
        if is_run(path) or not (below := runs_below(path)):
            # Anything else should stand for one run, and opening it says what is wrong if it does not.
            below = [path if is_run(path) else open_run(path).path]
            named.add(below[0].resolve())
        paths += below

    def shown(runs: list[StoredRun]) -> list[StoredRun]:
        kept = named | {run.path.resolve() for run in once_each(runs)}
        return list({run.path.resolve(): run for run in runs if run.path.resolve() in kept}.values())

    found = boards(shown(open_runs(paths, with_texts=True))) if with_texts else boards_in_turn(paths, shown)
    return Overview(found, named, average)


def _page(table: Overview, args: argparse.Namespace) -> list[bytes]:
    from evalspec.report.html.render import render

    if not args.reveal and any(entry.run.private for board in table.boards for entry in board.entries):
        log.info("The data is private, so its text is left out. Add --reveal to include it.")
    # A model's folder stands for one run, as it does for every command.
    model_folders = {path.resolve() for path in args.runs if latest(path)}
    for board, column in table.boards.items():
        for other in (other for entry in column.scores.values() for other in table.others[entry]):
            if other.run.path.resolve().parent in model_folders and other.run.path not in args.runs:
                board.entries.remove(other)
    return render(table, reveal=args.reveal)
