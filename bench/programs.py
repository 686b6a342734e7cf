"""Grade HumanEval's reference solutions in the sandbox, and compare with a plain Python process for each."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from run import hardware

from evalspec.sandbox.pool import processors

TARGET = 1.3
DATA = Path(__file__).resolve().parents[2] / "shared/data/humaneval/HumanEval.jsonl"


def run_plain(rows: list[dict[str, str]]) -> None:
    """With no sandbox, on all processors. The solutions are the benchmark's own, and no model's."""

    def run(row: dict[str, str]) -> None:
        program = f"{row['prompt']}{row['canonical_solution']}\n{row['test']}\ncheck({row['entry_point']})"
        subprocess.run([sys.executable, "-I", "-S", "-c", program], check=True, stdout=subprocess.DEVNULL)

    with ThreadPoolExecutor(processors()) as pool:
        list(pool.map(run, rows))


def run_evalspec(data: Path, count: int) -> None:
    """The whole command, in a new folder."""
    command = [sys.executable, "-m", "evalspec", "grade", "humaneval", str(data), f"data={data}"]
    command += ["data.fields.prediction=canonical_solution", "--json"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{done.stderr}\nevalspec failed.")
    summary = json.loads(done.stdout)
    if (summary["counts"]["graded"], summary["metrics"]["accuracy"]) != (count, 1):
        sys.exit("evalspec did not do the work: some solutions did not pass.")


def timed(work: Callable[[], None]) -> tuple[float, float]:
    """Seconds on the clock, and the CPU seconds of all the processes that it started."""
    before = os.times()
    work()
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return after.elapsed - before.elapsed, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=DATA, help="HumanEval.jsonl, from openai/human-eval")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="runs to take the median of; default: 3")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    if not data.is_file():
        parser.error(f"{data} is missing. Give the path of HumanEval.jsonl.")
    rows = [json.loads(line) for line in data.read_text(encoding="utf-8").splitlines()]
    # They take turns, so that a busy spell of the machine does not fall on one of them.
    plain, ours = [], []
    for _ in range(arguments.runs):
        plain.append(timed(lambda: run_plain(rows)))
        ours.append(timed(lambda: run_evalspec(data, len(rows))))
    print(f"Hardware: {hardware()}. {len(rows)} programs. Target: at most {TARGET}x.")
    for index, figure in enumerate(("wall", "CPU")):
        floor, own = (median(run[index] for run in runs) for runs in (plain, ours))
        verdict = "Met" if own <= TARGET * floor else "**Missed**"
        print(f"- {verdict} ({own / floor:.2f}x). {figure}: {own:.2f} s, and {floor:.2f} s with python -I -S.")


if __name__ == "__main__":
    main()
