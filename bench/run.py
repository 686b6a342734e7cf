"""Run the same samples through evalspec, a bare aiohttp loop and two other harnesses, and print what each cost."""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median

from measure import PEERS, Figures, endpoint, measure
from works import EVALSPEC, FIFTH, FLOOR, RESUMED, WORKS, Target, Work

COLUMNS = ("CPU", "wall", "span", "memory")
# A peer is not run again once it has spent this long on a work.
PEER_SECONDS = 30


def run_work(work: Work, rows: list[str], runs: int, beside: list[Path]) -> dict[str, list[Figures]]:
    """The harnesses take turns, so that a busy spell of the machine does not fall on one of them."""
    results: dict[str, list[Figures]] = defaultdict(list)
    for _ in range(runs):
        for row in rows:
            if row == RESUMED or (row in PEERS and sum(run["wall"] for run in results[row]) > PEER_SECONDS):
                continue
            sized = replace(work, samples=work.samples // 5) if row == FIFTH else work
            with tempfile.TemporaryDirectory() as folder, endpoint(sized) as port:
                results[row].append(measure(row, sized, Path(folder), port))
                if row == EVALSPEC and RESUMED in rows:
                    results[RESUMED].append(measure(RESUMED, sized, Path(folder), port))
        for checkout in beside:
            with tempfile.TemporaryDirectory() as folder, endpoint(work) as port:
                for row in filter(rows.__contains__, (EVALSPEC, RESUMED)):
                    results[f"{row} ({checkout.name})"].append(measure(row, work, Path(folder), port, checkout))
    return results


def report(work: Work, results: dict[str, list[Figures]]) -> str:
    medians = {row: {key: median(run[key] for run in runs) for key in runs[0]} for row, runs in results.items()}
    lines = [f"### {work.title}", "", f"| harness | runs | {' | '.join(COLUMNS)} |", "| --- |" + " ---: |" * 5]
    for row, figures in medians.items():
        floor = {} if row in (FLOOR, FIFTH) else medians.get(FLOOR, {})
        cells = [cell(column, figures, floor) for column in COLUMNS]
        lines.append(f"| {row} | {len(results[row])} | {' | '.join(cells)} |")
    lines += ["", *(verdict(target, medians) for target in work.targets)]
    if EVALSPEC in medians:
        lines.append(f"- The endpoint used {medians[EVALSPEC]['endpoint CPU']:.2f} s of CPU to serve evalspec.")
    return "\n".join(lines)


def amount(column: str, value: float) -> str:
    return f"{value:,.0f} MB" if column == "memory" else f"{value:,.2f} s"


def cell(column: str, figures: Figures, floor: Figures) -> str:
    if column not in figures:
        return ""
    # One instant reply has no span to speak of.
    ratio = f" ({figures[column] / floor[column]:.2f}x)" if floor.get(column, 0) >= 0.01 else ""
    return amount(column, figures[column]) + ratio


def verdict(target: Target, medians: dict[str, Figures]) -> str:
    limit = f"{target.limit}x that of {target.of}" if target.of else amount(target.figure, target.limit)
    aim = f"{target.row}: {target.figure} at most {limit}"
    if target.row not in medians or (target.of and target.of not in medians):
        return f"- Not measured. {aim}."
    value = medians[target.row][target.figure] / (medians[target.of][target.figure] if target.of else 1)
    shown = f"{value:.2f}x" if target.of else amount(target.figure, value)
    return f"- {'Met' if value <= target.limit else '**Missed**'} ({shown}). {aim}."


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text(encoding="utf-8")) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    return (
        f"{model[1] if model else platform.processor()}, {os.cpu_count()} processors, {memory:.0f} GB, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}; default: all")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="runs to take the median of; default: 3")
    parser.add_argument("--no-peers", action="store_true", help="only evalspec and the bare loop")
    parser.add_argument(
        "--beside", type=Path, action="append", default=[], metavar="CHECKOUT", help="also measure another release"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.works if name not in WORKS]:
        parser.error(f"there is no work {unknown[0]!r}. Use any of: {', '.join(WORKS)}.")
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more.")
    if not hasattr(os, "wait4"):
        sys.exit("The benchmark reads a process's cost with wait4. Run it on Linux or macOS.")

    print(f"Hardware: {hardware()}.")
    if not arguments.no_peers:
        print(f"Peers: {', '.join(dict.fromkeys(packages[0] for _, packages in PEERS.values()))}.")
    print("Figures are medians, with ratios to bare aiohttp. Span is first request to last reply; memory is the peak.")
    for name in arguments.works or WORKS:
        work = WORKS[name]
        rows = [row for row in work.rows if not (arguments.no_peers and row in PEERS)]
        print(f"\n{report(work, run_work(work, rows, arguments.runs, arguments.beside))}", flush=True)


if __name__ == "__main__":
    main()
