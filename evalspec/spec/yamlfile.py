"""Reads YAML 1.2 into plain values, keeping the line of every key."""

import functools
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode

from evalspec.spec.layer import Layer, Place
from evalspec.spec.schema import KeyPath
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

_TAG = "tag:yaml.org,2002:"
_HASHES = re.compile(":? ###")  # as in the marker #### before a result


def read_text(path: Path) -> str:
    """A spec's or a prompt's text."""
    try:
        if path.stat().st_size > limits.SPEC_BYTES:
            raise EvalspecError(f"{path}: over the limit of {limits.SPEC_BYTES:,} bytes. Keep rows in a data file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise EvalspecError(f"{path}: the file is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise EvalspecError(f"{path}: {error.strerror}. Check the path.") from None


def read_layer(text: str, path: Path, problems: list[str]) -> Layer:
    """The mapping in a YAML text. Repeated keys go to `problems`, so that other mistakes are still found."""
    try:
        root, yaml = _composed(text)
        builder = _Builder(text, path, yaml, problems)
        values = None if root is None else builder.build(root, (), 0)
    except RecursionError:
        raise EvalspecError(
            f"{path}: over the limit of {limits.SPEC_DEPTH} levels of nesting or {limits.SPEC_VALUES:,} values, "
            "with aliases expanded. Simplify it."
        ) from None
    except MarkedYAMLError as error:
        line = (error.context_mark or error.problem_mark).line + 1
        cause = ", ".join(str(part) for part in (error.context, error.problem) if part)
        fix = "Replace its no-break spaces" if "\xa0" in text else "Indent with spaces"
        raise EvalspecError(
            f"{path}:{line}: not valid YAML ({cause}). {fix}, and quote text that holds : or {{."
        ) from None
    except (YAMLError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise EvalspecError(f"{path}: not valid YAML ({str(error).splitlines()[0]}). Correct it.") from None
    if not isinstance(values, dict):
        raise EvalspecError(f"{path}:1: expected keys and values, such as  template: match. Add them.")
    return Layer(values, builder.places)


@functools.lru_cache(maxsize=64)
def _composed(text: str) -> tuple[Any, YAML]:
    """Parsing is most of the time to load a spec, and each job of a suite or a sweep reads its files again."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _LimitedComposer
    return yaml.compose(text), yaml


class _LimitedComposer(Composer):
    """Stops at the limit on values, since parsing all of an outsize file can take a minute."""

    _values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += index is not None  # a key has no index
        if self._values > limits.SPEC_VALUES:
            raise RecursionError
        return super().compose_node(parent, index)


class _Builder:
    """Makes values from YAML's nodes. Unlike the library's constructor, it notes lines and counts expanded aliases."""

    def __init__(self, text: str, path: Path, yaml: YAML, problems: list[str]) -> None:
        self._text, self._path, self._yaml, self._problems = text, path, yaml, problems
        self._count = 0
        self.places: dict[KeyPath, Place] = {(): Place(f"{path}:1", path.parent)}

    def build(self, node: Any, at: KeyPath, depth: int) -> Any:
        self._count += 1
        if self._count > limits.SPEC_VALUES or depth > limits.SPEC_DEPTH:
            raise RecursionError
        tag = str(node.tag)
        if not tag.startswith(_TAG) or "python" in tag:
            raise EvalspecError(
                f"{self._place(node).text}: a spec holds plain data, not the tag {tag}. Remove or quote it."
            )
        if isinstance(node, ScalarNode):
            is_text = tag.removeprefix(_TAG) in ("timestamp", "binary")
            return node.value if is_text else self._yaml.constructor.construct_object(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, at, depth)
        items = []
        for number, item in enumerate(node.value):
            self.places[*at, str(number)] = self._place(item)
            items.append(self.build(item, (*at, str(number)), depth + 1))
        return items

    def _mapping(self, node: MappingNode, at: KeyPath, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            place = self._place(key)
            if not isinstance(key, ScalarNode):
                raise EvalspecError(
                    f"{place.text}: a value that starts with {{{{ is read as a mapping. Put it in quotes."
                )
            if key.tag == _TAG + "merge":
                for base in [item] if isinstance(item, MappingNode) else item.value:
                    inherited = self.build(base, at, depth + 1) | inherited
                continue
            path = (*at, key.value)
            if key.value in own:
                first = self.places[path].text.rpartition(":")[2]
                self._problems.append(
                    f'{place.text}: the key "{key.value}" is repeated from line {first}. Keep one of them.'
                )
            if mistake := self._slip(key, item):
                self._problems.append(f"{place.text}: {mistake}")
            self.places[path] = place
            own[key.value] = self.build(item, path, depth + 1)
        return inherited | own

    def _slip(self, key: ScalarNode, item: Any) -> str | None:
        """Valid YAML that drops a part of what was meant."""
        if not isinstance(item, ScalarNode) or item.style:
            return None
        if ":" in key.value and not item.value and not self._text.startswith(":", key.end_mark.index):
            return f'"{key.value}" is read as a key with no value. Put a space after its colon.'
        is_prose = not item.value or " " in item.value
        if is_prose and _HASHES.match(self._text, (item if item.value else key).end_mark.index):
            return f"from ### on, the value of {key.value} is read as a comment. Put it in quotes, or write one #."
        return None

    def _place(self, node: Any) -> Place:
        return Place(f"{self._path}:{node.start_mark.line + 1}", self._path.parent)
