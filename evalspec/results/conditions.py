"""How a run was graded and how it was asked, by the settings in its folder, in a form that can be compared.

The form leaves out whatever differs between machines, releases, or `run` and `grade`, and changes no grade.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evalspec.spec import schema
from evalspec.store.run import StoredRun
from evalspec.support.services import prefix_of

# By dotted key.
Conditions = dict[str, Any]

_PICKING = ("extract", "filters", "until", "truncated")
# A spec may inherit keys of `grading` that its template does not read. For a template that is not here, all count.
_GRADING_KEYS = {
    "checks": (),  # each check has those that it reads
    "calls": ("until", "truncated", "compat"),
    "likelihood": ("compat",),
    "includes": (*_PICKING, "compat", "ignore_case"),
    **dict.fromkeys(("choice", "fuzzy", "json", "translation"), (*_PICKING, "compat")),
    **dict.fromkeys(("code", "instructions", "judge", "pairwise", "rubric"), _PICKING),
}
_NOT_GRADING = re.compile(
    r"(checks\..+\.)?(choice\.shuffle|grading\.overflow|judge\.(concurrency|metrics\..*|model\.(?!name$|label$).*))"
)
_OF_A_CHECK = ("assert", "criterion", "schema", "ideal", "where", "all", "negate", "weight")
_NOT_ASKING = re.compile(
    r"agent\.(preset|cache\.(path|mode))|environment\.(concurrency|engine)|user\.model\.(?!name|label).*"
)
_NOT_OF_A_TOOL = ("api_key_env", "env")
# Those that the schema does not have under these keys.
_MORE_DEFAULTS = {
    "judge.marker": "Verdict",
    "judge.sampling.temperature": 0,
    "rubric.text": "text",
    "rubric.weight": "weight",
    "weight": 1,
}
_EXAMPLES_SETTING = re.compile(r"few_shot\.(?!count|intro|format)")
_PLAIN_VALUE = re.compile(r"[\w.:+-]{1,32}")
_FOLDER = re.compile(r".*[\\/]")


def is_recorded(run: StoredRun) -> bool:
    return "sampling" not in run.values


def bare_name(model: str) -> str:
    """A model's name without the service and the organisation, which differ between the hosts of one model."""
    if prefix_of(model):
        model = model.partition(":")[2]
    return (model.partition("/")[2] if re.fullmatch(r"\w[\w.-]*/[^/]+", model) else model).casefold()


def grading_of(run: StoredRun) -> Conditions:
    values = run.shown_values
    has_judge = any(role.startswith("judge") for role in run.saved.provenance.roles)
    found = _grader(values if has_judge else values | {"judge": None})
    for check in values.get("checks") or ():
        own = _grader(check | {"grading": values.get("grading", {}) | (check.get("grading") or {})})
        own |= _without_defaults({key: check.get(key) for key in _OF_A_CHECK})
        found[f"checks.{check['name']}"] = True
        found |= {f"checks.{check['name']}.{key}": value for key, value in own.items()}
    if any(key.endswith("template") and value == "code" for key, value in found.items()):
        found |= _without_defaults({"sandbox.memory_mb": values.get("sandbox", {}).get("memory_mb")})
    if formula := (values.get("judge") or {}).get("metrics", {}).get(run.settings.metric):
        found["judge.metrics"] = formula
    return {key: value for key, value in found.items() if not _NOT_GRADING.fullmatch(key)}


def _grader(values: dict[str, Any]) -> Conditions:
    """Of a spec, or of one of its checks."""
    template, grading = values.get("template", ""), values.get("grading", {})
    grading = {key: value for key, value in grading.items() if key in _GRADING_KEYS.get(template, grading)}
    if filters := grading.get("filters"):
        grading["filters"] = [_item(step, "grading.filters.0.") for step in filters]
    blocks = {name: values.get(name) for name in schema.TEMPLATE_BLOCKS if name != "checks"}
    found = dict(_flat({"template": template or None, "grading": grading} | blocks))
    if judge := values.get("judge"):
        model = judge.get("model") or {}
        model = {"name": model} if isinstance(model, str) else model
        found |= _flat(model.get("sampling", {}) | judge.get("sampling", {}), "judge.sampling.")
        found |= {"judge.model": None, "judge.model.name": bare_name(model.get("name", "")) or None}
        found |= {f"judge.labels.{label}": float(score) for label, score in judge.get("labels", {}).items()}
    if baseline := found.get("pairwise.run"):
        found["pairwise.run"] = re.split(r"[\\/]", baseline)[-2]  # its model's folder
    # The defaults of a user's template are not known here, so any value that is given counts.
    return _without_defaults(found) | dict(_flat(values.get("settings") or {}, "settings."))


def asking_of(run: StoredRun) -> Conditions | None:
    """None for recorded answers, of which that is not known."""
    if is_recorded(run):
        return None
    values = run.shown_values
    fields, agent = run.settings.data.fields, values.get("agent")
    found = dict(
        _flat({key: values.get(key) for key in ("system", "few_shot", "agent", "environment", "user", "rollouts")})
    )
    found |= _flat(values["model"].get("sampling", {}) | values["sampling"], "sampling.")
    found |= {f"data.fields.{name}": getattr(fields, name) for name in ("input", "system", "turns", "files")}
    found["choice.shuffle"] = values.get("choice", {}).get("shuffle")
    found.setdefault("sampling.temperature", run.settings.default_temperature)
    found.setdefault("few_shot.count", 0)
    for key in {"few_shot.data.path", "agent.prompt"} & found.keys():
        found[key] = found[key] and _FOLDER.sub("", found[key])
    if agent:
        found |= {"agent": agent.get("preset", True), "agent.tools": list(map(_tool, agent.get("tools", ())))}
    return {key: value for key, value in _without_defaults(found).items() if not _NOT_ASKING.fullmatch(key)}


def _tool(entry: str | dict[str, Any]) -> Any:
    if isinstance(entry, str):
        return entry
    ((name, settings),) = entry.items()
    own = {key: value for key, value in (settings or {}).items() if key not in _NOT_OF_A_TOOL}
    own = _item(own, f"agent.tools.0.{name}.")
    return {name: own} if own else name


def _item(value: Any, prefix: str) -> Any:
    """An item of a list, without its defaults."""
    return _without_defaults(dict(_flat(value, prefix))) if isinstance(value, dict) else value


def asked_differently(runs: Sequence[StoredRun]) -> list[list[str]]:
    """For each run, `key=value` for the keys in which the runs were not all asked alike."""
    each = [asking_of(run) for run in runs]

    def applies(key: str, own: Conditions | None) -> bool:
        if own is None or (key.startswith("agent.") and "agent" not in own):
            return False
        return bool(own.get("few_shot.count")) or not _EXAMPLES_SETTING.match(key)

    found: list[list[str]] = [[] for _ in runs]
    for key in dict.fromkeys(key for own in each for key in own or ()):
        values = {at: own.get(key) for at, own in enumerate(each) if own and applies(key, own)}
        for at, label in zip(values, _labels(key, list(values.values())), strict=False):
            found[at].append(label)
    return found


def contrasts(gradings: Sequence[Conditions]) -> list[list[str]]:
    """For each, `key=value` for the keys in which they differ. What follows from another of those is left out."""
    keys = dict.fromkeys(key for own in gradings for key in own)
    found = {key: labels for key in keys if (labels := _labels(key, [own.get(key) for own in gradings]))}
    if "template" in found and len({own["template"] for own in gradings}) == len(gradings):
        found = {"template": found["template"]}
    outermost = [labels for key, labels in found.items() if not any(key.startswith(f"{other}.") for other in found)]
    return [[labels[at] for labels in outermost] for at in range(len(gradings))]


def _labels(key: str, values: list[Any]) -> list[str]:
    """Nothing if the values are all the same. A text is never quoted, since it may be long or private."""
    if all(value == values[0] for value in values):
        return []
    variants = [value for at, value in enumerate(values) if value is not None and value not in values[:at]]
    default = _default(key)

    def written(value: Any) -> str:
        if value is None:
            return "unset" if default is None else str(default)
        if value is not True and key != "system" and _PLAIN_VALUE.fullmatch(str(value)):
            return str(value)
        return "set" if len(variants) == 1 and default is None else f"variant{variants.index(value) + 1}"

    return [f"{key}={written(value)}" for value in values]


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and key not in ("schema", "extra", "extract"):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _without_defaults(values: Conditions) -> Conditions:
    """To write a default is the same as to leave it out."""

    def is_default(value: Any, default: Any) -> bool:
        return value in (None, [], {}, default) or (value is False and default is None)

    return {key: value for key, value in values.items() if not is_default(value, _default(key))}


def _default(key: str) -> Any:
    """None for a key that is off or empty unless it is set."""
    found = _MORE_DEFAULTS.get(key, schema.along(tuple(key.split(".")))[-1].get("default"))
    return None if found is False or found in ([], {}) else found
