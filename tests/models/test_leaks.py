"""Secrets and private questions that a server echoes."""

import json

import pytest
from endpoint import error
from project import model, sums
from scripts import stored

from evalspec.support import secrets

IN_BODY, IN_PATH = 'Zq7"{{ 1 }}\\Zq7é', "Yk3-hook-Yk3"


@pytest.fixture(autouse=True)
def nothing_hidden_yet(monkeypatch):
    for name in ("_read", "_hidden", "_url_parts", "_url_values"):
        monkeypatch.setattr(secrets, name, type(getattr(secrets, name))())


def test_a_secret_in_a_body_or_a_path_is_sent_and_never_written(project, serve):
    def echo(request):
        echoed = f"{request.path} {request.body['token']} {json.dumps(request.body)}"
        return error(400, echoed) if "1 plus" in request.body["q"] else {"a": f"0 {echoed}"}

    endpoint = serve(echo)
    project.env |= {"ONE": IN_BODY, "TWO": IN_PATH}
    block = {"name": "app", "provider": "http", "base_url": endpoint.url + "/${oc.env:TWO}/ask", "reply": "a"}
    block["request"] = {"q": "{{ question }}", "token": "${oc.env:ONE}"}
    spec = project.spec(sums(2), f"template: match\nmodel: {json.dumps(block)}\n")
    results = [project("run", spec, code=3), project("validate", spec)]
    assert {(each.path, each.body["token"]) for each in endpoint.requests} == {(f"/v1/{IN_PATH}/ask", IN_BODY)}
    written = [path.read_text() for path in (project.path / "runs").rglob("*") if path.is_file()]
    everything = "".join([*written, *(result.stdout + result.stderr for result in results)])
    assert "Zq7" not in everything and "Yk3" not in everything


ORDINARY = {"Accept": "application/json", "AUTH_EMAIL": "alice@example.com", "AUTH_URL": "https://shop.example/v2"}
SECRET = {"DB_PASSWORD": "correct-horse-battery", "AUTH_2": "Zq7abcDEF123456789xyz"}


@pytest.mark.parametrize("source", ["headers", "OPENAI_CUSTOM_HEADERS", "environment"])
def test_a_reply_keeps_the_plain_words_of_a_header_or_a_variable_and_loses_its_keys(project, serve, source):
    values = ORDINARY | SECRET
    text = " ".join(values.values())
    project.env |= {"OPENAI_BASE_URL": serve(lambda request: text).url, "OPENAI_API_KEY": "none"}
    block = {"name": "m"}
    if source == "headers":
        block["headers"] = values
    elif source == "environment":
        project.env |= values
        project.write("mine.py", f"reply = lambda messages: {text!r}\n")
        block["name"] = "python:mine:reply"
    else:
        project.env[source] = "\n".join(f"{name}: {value}" for name, value in values.items())
    project("run", project.spec(sums(1), f"template: match\nmodel: {json.dumps(block)}\n"))
    assert stored(project)[0]["reply"] == " ".join([*ORDINARY.values(), "***", "***"])


def test_a_private_question_that_a_server_quotes_is_not_printed(project, serve):
    endpoint = serve(lambda request: error(400, f"Cannot take {request.last}"))
    result = project("run", project.spec(sums(3)), *model(endpoint), "data.private=true", code=2)
    assert "HTTP 400: [private]" in result.stderr
    assert "plus" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("variable", "value", "is_masked"),
    [("X", "a1b2-c3d4", True), ("DB_PASSWORD", "swordfish", True), ("X", "Portuguese", False), ("X", "/", False)],
)
def test_what_a_variable_puts_into_a_command_is_masked_in_results(monkeypatch, variable, value, is_masked):
    monkeypatch.setenv(variable, value)
    secrets.hide_variables(("agent", "tools", "0", "mcp", "command", "1"), f"--with={value}", [variable])
    assert (value in secrets.named_keys()) is is_masked


def test_a_variable_that_the_spec_never_names_masks_no_result_and_no_setting(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    assert not secrets.named_keys()
    assert secrets.without_secrets({"system": "You know postgres."}) == {"system": "You know postgres."}


def test_masked_paths_still_tell_two_deployments_apart(monkeypatch):
    shown = set()
    for name in ("blue", "green"):
        monkeypatch.setenv("X", name)
        secrets.hide_variables(("model", "base_url"), f"http://host/{name}/v1", ["X"])
        shown.add(secrets.redact_urls(f"http://host/{name}/v1"))
    assert len(shown) == 2 and all(map(secrets.is_masked, shown))
