"""What a command would tell, without the half second that it takes to start one."""

import contextlib
import os
import subprocess
from unittest import mock

import pytest
from project import Project

import evalspec
from evalspec.cli import main
from evalspec.compiler import compile_spec
from evalspec.support.errors import log

# Libraries keep the first value that they see, which later tests would then get.
_READ_ONCE = ("SSL_CERT_FILE", "HF_HUB_CACHE")


@pytest.fixture
def in_process(project, monkeypatch, capsys):
    def call(project, *arguments, code=0):
        capsys.readouterr()
        environment = {name: value for name, value in project.env.items() if name not in _READ_ONCE}
        environment |= {name: os.environ[name] for name in _READ_ONCE if name in os.environ}
        with monkeypatch.context() as patch, mock.patch.dict(os.environ, environment, clear=True):
            patch.setattr(log, "handlers", [])
            patch.setattr(log, "propagate", True)
            patch.chdir(project.path)
            returned = main(list(map(str, arguments)))
        stdout, stderr = capsys.readouterr()
        assert returned == code, f"exit {returned}\n{stdout}\n{stderr}"
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    monkeypatch.setattr(Project, "__call__", call)


def exported(project, summary):
    """The rows of evalspec export."""
    return list(evalspec.load_run(project.path / summary["path"]).rows())


def compiled(project, spec, *overrides, recorded=()):
    """The plan of evalspec validate, or with `recorded` files that of evalspec grade."""
    with contextlib.chdir(project.path):
        return compile_spec(spec, overrides, [str(file) for file in recorded], dry=True)


def refusal(project, spec, *overrides, recorded=()):
    with pytest.raises(evalspec.EvalspecError) as caught:
        compiled(project, spec, *overrides, recorded=recorded)
    return str(caught.value)
