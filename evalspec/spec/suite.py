"""A suite: a file that lists specs under `suite`, with settings for all of them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evalspec.spec import validate
from evalspec.spec.files import find_spec, spec_layers
from evalspec.spec.layer import Layer, Place, merge
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

# These describe the suite itself, and do not reach its members.
OWN_KEYS = ("suite", "name", "description")


class Member(NamedTuple):
    """A spec, and the settings that its suites put over it, innermost first.

    `shared` are the places of those that were set for several members, and so need not fit this one.
    """

    path: Path
    suite: Path
    layers: list[Layer]
    shared: frozenset[Place]


def members_of(name: str | Path) -> list[Member] | None:
    """With suites inside it written out. None if the file is an ordinary spec."""
    path = find_spec(str(name))
    if (suite := _read(path)) is None:
        return None
    members = list(islice(_members(path, suite, ()), limits.SUITE_MEMBERS + 1))
    _check_count(path, len(members))
    return members


def _check_count(path: Path, members: int) -> None:
    if members > limits.SUITE_MEMBERS:
        raise EvalspecError(f"{path}: over the limit of {limits.SUITE_MEMBERS:,} members. Split the suite.")


def _read(path: Path) -> Layer | None:
    problems: list[str] = []
    layer = merge(spec_layers(path, problems))
    if layer.get(("suite",)) is None:
        return None
    if isinstance(layer.values["suite"], list):
        _check_count(path, len(layer.values["suite"]))
    own = {key: value for key, value in layer.values.items() if key in OWN_KEYS and value is not None}
    problems += [message for _, message in validate.mistakes(Layer(own, layer.places))]
    if problems:
        raise EvalspecError(*problems)
    return layer


def _members(path: Path, suite: Layer, outer: tuple[Path, ...]) -> Iterator[Member]:
    outer = (*outer, path.resolve())
    # Members keep the kind of average for later reports. An inner suite has no average of its own.
    left_out = OWN_KEYS if len(outer) == 1 else (*OWN_KEYS, "average")
    common = suite.part((), {key: value for key, value in suite.values.items() if key not in left_out})
    found: dict[str, tuple[Path, Layer | None]] = {}
    for index, entry in enumerate(suite.values["suite"]):
        at = ("suite", str(index))
        place = suite.place(at)
        settings = dict(entry) if isinstance(entry, dict) else {"spec": entry}
        if not isinstance(name := settings.pop("spec", None), str):
            raise EvalspecError(f"{place.text}: the entry names no spec. Write it as {{spec: NAME, KEY: VALUE}}.")
        if name not in found:
            file = find_spec(name, place.folder, f"{place.text}: ", unless=outer)
            if file.resolve() in outer:
                raise EvalspecError(f"{place.text}: the suite {file} includes itself. Remove that entry.")
            found[name] = file, _read(file)
        file, inner = found[name]
        layers = [common, suite.part(at, settings)]
        if inner is None:
            yield Member(file, path, layers, frozenset(common.places.values()) - {place})
            continue
        if len(outer) >= limits.SPEC_DEPTH:
            raise EvalspecError(f"{place.text}: over the limit of {limits.SPEC_DEPTH} suites inside each other.")
        shared = {own for layer in layers for own in layer.places.values()}
        for member in _members(file, inner, outer):
            yield Member(member.path, path, member.layers + layers, member.shared | shared)
