import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared
from evalspec.cli.output import say, say_json, say_table
from evalspec.data.hub import is_data_set
from evalspec.report.boards import Entry
from evalspec.report.formatting import graded, percent, span
from evalspec.report.loading import boards_in_turn
from evalspec.report.steps import in_order, stated_steps
from evalspec.results.resumed import once_each
from evalspec.spec.files import presets, spec_layers
from evalspec.spec.layer import merge
from evalspec.store.catalog import runs_below
from evalspec.support.errors import EvalspecError, log
from evalspec.support.ordering import natural_key
from evalspec.support.shipped import CONF, PROMPTS

EXAMPLES = """\
  evalspec list
  evalspec list runs
  evalspec list runs runs/gsm8k --json"""

_AUDIENCES = _CHAT, _BASE, _AGENTS, _ACTING = "CHAT MODELS", "BASE MODELS", "RESEARCH AGENTS", "AGENTS THAT ACT"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", choices=["runs"], help="list stored runs, in place of what is shipped")
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="where to look for runs; default: runs")
    add_shared(parser, "--json")


def main(args: argparse.Namespace) -> Exit:
    if args.what == "runs":
        _list_runs(args.folder, in_json=args.json)
    elif args.json:
        raise EvalspecError("--json is for stored runs. Use: evalspec list runs --json")
    else:
        _list_shipped()
    return Exit.COMPLETE


def _list_runs(given: Path | None, *, in_json: bool) -> None:
    if given and not given.is_dir():
        raise EvalspecError(f"{given}: there is no such folder. Name one that holds runs.")
    folder = given or Path("runs")
    found = boards_in_turn(runs_below(folder), once_each, skip_damaged=True)
    entries = [entry for board in found for entry in board.entries]
    models = in_order(stated_steps((entry.name, entry) for entry in entries))
    entries.sort(key=lambda entry: (natural_key(entry.summary.name.casefold()), models.index(entry.name)))
    if not entries:
        log.info(f"There are no runs in {folder}.")
    elif in_json:
        for entry in entries:
            say_json(entry.summary)
    else:
        head = ("benchmark", "model", "metric", "score", "95% interval", "graded", "note", "folder")
        say_table([head, *map(_run_row, entries)])


def _run_row(entry: Entry) -> tuple[str, ...]:
    summary, headline = entry.summary, entry.summary.headline
    score = (percent(headline.value), span(headline.interval)) if entry.has_score else ("n/a", "")
    note = ", ".join(filter(None, [*entry.tags, entry.detail]))
    return summary.name, summary.model, headline.metric, *score, graded(summary.counts), note, summary.path


def _audience(spec: dict[str, Any]) -> str:
    if spec.get("environment"):
        return _ACTING
    if spec.get("needs_tools"):
        return _AGENTS
    is_by_logprob = spec["template"] == "likelihood" or spec.get("choice", {}).get("scoring") == "logprob"
    return _BASE if is_by_logprob else _CHAT


def _extras(spec: dict[str, Any]) -> Iterator[str]:
    """Those that a real run needs."""
    if spec.get("needs_tools") or spec.get("environment", {}).get("mcp"):
        yield "agent"
    if spec.get("grading", {}).get("mode") == "math":
        yield "math"
    path = spec["data"].get("path", "")
    if is_data_set(path) or path.endswith(".parquet"):
        yield "parquet"
    if spec["template"] == "translation":
        yield "translation"


def _list_shipped() -> None:
    specs = {path.stem: merge(spec_layers(path, [])).values for path in sorted(CONF.glob("*.yaml"))}
    rows = []
    for audience in _AUDIENCES:
        rows.append((audience, "template", "extra", "description"))
        for name, spec in sorted(specs.items()):
            if "suite" not in spec and _audience(spec) == audience:
                rows.append((name, spec["template"], ", ".join(_extras(spec)), spec["description"]))
        rows.append(("", "", "", ""))
    say_table(rows)
    say('Install an extra in a clone of evalspec, as in: pip install ".[parquet]". A demo needs the extra "local".')
    say()
    say_table(
        [
            ("suites", ", ".join(name for name, spec in specs.items() if "suite" in spec)),
            ("model presets", ", ".join(sorted(presets("model", [])))),
            ("agent presets", ", ".join(sorted(presets("agent", [])))),
            ("judge prompts", ", ".join(sorted(path.stem for path in PROMPTS.glob("*.jinja")))),
        ]
    )
