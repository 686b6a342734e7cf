"""For tests of what a command grades: it runs in the test's own process, which saves starting one."""

import subprocess

import pytest
from project import Project

from evalspec.cli import main
from evalspec.support.errors import log


@pytest.fixture
def in_process(project, monkeypatch, capsys):
    def call(project, *arguments, code=0):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", dict(project.env))
            patch.setattr(log, "handlers", [])
            patch.setattr(log, "propagate", True)
            patch.chdir(project.path)
            returned = main(list(map(str, arguments)))
        stdout, stderr = capsys.readouterr()
        assert returned == code, f"exit {returned}\n{stdout}\n{stderr}"
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    monkeypatch.setattr(Project, "__call__", call)
