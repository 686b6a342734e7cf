"""Settings are declared once, as typed fields: the schema follows them, and a template's block is held to its own."""

import datetime
import json
import runpy
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest
from msgspec import Meta, Struct
from project import ROOT

from evalspec.spec.load import load_spec
from evalspec.support.errors import EvalspecError


@dataclass
class Range:
    low: int
    high: int = 10


class Near(Struct):
    tolerance: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    unit: Literal["m", "km"] | None = None
    places: Literal["all"] | int = "all"
    tables: list[Path] = []
    within: Range | None = None
    since: datetime.date | None = None


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.chdir(project.path)

    def loaded(text, *overrides):
        project.write("specs/my.yaml", f"template: mine:Near\ndata: d.jsonl\n{text}\n")
        spec = load_spec("specs/my.yaml", overrides)
        assert spec.problems == []
        return spec

    return loaded


def test_the_schema_is_generated_from_the_types():
    wanted = runpy.run_path(str(ROOT / "docs/generate.py"))["spec_schema"]()
    assert json.loads((ROOT / "schemas/spec.schema.json").read_bytes()) == wanted, "run python docs/generate.py"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("", Near()),
        ("settings: {tolerance: null, unit: km, places: 2}", Near(unit="km", places=2)),
        ("settings: {within: {low: 1}, since: 2025-01-31}", Near(within=Range(1), since=datetime.date(2025, 1, 31))),
    ],
)
def test_a_block_becomes_a_value_of_its_type(load, text, wanted):
    assert load(text).checked("settings", Near) == wanted


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tolerence: 0", 'unknown key "settings.tolerence". Did you mean "tolerance"?'),
        ("tolerance: wide", 'settings.tolerance is "wide". It must be a number.'),
        ("tolerance: 1", "settings.tolerance is 1. Set it below 1."),
        ("unit: kms", 'unknown settings.unit "kms". Did you mean "km"?'),
        ("places: al", 'unknown settings.places "al". Did you mean "all"?'),
        ("within: {high: 3}", "settings.within.low is missing. Add it."),
        ("since: soon", "settings.since is not usable (Invalid RFC3339 encoded date). Correct it."),
    ],
)
def test_a_mistake_in_a_block_is_given_with_its_line_and_its_fix(load, line, message):
    with pytest.raises(EvalspecError) as raised:
        load(f"settings:\n  {line}").checked("settings", Near)
    assert raised.value.problems == [f"{Path('specs/my.yaml')}:4: {message}"]


@pytest.mark.parametrize(("overrides", "path"), [([], "specs/a.csv"), (["settings.tables=[b.csv]"], "b.csv")])
def test_a_path_starts_from_where_it_is_set(load, overrides, path):
    assert load("settings: {tables: [a.csv]}", *overrides).checked("settings", Near).tables == [Path(path).absolute()]


@pytest.mark.parametrize(
    ("overrides", "is_set"),
    [([], False), (["grading.mode=prefix"], True), (["grading.mode=exact", "grading.mode=null"], False)],
)
def test_a_key_at_its_default_is_set_only_if_it_was_written(load, overrides, is_set):
    assert load("", *overrides).is_set("grading.mode") == is_set


def test_a_new_template_works_with_its_block_before_the_schema_is_generated(project):
    # `python -m` prefers a copy of the package in the working folder.
    for folder in ("evalspec", "schemas", "conf", "prompts"):
        shutil.copytree(ROOT / folder, project.path / folder)
    code = """
from evalspec.grading.eval import Eval

class Short(Eval):
    most: int = 1

    def grade(self, sample, answer):
        return len(answer.text) <= self.most
"""
    project.write("evalspec/evals/short.py", code)
    project.env["PYTHONPATH"] = str(project.path)
    answers = project.write("answers.jsonl", [{"input": "q", "ideal": "a", "prediction": "abc"}]).name
    spec = project.write("spec.yaml", "template: short\nshort: {most: 3}\n").name
    assert project.json("grade", spec, answers)["metrics"]["accuracy"] == 1
    assert 'Did you mean "most"?' in project("grade", spec, answers, "short.mots=3", code=2).stderr
