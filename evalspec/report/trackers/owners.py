"""Whose each step of a curve is, so that one training run's points neither replace another's nor mix with them."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import FileLock

from evalspec.report.names import with_detail
from evalspec.report.steps import checkpoints
from evalspec.settings.data import Data
from evalspec.support.disk import replace_file
from evalspec.support.jsonio import digest
from evalspec.support.ordering import split_numbers
from evalspec.support.secrets import redact


class _Owner(msgspec.Struct, frozen=True):
    """Digests of a model's name, of its label, and of its name without the step, if the name has one."""

    name: str
    label: str
    training: str | None

    def is_with(self, other: "_Owner") -> bool:
        """Whether both are known to be of one training run."""
        return self.name == other.name or (self.training is not None and self.training == other.training)


class Owners(msgspec.Struct):
    """Of one tracker's curves, by name and step. `moved` has the curves of training runs that found theirs taken.

    `parts` has, for each curve and benchmark, the part of the data that was logged there first.
    """

    steps: dict[str, dict[int, _Owner]] = {}
    moved: dict[str, str] = {}
    parts: dict[str, str] = {}

    def claim(self, series: str, step: int, name: str, label: str) -> str:
        """The curve for this model's point: `series`, unless that is known to be another's."""
        is_numbered = step in split_numbers(name)[1] or name in checkpoints({name: None})
        training = checkpoints({name: step})[name].series if is_numbered else name
        own = _Owner(digest(name), digest(label), digest(training) if is_numbered else None)
        curve = self.moved.get(key := digest(series, training), series)
        holders = self.steps.get(curve, {})
        if _is_anothers(holders, step, own):
            curve = self.moved[key] = self._unused(series, training)
        elif holders.get(step, own) != own:
            curve = with_detail(series, f"{_last_part(label)} {digest(name, label)[:6]}")
        self.steps.setdefault(curve, {})[step] = own
        return curve

    def claim_part(self, curve: str, benchmark: str, data: Data) -> str:
        """`curve`, unless it has this benchmark's scores on other questions."""
        part = digest(data.config, data.split, data.where)
        first = self.parts.setdefault(digest(curve, benchmark), part)
        return curve if part == first else with_detail(curve, f"questions {part[:6]}")

    def _unused(self, series: str, training: str) -> str:
        curve = with_detail(series, _last_part(training))
        return with_detail(series, f"{_last_part(training)} {digest(training)[:6]}") if curve in self.steps else curve


def _is_anothers(holders: dict[int, _Owner], step: int, own: _Owner) -> bool:
    """A name without a step, such as "final", can be any training run's, unless it is there at several steps."""
    if step in holders:
        return not own.is_with(holders[step])
    others = [holder for holder in holders.values() if not own.is_with(holder)]
    if own.training and any(other.training for other in others):
        return True
    names = [owner.name for owner in (*holders.values(), own) if not owner.training]
    return bool(others) and len(set(names)) < len(names)


@contextlib.contextmanager
def owners_in(output: Path, tracker: str, target: str) -> Iterator[Owners]:
    """They are kept beside the runs, since a tracker is sent no path and no model's whole name."""
    file = output / f".tracked-{digest(tracker, target)[:12]}"
    with FileLock(f"{file}.lock"):
        owners = msgspec.json.decode(file.read_bytes(), type=Owners) if file.exists() else Owners()
        yield owners
        replace_file(file, [msgspec.json.encode(owners)])


def _last_part(name: str) -> str:
    return re.split(r"[\\/]", redact(name))[-1]
