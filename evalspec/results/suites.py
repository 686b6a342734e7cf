"""Compares two suites, each a file of the summaries that its `--json` printed."""

import contextlib
import json
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct

from evalspec.core.summary import Status, Summary
from evalspec.results.difference import Comparison, Difference, average_difference, compare
from evalspec.stats.average import AverageKind
from evalspec.store.run import StoredRun, open_runs
from evalspec.support.errors import EvalspecError

# By the benchmark's name.
Suite = dict[str, StoredRun]


class AverageDifference(Difference):
    kind: AverageKind
    a: float
    b: float


class SuiteGate(Struct):
    """`failed` names the benchmarks that did not pass, and those that B lacks."""

    margin: float
    passed: bool
    failed: list[str]


class SuiteComparison(Struct):
    benchmarks: dict[str, Comparison]
    average: AverageDifference | None
    gate: SuiteGate | None
    notes: list[str]


def is_suite(given: str) -> bool:
    return len(_summaries(given)) > 1


def open_suite(given: str) -> Suite:
    """One run stands for a suite of which nothing else is left."""
    summaries = _summaries(given)
    runs = open_runs([summary.path for summary in summaries] or [given])
    for summary, run in zip(summaries, runs, strict=False):
        if (summary.headline, summary.bounds) != (run.saved.headline, run.saved.bounds):
            raise EvalspecError(
                f"{given}: its run, {run.path}, has other results now, since it was continued or run again. "
                "Save the suite's --json again, and give each version of a model its own model.label."
            )
    suite: Suite = {}
    for run in runs:
        if suite.setdefault(run.settings.name, run).path != run.path:
            raise EvalspecError(
                f"{given}: it has several runs of {run.settings.name}. "
                "Save one model's suite to each file, and give each of its members a name of its own."
            )
    return suite


def _summaries(given: str) -> list[Summary]:
    """Empty for anything but a file of summaries: one after another, as --json and jq print them, or in a list."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        content = Path(given).read_bytes()
        rest, found = content.decode(json.detect_encoding(content)), []
        while rest := rest.lstrip():
            value, end = json.JSONDecoder().raw_decode(rest)
            found += msgspec.convert(value if isinstance(value, list) else [value], list[Summary])
            if not all(summary.path for summary in found):
                return []
            rest = rest[end:]
        return found
    return []


def compare_suites(
    a: Suite, b: Suite, margin: float | None = None, metric: str | None = None, *, strict: bool = False
) -> SuiteComparison:
    if a.keys().isdisjoint(b):
        raise EvalspecError("A and B have no benchmark in common. Name two files that were saved from one suite.")
    benchmarks, problems = {}, []
    for name in filter(b.__contains__, a):
        try:
            benchmarks[name] = compare(a[name], b[name], margin, metric, strict=strict)
        except EvalspecError as error:
            problems += error.problems
    if problems:
        raise EvalspecError(*problems)
    faults = _faults(a, b, benchmarks)
    gate = None
    if margin is not None:
        passed = {name for name, result in benchmarks.items() if result.gate and result.gate.passed}
        failed = [name for name in a if name not in passed]
        gate = SuiteGate(margin, not failed, failed)
    if faults:
        return SuiteComparison(benchmarks, None, gate, [f"There is no average: {'; '.join(faults)}."])
    return SuiteComparison(benchmarks, _average(list(benchmarks.values()), _kind(a, b)), gate, [])


def _faults(a: Suite, b: Suite, benchmarks: dict[str, Comparison]) -> list[str]:
    """Why an average would mislead."""
    faults = [f"{name} was not graded alike" for name, result in benchmarks.items() if not result.graded_alike]
    faults += [f"no question of {name} is graded in both" for name, result in benchmarks.items() if not result.samples]
    for side, own in (("A", a), ("B", b)):
        for name, run in (a | b | own).items():
            if name not in own:
                faults.append(f"{side} lacks {name}")
            elif run.saved.status is not Status.COMPLETE:
                faults.append(f"{side} is incomplete on {name}")
    return faults


def _kind(a: Suite, b: Suite) -> AverageKind:
    stated = {b[name].settings.average or a[name].settings.average for name in a}
    return "questions" if stated == {"questions"} else "benchmarks"


def _average(results: list[Comparison], kind: AverageKind) -> AverageDifference:
    test = average_difference([*results], kind)
    weights = [result.samples if kind == "questions" else 1 for result in results]
    a = fmean([result.a.value or 0 for result in results], weights)
    b = fmean([result.b.value or 0 for result in results], weights)
    return AverageDifference(test.samples, test.difference, test.interval, test.p_value, kind, a, b)
