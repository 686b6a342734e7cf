import argparse
from pathlib import Path

from msgspec.structs import replace

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared
from evalspec.cli.output import say, say_json, say_table
from evalspec.cli.output_file import check_replaceable, output_file
from evalspec.core.summary import as_json
from evalspec.report.average import AVERAGE
from evalspec.report.comment import EARLIER_COMMENT, Section, comment, gate_reach, refusal
from evalspec.report.formatting import counted, first_of, one_line, percent, points, points_span
from evalspec.results.difference import Comparison, Difference
from evalspec.results.likeness import refuse_as_gate
from evalspec.results.pairing import pair
from evalspec.results.regressions import Regressions, regressions
from evalspec.results.suites import Suite, SuiteComparison, compare_suites, is_suite, open_suite
from evalspec.store.run import open_runs
from evalspec.support.errors import EvalspecError, log

EXAMPLES = """\
  evalspec compare RUN_A RUN_B
  evalspec compare RUN_OF_MAIN RUN_OF_BRANCH --gate 0.02
  evalspec compare main.json branch.json --strict --to comment.md"""

_IDS_SHOWN = 12
_LONGEST_REASON = 300


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a", metavar="RUN_A", help="the baseline: a run, or a file saved from a run's or a suite's --json"
    )
    parser.add_argument("b", metavar="RUN_B", help="the candidate")
    parser.add_argument(
        "--gate", type=float, metavar="MARGIN", help="exit 1 unless B is shown to be at most this fraction below A"
    )
    parser.add_argument(
        "--strict", action="store_true", help="exit 1 if any case, or any check of one, passed in A and does not in B"
    )
    parser.add_argument("--to", type=Path, metavar="FILE.md", help="also write a comment for a pull request")
    parser.add_argument("--metric", metavar="NAME", help="the metric to compare; by default the runs' headline")
    add_shared(parser, "--json")


def main(args: argparse.Namespace) -> Exit:
    if args.gate is not None and not 0 <= args.gate < 1:
        raise EvalspecError(f"--gate is {args.gate:g}. Give a fraction from 0 to below 1, such as 0.02 for two points.")
    if not args.to:
        return _compare(args)
    if args.to.suffix.lower() != ".md":
        raise EvalspecError(f"{args.to}: compare writes its comment in Markdown. Name a .md file.")
    check_replaceable(args.to, EARLIER_COMMENT)
    try:
        return _compare(args)
    except EvalspecError as error:
        with output_file(args.to) as stream:  # or a pull request would keep the comment on its last push
            stream.write(refusal(error.problems))
        raise


def _compare(args: argparse.Namespace) -> Exit:
    are_suites = is_suite(args.a) or is_suite(args.b)
    a, b = (open_suite(args.a), open_suite(args.b)) if are_suites else _as_suites(args.a, args.b)
    for name in filter(b.__contains__, a) if args.strict else ():
        refuse_as_gate("--strict", a[name], b[name], pair(a[name], b[name]))
    suites = compare_suites(a, b, args.gate, args.metric, strict=args.strict)
    results = suites.benchmarks
    result = suites if are_suites else next(iter(results.values()))
    notes = [f"{name}: {note}" for name, own in results.items() for note in own.notes] if are_suites else []
    for note in notes + result.notes:
        log.warning(note)

    found = {name: regressions(run, b.get(name)) for name, run in a.items()} if args.strict or args.to else {}
    if args.to:
        sections = {name: Section(a[name], b[name], own) for name, own in results.items()}
        with output_file(args.to) as stream:
            stream.write(comment(sections, found, suites if are_suites else None))
    strict = _joined(found, with_names=are_suites) if args.strict else None
    if args.json:
        say_json(as_json(result) | ({"strict": strict} if strict else {}))
    elif isinstance(result, SuiteComparison):
        _say_suites(result)
    else:
        _say(result)
    if strict and not args.json:
        _say_strict(strict)
    if (result.gate and not result.gate.passed) or (strict and strict.broken):
        return Exit.GATE_FAILED
    return Exit.INCOMPLETE if strict and strict.undecided else Exit.COMPLETE


def _as_suites(first: str, second: str) -> tuple[Suite, Suite]:
    """Two single runs are compared whatever their benchmarks are called."""
    a, b = open_runs([first, second])
    return {b.settings.name: a}, {b.settings.name: b}


def _joined(found: dict[str, Regressions], *, with_names: bool) -> Regressions:
    joined = Regressions([], [])
    for name, own in found.items():
        prefix = f"{name}/" if with_names else ""
        joined.broken += [replace(case, id=prefix + case.id) for case in own.broken]
        joined.undecided += [prefix + id for id in own.undecided]
    return joined


def _say_strict(found: Regressions) -> None:
    if found.broken:
        say(f"\nStrict FAILED: {counted(len(found.broken), 'case')} broke.")
    for case in found.broken:
        for reason in [f"{check.name}: {check.reason}" for check in case.checks] or [case.reason]:
            say(f"  {one_line(case.id)}  {one_line(reason)[:_LONGEST_REASON]}")
    if found.undecided:
        say(f"\nB does not pass these, and A has no verdict, so finish A: {first_of(found.undecided, _IDS_SHOWN)}")
    elif not found.broken:
        say("\nStrict passed: all that passed in A passes in B.")


def _say_difference(result: Comparison) -> None:
    difference, interval, p_value = _cells(result)
    of = "" if result.metric == "accuracy" else f" of {result.metric}"
    say(f"\nB - A: {difference} points{of} on {result.samples:,} questions, 95% interval {interval}, p = {p_value}")
    if not result.graded_alike:
        say("The runs were not graded alike, so this does not show which model is better.")
    elif result.verdict != "tied":
        say(f"B is {result.verdict} than A.")
    else:
        needed = result.questions_to_settle
        more = f" If this gap is real, about {needed:,} questions in all would show it." if needed else ""
        say(f"These runs do not show which is better.{more}")
    say()
    for side in "ab":
        ids = result.flipped[f"only_{side}"]
        named = f": {first_of(ids, _IDS_SHOWN)}" if ids else ""
        say(f"Only {side.upper()} gets {len(ids):,} right{named}")
    for column, values in result.groups.items():
        say()
        rows = [(value, own.samples, *_cells(own)) for value, own in values.items()]
        say_table([(column, "samples", "B - A", "95% interval", "p (uncorrected)"), *rows])


def _say(result: Comparison) -> None:
    say_table((name, side.model, percent(side.value), side.path) for name, side in (("A", result.a), ("B", result.b)))
    if result.samples:
        _say_difference(result)
    else:
        say("\nNo question is graded in both runs.")
    if gate := result.gate:
        verdict = f"\nGate {'passed' if gate.passed else 'FAILED'}: {gate_reach(gate)}"
        if not gate.passed and result.difference >= -gate.margin and not result.notes:
            verdict += " The gap itself is within it, so more questions may pass."
        say(verdict)


def _say_suites(result: SuiteComparison) -> None:
    rows = [["benchmark", "metric", "A", "B", "B - A", "95% interval", "p (uncorrected)", "gate" * bool(result.gate)]]
    for name, own in result.benchmarks.items():
        gate = own.gate and f"{'passed' if own.gate.passed else 'FAILED'}, as low as {points(own.gate.lowest)}"
        rows.append([name, own.metric, percent(own.a.value), percent(own.b.value), *_cells(own), gate or ""])
    if average := result.average:
        rows.append([AVERAGE, f"by {average.kind}", percent(average.a), percent(average.b), *_cells(average), ""])
    first = next(iter(result.benchmarks.values()))
    say_table([("A", first.a.model), ("B", first.b.model)])
    say()
    say_table(rows)
    if result.gate:
        verdict = "passed" if result.gate.passed else f"FAILED on {', '.join(result.gate.failed)}"
        say(f"\nGate {verdict}. The margin allows {points(-result.gate.margin)} points on each benchmark.")


def _cells(test: Difference) -> tuple[str, str, str]:
    if not test.samples:
        return "n/a", "n/a", "n/a"
    return points(test.difference), points_span(test.interval), f"{test.p_value:.4g}"
