"""Images from Parquet: where they stand in a request, and how a run keeps them."""

import base64
import contextlib
import hashlib
import json

import pyarrow
import pytest
from endpoint import error
from files import parquet
from project import model

import evalspec
from evalspec.compiler import compile_spec
from evalspec.data.formats import parquet as reader
from evalspec.store.images import image_paths
from evalspec.store.run import open_run
from evalspec.support.errors import EvalspecError

RED, BLUE, GREEN = b"\x89PNG\r\n\x1a\nred", b"\xff\xd8\xffblue", b"GIF89a\xffgreen"
FILES = 'data.fields.files="{{ [a, b, c] }}"'


@pytest.fixture(autouse=True)
def own_cache(project, monkeypatch):
    monkeypatch.setenv("EVALSPEC_CACHE", str(project.path / "cache"))
    monkeypatch.chdir(project.path)


def hub(content):
    return {"bytes": content, "path": "any.png"}


def write(project, rows, text="template: match\n"):
    (project.path / "data.parquet").write_bytes(parquet(pyarrow.Table.from_pylist(rows)))
    return str(project.write("spec.yaml", f"data: data.parquet\n{text}"))


def row(question, a=None, b=None, c=None, **more):
    return {"input": question, "ideal": "A", "a": a and hub(a), "b": b and hub(b), "c": c} | more


def pieces(request):
    """The texts of the last message, and the bytes of its images."""
    if isinstance(request.last, str):
        return [request.last]
    return [part.get("text") or base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in request.last]


def test_each_image_stands_at_its_placeholder(project, serve):
    cases = [
        (row("1 <image 2> or <image 1>?", RED, BLUE), ["1 ", BLUE, " or ", RED, "?"]),
        (row("2 <image 1> <image 1>", RED), ["2 ", RED, RED]),
        (row("3 <image 3>", RED, None, GREEN), ["3 ", GREEN, RED]),
        (row("4 <image 1><image 2>", None, BLUE, GREEN), ["4 ", BLUE, GREEN]),
        (row("5 none named", RED), ["5 none named", RED]),
        (row("6 no image"), ["6 no image"]),
    ]
    server = serve(lambda request: "A")
    evalspec.run(write(project, [own for own, _ in cases]), [*model(server), FILES])
    assert sorted(map(pieces, server.requests)) == [sent for _, sent in cases]


def test_an_image_in_an_option_moves_with_it(project, serve):
    def pick_red(request):
        sent = pieces(request)
        return sent[sent.index(RED) - 1].strip()[-2]

    rows = [row(f"Which is red, {n}?", RED, BLUE, options="['<image 1>', '<image 2>']") for n in range(6)]
    spec = write(project, rows, "template: choice\nchoice: {shuffle: true}\n")
    server = serve(pick_red)
    evalspec.run(spec, [*model(server), FILES, 'data.fields.choices="{{ options | fromjson }}"'])
    assert json.loads(next(project.path.rglob("summary.json")).read_text())["metrics"]["accuracy"] == 1
    assert {pick_red(request) for request in server.requests} == {"A", "B"}


def test_the_run_keeps_each_image_once_and_a_resume_decodes_none(project, serve, monkeypatch):
    server = serve(lambda request: "A")
    command = write(project, [row("1", RED, BLUE), row("2", None, RED)]), [*model(server), FILES]
    evalspec.run(*command)
    [folder] = project.path.glob("runs/*/*")
    assert {path.stem for path in (folder / "images").iterdir()} == {hashlib.sha256(x).hexdigest() for x in (RED, BLUE)}
    run = open_run(folder)
    kept = {q.input: {n: path.read_bytes() for n, path in image_paths(run.path, q).items()} for q in run.questions}
    assert kept == {"1": {1: RED, 2: BLUE}, "2": {2: RED}}

    monkeypatch.setattr(reader, "_text_or_reference", None)
    evalspec.run(*command)
    assert len(server.requests) == 2


def test_only_a_question_whose_image_changed_is_asked_again(project, serve):
    server = serve(lambda request: "A")
    for second in (BLUE, GREEN):
        evalspec.run(write(project, [row("1", RED), row("2", second)]), [*model(server), FILES])
        for file in (project.path / "cache" / "attachments").glob("*.png"):
            file.unlink()  # the cache may be cleared at any time
    assert [pieces(request) for request in server.requests[2:]] == [["2", GREEN]]


@pytest.mark.parametrize(
    ("own", "overrides", "message"),
    [
        (row("<image 2>", RED), [FILES], "names <image 2>, and data.fields.files lists no such image"),
        (row("Q", b"II*\0tiff"), [FILES], "cannot be given to this model"),
        (row("Q", RED), [FILES, "model.api=completions"], "cannot be given to this model"),
        (row("<image 1>", RED), [], 'nothing attaches the column "a"'),
        (row("Q", image=hub(RED)), [], 'nothing attaches the column "image"'),
        (row("Q", scan=hub(RED)), [], 'nothing attaches the column "scan"'),
        (row("Q", c=RED), ["data.where=c"], 'nothing attaches the column "c"'),
        (row("Q", c=RED), ['data.fields.input="See {{ c }}"'], "it gives bytes that are no text"),
        (row("Q", RED), ["data.fields.ideal=a.bytes"], "it gives bytes that are no text"),
        (row("<image 1>", RED), [FILES, "few_shot=1"], "examples are shown without theirs"),
    ],
    ids=["unlisted", "tiff", "completions", "no-field", "not-named", "odd-name", "where", "input", "ideal", "example"],
)
def test_an_image_that_would_be_lost_is_refused(project, own, overrides, message):
    with pytest.raises(EvalspecError, match=message):
        compile_spec(write(project, [own]), ["model=m", "model.base_url=http://127.0.0.1:1/v1", *overrides], dry=True)


@pytest.mark.parametrize(("column", "overrides"), [("image", ["data.unattached=ask"]), ("solution_image", [])])
def test_an_image_may_be_left_out_on_purpose(project, column, overrides):
    assert len(compile_spec(write(project, [row("Q") | {column: hub(RED)}]), overrides, dry=True).samples) == 1


def test_text_that_is_stored_as_bytes_is_text(project):
    spec = write(project, [{"input": "Où?".encode(), "ideal": b"ici", "unread": b"\0\xff"}])
    [sample] = compile_spec(spec, dry=True).samples
    assert (sample.input, sample.ideal) == ("Où?", "ici")


def test_where_sees_which_rows_have_an_image(project):
    spec = write(project, [row("1", c=RED), row("2")])
    assert [sample.input for sample in compile_spec(spec, ["data.where=not c"], dry=True).samples] == ["2"]


@pytest.mark.parametrize(
    ("api", "key", "kinds"),
    [
        ("chat", "messages", ["text", "image_url", "text"]),
        ("responses", "input", ["input_text", "input_image", "input_text"]),
        ("messages", "messages", ["text", "image", "text"]),
    ],
)
def test_every_api_keeps_an_image_in_its_place(project, serve, api, key, kinds):
    server = serve(lambda request: error(400, "no"))
    with contextlib.suppress(EvalspecError):
        evalspec.run(write(project, [row("Is <image 1> red?", RED)]), [*model(server), FILES, f"model.api={api}"])
    content = server.requests[0].body[key][-1]["content"]
    assert [part["type"] for part in content] == kinds
    assert base64.b64encode(RED).decode() in str(content[1])


def test_init_attaches_the_images_of_the_question_alone(project):
    columns = {"image_1": hub(RED), "image_2": BLUE, "solution_image": hub(GREEN)}
    write(project, [{"question": f"What is shape {n}?", "answer": f"shape{n}"} | columns for n in range(3)])
    project("init", "shapes", "data.parquet")
    assert "files: '{{ [image_1, image_2] }}'" in (project.path / "shapes.yaml").read_text().replace('"', "'")


def test_init_attaches_a_column_of_images_whatever_its_name(project):
    write(project, [{"question": f"Shape {n}?", "answer": f"s{n}", "scan": RED, "answer_scan": BLUE} for n in range(3)])
    project("init", "shapes", "data.parquet")
    assert "files: scan\n" in (project.path / "shapes.yaml").read_text()
