"""Merges a spec's files, presets, demo block and overrides into checked settings."""

import copy
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalspec.settings import Settings
from evalspec.settings.schema_of import Schemas
from evalspec.spec import schema, validate
from evalspec.spec.files import find_spec, presets, spec_layers
from evalspec.spec.interpolate import interpolate
from evalspec.spec.layer import OF_PATH, Layer, Place, merge, nest, setting
from evalspec.spec.overrides import parse
from evalspec.spec.suite import Member
from evalspec.spec.unread import Unread
from evalspec.spec.yamlfile import read_layer, read_text
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.secrets import hide_variables
from evalspec.support.services import prefix_of, service
from evalspec.support.shipped import CONF

Block = TypeVar("Block")

_MODEL_KEYS = [("model", "name"), ("judge", "model", "name"), ("user", "model", "name")]
_PRESET_KEYS = [*_MODEL_KEYS, ("agent", "preset")]
_ENVIRONMENT_VARIABLE = re.compile(r"\$\{\s*oc\.env\s*:\s*([^,}]+)")


@dataclass(frozen=True)
class Spec:
    """Settings, with defaults filled in. Keys with a mistake are left out, and `problems` says why."""

    path: Path
    layer: Layer
    demo: bool
    problems: list[str]
    invalid_keys: frozenset[str]
    defaulted: frozenset[schema.KeyPath]  # the keys that no layer set
    variables: list[str]  # the environment variables that interpolation read
    sources: list[Layer]  # from which it was merged
    member: Member | None
    unread: Unread
    # Keys that were set for a whole suite or sweep: those that this job does not read, and why it rejects some.
    unused_suite_keys: set[str]
    rejected_suite_keys: dict[str, str] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Any]:
        """For saving the spec. Code reads `settings`."""
        return self.layer.values

    @cached_property
    def settings(self) -> Settings:
        return msgspec.convert(self.values, Settings)

    @cached_property
    def is_imported(self) -> bool:
        """Whether its files follow lm-evaluation-harness. An override of grading.compat changes only the grading."""
        files = (source for source in self.sources if not _is_override(source))
        return any(file.get(("grading", "compat")) == "lm-eval" for file in files)

    def is_set(self, key: str) -> bool:
        """Whether a file, a preset or an override gives the key a value, be it the default."""
        path = tuple(key.split("."))
        return self.layer.get(path) is not None and path not in self.defaulted

    def checked(self, key: str, kind: type[Block]) -> Block:
        """A template's block of settings, held to the types of its fields. Raises EvalspecError."""
        root = {"properties": {key: Schemas().of(kind)}}
        values = schema.expand({key: copy.deepcopy(self.values.get(key, {}))}, root)
        block = Layer(schema.without_nulls(values, root), self.layer.places)
        if mistakes := [*validate.mistakes(block, root), *validate.missing(block, root)]:
            raise EvalspecError(*(message for _, message in mistakes))
        if "properties" not in schema.child(schema.SCHEMA, key):  # or loading the spec has done so
            _resolve_paths(block, root)
        try:
            return msgspec.convert(block.values[key], kind, dec_hook=lambda own_type, value: own_type(value))
        except msgspec.ValidationError as error:
            cause, _, inner = str(error).removesuffix("`").partition(" - at `$")
            key += inner
            raise EvalspecError(f"{self.where(key)}: {key} is not usable ({cause}). Correct it.") from None

    def place(self, key: str) -> Place:
        return self.layer.place(tuple(key.split(".")))

    def where(self, key: str) -> str:
        """The start of a message about a key."""
        return self.place(key).text

    def changed(self, layer: Layer, without: Sequence[schema.KeyPath]) -> "Spec":
        """This spec as if some keys had never been set, and with one more layer."""
        sources = [*(source.without(without) for source in self.sources), layer]
        return _completed(self.path, sources, self.demo, [], self.member, replace(self.unread, layers=[layer]))

    def is_typed(self, key: str) -> bool:
        """Whether an override gave the key its value."""
        place = self.layer.places.get(tuple(key.split(".")))
        return self.is_set(key) and place is not None and bool(place.override)

    def unused(self, key: str, cause: str, by: Sequence[str] = ("template",), *, overrides_only: bool = False) -> None:
        """Says that nothing reads a key, whether it is set or not. `cause` completes "KEY has no effect, since".

        The spec is then refused if an override or its own file sets the key. The file is excused if one of the keys
        `by`, which decide whether the key is read, was changed from outside it.
        """
        deciding = None if overrides_only else [tuple(own.split(".")) for own in by]
        if self.unread.report(tuple(key.split(".")), cause, deciding, self.layer):
            self.unused_suite_keys.add(key)

    def refusal(self, key: str, cause: str, fix: str) -> str:
        """The message for a setting that does not go with this spec. A suite's member may run without it instead."""
        if _is_for_whole_suite(self.place(key), self.member):
            self.rejected_suite_keys[key] = cause
        return f"{self.where(key)}: {cause} {fix}".rstrip()

    def without_rejected(self) -> "Spec":
        """This member, as if its suite and the overrides had not set the keys that it rejected."""
        sources, rejected = [], [tuple(key.split(".")) for key in self.rejected_suite_keys]
        for source in self.sources:
            places = {path: source.places.get(path) for path in rejected}
            shared = [path for path, place in places.items() if place and _is_for_whole_suite(place, self.member)]
            sources.append(source.without(shared))
        spec = _completed(self.path, sources, self.demo, [], self.member, replace(self.unread, problems=[]))
        spec.unused_suite_keys.update(self.unused_suite_keys, self.rejected_suite_keys)
        return spec

    def folder_of(self, key: str) -> Path:
        """Where a module or a file that the key names is found: beside the suite, if that or an override set it."""
        place = self.place(key)
        if self.member and any(place in layer.places.values() for layer in self.member.layers):
            return place.folder
        return self.member.suite.parent if self.member and place.override else self.path.parent


def load_spec(
    name: str | Path | dict[str, Any],
    overrides: Sequence[str] = (),
    *,
    recorded: str | None = None,
    member: Member | None = None,
    in_sweep: bool = False,
) -> Spec:
    """`recorded` names a file of answers to grade. It rules out the demo, and stands in for unset data.

    With a `member` of the suite `name`, it is that member's spec that is loaded. There and `in_sweep`, an override
    may be meant for other jobs.
    """
    values = None
    if isinstance(name, dict):
        path, values = Path("<mapping>"), name
    else:
        path = member.path if member else find_spec(str(name))
    problems: list[str] = []
    implied = {"name": path.stem} | ({"data": recorded, "model": "recorded"} if recorded else {})
    files = [Layer(implied, {(): Place(f"{path}:1", Path())}).expanded(), *spec_layers(path, problems, (), values)]
    # A run folder's copy of a spec has all that the original inherited.
    own = [layer for layer in files[1:] if _is_from(layer, path) and not layer.get(("format",))]
    added = list(member.layers) if member else []
    typed = []
    for argument in overrides:
        try:
            typed.append(parse(argument))
        except EvalspecError as error:
            problems += error.problems
    # These keys go last, since a new path drops them.
    typed.sort(key=lambda layer: any(path[-1] in OF_PATH for path in layer.places))
    plain = merge(files + added + typed)
    if plain.get(("suite",)) is not None:
        raise EvalspecError(
            f"{plain.place(('suite',)).text}: a suite cannot be used here. Name one of its members. "
            "A suite is a file of its own, for evalspec run, validate and evalspec.run_suite."
        )
    has_demo = isinstance(plain.get(("demo",)), dict)
    if has_demo:
        problems += [message for _, message in validate.mistakes(plain.inside("demo"))]
    demo = not recorded and has_demo and plain.get(("model",)) is None
    shared = member.shared if member else frozenset()
    if demo:
        added.append(plain.inside("demo"))
        shared |= set(added[-1].places.values())  # it may be inherited, and serves every spec that inherits it
    if member or in_sweep:
        shared |= {place for layer in typed for place in layer.places.values()}
    return _completed(path, files + added + typed, demo, problems, member, Unread(own + added + typed, shared))


def _is_from(layer: Layer, path: Path) -> bool:
    return () in layer.places and layer.places[()].text.rpartition(":")[0] == str(path)


def _completed(
    path: Path, sources: list[Layer], demo: bool, problems: list[str], member: Member | None, unread: Unread
) -> Spec:
    """Merges the layers with the presets that they name, and checks the result."""
    layers = sources
    folders = [member.suite.parent, path.parent] if member else [path.parent]
    for key in _PRESET_KEYS:
        layers = _with_preset(layers, key, folders, problems)
    for key in _MODEL_KEYS:
        layers = _with_service(layers, key)
    merged = _with_listed_models(merge(layers), folders, problems)
    if isinstance(merged.get(("demo",)), dict):
        del merged.values["demo"]
    if merged.place(("name",)).override and not merged.place(("folder",)).override:
        merged.values.pop("folder", None)
    if merged.values["name"] is None:
        merged.values["name"] = path.stem
    variables = _environment_variables(merged)
    filled = Layer(schema.with_defaults(merged.values), merged.places)
    defaulted = frozenset(at for at, _ in schema.walk(filled.values) if merged.get(at) is None)
    try:
        merged = interpolate(filled)
    except EvalspecError as error:
        raise EvalspecError(*problems, *error.problems) from None
    if variables:
        for at, value in schema.walk(merged.values):
            if isinstance(value, str):
                hide_variables(at, value, [name.strip(" '\"") for name in variables])

    unused = _unused_blocks(merged, layers, member) if member else set()
    mistakes = [*validate.mistakes(merged), *validate.missing(merged)]
    mistakes = [(at, message) for at, message in mistakes if at[0] not in unused]
    invalid = frozenset(at[0] for at, _ in mistakes)
    kept = {key: value for key, value in merged.values.items() if key not in invalid and key not in unused}
    sound = _with_models_sampling(Layer(schema.with_defaults(kept), merged.places))
    _resolve_paths(sound)
    try:
        _read_system(sound)
    except EvalspecError as error:
        problems.append(f"{sound.place(('system',)).text}: {error}")
    problems = problems + [message for _, message in mistakes]
    return Spec(path, sound, demo, problems, invalid, defaulted, variables, sources, member, unread, unused)


def _environment_variables(layer: Layer) -> list[str]:
    texts = (value for _, value in schema.walk(layer.values) if isinstance(value, str))
    return sorted({name for text in texts for name in _ENVIRONMENT_VARIABLE.findall(text)})


def _unused_blocks(merged: Layer, layers: list[Layer], member: Member) -> set[str]:
    """The blocks that the member lacks, and its suite only adjusts: agent.max_turns is for those with an agent."""
    incomplete = {"environment", "user", *(at[0] for at, _ in validate.missing(merged))}
    incomplete |= {at[0] for at, _ in schema.walk(merged.values) if at and _is_list_item(merged, at)}
    own = {
        key
        for layer in layers
        for key, value in layer.values.items()
        if value is not None and not _is_for_whole_suite(layer.place((key,)), member)
    }
    return (incomplete & merged.values.keys()) - own - {"data", "model"}


def _is_list_item(layer: Layer, path: schema.KeyPath) -> bool:
    """Whether the path, such as agent.tools.0, names an item of a list that is not there."""
    return path[-1].isdecimal() and isinstance(layer.get(path[:-1]), dict) and "items" in schema.along(path[:-1])[-1]


def _is_for_whole_suite(place: Place, member: Member | None) -> bool:
    return member is not None and (bool(place.override) or place in member.shared)


def _with_preset(layers: list[Layer], key: schema.KeyPath, folders: list[Path], problems: list[str]) -> list[Layer]:
    """The layers with the preset that `key` names, if there is one."""
    merged = interpolate(merge(layers), only=key)
    name, block = merged.get(key), key[:-1]
    if not isinstance(name, str):
        return layers
    place = merged.place(key)
    known = presets(block[-1], folders if place.override else [*folders, place.folder])
    at = _position_of_defaults(layers, key, place)
    before, after = layers[:at], layers[at:]
    if block != ("agent",) and merge(before).get(key) not in (None, name):
        # The name replaces another model's, and these settings were about that one.
        before += [setting((*block, own), None, place) for own in ("label", "step", "price", "sampling")]
    if name not in known:
        if block == ("agent",):
            problems.append(f'{place.text}: unknown agent preset "{name}". {did_you_mean(name, known)}')
        return before + after
    preset = read_layer(read_text(known[name]), known[name], problems)
    if "name" in preset.values:
        # The blocks around the name keep their places, which say where this model was chosen.
        around = {key[:end]: merged.place(key[:end]) for end in range(1, len(key))}
        after.append(Layer(nest(key, preset.values["name"]), around | {key: preset.place(("name",))}))
    if known[name].is_relative_to(CONF) and merged.get((*block, "base_url")):
        preset = Layer({}, {(): place})  # so that a provider's key is not sent to the user's own server
    if "base_url" in preset.values:
        # Nor are another model's key and headers sent to the preset's server.
        preset.values.setdefault("api_key_env", None)
        before.append(setting((*block, "headers"), None, place))
    return [*before, preset.under(block).expanded(), *after]


def _with_service(layers: list[Layer], key: schema.KeyPath) -> list[Layer]:
    """The layers with the API and the key variable that a prefix of the model's name stands for, if it has one."""
    merged = interpolate(merge(layers), only=key)
    name, block = merged.get(key), key[:-1]
    prefix = prefix_of(name) if isinstance(name, str) else None
    if prefix is None or merged.get((*block, "base_url")) or merged.get((*block, "provider")):
        return layers
    place, named = merged.place(key), service(prefix)
    # The key and the headers that a spec gave to another model are not sent to this service.
    values = {"api": named.api, "api_key_env": named.api_key_env, "headers": None}
    at = _position_of_defaults(layers, key, place)
    return [*layers[:at], setting(block, values, place), *layers[at:]]


def _position_of_defaults(layers: list[Layer], key: schema.KeyPath, place: Place) -> int:
    """What a name stands for goes just before the layer that gives the name, and before every override."""
    return next(n for n, layer in enumerate(layers) if layer.places.get(key) is place or _is_override(layer))


def _with_models_sampling(layer: Layer) -> Layer:
    """The settings with each model's own `sampling` under the `sampling` beside that model."""
    for key in _MODEL_KEYS:
        own, beside = (*key[:-1], "sampling"), (*key[:-2], "sampling")
        if layer.get(own):
            layer = merge([layer.inside(*own).under(beside), layer])
    return layer


def _with_listed_models(merged: Layer, folders: list[Path], problems: list[str]) -> Layer:
    """The settings with the preset, service and sampling of each model inside a list, such as a tool's.

    A list replaces all that earlier layers put there, so the block around such a model is completed alone.
    """
    key = ("model", "name")
    for path, value in list(schema.walk(merged.values)):
        is_listed = any(step.isdecimal() for step in path) and path[0] != "demo"
        if is_listed and isinstance(value, dict) and schema.along(path)[-1].get("$ref") == "#/$defs/model":
            around = interpolate(merged, only=path).inside(*path[:-1])
            completed = merge(_with_service(_with_preset([around], key, folders, problems), key))
            merged = Layer(merge([merged, _with_models_sampling(completed).under(path[:-1])]).values, merged.places)
    return merged


def _is_override(layer: Layer) -> bool:
    return any(place.override for place in layer.places.values())


def _read_system(layer: Layer) -> None:
    """Puts the text of `system: {file: PATH}` in its place, so that a run folder keeps the message itself."""
    if not isinstance(layer.values.get("system"), dict):
        return
    path = Path(layer.values.pop("system")["file"])
    if not (text := read_text(path).strip()):
        raise EvalspecError(f"{path}: the file is empty. Write the message in it, or remove system.")
    layer.values["system"] = text


def _resolve_paths(layer: Layer, root: schema.Node = schema.SCHEMA) -> None:
    """`x-path` is true, "absolute", or "or a name": absolute if there is such a file, and otherwise left as it is."""
    for path, value in list(schema.walk(layer.values)):
        kind = schema.along(path, root)[-1].get("x-path")
        if not (kind and isinstance(value, str)) or "://" in value:
            continue
        file = layer.place(path).folder / os.path.expanduser(value)
        if kind == "or a name" and not os.path.isfile(file):  # noqa: PTH113 (which never raises)
            continue
        around = layer.get(path[:-1])
        around[int(path[-1]) if isinstance(around, list) else path[-1]] = str(file if kind is True else file.absolute())
