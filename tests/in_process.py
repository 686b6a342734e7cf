"""What a command would tell, without the half second that it takes to start one."""

import contextlib

import pytest

import evalspec
from evalspec.compiler import compile_spec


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
