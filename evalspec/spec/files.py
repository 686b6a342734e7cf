"""Finds spec files, presets and prompts, and follows `defaults:` lists."""

import copy
import re
from pathlib import Path
from typing import Any

from evalspec.spec.layer import Layer, Place, setting
from evalspec.spec.yamlfile import read_layer, read_text
from evalspec.support import limits
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.shipped import CONF

_IMPORTED = re.compile(r'^# Converted from[\s#]+".*"[\s#]+of[\s#]+lm-evaluation-harness\.', re.MULTILINE)


def find_prompt(name: str, place: Place, shipped_in: Path) -> Path:
    """If the name was that of a file, loading the spec has made it an absolute path."""
    shipped = {path.stem: path for path in shipped_in.glob("*.jinja")}
    if name in shipped:
        return shipped[name]
    if Path(name).is_absolute() and Path(name).is_file():
        return Path(name)
    raise EvalspecError(
        f'{place.text}: no file {place.folder / name}, and no shipped prompt "{name}". {did_you_mean(name, shipped)}'
    )


def find_spec(name: str, folder: Path = Path(), place: str = "", unless: tuple[Path, ...] = ()) -> Path:
    """The spec at a path, or else the shipped one of that name."""
    candidates = [folder / name, folder / f"{name}.yaml", folder / f"{name}.yml"]
    if Path(name).parent in (Path(), Path("conf")):
        candidates.append(CONF / f"{Path(name).name.removesuffix('.yaml')}.yaml")
    found = [path for path in candidates if path.is_file()]
    if (not found and "=" in name) or name.lower().endswith((".csv", ".tsv", ".jsonl", ".xlsx", ".parquet", ".gz")):
        raise EvalspecError(f"{place}{name}: this is no spec. Name the spec first. evalspec init NAME DATA writes one.")
    if not found:
        nearby = [path.name if name.endswith(".yaml") else path.stem for path in (folder / name).parent.glob("*.yaml")]
        hint = did_you_mean(Path(name).name, nearby + [path.stem for path in sorted(CONF.glob("*.yaml"))])
        raise EvalspecError(f"{place}{name}: no such spec file, and no shipped spec of that name. {hint}")
    # A user's gaia.yaml may inherit the shipped gaia.
    return next((path for path in found if path.resolve() not in unless), found[0])


def spec_layers(
    path: Path, problems: list[str], chain: tuple[Path, ...] = (), values: dict[str, Any] | None = None
) -> list[Layer]:
    """The file's settings and those that it inherits, in the order in which they apply.

    `chain` has the files that are being read and inherit from this one. `values` stand in for the file's own.
    """
    chain = (*chain, path.resolve())
    if values is None:
        own = read_layer(text := read_text(path), path, problems)
    else:
        own, text = Layer(copy.deepcopy(values), {(): Place(f"{path}:1", path.parent)}), ""
    entries = own.values.pop("defaults", None) or []
    if not isinstance(entries, list):
        raise EvalspecError(f"{own.place(('defaults',)).text}: defaults must be a list. Write defaults: [base].")
    layers = [setting(("grading", "compat"), "lm-eval", own.place(()))] if _is_unmarked_import(text, own) else []
    for index, entry in enumerate(entries if "_self_" in entries else [*entries, "_self_"]):
        place = own.place(("defaults", str(index)))
        if entry == "_self_":
            layers.append(own.expanded())
        elif isinstance(entry, dict):
            layers += [setting((key.removeprefix("override "),), value, place) for key, value in entry.items()]
        else:
            base = find_spec(str(entry), path.parent, f"{place.text}: ", unless=chain)
            if base.resolve() in chain:
                raise EvalspecError(f"{place.text}: {base} inherits from itself. Remove it from one defaults list.")
            layers += spec_layers(base, problems, chain)
        if max(len(layers), len(chain)) > limits.SPEC_DEPTH:
            raise EvalspecError(f"{place.text}: over the limit of {limits.SPEC_DEPTH} inherited specs. Inherit fewer.")
    return layers


def _is_unmarked_import(text: str, own: Layer) -> bool:
    """Release 1.1 wrote no grading.compat into tasks that are scored by log-probability, which now need it."""
    is_scored = own.get(("template",)) in ("choice", "likelihood")
    return is_scored and "grading" not in own.values and _IMPORTED.search(text) is not None


def presets(group: str, folders: list[Path]) -> dict[str, Path]:
    """The presets of `model` or `agent` by name. Earlier folders win, and shipped ones come last."""
    return {path.stem: path for folder in reversed([*folders, CONF]) for path in (folder / group).glob("*.yaml")}
