import base64
import json

import pytest
from agents import native, question, tagged, turn
from in_process import refusal
from project import model
from web import Reply, Web

from evalspec.core.records import Sample
from evalspec.data.attachments import attach
from evalspec.support.errors import EvalspecError

INLINE = "data:image/gif;base64,AAAA"
FILES = {"image": "sub/a.PNG", "inline": INLINE, "text": "a.txt", "sound": "a.mp3", "missing": "b.png", "none": ""}


def write_files(project):
    for name in ("sub/a.PNG", "a.txt", "a.mp3"):
        project.write(name, f"inside {name}")
    return project.spec(
        [{"id": key, "input": key, "ideal": "inside a.txt", "file": name} for key, name in FILES.items()]
    )


def images(requests):
    contents = [question(request) for request in requests]
    return {parts[0]["text"]: parts[1]["image_url"]["url"] for parts in contents if isinstance(parts, list)}


def png(text):
    return "data:image/png;base64," + base64.b64encode(text.encode()).decode()


def test_attachments_that_would_be_left_out_are_refused_together(project, serve):
    endpoint = serve(lambda request: "no")
    said = project("run", write_files(project), *model(endpoint), "data.fields.files=file", code=2).stderr
    causes = ['"a.txt" cannot be given', '"a.mp3" cannot be given', '"b.png" is missing']
    assert [
        cause in line and "data.unattached=ask" in line for cause, line in zip(causes, said.splitlines(), strict=True)
    ] == [True] * 3
    assert endpoint.requests == []


def test_without_a_model_only_a_missing_attachment_is_refused(project):
    [line] = refusal(project, write_files(project), "data.fields.files=file").splitlines()
    assert '"b.png" is missing' in line


def test_images_become_parts_the_rest_are_named_and_a_changed_file_is_asked_again(project, serve):
    endpoint = serve(lambda request: "no")
    command = ["run", write_files(project), *model(endpoint), "data.fields.files=file", "data.unattached=ask"]
    done = project(*command, "--json")
    summary = json.loads(done.stdout)
    assert images(endpoint.requests) == {"image": png("inside sub/a.PNG"), "inline": INLINE}
    assert (summary["counts"]["unattached"], sorted(summary["unattached"])) == (3, ["missing", "sound", "text"])
    assert "3 questions were asked without an attachment" in done.stderr
    project.write("sub/a.PNG", "redrawn")
    assert project.json(*command)["counts"]["reused"] == 5
    assert images(endpoint.requests[6:]) == {"image": png("redrawn")}


@pytest.mark.parametrize("protocol", ["native", "tags"])
def test_an_agent_reads_only_its_own_rows_files(project, serve, protocol):
    def reply(request):
        if turn(request):
            return request.last.removeprefix("<tool_response>")
        arguments = {"files": ["a.txt"]}
        return native(("read_file", arguments)) if protocol == "native" else tagged("parse_file", arguments)

    endpoint = serve(reply)
    agent = ["agent.tools=[read_file]", f"agent.protocol={protocol}", "template=includes", "data.unattached=ask"]
    summary = project.json("run", write_files(project), *model(endpoint), "data.fields.files=file", *agent)
    assert (summary["metrics"]["accuracy"], sorted(summary["unattached"])) == (1 / 6, ["missing", "sound"])
    assert "text\n\nAttached, to open with read_file: a.txt" in map(question, endpoint.requests)
    assert images(endpoint.requests).keys() == {"image", "inline"}


def test_the_files_of_remote_data_are_fetched_from_beside_it(project, serve):
    rows = "".join(json.dumps({"input": n, "id": n, "ideal": "x", "file": f"{n}.png"}) + "\n" for n in "ab")
    endpoint = serve(lambda request: "x")
    project.env |= {"EVALSPEC_CACHE": str(project.path / "cache"), "XDG_CACHE_HOME": str(project.path / "cache")}
    with Web({"/set/rows.jsonl": Reply(rows, "text/plain"), "/set/a.png": Reply("drawn", "image/png")}) as web:
        data = [f"data={web.url}/set/rows.jsonl", "data.fields.files=file", "data.unattached=ask"]
        summary = project.json("run", project.spec([]), *model(endpoint), *data)
    assert (images(endpoint.requests), summary["unattached"]) == ({"a": png("drawn")}, ["b"])


def attached(folder, name, can_give=True):
    sample = Sample("1", "q", "a", {}, files=(name,), source=str(folder / "rows.jsonl"), line=4)
    return attach(sample, sample.source, lambda file: can_give)


@pytest.mark.parametrize("can_give", [True, False])
@pytest.mark.parametrize("name", ["../secret.txt", "x/../../secret.txt", "{}/secret.txt", "link.txt", "up/secret.txt"])
def test_a_name_that_leads_out_of_the_datas_folder_is_refused(project, name, can_give):
    folder = project.write("set/rows.jsonl", "").parent
    (folder / "link.txt").symlink_to(project.write("secret.txt", "secret"))
    (folder / "up").symlink_to(project.path)
    with pytest.raises(EvalspecError, match=r"rows.jsonl:4: .* is outside the data's folder"):
        attached(folder, name.format(project.path), can_give)


@pytest.mark.parametrize(
    "name", ["a\0.txt", "a" * 5000 + ".txt", "http://127.0.0.1:9/a.png", ".", "loop.txt"], ids=range(5)
)
def test_a_name_that_is_no_file_is_left_unattached(tmp_path, name):
    (tmp_path / "loop.txt").symlink_to("loop.txt")
    assert attached(tmp_path, name).unattached == (name,)


def test_the_links_of_a_hubs_cache_are_followed(project):
    (folder := project.path.resolve() / "snapshot").mkdir()
    (folder / "rows.jsonl").symlink_to(project.write("blobs/1", ""))
    (folder / "a.txt").symlink_to(project.write("blobs/2", "text"))
    assert attached(folder, "a.txt").files == (str(folder / "a.txt"),)
