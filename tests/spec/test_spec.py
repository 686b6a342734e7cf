"""Loading a spec: shorthands, overrides, presets, inheritance and interpolation."""

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from project import ROOT
from ruamel.yaml import YAML

from evalspec import EvalspecError
from evalspec.spec import overrides, schema
from evalspec.spec.load import load_spec
from evalspec.spec.yamlfile import read_layer
from evalspec.support import limits

BASE = "template: match\ndata: d.jsonl\n"


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.chdir(project.path)

    def loaded(text, *arguments):
        spec = load_spec(project.write("specs/my.yaml", text).relative_to(project.path), arguments)
        if spec.problems:
            raise EvalspecError(*spec.problems)
        return spec

    return loaded


def test_defaults_come_from_the_schema(load):
    spec = load(BASE)
    wanted = {"name": "my", "rollouts": 1, "concurrency": 20, "timeout": 600, "retries": 8, "seed": 123}
    assert {key: spec.values[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("arguments", "key", "value"),
    [
        (["model=m", "model.base_url=http://h/v1"], "model", {"name": "m", "base_url": "http://h/v1", "api": "chat"}),
        (["model.base_url=http://h/v1", "model=m"], "model.base_url", "http://h/v1"),
        (["model=org/a:7b"], "model.name", "org/a:7b"),
        (["model=1.10"], "model.name", "1.10"),
        (["model=通义"], "model.name", "通义"),
        (["+model=a=b"], "model.name", "a=b"),
        (["++model='a,b'"], "model.name", "a,b"),
        ([r"model=a\,b"], "model.name", "a,b"),
        (["model={name:m,rpm:5}"], "model.rpm", 5),
        (
            ["model=m", "model.base_url=[http://a/v1,http://b/v1?x=1]"],
            "model.base_url",
            ["http://a/v1", "http://b/v1?x=1"],
        ),
        (["judge=j"], "judge.model.name", "j"),
        (["judge=j", "judge.labels={正确:true,错误:false}"], "judge.labels", {"正确": True, "错误": False}),
        (["judge=j", "judge.labels={1:0,2:1}"], "judge.labels", {"1": 0, "2": 1}),
        (["few_shot=3"], "few_shot.count", 3),
        (["system=Be brief, and it's fine ${x}"], "system", "Be brief, and it's fine ${x}"),
        (["system=no"], "system", "no"),
        (["data.fields.input={{ a }}, {{ b }}"], "data.fields.input", "{{ a }}, {{ b }}"),
        (["data.where='x' in a or 'y'"], "data.where", "'x' in a or 'y'"),
        (["data.fields.id=0"], "data.fields.id", "0"),
        (["group_by=[主题,a.b]"], "group_by", ["主题", "a.b"]),
        (["sampling.temperature=1e-1"], "sampling.temperature", 0.1),
        (["sampling.temperature=null"], "sampling", {"temperature": None}),
        (['sampling.stop=["\\n"]'], "sampling.stop", ["\n"]),
        (["sampling.extra.a.b=false"], "sampling.extra", {"a": {"b": False}}),
        ([r"grading.extract.regex=(\d{1,3})"], "grading.extract", {"regex": r"(\d{1,3})"}),
        (["limit=5", "~limit"], "limit", None),
        (["rollouts=3", "rollouts=null"], "rollouts", 1),
        (["shard=2/8"], "shard", "2/8"),
        (
            ["agent=research", "agent.tools.0.search.url=http://s"],
            "agent.tools",
            [{"search": {"url": "http://s"}}, {"visit": {}}, {"read_file": {}}],
        ),
        (["model=m", "name=of-${model}"], "name", "of-m"),
        (["model=m", "model.rpm=3", "judge.model=${model}"], "judge.model.rpm", 3),
        (["judge=embedded"], "judge.model.name", "local:HuggingFaceTB/SmolLM2-135M-Instruct"),
        (["name=a\\${model}"], "name", "a${model}"),
        (["name=${folder}-${limit}", "folder=f${limit}", "limit=${seed}"], "name", "f123-123"),
        (["name=null"], "name", "my"),
        (["data=~nobody-here/x"], "data.path", "~nobody-here/x"),
        (["limit=${seed}"], "limit", 123),
        ([r"sampling.stop=\n"], "sampling.stop", "\n"),
        ([r"sampling.stop=[\n]"], "sampling.stop", ["\n"]),
        ([r"sampling.stop=[\n,'\ndef']"], "sampling.stop", ["\n", "\ndef"]),
        ([r'sampling.stop=["\n\t","\\newpage"]'], "sampling.stop", ["\n\t", "\\newpage"]),
        ([r'grading.until="\n\nQ:"'], "grading.until", "\n\nQ:"),
        ([r"system=Write \neq"], "system", "Write \\neq"),
    ],
)
def test_overrides(load, arguments, key, value):
    assert load(BASE, *arguments).layer.get(tuple(key.split("."))) == value


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("system: no", "system", "no"),
        ("system: 2024-01-01", "system", "2024-01-01"),
        ("system: 12:30", "system", "12:30"),
        ("seed: 010 ### a note", "seed", 10),
        ("system: Be brief # a note", "system", "Be brief"),
        ("system: 'End on #### N' ### a note", "system", "End on #### N"),
        ("sampling: ### a heading\n  top_p: 1", "sampling.top_p", 1),
        ("system: '${\\frac{1}{2}}$ ???'\nname: x${seed}", "system", "${\\frac{1}{2}}$ ???"),
        ("judge: {model: j, labels: {yes: true, no: false}}", "judge.labels", {"yes": True, "no": False}),
        ("judge: {model: j, labels: {True: 1, 2: 0}}", "judge.labels", {"True": 1, "2": 0}),
        (
            "model: &m {name: a, rpm: 2}\njudge: {model: {<<: *m, name: b}}",
            "judge.model",
            {"name": "b", "rpm": 2, "api": "chat"},
        ),
    ],
)
def test_yaml_is_read_as_version_1_2(load, text, key, value):
    assert load(f"\ufeff{BASE}{text}\n".replace("\n", "\r\n")).layer.get(tuple(key.split("."))) == value


def test_paths_start_from_the_file_that_sets_them(load, project):
    project.write("bases/base.yaml", "template: match\ndata: {path: b.jsonl}\nfew_shot: {count: 1, data: e.jsonl}\n")
    spec = load("defaults: [../bases/base]\n", "few_shot.data=mine.jsonl")
    assert (project.path / spec.settings.data.path).resolve() == project.path / "bases/b.jsonl"
    assert spec.settings.few_shot.data.path == "mine.jsonl"


def test_inheritance_merges_blocks_and_replaces_lists(load, project):
    project.write("specs/base.yaml", f"{BASE}sampling: {{top_p: 0.5, stop: [a, b]}}\nrollouts: 2\nsystem: no\n")
    spec = load("defaults: [base]\nsampling: {stop: [c]}\nrollouts: 3\n")
    assert (spec.settings.sampling, spec.settings.rollouts, spec.settings.system) == (
        {"top_p": 0.5, "stop": ["c"]},
        3,
        "no",
    )
    assert load("defaults: [_self_, base]\nrollouts: 3\n").settings.rollouts == 2


def test_other_data_drops_the_digest_but_interpolation_keeps_it(load, monkeypatch):
    monkeypatch.setenv("DATA_DIR", "/data")
    text = f"template: match\ndata:\n  path: ${{oc.env:DATA_DIR}}/d.jsonl\n  sha256: {'a' * 64}\n"
    assert load(text).settings.data.sha256 == "a" * 64
    assert load(text).variables == ["DATA_DIR"]
    assert load(text, "data=other.jsonl").settings.data.sha256 is None
    assert load(text, f"data.sha256={'b' * 64}", "data=other.jsonl").settings.data.sha256 == "b" * 64


def test_a_preset_beside_the_spec_replaces_the_specs_model_but_no_override(load, project):
    project.write("specs/model/big.yaml", "name: org/big\nbase_url: http://big/v1\nrpm: 5\n")
    text = BASE + "model: {name: a, base_url: 'http://a/v1', api_key_env: A_KEY}\n"
    assert load(text, "model.rpm=9", "model=big").values["model"] == {
        "name": "org/big",
        "base_url": "http://big/v1",
        "rpm": 9,
        "api": "chat",
    }


@pytest.mark.parametrize(
    "arguments",
    [["judge=mine"], ["judge.model.base_url=http://mine/v1"], ["judge=mine", "judge.model.base_url=http://mine/v1"]],
)
def test_a_users_judge_inherits_no_shipped_url_or_key(arguments):
    assert {"base_url", "api_key_env"} <= load_spec("gaia", ["model=m"]).values["judge"]["model"].keys()
    judge = load_spec("gaia", ["model=m", *arguments]).values["judge"]["model"]
    assert "api_key_env" not in judge
    assert judge.get("base_url", "http://mine/v1") == "http://mine/v1"


def test_another_model_takes_neither_the_key_nor_the_label_nor_the_price_of_the_specs(load):
    text = BASE + "model: {name: a, label: step9, api_key_env: A_KEY, price: {input: 1, output: 1}}\n"
    assert {"label", "price"} <= load(text, "model=a").values["model"].keys()
    other = load(text, "model=qwen2.5-72b-instruct").values["model"]
    assert other["api_key_env"] == "DEEPINFRA_API_KEY" and not {"label", "price"} & other.keys()


def test_the_demo_applies_only_without_a_model_and_under_the_overrides(load):
    text = BASE + "demo: {model: tiny, data: demo.jsonl, limit: 2}\n"
    demo, real = load(text, "limit=5"), load(text, "model=m")
    assert (demo.demo, demo.settings.data.path, demo.settings.limit) == (True, "specs/demo.jsonl", 5)
    assert (real.demo, real.settings.data.path, real.settings.limit) == (False, "specs/d.jsonl", None)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("rolouts: 3", [], 'my.yaml:3: unknown key "rolouts". Did you mean "rollouts"?'),
        ("rollouts: 0", [], "my.yaml:3: rollouts is 0. Set it to 1 or more"),
        ("rollouts: 2.0", [], "my.yaml:3: rollouts is 2.0"),
        ("timeout: .nan", [], "my.yaml:3: timeout is nan"),
        ("limit: 1\nlimit: 2", [], 'my.yaml:4: the key "limit" is repeated from line 3'),
        ("grading:\n  mode: exat", [], 'my.yaml:4: unknown grading.mode "exat". Did you mean "exact"?'),
        ("grading: {extract: boxd}", [], 'Did you mean "boxed"?'),
        ("agent: {tools: [serch]}", [], 'Did you mean "search"?'),
        (
            "agent:\n  tools:\n  - visit: {alow_hosts: [a]}",
            [],
            'my.yaml:5: unknown key "agent.tools.0.visit.alow_hosts"',
        ),
        ("demo: {limt: 1}", ["model=m"], 'my.yaml:3: unknown key "limt"'),
        ("model: {base_url: 'http://a'}", [], "my.yaml:3: model.name is missing"),
        ("system: {{ q }}", [], "my.yaml:3: a value that starts with {{"),
        ("limit: !!bool x", [], "not valid YAML"),
        ("limit: 2024-13-45", [], "my.yaml:3: limit"),
        ("seed:\xa01\nlimit: 1", [], "Replace its no-break spaces"),
        ("system: a: b", [], "my.yaml:3: not valid YAML"),
        ("system: !!python/object/apply:os.getcwd []", [], "my.yaml:3: a spec holds plain data"),
        ("name: ${nothing}", [], "my.yaml:3: Interpolation key 'nothing' not found"),
        ("name: ${folder}\nfolder: ${name}", [], "my.yaml:4: "),
        ("name: ${seed", [], "my.yaml:3: "),
        ("defaults: [my]", [], "inherits from itself"),
        ("defaults: [gaya]", [], 'Did you mean "gaia"?'),
        ("hydra: {}", [], 'unknown key "hydra". The nearest is "'),
        ("temprature: 1", [], 'Did you mean "sampling.temperature"?'),
        ("budget: {xyz: 1}", [], "Use one of: tokens, usd."),
        ("", ["modle=m"], 'override "modle=m": unknown key "modle". Did you mean "model"?'),
        ("", ["temperature=0"], 'Did you mean "sampling.temperature"?'),
        ("", ["judge.base_url=http://a"], 'Did you mean "judge.model.base_url"?'),
        ('output: "a\\0"', [], "my.yaml:3: output holds a NUL"),
        ("", ["template=fuzy"], 'Did you mean "fuzzy"?'),
        ("", ["limit=ten"], "It must be a whole number"),
        ("system: End on #### and the number", [], "my.yaml:3: from ### on, the value of system is read as a comment"),
        ("sampling:\n  stop: ###", [], "my.yaml:4: from ### on, the value of stop is read as a comment"),
        ("sampling: {extra: {top_k:20}}", [], 'my.yaml:3: "top_k:20" is read as a key with no value'),
        ("", ["model=a,b"], "Add -m"),
        ("", ["agent=reserch"], 'Did you mean "research"?'),
        ("", ["group_by=[a"], "Check its brackets"),
        ("", ["limit"], "Write key=value"),
        ("", ["budget=5"], "It must be a block of keys"),
        ("", ["model=m", "model.base_url=localhost:8000"], "Give a URL such as"),
    ],
)
def test_a_mistake_gets_its_place_cause_and_fix(load, text, arguments, message):
    with pytest.raises(EvalspecError) as caught:
        load(f"{BASE}{text}\n", *arguments)
    assert message in str(caught.value)


@pytest.mark.parametrize("argument", ["model.api_key=sk-0123456789", "model.api_key_env=sk-0123456789"])
def test_a_key_typed_by_mistake_is_not_echoed(load, argument):
    with pytest.raises(EvalspecError) as caught:
        load(BASE, "model=m", argument)
    assert "0123456789" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("org/a:7b,org/b", ["org/a:7b", "org/b"]),
        ("通义, café", ["通义", "café"]),
        ("'a,b',it's", ["'a,b'", "it's"]),
        ("[a,b],[c]", ["[a,b]", "[c]"]),
        ("{{ a.split(',') }}", ["{{ a.split(',') }}"]),
        ("range(1,4)", ["1", "2", "3"]),
        ("choice(a,通义)", ["a", "通义"]),
    ],
)
def test_a_sweep_splits_on_outer_commas(text, values):
    assert overrides.choices(text) == values


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("0123456789_.+-eE", min_size=1, max_size=6) | st.sampled_from(["true", "FALSE", "null", "yes", "a b"]))
def test_a_plain_value_means_what_it_does_to_hydra(text):
    theirs = OverridesParser.create().parse_override(f"key={text}").value()
    ours = overrides.parse(f"sampling.extra.key={text}").get(("sampling", "extra", "key"))
    assert (type(ours), ours) == (type(theirs), theirs)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(["model", "limit", "group_by", "sampling.extra", "system"]),
    st.text("[]{}()'\",:=\\$ a1通", max_size=10),
)
def test_any_override_is_read_or_refused_with_a_message(key, text):
    try:
        jobs = overrides.grid([f"{key}={text}"])
        assert all(key.split(".")[0] in overrides.parse(job[0]).values for job in jobs)
    except EvalspecError as error:
        assert error.problems


def test_an_editor_accepts_every_shipped_spec_and_refuses_a_typo():
    Draft202012Validator.check_schema(schema.SCHEMA)
    editor = Draft202012Validator(schema.SCHEMA)
    for path in (ROOT / "conf").glob("*.yaml"):
        assert path.read_text(encoding="utf-8").startswith("# yaml-language-server: $schema=")
        editor.validate(YAML(typ="safe", pure=True).load(path))
    assert not editor.is_valid({"template": "match", "data": "d", "rolouts": 1})


def test_the_limit_on_values_leaves_out_keys(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "SPEC_VALUES", 5)
    assert read_layer("a: {b: [1, 2]}", tmp_path, []).values == {"a": {"b": [1, 2]}}
    with pytest.raises(EvalspecError, match="over the limit"):
        read_layer("a: {b: [1, 2, 3]}", tmp_path, [])
