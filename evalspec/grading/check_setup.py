"""Builds a check's grader, from the spec that would grade by that check alone."""

from collections.abc import Iterator
from typing import Any

import msgspec

from evalspec.grading.build import grader_of
from evalspec.grading.check_assert import AssertCheck
from evalspec.grading.check_criterion import CriterionCheck
from evalspec.grading.check_schema import SchemaCheck
from evalspec.grading.grader import Grader
from evalspec.grading.setup import TemplateSetup
from evalspec.grading.users import UserGrader
from evalspec.settings.grading import CheckSettings, JudgeSettings
from evalspec.spec import schema
from evalspec.spec.layer import Layer
from evalspec.spec.load import Spec
from evalspec.support.errors import EvalspecError, did_you_mean

_OWN_KEYS = [field.encode_name for field in msgspec.structs.fields(CheckSettings)]
_TEMPLATES = [name for name in schema.TEMPLATES if name != "checks"]
_BLOCKS = [name for name in schema.TEMPLATE_BLOCKS if name != "checks"]
_JUDGE_MODEL_KEYS = ("model", "sampling", "concurrency")


def reads_whole_reply(entry: CheckSettings) -> bool:
    """A forbidden word is as bad outside the part that the spec extracts."""
    return entry.negate and entry.template == "includes"


def grader_of_check(setup: TemplateSetup, index: int, entry: CheckSettings) -> Grader:
    """Also adds to `setup.blocks` the entry as the run folder keeps it, and the blocks of the spec that it draws on."""
    spec, key = setup.spec, f"checks.{index}"
    about = f"{spec.where(key)}: the check {entry.name}"
    given = {name: value for name, value in spec.values["checks"][index].items() if value is not None}
    if problems := [f"{about} {mistake}" for mistake in _mistakes(given)]:
        raise EvalspecError(*problems)
    overrides = _overrides_of(spec, index, given)
    has_own_judge = any(overrides.get(("judge", name)) for name in _JUDGE_MODEL_KEYS)
    role = f"judge:{entry.name}" if has_own_judge else "judge"
    own = TemplateSetup.of(setup, spec=_spec_for(spec, overrides, entry), judge_role=role)
    if own.spec.problems:
        raise EvalspecError(*own.spec.problems)

    if entry.condition:
        grader = Grader(AssertCheck(entry.condition, spec.where(key), negate=entry.negate), own)
    elif entry.criterion:
        grader = Grader(CriterionCheck(entry.criterion, spec.where(key)), own)
    elif entry.schema is not None:
        grader = Grader(SchemaCheck(entry.schema, spec.place(f"{key}.schema")), own)
    else:
        grader = grader_of(own)
    if isinstance(grader, UserGrader):
        if grader.asks_freely or grader.wraps_run:
            raise EvalspecError(f"{about} only grades, so its eval_sample or run would not be called. Remove those.")
        if "judge" in own.blocks:  # whose cost is kept with the whole grade, and is counted anew with each
            grader.template.reuse_grades = False

    idle = [name for name in _BLOCKS if name not in own.blocks] + (
        [] if own.settings.is_user_template else ["settings"]
    )
    idle += [f"grading.{name}" for name in entry.grading or () if name not in own.known_grading_keys]
    for name in idle:
        spec.unused(f"{key}.{name}", f"the check {entry.name} does not use it", by=(f"{key}.template",))

    stored = given | own.blocks
    setup.blocks |= {name: spec.values[name] for name in own.blocks if name in _BLOCKS and name in spec.values}
    if "judge" in setup.blocks:
        setup.blocks["judge"] = {name: item for name, item in spec.values["judge"].items() if name in _JUDGE_MODEL_KEYS}
    if "judge" in own.blocks and not has_own_judge:
        stored["judge"] = {name: item for name, item in own.blocks["judge"].items() if name not in _JUDGE_MODEL_KEYS}
    setup.blocks.setdefault("checks", []).append(stored)
    return grader


def _mistakes(given: dict[str, Any]) -> Iterator[str]:
    for key in given:
        if key not in _OWN_KEYS and key not in _BLOCKS:
            yield f'has an unknown key, "{key}". {did_you_mean(key, [*_OWN_KEYS, *_BLOCKS])}'
    template = given.get("template", "match")
    if sum(kind in given for kind in ("template", "schema", "assert", "criterion")) != 1:
        yield "needs exactly one of template, schema, assert and criterion. Make a check for each."
    elif ":" not in template and template not in _TEMPLATES:
        yield f'has an unknown template, "{template}". {did_you_mean(template, _TEMPLATES)}'


def _overrides_of(spec: Spec, index: int, given: dict[str, Any]) -> Layer:
    """The keys of a check that are also those of a spec, each with its place."""
    values = {key: given[key] for key in ("template", "grading", "settings", *_BLOCKS) if key in given}
    if given.get("negate") and given.get("template") in ("includes", "match"):  # capitals are no way round it
        values["grading"] = {"ignore_case": True} | values.get("grading", {})
    return spec.layer.part(("checks", str(index)), values)


def _spec_for(spec: Spec, overrides: Layer, entry: CheckSettings) -> Spec:
    dropped: list[schema.KeyPath] = [("checks",), ("metric",), ("settings",)]
    if reads_whole_reply(entry):
        dropped += [("grading", "extract"), ("grading", "filters")]
    if overrides.get(("judge", "model", "name")):  # another model must not get this one's address or key
        dropped += [("judge", name) for name in _JUDGE_MODEL_KEYS]
    if overrides.get(("judge", "prompt")):  # nor another prompt this one's labels
        dropped += [("judge", name) for name in JudgeSettings.__struct_fields__ if name not in _JUDGE_MODEL_KEYS]
    return spec.changed(overrides, without=dropped)
