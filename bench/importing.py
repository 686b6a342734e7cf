"""The CPU time of importing one task of lm-evaluation-harness, against importing them all.

python bench/importing.py PATH/TO/lm_eval/tasks
"""

import argparse
import sys
import tempfile
from pathlib import Path

from command import cost_of

TARGET = 0.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="the harness's folder of tasks")
    parser.add_argument("--only", nargs="+", default=["gsm8k"], help="names to import, each in a command of its own")
    arguments = parser.parse_args()
    command = ["import", str(arguments.tasks.absolute())]
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        whole = cost_of(folder, *command, "--to", "all").seconds
        print(f"all tasks: {whole:.1f} s")
        for number, name in enumerate(arguments.only):
            seconds = cost_of(folder, *command, "--to", str(number), "--only", name).seconds
            specs = list(Path(folder, str(number)).glob("*.yaml"))
            if not specs or any(spec.read_bytes() != Path(folder, "all", spec.name).read_bytes() for spec in specs):
                sys.exit(f"--only {name} did not write the same specs as the whole import.")
            ratios.append(seconds / whole)
            print(f"--only {name}: {seconds:.1f} s for {len(specs)} specs, {ratios[-1]:.2f}x (at most {TARGET}x)")
    sys.exit(max(ratios) > TARGET)


if __name__ == "__main__":
    main()
