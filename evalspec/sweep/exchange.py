"""The folder through which a sweep and its jobs, perhaps on other machines, tell each other things."""

import json
from pathlib import Path
from typing import NamedTuple

import msgspec

from evalspec.core.summary import Summary
from evalspec.runner.budget import Budget
from evalspec.runner.flags import Flags
from evalspec.support.disk import replace_file


class Grid(NamedTuple):
    """`points` has the overrides at each point of the grid."""

    spec: str
    working_folder: str
    points: list[list[str]]
    for_hydra: list[str]

    @property
    def launchers(self) -> list[str]:
        settings = (argument.partition("=") for argument in self.for_hydra)
        return [name for key, _, name in settings if key.endswith("hydra/launcher")]


class Handover(NamedTuple):
    """The lists have what was settled for each job before any started."""

    grid: Grid
    flags: Flags
    model_folders: list[str]
    budgets: list[list[Budget]]


class Outcome(msgspec.Struct):
    summary: Summary | None = None
    error: str | None = None
    disk_failed: bool = False


class Exchange:
    def __init__(self, path: Path) -> None:
        self.path, self._grid, self._interrupted = path, path / "grid.json", path / "interrupted"

    def open(self, handover: Handover) -> None:
        self._grid.write_text(json.dumps(msgspec.to_builtins(handover)), encoding="utf-8")

    def handover(self) -> Handover:
        return msgspec.convert(json.loads(self._grid.read_bytes()), Handover)

    def close(self) -> None:
        self._grid.unlink(missing_ok=True)  # overrides can hold keys

    @property
    def closed(self) -> bool:
        return not self._grid.exists()

    def interrupt(self) -> None:
        self._interrupted.touch()

    @property
    def interrupted(self) -> bool:
        return self._interrupted.exists()

    def report(self, sender: int | str, outcome: Outcome) -> None:
        replace_file(self.path / f"{sender}.json", [msgspec.json.encode(outcome)])

    def outcome(self, sender: int | str) -> Outcome | None:
        file = self.path / f"{sender}.json"
        return msgspec.json.decode(file.read_bytes(), type=Outcome) if file.exists() else None
