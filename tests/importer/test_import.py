import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import refusal
from project import SHARED, model, needs_shared, sums

from evalspec.compiler import compile_spec
from evalspec.grading.judge_prompt import JudgePrompt
from evalspec.grading.setup import TemplateSetup
from evalspec.importer.folder import write_files
from evalspec.importer.from_registry.conversion import convert
from evalspec.importer.from_registry.prompts import convert_prompt
from evalspec.importer.from_registry.registry import Registry
from evalspec.importer.text import file_stems
from evalspec.solvers.base import new_answer
from evalspec.solvers.prompt import Prompter
from evalspec.solvers.setup import Setup
from evalspec.spec.load import load_spec
from evalspec.support.templating import Template

MATCH = "evals.elsuite.basic.match:Match"
INCLUDES = "evals.elsuite.basic.includes:Includes"
FUZZY = "evals.elsuite.basic.fuzzy_match:FuzzyMatch"
JSON = "evals.elsuite.basic.json_match:JsonMatch"
CLASSIFY = "evals.elsuite.modelgraded.classify:ModelBasedClassify"
RUBRIC = {
    "prompt": "Task: {input}\nGiven: {completion}",
    "choice_strings": "YN",
    "choice_scores": {"Y": 1, "N": 0},
    "input_outputs": {"input": "completion"},
}
REAL = SHARED / "openai-evals" / "registry"


def entry(kind=MATCH, **args):
    return {"class": kind, "args": {"samples_jsonl": "rows.jsonl", **args}}


def judged(**args):
    return entry(CLASSIFY, **{"modelgraded_spec": "mine", "eval_type": "cot_classify"} | args)


def registry(project, evals, rows=None, **rubric):
    """Writes a clone's registry. JSON is YAML."""
    project.write("clone/evals/registry/evals/all.yaml", json.dumps(evals))
    project.write("clone/evals/registry/modelgraded/all.yaml", json.dumps({"mine": RUBRIC | rubric}))
    project.write("clone/evals/registry/data/rows.jsonl", rows or sums(2))


def imported(project, source="clone"):
    done = convert(Registry(project.path / source), project.path / "out")
    write_files(project.path / "out", done.files)
    return done


def plan_of(project, name="e"):
    return compile_spec(project.path / "out" / name, ["model=m", "model.base_url=http://127.0.0.1:9/v1"], dry=True)


@pytest.mark.parametrize(
    ("given", "template", "sent", "ignore_case"),
    [
        (entry(max_tokens=5), "match", {"temperature": 0}, False),
        (entry(INCLUDES), "includes", {}, False),
        (entry(INCLUDES, ignore_case=True), "includes", {}, True),
        (entry(INCLUDES, ignore_case="yes"), "includes", {}, True),
        (entry(FUZZY), "fuzzy", {"temperature": 0, "max_tokens": 100}, False),
        (entry(FUZZY, max_tokens=7), "fuzzy", {"temperature": 0, "max_tokens": 7}, False),
        (entry(JSON), "json", {"temperature": 0, "max_tokens": 512}, False),
        (judged(), "judge", {"temperature": 0, "max_tokens": 1024}, False),
        (judged(sample_kwargs={"temperature": 0.4}), "judge", {"temperature": 0.4, "max_tokens": 1024}, False),
    ],
)
def test_a_spec_sends_what_the_original_sends(project, given, template, sent, ignore_case):
    registry(project, {"e": given}, [row | {"id": "same"} for row in sums(2)])
    imported(project)
    plan = plan_of(project)
    assert (plan.values["template"], plan.solver.model.sampling.wanted) == (template, sent)
    assert plan.values["grading"]["ignore_case"] == ignore_case
    assert ("compat" in plan.values["grading"]) == (template != "judge")


def test_aliases_share_answers_and_examples_precede_the_last_message(project, serve):
    chat = [{"role": "system", "content": "Add."}, {"role": "user", "content": "1+1"}]
    evals = {
        "short": "sums",
        "sums": {"id": "sums.dev.v0", "description": "Costs ${5}.", "disclaimer": "Tiny.", "metrics": ["accuracy"]},
        "sums.dev.v0": entry(num_few_shot=1, few_shot_jsonl="shots.jsonl"),
    }
    registry(project, evals, [{"input": chat, "ideal": "2"}])
    shots = [[{"role": "user", "content": f"{n}+0"}, {"role": "assistant", "content": f"{n}"}] for n in (3, 4)]
    project.write("clone/evals/registry/data/shots.jsonl", [{"sample": shot} for shot in shots])
    project("import", "clone", "--to", "out")
    endpoint = serve(lambda request: "22")  # right by the original's rule alone
    for name in ("short", "sums.dev.v0"):
        assert project.json("run", f"out/{name}.yaml", *model(endpoint))["metrics"]["accuracy"] == 1
    assert [request.body["messages"] for request in endpoint.requests] == [[chat[0], *shots[0], chat[1]]]
    assert load_spec(project.path / "out/sums").settings.description == "Costs ${5}. Tiny."


@pytest.mark.parametrize("judge", [["judge=j", "judge.model.base_url=URL"], ["judge=${model}"]], ids=["named", "self"])
def test_a_scale_is_judged_and_also_reported_as_it_was(project, serve, judge):
    registry(project, {"e": judged()}, choice_strings="12345", choice_scores="from_strings")
    assert "rescaled" in "".join(imported(project).notes)
    endpoint = serve(
        lambda request: f"Verdict: {2 if '0 plus' in request.last else 5}" if "Task" in request.last else "x"
    )
    summary = project.json(
        "run", "out/e.yaml", *model(endpoint), *(word.replace("URL", endpoint.url) for word in judge)
    )
    assert [summary["metrics"][key] for key in ("accuracy", "score", "original_score")] == [0.5, 0.625, 3.5]


CHAT = [{"role": "system", "content": "Rhyme."}, {"role": "user", "content": "cat"}]


@pytest.mark.parametrize(
    ("rubric", "args", "row", "shown"),
    [
        ({}, {}, {"input": CHAT}, "Task: Rhyme.\nUser: cat\n\nGiven: hat"),
        ({}, {}, {"input": CHAT[:1]}, "Task: Rhyme.\nGiven: hat"),
        ({"prompt": "{ideal}|{my note}|{completion}"}, {}, {"ideal": "bat", "my note": "{{ 1 }}"}, "bat|{{ 1 }}|hat"),
        ({"prompt": "{rule} {completion}"}, {"modelgraded_spec_args": {"rule": "{% a"}}, {"rule": "b"}, "{% a hat"),
        ({"prompt": "{q}>{answer}", "input_outputs": {"q": "answer"}}, {}, {"q": "dog"}, "dog>hat"),
        ({"prompt": "---\n{completion}\n---"}, {}, {}, "---\nhat\n---"),
        ({"prompt": [CHAT[0], {"role": "user", "content": "{completion}?"}]}, {}, {}, "Rhyme.\n\nUser: hat?"),
        ({"prompt": "{completion}", "eval_type": "classify"}, {"eval_type": None}, {}, "hat"),
    ],
)
def test_the_judge_sees_the_prompt_with_its_slots_filled(project, rubric, args, row, shown):
    registry(project, {"e": judged(**args)}, [{"input": "cat"} | row], **rubric)
    imported(project)
    plan = plan_of(project)
    rendered = plan.grader.template._judge.prompt.render(plan.samples[0], new_answer("", text="hat"), [{}])
    body, _, instruction = rendered[0].partition("\n\nWork through")
    assert body == shown
    assert ('"Verdict: X", where X is one of: Y, N' in instruction) == ("eval_type" not in args)


jinja_like = st.lists(st.sampled_from([*"{}%#-\\\"' \n", "raw", "endraw"]), max_size=10).map("".join)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(before=jinja_like, constant=jinja_like, after=jinja_like)
def test_braces_and_jinja_in_a_prompt_stay_text(before, constant, after):
    left, right = (text.replace("{", "{{").replace("}", "}}") for text in (before, after))
    wording = left + "{c}{completion}" + right
    prompt = convert_prompt("p", RUBRIC | {"prompt": wording, "eval_type": "classify"}, None, {"c": constant})
    rendered = Template(prompt.text.split("---\n", 2)[2]).render({"answer": "A"})
    assert rendered == wording.format(c=constant, completion="A")


@pytest.mark.parametrize(
    ("given", "rubric", "why"),
    [
        (entry("my.own:Class"), {}, "custom code"),
        ({"args": {}}, {}, "Neither a class"),
        (7, {}, "Neither a class"),
        ("e", {}, "circle"),
        ({"id": "gone"}, {}, 'defines "gone"'),
        ({"class": MATCH}, {}, "samples_jsonl"),
        (entry(strip=True), {}, "unknown field `strip`"),
        (entry(FUZZY, max_tokens="many"), {}, "max_tokens"),
        (entry(num_few_shot=2), {}, "without few_shot_jsonl"),
        (entry(samples_jsonl="gs://bucket/a.jsonl"), {}, "not a local path"),
        (judged(metaeval=True), {}, "metaeval"),
        (judged(multicomp_n=4), {}, "multicomp_n"),
        (judged(modelgraded_spec="gone"), {}, 'defines "gone"'),
        (judged(), {"choice_scores": None}, "no choice_scores"),
        (judged(), {"choice_scores": {"Y": 1}}, "without a score"),
        (judged(), {"choice_scores": "from_strings"}, "without a score"),
        (judged(), {"choice_scores": {"Y": 1, "N": 1}}, "scores that differ"),
        (judged(), {"choice_strings": "Yy", "choice_scores": {"Y": 1, "y": 0}}, "only in case"),
        (judged(), {"choice_strings": "from_n"}, "several completions"),
        (judged(), {"input_outputs": {"a": "b", "c": "d"}}, "2 completions"),
        (judged(), {"prompt": "{input}"}, "never shows"),
        (judged(), {"prompt": "{completion} }"}, "stray brace"),
        (judged(), {"prompt": "{completion} {input.__class__}"}, "more than a name"),
    ],
)
def test_what_has_no_faithful_spec_is_skipped_with_its_reason(project, given, rubric, why):
    registry(project, {"e": given, "fine": entry()}, **rubric)
    done = imported(project)
    ((reason, names),) = done.skipped.items()
    assert why in reason
    assert (names, list(done.files)) == (["e"], ["fine.yaml"])


def test_any_name_gets_a_file_of_its_own_inside_the_folder(project):
    names = ["Sum", "sum", "../up", "a/b", "a_b", "a:b", "NUL.dev", "${x}", "é", "e\u0301", "", "x" * 300, "a\nb: c"]
    registry(project, {name: entry() for name in names} | {f"to {n}": name for n, name in enumerate(names)})
    done = imported(project)
    assert len({name.casefold() for name in done.files}) == len(list(project.path.glob("out/*.yaml"))) == 2 * len(names)
    for name in done.files:
        assert re.fullmatch(r"(?!NUL)\w[\w.-]{0,200}", name)
        assert load_spec(project.path / "out" / name).problems == []
    assert file_stems(["a_b", "a/b"])["a_b"] == "a_b"


def test_importing_again_updates_only_what_nobody_edited(project):
    registry(project, {name: entry(FUZZY) for name in ("edited", "untouched", "dropped")})
    project("import", "clone", "--to", "out")
    mine = [project.write(f"out/{name}.yaml", "template: match\n") for name in ("edited", "mine")]
    registry(project, {name: entry(FUZZY, max_tokens=9) for name in ("edited", "untouched", "mine")})
    for _ in range(2):
        warnings = project("import", "clone/evals/registry", "--to", "out").stderr
        assert re.findall(r"(\w+)\.yaml is (\w+)", warnings) == [
            ("edited", "kept"),
            ("mine", "kept"),
            ("dropped", "left"),
        ]
    assert [path.read_text(encoding="utf-8") for path in mine] == ["template: match\n"] * 2
    assert load_spec(project.path / "out/untouched").settings.sampling["max_tokens"] == 9


def test_broken_files_and_unfit_data_are_reported_and_stop_nothing(project):
    files = ("rows", "gone", "pointer", "other")
    evals = {name: entry(samples_jsonl=f"{name}.jsonl") for name in files} | {"twice": entry(), "ready": judged()}
    registry(project, evals, [{"input": "Q", "ideal": "A", "completion": "B"}])
    project.write("clone/evals/registry/data/pointer.jsonl", "version https://git-lfs.github.com/spec/v1\n")
    project.write("clone/evals/registry/data/other.jsonl", [{"prompt": "Q", "completion": "A"}])
    project.write("clone/evals/registry/evals/bad.yaml", "a: [1\n")
    project.write("clone/evals/registry/evals/empty.yaml", "# nothing yet\n")
    project.write("clone/evals/registry/evals/more.yaml", "twice: rows\n")
    said = project("import", "clone", "--to", "out").stdout
    for told in (
        "bad.yaml:1: not valid YAML",
        "1 unreadable",
        '"twice" is defined in all.yaml and more.yaml',
        "Converted 5 entries",
        "Of 4 data files, 1 are missing and 1 are Git LFS pointers",
        "lfs pull",
        "has the columns prompt, completion, but no input or ideal",
        "data.fields.prediction=completion",
        "by default-judge unless",
    ):
        assert told in said
    assert "Its columns are: prompt, completion" in refusal(project, "out/other.yaml")


def test_a_folder_without_a_registry_is_refused(project):
    assert "no evals/*.yaml" in project("import", ".", "--to", "out", code=2).stderr
    assert not (project.path / "out").exists()


@needs_shared
@pytest.mark.slow
def test_the_real_registry_converts_and_every_spec_loads(project):
    done = imported(project, REAL)
    assert len(done.entries) >= 515
    for path in project.path.glob("out/*.yaml"):
        spec = load_spec(path)
        assert spec.problems == []
        if spec.settings.template == "judge":
            setup = TemplateSetup.of(Setup(spec, Prompter(spec), dry=True))
            assert "answer" in Template(JudgePrompt(setup, "equivalence", ("answer",)).source).names
    (note,) = (note for note, names in done.notes.items() if "Unfamiliar-Chinese-Character.dev.v0" in names)
    assert "has the columns prompt, completion, but no input" in note


@needs_shared
@pytest.mark.slow
def test_real_data_scores_as_by_the_original_rules(project, serve):
    done = imported(project, REAL)
    present = {name: found for name, found in done.entries.items() if found.files[0].exists()}
    assert len(present) == 5
    reply = "B, or else 5, 10 or 2030"
    endpoint = serve(lambda request: reply)
    for name, found in present.items():
        rows = [json.loads(line) for line in found.files[0].read_text(encoding="utf-8").splitlines()]
        ideals = [row["ideal"] if isinstance(row["ideal"], list) else [row["ideal"]] for row in rows]
        rule = reply.startswith if found.settings["template"] == "match" else reply.__contains__
        expected = sum(any(rule(str(one)) for one in ideal) for ideal in ideals) / len(rows)
        assert 0 < expected < 1
        assert project.json("run", f"out/{name}.yaml", *model(endpoint))["metrics"]["accuracy"] == pytest.approx(
            expected
        )
