"""Jinja in a field: its filters, its random draws and its lists."""

import json
from unittest.mock import Mock

import pytest
from in_process import compiled, refusal
from project import model

from evalspec.support.errors import log
from evalspec.support.templating import Template, expression


def test_random_draws_alike_in_each_field_and_run(project, serve):
    fields = {
        "input": "{{ n }} {{ ['a', 'b'] | random }} {{ range(1000) | random }} {{ options | shuffle | first }}",
        "ideal": "{{ range(1000) | random }} {{ (options | shuffle)[0] }}",
    }
    project.write("data.jsonl", [{"n": n, "options": list("wxyz")} for n in range(30)])
    project.write("spec.yaml", f"template: match\ndata: {json.dumps({'path': 'data.jsonl', 'fields': fields})}")
    endpoint = serve(lambda request: request.last.split(maxsplit=2)[2])
    for _ in range(2):
        summary = project.json("run", "spec.yaml", *model(endpoint))
        assert (summary["metrics"]["accuracy"], len(endpoint.requests)) == (1, 30)
    assert {request.last[-1] for request in endpoint.requests} == set("wxyz")
    project("export", summary["path"], "--to", "again.jsonl")
    assert project.json("grade", "spec.yaml", "again.jsonl")["metrics"]["accuracy"] == 1


def test_two_draws_in_one_field_are_independent():
    draws = Template("{% for _ in range(20) %}{{ range(10) | random }}{% endfor %}").over({"n": 1})
    assert len(set(draws)) > 4


@pytest.mark.parametrize(
    ("source", "cell", "value"),
    [
        ("cell | fromjson", '["a", 1]', ["a", 1]),
        ("cell | fromjson", ["a"], ["a"]),
        (r"cell | regex_search('#### (\\d+)')", "so #### 12", "12"),
        (r"cell | regex_search('\\d+')", "a 7 b 8", "7"),
        ("cell | regex_search('z')", "a", None),
        (r"cell | regex_replace('<(.*?)>', '\\1')", "<a> <b>", "a b"),
        (r"cell | regex_replace('(\\w)\1', '\1')", "aab\x01", "ab\x01"),
        (r"cell | regex_replace('[\x00-\x02]', '')", "a\x01 (1)", "a (1)"),
        (r"cell | regex_search('=(\\w)\x01')", "=aa =b\x01", "b"),
        (r"cell | regex_replace('(a),', '\1\x01')", "a,b", "a\x01b"),
        (r"cell.split('\1')", "a\x01b", ["a", "b"]),
    ],
)
def test_filters(source, cell, value):
    assert expression(source).over({"cell": cell}) == value


@pytest.mark.parametrize("source", ["cell | fromjson", "absent | fromjson", "none | regex_search('N')", "[] | random"])
def test_a_filter_refuses_what_it_cannot_read(source):
    with pytest.raises(ValueError):
        expression(source).over({"cell": "not JSON"})


def test_only_a_list_that_is_saved_as_text_is_refused(project, monkeypatch):
    monkeypatch.setattr(log, "warning", warned := Mock())
    project.write("split.csv", "question,answer\nCapital?,Lima|Lima City\n")
    project.write("saved.jsonl", [{"question": "Capital?", "answer": '["Lima", "Lima City"]'}])
    spec = project.spec([])
    compiled(project, spec, "data=split.csv", "data.fields.ideal={{ answer.split('|') }}")
    assert "saved.jsonl:1: the ideal looks like a list" in refusal(project, spec, "data=saved.jsonl")
    compiled(project, spec, "data=saved.jsonl", "data.fields.ideal={{ answer | fromjson }}")
    assert not warned.called
