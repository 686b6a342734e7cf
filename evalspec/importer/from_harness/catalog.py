"""Reads lm-evaluation-harness's YAML files as it does, but runs none of the Python that they name."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from evalspec.spec.yamlfile import read_text
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

Config = dict[str, Any]

_TOO_SHORT_TO_OVERFLOW = 5_000


class Function(str):
    """What a !function tag names."""


# That project reads YAML 1.1, and has 14,000 files, so the parser in C is used.
class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    pass


_Loader.add_constructor("!function", lambda loader, node: Function(loader.construct_scalar(node)))


class Defined(NamedTuple):
    config: Config
    file: Path


class Catalog:
    """The tasks, groups and tags that some files define. Of two with one name, the first counts."""

    def __init__(self, files: list[Path]) -> None:
        self.tasks: dict[str, Defined] = {}
        self.groups: dict[str, Defined] = {}
        self.tags: dict[str, list[str]] = defaultdict(list)
        self.unreadable: list[str] = []
        self.repeated: list[tuple[str, Path]] = []
        self._loaded: dict[Path, Config] = {}
        for file in files:
            try:
                self._add(self._load(file, ()), file)
            except EvalspecError as error:
                self.unreadable.append(
                    str(error) if str(error).startswith(f"{file}:") else f"{file}: it includes {error}"
                )

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.tasks, *self.groups, *self.tags]))

    def _add(self, config: Config, file: Path) -> None:
        # Older versions wrote a task's tags as its `group`.
        is_group = "group" in config and "class" not in config and "doc_to_text" not in config
        is_group |= isinstance(config.get("task"), list)
        name = config.get("group" if is_group else "task")
        if name is None and not is_group:
            return  # only there to be included
        if not isinstance(name, str) or not name:
            raise EvalspecError(f"{file}: its {'group' if is_group else 'task'} is no name. Give it one, in quotes.")
        if name in self.tasks or name in self.groups:
            self.repeated.append((name, file))
        elif is_group:
            self.groups[name] = Defined(config, file)
        else:
            self.tasks[name] = Defined(config, file)
            for tag in [*listed(config.get("tag")), *listed(config.get("group"))]:
                self.tags[str(tag)].append(name)

    def _load(self, file: Path, included_by: tuple[str, ...]) -> Config:
        """The file's keys, over those of the files that it includes."""
        if file not in self._loaded:
            if (real := os.path.realpath(file)) in included_by or len(included_by) > limits.SPEC_DEPTH:
                raise EvalspecError(f"{file}: its includes form a circle, or are too deep. Remove one of them.")
            own = _parse(file)
            inherited: Config = {}
            for name in listed(own.pop("include", None)):
                inherited |= self._load(file.parent / str(name), (*included_by, real))
            self._loaded[file] = inherited | own
        return self._loaded[file]


def listed(value: Any) -> list[Any]:
    """A key that takes one value or several, as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _parse(file: Path) -> Config:
    if not os.path.isfile(file):  # noqa: PTH113 (never raises)
        raise EvalspecError(f"{file}: no such file. Check the path.")
    text = read_text(file)
    try:
        _check_depth(text)
        loader = _Loader(text)
        root = loader.get_single_node()
        _check_aliases(root)
        config = loader.construct_document(root) if root else {}
    except RecursionError:
        raise EvalspecError(
            f"{file}: over the limit of {limits.SPEC_VALUES:,} values or {limits.SPEC_DEPTH} levels. Simplify it."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise EvalspecError(f"{file}:{line}: not valid YAML ({error.problem}). Correct it.") from None
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise EvalspecError(f"{file}: not valid YAML ({str(error).splitlines()[0]}). Correct it.") from None
    if not isinstance(config, dict):
        raise EvalspecError(f"{file}:1: expected keys and values, such as  task: NAME. Correct it.")
    return config


def _check_depth(text: str) -> None:
    """Raises RecursionError for nesting that could overflow the stack of the parser in C."""
    if len(text) < _TOO_SHORT_TO_OVERFLOW:
        return
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.SPEC_DEPTH:
            raise RecursionError


def _check_aliases(root: yaml.Node | None) -> None:
    """Raises RecursionError if aliases make the document endless, or too large to go through."""
    level, count = [root], 0
    for _ in range(limits.SPEC_DEPTH):
        below: list[yaml.Node | None] = []
        for node in level:
            if isinstance(node, yaml.MappingNode):
                below += [part for pair in node.value for part in pair]
            elif isinstance(node, yaml.SequenceNode):
                below += node.value
            if count + len(below) > 2 * limits.SPEC_VALUES:  # keys too
                raise RecursionError
        if not below:
            return
        level, count = below, count + len(below)
    raise RecursionError
