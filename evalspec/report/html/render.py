"""Puts the template, its style, its scripts and the questions into one file."""

import base64
import hashlib
from pathlib import Path
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup

from evalspec.report import tables
from evalspec.report.formatting import counted, percent, points, points_span, span
from evalspec.report.html import analysis, charts
from evalspec.report.html.leaderboard import Leaderboard, marks_of, result_of_average
from evalspec.report.html.questions import Questions
from evalspec.report.overview import Overview
from evalspec.support.errors import EvalspecError, log
from evalspec.support.limits import MB
from evalspec.version import __version__

_PAGE = Path(__file__).with_name("page")
_STYLES = ("page.css", "charts.css", "questions.css", "print.css")
_SCRIPTS = ("text.js", "markdown.js", "blocks.js", "focus.js", "filters.js", "question.js", "list.js", "address.js")
_DATA = b'<script type="application/json">'
# For all the questions and answers of a page, and as many again for its prompts and transcripts.
_CHARACTERS = 30_000_000
_IMAGE_BYTES = 75 * MB  # they take a third more in the page
# Chromium cannot hold a text of much over 500 MB.
_MOST_BYTES = 400 * MB


def render(overview: Overview, *, reveal: bool = False) -> list[bytes]:
    """The file, in pieces."""
    marks = marks_of(overview)
    # A run that is not marked private would still show the questions of one that is.
    private = {entry.summary.name for entry in marks if entry.run.private and not reveal}
    boards = [Leaderboard(board, marks, is_hidden=board.benchmark in private) for board in overview.boards]
    image_bytes = _IMAGE_BYTES // max(sum(map(_has_images, boards)), 1)
    lists = [Questions(board, _CHARACTERS // len(boards), image_bytes) for board in boards]
    if any(each.answers.is_cut or each.steps.is_cut for each in lists):
        log.info("Long texts are cut in the middle, where the page says so. evalspec export has them whole.")
    if any(each.images.lacks_room for each in lists):
        log.info("Some images are left out for lack of room, where the page says so.")
    style, script = _joined(_STYLES), _joined(_SCRIPTS)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {own.__name__: own for own in (percent, span, points, points_span, counted)}
    environment.filters |= {"count": "{:,}".format}
    environment.globals |= {"charts": charts, "analysis": analysis, "marks": marks, "address": _address}
    text = environment.get_template("page.html").render(
        overview=overview,
        overview_notes=tables.notes(overview),
        result_of_average=result_of_average,
        legend=tables.legend(overview, best="Bold", tied="≈"),
        benchmarks=list(zip(boards, lists, strict=True)),
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
        version=__version__,
    )
    # The questions are most of the file, and the template would copy them several times.
    start, *ends = text.encode().split(_DATA)
    page = [start]
    for questions, end in zip(lists, ends, strict=True):
        page += [_DATA, _json(questions.data()), end]
    if (size := sum(map(len, page))) > _MOST_BYTES:
        raise EvalspecError(f"The report would be {size // MB:,} MB, too large for a browser. Name fewer runs.")
    log.info(f"The page is {size / MB:,.1f} MB.")
    return page


def _has_images(board: Leaderboard) -> bool:
    return any(question.image_files for entry in board.entries for question in entry.run.questions)


def _address(benchmark: str, **more: str) -> str:
    """What follows the # of a link within the page. address.js reads it."""
    return urlencode({"benchmark": benchmark} | more)


def _joined(names: tuple[str, ...]) -> Markup:
    return Markup("\n".join((_PAGE / name).read_text(encoding="utf-8") for name in names))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _json(value: object) -> bytes:
    """Without a "<", nothing can end the script element that holds it or open a comment there."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")
