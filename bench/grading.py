"""What grading costs in CPU: mathematics, the rules for long replies, and the grader as a function."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from run import hardware

import evalspec

MMLU_PRO_QUESTIONS = 12_032
SHORT_ANSWERS = 20_000
BATCH = 64
LIBRARY_ALONE = """
import json, math_verify
rows = list(map(json.loads, open("rows.jsonl", encoding="utf-8")))
gold = (math_verify.parse("$" + row["ideal"].strip("$") + "$") for row in rows)
print(json.dumps([math_verify.verify(ideal, math_verify.parse(row["prediction"])) for ideal, row in zip(gold, rows)]))
"""

Row = dict[str, Any]


class Result(NamedTuple):
    work: str
    seconds: float
    against: float
    target: float


def read(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(folder: Path, rows: list[Row]) -> None:
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def python(folder: Path, *arguments: str) -> tuple[float, str]:
    """Its seconds of CPU, those of its workers too, and what it printed."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = os.times()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    after = os.times()
    if done.returncode:
        sys.exit(f"{done.stderr[-3000:]}\n{arguments[:3]} failed.")
    return after.children_user + after.children_system - before.children_user - before.children_system, done.stdout


def grade(folder: Path, spec: Row, count: int) -> tuple[float, Row]:
    """The command's CPU, and its summary."""
    (folder / "spec.yaml").write_text(json.dumps(spec), encoding="utf-8")
    seconds, printed = python(folder, "-m", "evalspec", "grade", "spec.yaml", "rows.jsonl", "--json")
    summary = json.loads(printed)
    if summary["counts"]["graded"] != count:
        sys.exit(f"evalspec did not do the work: it graded {summary['counts']['graded']} of {count} answers.")
    return seconds, summary


def mathematics(folder: Path, solutions: list[Row]) -> Iterator[Result]:
    write(folder, [{"input": row["id"], "ideal": row["answer"], "prediction": row["prediction"]} for row in solutions])
    alone, verdicts = python(folder, "-c", LIBRARY_ALONE)
    spec = {"template": "match", "grading": {"mode": "math"}}
    (first, summary), (again, _) = grade(folder, spec, len(solutions)), grade(folder, spec, len(solutions))
    exported = python(folder, "-m", "evalspec", "export", summary["path"])[1]
    grades = {row["input"]: row["correct"] for row in map(json.loads, exported.splitlines())}
    ours = sum(grades[row["id"]] == row["correct"] for row in solutions)
    theirs = sum(verdict == row["correct"] for verdict, row in zip(json.loads(verdicts), solutions, strict=True))
    if ours < theirs:
        sys.exit(f"evalspec agrees with {ours} labels, and math-verify alone with {theirs}.")
    agreement = f"{ours:,} and {theirs:,} agree with the labels"
    yield Result(f"Maths on {len(solutions):,} solutions, against math-verify alone ({agreement})", first, alone, 0.5)
    yield Result("The same command again", again, alone, 0.1)


def long_replies(folder: Path, replies: list[Row], count: int) -> Iterator[Result]:
    """The replies are repeated if `count` needs more."""
    rows = [
        {
            "input": f"{number}. {row['question']}",
            "options": row["options"],
            "ideal": row["options"][ord(row["answer"]) - ord("A")],
            "prediction": row["prediction"],
        }
        for number, row in enumerate(islice(cycle(replies), count))
    ]
    write(folder, rows)
    as_text = {"grading": {"mode": "prefix"}}  # some options are LaTeX
    specs = {
        "match": as_text,
        "choice": {"choice": {"key": "text"}, "data": {"fields": {"choices": "options"}}},
        "fuzzy": as_text,
    }
    costs = {
        name: grade(folder, {"template": name, "output": f"{name}{count}"} | specs[name], count)[0] for name in specs
    }
    for name in ("choice", "fuzzy"):
        yield Result(f"`{name}` on {count:,} MMLU-Pro replies, against `match`", costs[name], costs["match"], 1.5)


def function(folder: Path) -> Iterator[Result]:
    """Neither figure has the start of the program, which a trainer pays only once."""
    rows = [{"input": f"Count {n}.", "ideal": str(n), "prediction": f"{n + n % 2} jars"} for n in range(SHORT_ANSWERS)]
    costs = []
    for some in (rows[:2], rows):
        write(folder, some)
        costs.append(grade(folder, {"template": "match", "output": f"runs{len(some)}"}, len(some))[0])
    batches = [rows[at : at + BATCH] for at in range(0, len(rows), BATCH)]
    with evalspec.grader({"template": "match"}) as grader:
        start = time.process_time()
        grades = [grade for batch in batches for grade in grader.grade([row["prediction"] for row in batch], batch)]
        seconds = time.process_time() - start
    if sum(bool(grade.correct) for grade in grades) != len(rows) / 2:
        sys.exit("evalspec.grader did not do the work: half of the answers are right.")
    work = f"`evalspec.grader` on {len(rows):,} short answers in calls of {BATCH}, against `grade`"
    yield Result(work, seconds, costs[1] - costs[0], 1 / 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--maths", type=Path, metavar="FILE", help="JSON Lines of id, answer, prediction and correct")
    parser.add_argument(
        "--mmlu-pro",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="JSON Lines of question, options, answer and prediction",
    )
    arguments = parser.parse_args()
    print(f"Hardware: {hardware()}.\n\n| Work | CPU | Against | Ratio | Target |\n| --- | ---: | ---: | ---: | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder, works = Path(name), []
        if arguments.maths:
            works.append(mathematics(folder, read(arguments.maths)))
        if arguments.mmlu_pro:
            replies = [row for path in arguments.mmlu_pro for row in read(path)]
            works += [long_replies(folder, replies, count) for count in (len(replies), MMLU_PRO_QUESTIONS)]
        for results in [*works, function(folder)]:
            for work, seconds, against, target in results:
                verdict = f"{target:.2g}x, {'met' if seconds <= target * against else '**missed**'}"
                print(
                    f"| {work} | {seconds:.2f} s | {against:.2f} s | {seconds / against:.2f}x | {verdict} |", flush=True
                )


if __name__ == "__main__":
    main()
