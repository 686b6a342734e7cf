import argparse
from pathlib import Path

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared
from evalspec.cli.output import say, say_json, say_table
from evalspec.report.formatting import first_of, percent, span
from evalspec.results.calibration import calibrate
from evalspec.store.run import open_run
from evalspec.support.errors import log

EXAMPLES = """\
  evalspec export RUN --sample 150 --to labels.csv    # then fill in its column "correct"
  evalspec calibrate RUN labels.csv"""

_IDS_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "run")
    parser.add_argument(
        "labels", metavar="LABELS", type=Path, help="a random sample's id, correct and, optionally, rollout"
    )
    add_shared(parser, "--json")


def main(args: argparse.Namespace) -> Exit:
    run = open_run(args.run)
    result = calibrate(run, args.labels)
    for note in result.notes:
        log.warning(note)
    if args.json:
        say_json(result)
        return Exit.COMPLETE
    agreement = f"agreement on {result.labelled:,} labels"
    say_table(
        [
            ("", "value", "95% interval"),
            ("the grader's score", percent(result.raw), ""),
            ("corrected score", percent(result.corrected), span(result.interval)),
            (agreement, percent(result.agreement), span(result.agreement_interval)),
        ]
    )
    say()
    for title, verdict in (("False passes", True), ("False fails", False)):
        found = [mistake for mistake in result.disagreements if mistake.grader is verdict]
        ids = [f"{own.id} (rollout {own.rollout})" if run.settings.rollouts > 1 else own.id for own in found]
        named = f" (ids {first_of(ids, _IDS_SHOWN)})" if ids else ""
        say(f"{title}: {len(ids):,}{named}")
    return Exit.COMPLETE
