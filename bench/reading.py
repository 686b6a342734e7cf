"""What it costs to read stored runs: report, compare and export, each at two sizes."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from command import cost_of

MOST_MEMORY = 200
QUESTIONS = 300
SPEC = "template: match\ndata: none.jsonl\n"
# In a process of its own, since a child's peak memory starts at its parent's.
GRADE = """
import json, sys
from evalspec.compiler import compile_spec
from evalspec.runner.engine import execute_now
from evalspec.runner.flags import Flags
for files, overrides in json.load(sys.stdin):
    print(execute_now(compile_spec("spec.yaml", overrides, files), Flags()).path)
"""


def write_answers(path: Path, numbers: Iterable[int], run: int, padding: int = 0) -> str:
    with path.open("w", encoding="utf-8") as file:
        for number in numbers:
            question = f"How many jars does crate {number} hold?" + " Count with care." * (padding // 17)
            reply = f"{number + (number * run % 3 == 1)} jars, says run {run}. " + "They were counted twice. " * 8
            file.write(json.dumps({"input": question, "ideal": str(number), "prediction": reply}) + "\n")
    return path.name


def graded(folder: Path, jobs: list[tuple[list[str], list[str]]]) -> list[str]:
    """Each job is its files of answers and its overrides. Returns the runs' folders."""
    (folder / "spec.yaml").write_text(SPEC, encoding="utf-8")
    command = [sys.executable, "-c", GRADE]
    done = subprocess.run(command, input=json.dumps(jobs), cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def cost(folder: Path, *arguments: str) -> tuple[float, float]:
    """A command's seconds of CPU, and its peak memory in MB."""
    return cost_of(str(folder), *arguments)[:2]


def report(folder: Path, runs: int, *, step: int = 0) -> tuple[float, float]:
    """Each run's questions start `step` after those of the one before."""
    starts = [run * step for run in range(runs)]
    files = [write_answers(folder / f"{n}.jsonl", range(at, at + QUESTIONS), n) for n, at in enumerate(starts)]
    return cost(folder, "report", *graded(folder, [([file], ["model=m"]) for file in files]), "--to", "report.html")


def compare(folder: Path, prompts: int) -> tuple[float, float]:
    files = [write_answers(folder / f"{run}.jsonl", range(prompts), run, 500_000) for run in (1, 2)]
    return cost(folder, "compare", *graded(folder, [([file], []) for file in files]))


def export(folder: Path, rollouts: int) -> tuple[float, float]:
    files = [write_answers(folder / f"{run}.jsonl", range(QUESTIONS), run) for run in range(rollouts)]
    return cost(folder, "export", *graded(folder, [(files, [])]), "--format", "iter", "--to", "rounds")


WORKS = {
    "`report` of {} runs in one model's folder, on the same 300 questions": (report, 10, 100),
    "`report` of {} such runs, each on 300 other questions": (lambda at, n: report(at, n, step=QUESTIONS), 10, 100),
    "`compare` on {} prompts of 500 kB": (compare, 50, 500),
    "`export --format iter` of {} rollouts of 300 questions": (export, 10, 100),
}


def main() -> None:
    print("| Work | CPU | Memory | Linear, and under 200 MB |\n| --- | ---: | ---: | --- |")
    for title, (work, *sizes) in WORKS.items():
        costs = []
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                costs.append(work(Path(folder), size))
        (small_cpu, small_memory), (cpu, memory) = costs
        is_met = cpu <= 1.1 * small_cpu * sizes[1] / sizes[0] and memory < MOST_MEMORY
        print(
            f"| {title.format(f'{sizes[0]} and {sizes[1]}')} | {small_cpu:.1f} and {cpu:.1f} s "
            f"| {small_memory:.0f} and {memory:.0f} MB | {'Met' if is_met else '**Missed**'} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
