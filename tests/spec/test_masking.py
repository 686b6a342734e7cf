"""Which values of a spec are secrets, and that they are masked."""

import json

import pytest
from endpoint import error
from project import add, sums

from evalspec.support.secrets import without_secrets

TOKEN = "Zk39vQx7TbLm2Rw8Yp4NcH6d"


@pytest.mark.parametrize("secret", ["s3cr3t/v@lue+9==", "k9Zq7"])
def test_an_environment_value_in_a_url_is_masked_everywhere(project, serve, secret):
    def reply(request):
        assert request.http.query["code"] == secret.replace("+", " ")
        return error(400, f"bad request to {request.http.raw_path}") if "1 plus" in request.last else add(request)

    project.env["WHICH"] = secret
    url = f"model.base_url={serve(reply).url}?v=1&code=${{oc.env:WHICH}}"
    done = project("run", project.spec(sums(3)), "model=m", url, "--json", code=3)
    assert json.loads(done.stdout)["provenance"]["model"]["urls"][0].endswith("?v=1&code=***")
    saved = [path.read_text() for path in (project.path / "runs").rglob("*") if path.is_file()]
    assert secret[:5] not in "".join([done.stdout, done.stderr, *saved])


@pytest.mark.parametrize(
    ("variable", "name", "ending"),
    [
        ("OPENAI_BASE_URL", "m", f"/{TOKEN}/v1/"),
        ("DEEPSEEK_BASE_URL", "deepseek:m", f"/{TOKEN}"),
        ("OPENAI_BASE_URL", "m", f"/v1?code={TOKEN}"),
    ],
)
def test_a_token_in_a_services_address_is_masked_and_the_run_resumes(project, serve, variable, name, ending):
    endpoint = serve(lambda request: error(400, request.http.raw_path) if "1 plus" in request.last else add(request))
    project.env |= {variable: endpoint.url.removesuffix("/v1") + ending, "OPENAI_API_KEY": "k", "DEEPSEEK_API_KEY": "k"}
    command = ["run", project.spec(sums(3)), f"model={name}"]
    done = project(*command, "--json", code=3)
    assert TOKEN in endpoint.requests[0].http.raw_path
    saved = [path.read_text() for path in (project.path / "runs").rglob("*") if path.is_file()]
    assert TOKEN not in "".join([done.stdout, done.stderr, *saved])
    assert project.json(*command, code=3)["counts"]["reused"] == 2


def test_a_password_from_the_environment_is_masked_whatever_it_holds(project):
    project.env["WHICH"] = "first/second"
    url = "model.base_url=http://me:${oc.env:WHICH}@127.0.0.1:9/v1"
    done = project.start("validate", project.spec(sums(1)), "model=m", url).communicate(timeout=500)
    assert "***@127.0.0.1" in "".join(done)
    assert "second" not in "".join(done)


def test_names_and_labels_are_not_taken_for_secrets():
    named = {
        "judge": {"metrics": {"key_facts": "Good", "env": "Bad"}, "schema": {"properties": {"key_point": {}}}},
        "group_by": {"token_count": "length", "auth": "kind"},
        "model": {"name": "secret-model", "label": "key-run"},
    }
    assert without_secrets(named) == named
    passed_on = {"sampling": {"extra": {"api_key": "abc"}}, "agent": {"tools": [{"mcp": {"env": {"A": "abc"}}}]}}
    assert "abc" not in json.dumps(without_secrets(passed_on))
