"""Grade a script on many small cases, and compare with a plain Python process for each. Then grade 2 GB of cases."""

import argparse
import base64
import json
import os
import pickle
import random
import resource
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from programs import timed
from run import hardware

from evalspec.sandbox.pool import processors

TARGET = 0.5
TARGET_MB = 1000
SCRIPT = "print(len(input()))"


def write_rows(path: Path, inputs_by_row: Iterable[list[str]]) -> None:
    """In the columns of livecodebench, whose prelude is then part of the cost."""
    with path.open("w", encoding="utf-8") as file:
        for number, inputs in enumerate(inputs_by_row):
            cases = json.dumps([{"input": given, "output": str(len(given))} for given in inputs])
            row = {"question_id": number, "question_content": f"Problem {number}", "starter_code": "", "metadata": "{}"}
            row |= {"difficulty": "easy", "platform": "own", "public_test_cases": "[]", "prediction": SCRIPT}
            packed = base64.b64encode(zlib.compress(pickle.dumps(cases), 0)).decode()
            print(json.dumps(row | {"private_test_cases": packed}), file=file)


def run_plain(inputs_by_row: list[list[str]]) -> None:
    def run(inputs: list[str]) -> None:
        for given in inputs:
            subprocess.run([sys.executable, "-I", "-S", "-c", SCRIPT], input=given.encode(), capture_output=True)

    with ThreadPoolExecutor(processors()) as pool:
        list(pool.map(run, inputs_by_row))


def run_evalspec(data: Path) -> int:
    """The whole command, in a new folder. Returns the bytes that it leaves there."""
    command = [sys.executable, "-m", "evalspec", "grade", "livecodebench", str(data), f"data={data}", "--json"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
        if done.returncode or json.loads(done.stdout)["metrics"]["accuracy"] != 1:
            sys.exit(f"{done.stderr}\nevalspec did not do the work.")
        return sum(path.stat().st_size for path in Path(folder).rglob("*"))


def measure_speed(data: Path, rows: int, runs: int) -> None:
    inputs = [[f"{row} {case}" for case in range(40)] for row in range(rows)]
    write_rows(data, inputs)
    # They take turns, so that a busy spell of the machine does not fall on one of them.
    pairs = [(timed(lambda: run_plain(inputs)), timed(lambda: run_evalspec(data))) for _ in range(runs)]
    print(f"Hardware: {hardware()}. {rows * 40:,} cases. Target: at most {TARGET}x.")
    for index, figure in enumerate(("wall", "CPU")):
        floor, own = (median(pair[side][index] for pair in pairs) for side in (0, 1))
        verdict = "Met" if own <= TARGET * floor else "**Missed**"
        print(f"- {verdict} ({own / floor:.2f}x). {figure}: {own:.2f} s, and {floor:.2f} s with python -I -S.")


def measure_memory(data: Path) -> None:
    rng = random.Random(0)
    write_rows(data, ([rng.randbytes(1_250_000).hex() for _ in range(2)] for _ in range(400)))
    stored = run_evalspec(data)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    verdict = "Met" if peak <= TARGET_MB else "**Missed**"
    print(
        f"- {verdict}. 400 rows with 2 GB of cases: {peak:.0f} MB of memory, {stored / 1e6:.1f} MB in the run folder."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=60, metavar="N", help="of 40 cases each; default: 60")
    parser.add_argument("--runs", type=int, default=1, metavar="N", help="runs to take the median of; default: 1")
    parser.add_argument("--only", choices=["speed", "memory"], help="memory needs 5 GB of temporary files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "memory":
            measure_speed(Path(folder, "rows.jsonl"), arguments.rows, arguments.runs)
        if arguments.only != "speed":
            measure_memory(Path(folder, "rows.jsonl"))


if __name__ == "__main__":
    main()
