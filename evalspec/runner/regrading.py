"""Tells when grading a finished run again would give the very grades that it has."""

import contextlib
import site
from pathlib import Path

from evalspec.runner.plan import Plan
from evalspec.support.disk import replace_file
from evalspec.support.jsonio import digest
from evalspec.support.secrets import without_secrets

_MARK = ".graded-by"
_PACKAGE = Path(__file__).parent.parent
_USED_IN_GRADING = ("evals", "grading", "rules", "core", "support")


def is_needless(plan: Plan) -> bool:
    """For a complete run. With a judge, a sandbox or a user's code, the grades depend on more than the mark shows."""
    with contextlib.suppress(OSError):
        return not plan.grader.setup.resources and (plan.real_path / _MARK).read_bytes() == _state(plan)
    return False


def mark_as_graded(plan: Plan) -> None:
    with contextlib.suppress(OSError):  # without the mark, the next command is only slower
        replace_file(plan.real_path / _MARK, [_state(plan)])


def _state(plan: Plan) -> bytes:
    """Changes with evalspec's code, with any library that is installed or removed, any record, and the inputs."""
    code = [file for folder in _USED_IN_GRADING for file in (_PACKAGE / folder).glob("*.py")]
    libraries = filter(Path.exists, map(Path, [*site.getsitepackages(), site.getusersitepackages()]))
    files = [*code, *libraries, *plan.real_path.parent.glob("*.jsonl")]
    stamps = sorted((found.st_mtime_ns, found.st_size) for found in map(Path.stat, files))
    # Not all that a rule reads is in a grade's key: the format of the data, for one.
    return digest(stamps, plan.blank.provenance.data_digest, without_secrets(plan.values)).encode()
