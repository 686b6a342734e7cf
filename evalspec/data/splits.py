"""Sorts the files of a data set on the hub into configs and splits, as the hub's own library does."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection

import msgspec
from msgspec import Struct
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

Layout = dict[str, dict[str, list[str]]]  # the paths of each config's splits

_DATA_FILE = re.compile(r"(?i).*\.(parquet|jsonl|ndjson|json|csv|tsv)(\.gz)?")
_NOT_DATA = ("dataset_infos.json", "dataset_info.json", "dataset_dict.json", "config.json")
_FRONT_MATTER = re.compile(r"\s*---\r?\n(.*?)\n---", re.DOTALL)
_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}.*")
_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}


class _Files(Struct):
    split: str
    path: str | list[str]


class _Config(Struct):
    config_name: str
    data_files: str | list[str | _Files] | dict[str, str | list[str]] | None = None
    data_dir: str = ""
    default: bool = False


class _Card(Struct):
    configs: list[_Config] = []


def layout_of(paths: Collection[str], card: str) -> Layout:
    """By the `configs` in the card, README.md, or else by the files' names. Raises ValueError for a broken card."""
    files = sorted(path for path in paths if _is_data(path))
    if configs := _configs_in(card):
        layout = {config.config_name: _splits_of(config, files) for config in configs}
        default = next((config.config_name for config in configs if config.default), None)
        return {"default": layout[default]} | layout if default else layout
    folders: dict[str, list[str]] = defaultdict(list)
    for path in files:
        top, is_inside, _ = path.partition("/")
        is_config = is_inside and top != "data" and all(top not in words for words in _WORDS.values())
        folders[top if is_config else "default"].append(path)
    return {config: _by_names(own, "" if config == "default" else config) for config, own in folders.items()}


def matches(path: str, pattern: str) -> bool:
    """As a glob on disk does. The * of huggingface_hub's filter also takes hidden files, and those in subfolders."""
    return _matches(path.split("/"), pattern.split("/"))


def _matches(names: list[str], parts: list[str]) -> bool:
    if not names or not parts:
        return not names and not parts
    is_hidden = names[0].startswith(".") and not parts[0].startswith(".")
    if parts[0] == "**":
        return _matches(names, parts[1:] or ["*"]) or (not is_hidden and _matches(names[1:], parts))
    return not is_hidden and fnmatch.fnmatchcase(names[0], parts[0]) and _matches(names[1:], parts[1:])


def _is_data(path: str) -> bool:
    is_hidden = any(name.startswith((".", "__")) for name in path.split("/"))
    return bool(_DATA_FILE.fullmatch(path)) and not is_hidden and posixpath.basename(path) not in _NOT_DATA


def _configs_in(card: str) -> list[_Config]:
    front = _FRONT_MATTER.match(card)
    try:
        return msgspec.convert(YAML(typ="safe", pure=True).load(front[1]) or {}, _Card).configs if front else []
    except (YAMLError, RecursionError) as error:
        raise ValueError(type(error).__name__) from None


def _splits_of(config: _Config, files: list[str]) -> dict[str, list[str]]:
    given, folder = config.data_files, posixpath.normpath(config.data_dir).lstrip(".")
    if given is None:
        return _by_names([path for path in files if path.startswith(posixpath.join(folder, ""))], folder)
    if isinstance(given, dict):
        given = [_Files(split, path) for split, path in given.items()]
    splits: dict[str, list[str]] = defaultdict(list)
    for item in [given] if isinstance(given, str) else given:
        own = _Files("train", item) if isinstance(item, str) else item
        for pattern in [own.path] if isinstance(own.path, str) else own.path:
            whole = posixpath.normpath(posixpath.join(folder, pattern))
            splits[own.split] += [path for path in files if matches(path, whole)]
    return {split: list(dict.fromkeys(paths)) for split, paths in splits.items()}


def _by_names(files: list[str], folder: str) -> dict[str, list[str]]:
    """By a shard's name, or else by a word in the folder's or the file's. With no such word, all is train."""
    splits: dict[str, list[str]] = defaultdict(list)
    for path in files:
        *folders, name = path.removeprefix(f"{folder}/").split("/")
        if shard := _SHARD.fullmatch(name):
            splits[shard[1]].append(path)
        elif len(folders) == 1 and re.fullmatch(r"\d{4}\.parquet", name):  # a commit of the hub's own export
            splits[re.sub(r"-part\d+$", "", folders[0])].append(path)
        elif split := _split_named("/".join(folders)) or _split_named(name):
            splits[split].append(path)
    return dict(splits) or {"train": files}


def _split_named(text: str) -> str | None:
    words = re.split(r"[-._ 0-9/]", text)
    return next((split for split, own in _WORDS.items() if any(word in own for word in words)), None)
