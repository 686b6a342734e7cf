"""The cost of one evalspec command."""

import os
import subprocess
import sys
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float  # of processor time
    megabytes: float
    printed: str


def cost_of(folder: str, *arguments: str) -> Cost:
    """Runs it in the folder, with a cache of its own there. Exits if it fails."""
    variables = os.environ | {"EVALSPEC_CACHE": f"{folder}/cache"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-m", "evalspec", *arguments]
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stdout
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"evalspec {arguments[0]} failed.")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), printed)
