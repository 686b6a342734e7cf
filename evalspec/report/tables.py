"""The table of models by benchmarks for the terminal, and as Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

from evalspec.core.summary import Interval
from evalspec.report.average import Average
from evalspec.report.boards import Column, Entry
from evalspec.report.exports import spreadsheet_cell
from evalspec.report.formatting import one_line, percent, span
from evalspec.report.notes import broken_replies
from evalspec.report.overview import Overview

Score = Entry | Average

_CSV_COLUMNS = ("model", "benchmark", "metric", "value", "low", "high", "samples", "place", "tags", "run")
_LATEX_HEADING = "% Written by evalspec report."
EARLIER_TABLE = re.compile("|".join(map(re.escape, ["| Model | ", ",".join(_CSV_COLUMNS), _LATEX_HEADING])))
# An underscore inside a word is plain text in Markdown, and most model names are easier to read with it bare.
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=\bwww)\.|^[-+#]|(?<=^\d)[.)]")
_LATEX_SIGNS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


def _cells(table: Overview, model: str, write: Callable[[Score, str], str], absent: str) -> list[str]:
    """`write` gets each score and its mark."""
    return [write(own.scores[model], own.mark(model)) if model in own.scores else absent for own in table.columns]


def terminal_rows(table: Overview) -> list[list[str]]:
    """For `say_table`. Intervals have a line of their own, so that a suite of eight benchmarks fits a terminal."""
    rows = [["model", *(column.title for column in table.columns)], ["", *(column.metric for column in table.columns)]]
    for model in table.models:
        rows.append([model, *_cells(table, model, _terminal_cell, "-")])
        rows.append(["", *_cells(table, model, lambda score, _: span(score.interval) if score.interval else "", "")])
    return rows


def _terminal_cell(score: Score, mark: str) -> str:
    words = [percent(score.value), "≈ tied" if mark == "tied" else mark, *(f"[{tag}]" for tag in score.tags)]
    return " ".join(filter(None, words))


def markdown(table: Overview) -> str:
    rows = [
        ["Model", *(_for_markdown(f"{column.title} ({column.metric})") for column in table.columns)],
        [":--", *("--:" for _ in table.columns)],
        *([_for_markdown(model), *_cells(table, model, _markdown_cell, "–")] for model in table.models),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines += ["", legend(table, best="**Bold**", tied="≈")]
    if remarks := notes(table):
        lines += ["", *(f"- {_for_markdown(remark)}" for remark in remarks)]
    if table.drops:
        lines += ["", "## Drops", "", *(f"- {_for_markdown(drop)}" for drop in table.drops)]
    return "\n".join(lines) + "\n"


def _markdown_cell(score: Score, mark: str) -> str:
    text = percent(score.value)
    if mark == "best":
        text = f"**{text}**"
    elif mark == "tied":
        text = f"≈ {text}"
    if score.interval:
        text += f" ({_range(score.interval, ' to ')})"
    return " ".join([text, *(f"`{tag}`" for tag in score.tags)])


def _for_markdown(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # A word joiner keeps a pull request from notifying @name or linking to #12.
    text = re.sub(r"(?<![\w&])[@#](?=\w)", "\\g<0>\u2060", text)
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", text)


def spreadsheet(table: Overview, *, with_averages: bool = False) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(_CSV_COLUMNS)
    cells: list[tuple[str, Column[Any], Score]] = [*table.taken()]
    if with_averages and table.averages:
        cells += [(model, table.averages, score) for model, score in table.averages.scores.items()]
    for model, column, score in cells:
        run = "/".join(score.run.path.resolve().parts[-2:]) if isinstance(score, Entry) else ""
        row = [model, column.title, column.metric, score.value, *(score.interval or (None, None)), score.size]
        writer.writerow(map(spreadsheet_cell, [*row, column.mark(model), ", ".join(score.tags), run]))
    text = stream.getvalue()
    # Without a byte order mark, Excel does not take a file for UTF-8.
    return text if text.isascii() else f"\ufeff{text}"


def latex(table: Overview) -> str:
    """A `table` to \\input. It needs no package, and has booktabs' rules if the document loads that."""

    def row(first: str, cells: list[str], space: str = "") -> str:
        return f"    {' & '.join([first, *cells])} \\\\{space}"

    caption = [legend(table, best="Bold", tied="Underlining"), *notes(table)]
    lines = [
        _LATEX_HEADING,
        r"\begin{table}",
        r"  \centering",
        *(rf"  \providecommand{{\{rule}}}{{\hline}}" for rule in ("toprule", "midrule", "bottomrule")),
        f"  \\caption{{{_for_latex(' '.join(caption))}}}",
        r"  \smallskip",
        f"  \\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"    \toprule",
        row("Model", [_for_latex(column.title) for column in table.columns]),
        row("", [f"{{\\scriptsize {_for_latex(column.metric)}}}" for column in table.columns]),
        r"    \midrule",
    ]
    for model in table.models:
        lines.append(row(_for_latex(model), _cells(table, model, _latex_cell, "--"), "[-3pt]"))
        lines.append(row("", _cells(table, model, _latex_interval, ""), "[3pt]"))
    return "\n".join([*lines, r"    \bottomrule", r"  \end{tabular}", r"\end{table}"]) + "\n"


def _latex_interval(score: Score, _: str) -> str:
    return f"{{\\scriptsize {_range(score.interval, '--')}}}" if score.interval else ""


def _latex_cell(score: Score, mark: str) -> str:
    text = _for_latex(percent(score.value))
    if mark:
        text = f"\\{'textbf' if mark == 'best' else 'underline'}{{{text}}}"
    if score.tags:
        text = f"{{\\scriptsize\\itshape {_for_latex(', '.join(score.tags))}}} {text}"
    return text


def _for_latex(text: str) -> str:
    escaped = "".join(_LATEX_SIGNS.get(sign, sign) for sign in one_line(text))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def legend(table: Overview, *, best: str, tied: str) -> str:
    places = {column.mark(model) for column in table.columns for model in column.scores}
    sentences = ["Ranges are 95% intervals."]
    if "best" in places:
        sentences.append(f"{best} marks the best of a column.")
    if "tied" in places:
        sentences.append(
            f"{tied} marks a score that a paired test cannot tell from the best (at 5%, with Holm's correction)."
        )
    return " ".join(sentences)


def notes(table: Overview) -> list[str]:
    """What a reader must know before comparing the scores, and which runs were taken."""
    found = []
    if any(board.is_demo for board in table.boards):
        found.append("DEMO scores are on a few bundled rows, and are not the benchmark's.")
    for board in table.boards:
        if board.data:
            found.append(f"{board.title} is that of {board.data}.")
        if board.grading:
            found.append(board.grading)
    for model, column, entry in table.taken():
        subject = f"{model} on {column.title}"
        if entry.why_here:
            found.append(f"{subject} {entry.why_here}")
        found += [f"{subject}: {remark}" for remark in broken_replies(entry.summary.counts)]
        if column.is_untested(model):
            found.append(f"{subject} has too few questions in common with the best to be tested against it.")
    return found + table.notes + table.choices()


def _range(interval: Interval, between: str) -> str:
    return between.join(f"{100 * end:.1f}" for end in interval)


WRITERS: dict[str, Callable[[Overview], str]] = {".md": markdown, ".csv": spreadsheet, ".tex": latex}
