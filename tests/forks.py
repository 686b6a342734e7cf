"""The real command in a fork of a process that has imported its libraries, which takes longer than most runs."""

import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

_LOADED = ("evalspec.cli.run", "evalspec.compiler", "evalspec.solvers.agent", "aiohttp", "jinja2", "jsonschema", "mcp")


@cache
def _parent():
    """It ends with its input, and so with the tests."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, __file__], env=environment, text=True, **pipes)


class Fork:
    """As much of a Popen as `Project.finish` uses."""

    def __init__(self, arguments, cwd, env):
        self.args, self._request = arguments, [list(map(str, arguments)), str(cwd), env]

    def communicate(self, timeout):
        with tempfile.TemporaryDirectory() as folder:
            outputs = [f"{folder}/stdout", f"{folder}/stderr"]
            print(json.dumps([*self._request, outputs, timeout]), file=_parent().stdin, flush=True)
            self.returncode = int(_parent().stdout.readline())
            return [Path(output).read_text(encoding="utf-8") for output in outputs]


def _serve():
    for name in _LOADED:
        importlib.import_module(name)
    while line := sys.stdin.readline():
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def _become_command(arguments, cwd, env, outputs, timeout):
    signal.alarm(timeout)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv[1:], sys.path[0] = arguments, cwd
    runpy.run_module("evalspec", run_name="__main__")


if __name__ == "__main__":
    _become_command(*_serve())
