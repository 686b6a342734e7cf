"""Importing lm-evaluation-harness's tasks. test_against_lm_eval.py compares the result with the real program."""

import asyncio
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import Environment, StrictUndefined
from project import model
from scorer import Scorer

from evalspec.compiler import compile_spec
from evalspec.core.records import Answer
from evalspec.data.fields import Field
from evalspec.importer.folder import write_files
from evalspec.importer.from_harness import fields
from evalspec.importer.from_harness.conversion import convert
from evalspec.rules import lm_eval
from evalspec.settings.grading import Grading
from evalspec.solvers.base import Rollout
from evalspec.spec.load import load_spec
from evalspec.support.errors import EvalspecError

TASK = {
    "task": "t",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "rows.jsonl", "dev": "dev.jsonl"}},
    "test_split": "test",
    "doc_to_text": "Q: {{q}}\nA:",
    "doc_to_target": "a",
}
ROWS = [{"id": 1, "q": "One?", "a": "1,000"}, {"id": 1, "q": "Two?", "a": "2"}]
FIRST = {"function": "take_first"}
CHOICE = {"output_type": "multiple_choice", "doc_to_choice": "options"}


@pytest.fixture
def imported(project, monkeypatch):
    """Writes tasks, each as changes to TASK or as a file's text, and imports them."""
    monkeypatch.chdir(project.path)

    def run(*tasks, rows=ROWS, only=()):
        project.write("tasks/rows.jsonl", rows)
        project.write("tasks/dev.jsonl", [rows[-1] | {"q": "Three?"}, rows[0]])
        for number, task in enumerate(tasks):
            project.write(f"tasks/{number}.yaml", task if isinstance(task, str) else json.dumps(TASK | task))
        done = convert(project.path / "tasks", project.path / "out", only)
        write_files(project.path / "out", done.files)
        return done

    return run


def first_prompt(*overrides):
    plan = compile_spec("out/t.yaml", overrides, dry=True)
    [message] = plan.prompt([sample.index for sample in plan.samples].index(0)).messages
    return message["content"]


def is_right(spec, reply):
    plan = compile_spec(spec, dry=True)
    return asyncio.run(plan.grader.grade(plan.samples[0], Answer(1, "a", "r", 0, reply), Rollout())).correct


def test_a_task_that_release_1_1_imported_keeps_its_prompts(imported, project):
    asked = {"doc_to_text": "{{q}}{% if kind == 'json' %} Reply in JSON.{% endif %}"}
    imported(CHOICE | asked, rows=[{"q": "Is it?", "kind": "JSON", "options": ["x", "y"], "a": 0}])
    spec = project.path / "out/t.yaml"
    without_compat, found, _ = spec.read_text().partition("grading:")
    spec.write_text(without_compat)
    assert found and compile_spec(spec, dry=True).samples[0].input == "Is it?"


FIXED = {"num_fewshot": 2, "fewshot_split": "dev", "fewshot_config": {"sampler": "first_n"}}


@pytest.mark.parametrize(
    ("task", "wanted"),
    [
        ({}, "Q: One?\nA:"),
        ({"doc_to_text": "q", "description": "On {{a}}."}, "On 1,000.One?"),
        ({"doc_to_text": " {{q}}\n", "description": "Costs ${a}\n"}, "Costs ${a}\n One?\n"),
        ({"doc_to_text": "Say it.\n"}, "Say it.\n"),
        ({"gen_prefix": "It is"}, "Q: One?\nA: It is"),
        ({"doc_to_text": "q", "gen_prefix": "It is", "target_delimiter": "\n"}, "One?\nIt is"),
        # Examples from another split are shown even if one is the question itself.
        (FIXED, "Q: Three?\nA: 2\n\nQ: One?\nA: 1,000\n\nQ: One?\nA:"),
        (FIXED | {"num_fewshot": 1, "fewshot_split": "test"}, "Q: Two?\nA: 2\n\nQ: One?\nA:"),
        (
            FIXED | {"num_fewshot": 1, "doc_to_target": " {{a}}", "fewshot_delimiter": "|"},
            "Q: Three?\nA:  2|Q: One?\nA:",
        ),
        (
            {
                "num_fewshot": 1,
                "fewshot_config": {"sampler": "first_n", "samples": [{"x": "Y", "a": True}], "doc_to_text": "{{x}}!"},
            },
            "Y! True\n\nQ: One?\nA:",
        ),
    ],
)
def test_the_prompt_is_the_same_to_the_byte(imported, task, wanted):
    imported(task)
    assert first_prompt() == wanted


def test_examples_are_added_as_by_num_fewshot(imported):
    imported(FIXED | {"num_fewshot": 0})
    assert first_prompt("few_shot=1") == "Q: Three?\nA: 2\n\nQ: One?\nA:"


PIECES = ["{{q}}", "{{- q }}", "{{ q -}}", "{% if q %}x{% endif %}", " ", "\n", "}", "?", "'", '"', "\\", "${a}", "é"]


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=4).map("".join))
def test_a_field_renders_as_the_tasks_template_does(source):
    if source != "é" and not source.isalpha():  # a lone word names a column
        theirs = Environment(undefined=StrictUndefined, keep_trailing_newline=True).from_string(source)
        assert Field("", fields.text(source))({"q": " Q "}) == theirs.render(q=" Q ")


@pytest.mark.parametrize(
    ("target", "cell", "place"),
    [
        ("a", 2, 2),
        ("a", "2", 0),  # a column's text is an option
        ("{{a}}", "2", 2),  # and a template's digits are a place
        ("{{a}}", "x", 1),
        ("a", True, 1),
        ("{{a - 1}}", 3, 2),
        (1, None, 1),
    ],
)
def test_the_right_option_is_found_by_that_projects_rule(target, cell, place):
    field = Field("", fields.index(target, "options", cells_are_text=False))
    assert int(field({"a": cell, "options": ["2", "x", "y"]})) == place


@pytest.mark.parametrize(
    ("task", "texts"),
    [
        ({}, ["Q: One?\nA:", " no", " yes"]),
        ({"target_delimiter": "\n"}, ["Q: One?\nA:", "\nno", "\nyes"]),
        ({"doc_to_text": "", "target_delimiter": ""}, ["", "no", "yes"]),
        ({"doc_to_text": "{{a | int}}", "doc_to_target": "q"}, ["no", " One?", "yes", " One?"]),
        (FIXED | {"num_fewshot": 1}, ["Q: Three?\nA: yes\n\nQ: One?\nA:", " no", " yes"]),
    ],
)
def test_options_follow_the_tasks_own_context_and_delimiter(imported, task, texts):
    imported(CHOICE | task, rows=[{"q": "One?", "a": 1, "options": ["no", "yes"]}])
    plan = compile_spec("out/t.yaml", dry=True)
    assert [message["content"] for message in plan.prompt(0).messages] == texts


def test_each_filter_is_a_named_score_on_the_same_answers(project, serve, imported):
    filters = [
        {"name": "strict", "filter": [{"function": "regex"}, FIRST]},
        {"name": "last", "filter": [{"function": "regex", "regex_pattern": r"\d+", "group_select": -1}, FIRST]},
        {"name": "vote", "filter": [{"function": "majority_vote"}, FIRST]},
    ]
    task = {"filter_list": filters, "metric_list": [{"metric": "exact_match", "regexes_to_ignore": [","]}]}
    done = imported(task | {"generation_kwargs": {"until": ["Q:"], "max_gen_toks": 9, "top_k": 3}})
    replies = {"One": "#### 1000", "Two": "1 and 1 is 2\nQ: Is it 3?"}
    endpoint = serve(lambda request: replies[request.last[3:6]])
    summary = project.json("run", "out/t.yaml", *model(endpoint))
    assert (summary["metrics"]["check:strict"], summary["metrics"]["check:last"]) == (0.5, 1)
    assert (summary["headline"]["metric"], len(endpoint.requests)) == ("check:strict", 2)
    sent = endpoint.requests[0].body
    assert [sent[key] for key in ("stop", "max_tokens", "temperature", "top_k")] == [["Q:"], 9, 0, 3]
    assert "score vote is not reported" in done.files["t.yaml"]


@pytest.mark.parametrize(
    ("steps", "reply", "wanted"),
    [
        ([], " <think>a</think> **b** ", " <think>a</think> **b** "),
        (["strip"], " b\n", "b"),
        ([{"regex": r"\d"}], "1 2", "1"),
        ([{"regex": r"\d", "match": -1}], "1 2", "2"),
        ([{"regex": "(x)|(y )"}], "y x", "y"),
        ([{"regex": "(x)?(z)?y"}], "y", "[invalid]"),
        ([{"regex": r"\d", "fallback": "A"}], "none", "A"),
        ([{"regex": r"\d"}, {"regex": "[a-z]+"}], "none", "invalid"),
    ],
)
def test_filters_work_in_turn_on_the_untouched_reply(steps, reply, wanted):
    assert lm_eval.filter_chain(msgspec.convert({"filters": steps}, Grading).filters)(reply) == wanted


@pytest.mark.parametrize(
    ("options", "target", "ideal", "right", "wrong"),
    [
        ({}, "a", "Lima", "Lima", " Lima"),
        ({}, "a", 18.0, "18.0", "18"),
        ({}, "a", ["Lima", "Rome"], "Rome", "Lima, Rome"),
        ({}, "{{a}}", "['Lima', 'Rome']", "Rome", "['Lima', 'Rome']"),
        ({}, "a", "['Lima']", "['Lima']", "Lima"),
        ({"ignore_case": True}, "a", "Straße", "STRAßE", "strasse"),
        ({"ignore_punctuation": True}, "a", "U.S.", "US!", "US。"),
        ({"ignore_numbers": True}, "a", "R2", "R7", "r2"),
        ({"regexes_to_ignore": ["(?s).*# ", r"\.$"]}, "a", "So\n# 7", "7.", "7.."),
    ],
)
def test_exact_match_keeps_its_own_rules(imported, options, target, ideal, right, wrong):
    rows = [{"q": "?", "a": ideal}]
    imported({"doc_to_target": target, "metric_list": [{"metric": "exact_match", **options}]}, rows=rows)
    assert [is_right("out/t.yaml", reply) for reply in (right, wrong)] == [True, False]


@pytest.mark.parametrize(
    ("grading", "ideal", "right", "wrong"),
    [
        ('{compat: lm-eval, until: ["\\n"]}', "a", "a\nb", "\na"),
        ("{filters: [{regex: '[0-9]+'}]}", "12", "<think>1</think>12 of 13", "13 less 12"),
        ("{mode: exact, ignore: ['^the '], ignore_punctuation: true}", "U.S.", "the US!", "the USA"),
    ],
)
def test_the_text_rules_serve_any_spec(project, grading, ideal, right, wrong):
    spec = project.path / project.spec([{"input": "?", "ideal": ideal}], f"template: match\ngrading: {grading}")
    assert [is_right(spec, reply) for reply in (right, wrong)] == [True, False]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("template: includes\ngrading: {compat: lm-eval}", "no rules for the includes template"),
        ("template: match\ngrading: {extract: boxed, filters: [strip]}", "both pick the answer"),
        ("template: match\ngrading: {filters: [{regex: '('}]}", "not a valid pattern"),
        ("template: match\ngrading: {ignore: ['[a-z]']}", "nothing is left of the ideal"),
    ],
)
def test_text_rules_without_a_meaning_are_refused(project, text, told):
    with pytest.raises(EvalspecError, match=told):
        compile_spec(project.path / project.spec([{"input": "?", "ideal": "a"}], text), dry=True)


def test_an_empty_input_needs_the_servers_start_token(project, serve, imported):
    imported(CHOICE | {"doc_to_text": ""}, rows=[{"a": 1, "options": ["not so", "just so"]}])

    def without_start(request):
        reply = Scorer().vllm(request)
        for values in (choice["logprobs"] for choice in reply.get("choices", ())):
            values |= {key: items[1:] for key, items in values.items()}
        return {"tokens": reply["tokens"][1:]} if "tokens" in reply else reply

    assert "adds no start token" in project("run", "out/t.yaml", *model(serve(without_start)), code=3).stderr
    scorer = Scorer(lambda before, token: -1 if token == " just" else -5)
    assert project.json("run", "out/t.yaml", *model(serve(scorer.vllm)))["metrics"]["acc"] == 1


def test_a_data_set_is_named_as_on_the_hub(imported):
    on_hub = {"dataset_path": "o/n", "dataset_name": "en", "dataset_kwargs": {"trust_remote_code": True}}
    done = imported(
        on_hub | {"test_split": None, "validation_split": "dev", "training_split": "train", "num_fewshot": 5}
    )
    spec = load_spec("out/t.yaml")
    assert [spec.values["data"][key] for key in ("path", "config", "split")] == ["hf://datasets/o/n", "en", "dev"]
    assert (spec.settings.few_shot.data.split, spec.settings.few_shot.select) == ("train", "random")
    assert "trust_remote_code" in done.files["t.yaml"] and "drawn at random" in done.files["t.yaml"]


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ({"output_type": "loglikelihood_rolling"}, "whole documents"),
        ({"metric_list": [{"metric": "rouge"}]}, "no equivalent: rouge"),
        ({"metric_list": [{"metric": "exact_match", "aggregation": "median"}]}, "no equivalent"),
        ({"metric_list": [{"metric": "exact_match", "ignore_accents": True}]}, "ignore_accents"),
        ({"filter_list": [{"name": "a", "filter": [{"function": "uppercase"}, FIRST]}]}, "uppercase"),
        ({"filter_list": [{"name": "a", "filter": [FIRST, {"function": "regex"}]}]}, "take_first"),
        ({"filter_list": [{"name": "a", "filter": [{"function": "regex", "regex_pattern": "("}, FIRST]}]}, "pattern"),
        ({"generation_kwargs": {"num_beams": 4}}, "num_beams"),
        ({"generation_kwargs": {"max_gen_toks": "many"}}, "generation_kwargs"),
        ({"doc_to_text": "{{q"}, "not valid Jinja"),
        ({"doc_to_text": "{{q | their_own}}"}, "their_own"),
        (CHOICE | {"doc_to_choice": "['{{q}}', 'b']"}, "Python source"),
        ({"fewshot_config": {"fewshot_indices": [3]}}, "fewshot_indices"),
        ({"test_split": "test[:10]"}, "sliced"),
        ({"dataset_path": "squad"}, "OWNER/NAME"),
        ({"something_new": 1}, "something_new"),
    ],
)
def test_a_task_that_would_score_differently_is_skipped_with_the_reason(imported, task, reason):
    done = imported(task)
    assert not done.files
    assert [names for message, names in done.skipped.items() if reason in message] == [["t"]]


def test_a_tasks_python_is_never_run_and_broken_files_stop_nothing(project):
    project.write("tasks/utils.py", "open('ran', 'w')")
    project.write("tasks/a/_base", json.dumps({key: value for key, value in TASK.items() if key != "task"}))
    files = {
        "a/good": "include: _base\ntask: good",
        "a/slash": "include: [good.yaml]\ntask: ../../a/b",
        "coded": "include: a/_base\ntask: coded\nprocess_docs: !function utils.clean",
        "tagged": "task: !!python/object/apply:os.mkdir [ran]",
        "syntax": "task: [",
        "lost": "include: gone.yaml\ntask: lost",
        "circle": "include: circle.yaml\ntask: circle",
        "endless": "task: endless\nmetadata: &a [*a]",
    }
    for name, text in files.items():
        project.write(f"tasks/{name}.yaml", text)
    said = project("import", "tasks", "--to", "out").stdout
    assert "Converted 2 tasks" in said and "5 unreadable files" in said
    assert "Its process_docs is Python, which is never run.\n      coded" in said
    assert all(f"{name}.yaml" in said for name in list(files)[3:])
    assert len(list(project.path.glob("out/*.yaml"))) == 2 and not list(project.path.rglob("ran"))


GROUPS = [
    {"task": "t", "tag": "both"},
    {"task": "u", "tag": ["both"]},
    {"task": "rolling", "output_type": "loglikelihood_rolling"},
    "group: inner\ntask: [both, rolling]\naggregate_metric_list: [{metric: acc}]",
    "group: outer\ntask:\n- inner\n- {task: t, task_alias: T}\n- {group: own, task: [{task: u, num_fewshot: 1}]}",
    "group: circle\ntask: [circle]",
]


def test_a_group_becomes_a_suite_that_runs(project, serve, imported):
    done = imported(*GROUPS, only=["outer"])
    assert sorted(done.files) == ["outer.u.yaml", "outer.yaml", "t.yaml", "u.yaml"]
    assert '"rolling"' in done.files["outer.yaml"]
    endpoint = serve(lambda request: "2")
    lines = project("run", "out/outer.yaml", *model(endpoint), "--json").stdout.splitlines()
    assert sorted(json.loads(line)["name"] for line in lines) == ["outer.u", "t", "u"]
    assert sum(request.last.count("Q:") == 2 for request in endpoint.requests) == 2


@pytest.mark.parametrize(
    ("only", "written"),
    [(["u"], ["u"]), (["t,u"], ["t", "u"]), (["bo*"], ["both", "t", "u"]), (["circle"], [])],
)
def test_only_picks_tasks_groups_and_tags(imported, only, written):
    assert sorted(imported(*GROUPS, only=only).files) == [f"{name}.yaml" for name in written]


@pytest.mark.parametrize("only", ["family", "Twin", "caf*", "café", "late"])
def test_only_writes_what_a_whole_import_does_and_parses_no_other_file(project, imported, only):
    project.write("tasks/base/_template", json.dumps(TASK | {"tag": "family"}))
    tasks = [
        "include: base/_template\ntask: plain\n",
        "include:\n  - base/_template\ntask: listed\n",
        {"task": "Twin"},
        {"task": "twin"},
        {"task": "café"},
        {"task": "shadowed", "doc_to_text": "first"},
        {"task": "shadowed", "tag": "members"},
        "group: late\ntask: [shadowed, family]\n",
        "task: [broken",
    ]
    whole, part = imported(*tasks), imported(*tasks, only=[only])
    count = {"family": 3, "late": 4}.get(only, 1)
    assert len(part.files) == count and part.files.items() <= whole.files.items()
    assert (len(whole.unreadable), part.unreadable) == (1, [])


def test_one_file_is_imported_with_the_tasks_that_it_names(project, imported):
    imported(*GROUPS)
    assert list(convert(project.path / "tasks/1.yaml", project.path).files) == ["u.yaml"]
    assert list(convert(project.path / "tasks/3.yaml", project.path).files) == ["t.yaml", "u.yaml", "inner.yaml"]
    with pytest.raises(EvalspecError, match='Did you mean "inner"'):
        convert(project.path / "tasks", project.path, ["iner"])
