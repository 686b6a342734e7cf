"""What an export must not lose."""

import json
import shutil

from project import add, model, sums

PIXEL = "data:image/png;base64,iVBORw0KGgo="


def test_chats_have_the_images_that_the_model_was_sent(project, serve):
    plain, pictured = sums(2)
    project.write("rows.jsonl", [plain | {"image": None}, pictured | {"image": PIXEL}])
    project.write("spec.yaml", "template: match\ndata: {path: rows.jsonl, fields: {files: image}}\n")
    server = serve(lambda _: "0")
    run = project.json("run", "spec.yaml", *model(server), "concurrency=1")["path"]
    chats = [json.loads(line) for line in project("export", run, "--format", "chat").stdout.splitlines()]
    prompts = [chat["messages"][:-1] for chat in chats]
    assert sorted(prompts, key=str) == sorted((request.body["messages"] for request in server.requests), key=str)
    assert PIXEL in json.dumps(prompts)

    shutil.rmtree((project.path / run).parent / "images")
    done = project("export", run, "--format", "chat", "--to", "train.jsonl", code=2)
    assert 'the question "1"' in done.stderr and not (project.path / "train.jsonl").exists()


def test_iter_files_keep_examples_apart_from_the_models_own_turns(project, serve):
    project.write("rows.jsonl", [row | {"more": ["Sure?", row["input"]]} for row in sums(3)])
    project.write("spec.yaml", "template: match\nfew_shot: 2\ndata: {path: rows.jsonl, fields: {turns: more}}\n")
    live = project.json(
        "run", "spec.yaml", *model(serve(lambda request: "Yes" if "Sure" in request.last else add(request)))
    )
    project("export", live["path"], "--format", "iter", "--to", "rounds")
    again = project.json("grade", "spec.yaml", "rounds/iter1.jsonl")
    assert again["behavior"]["turns"] == live["behavior"]["turns"] == 3


def test_recorded_answers_give_chats_only_if_they_have_their_images(project):
    spec = project.write("spec.yaml", "template: match\ndata: {path: none.jsonl, fields: {files: image}}\n")
    row = {"input": "Which?", "ideal": "a", "image": PIXEL}
    content = [{"type": "text", "text": "Which?"}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    chat = [{"role": "user", "content": content}, {"role": "assistant", "content": "a"}]

    def export(recorded, *overrides, code=0):
        run = project.json("grade", spec, project.write("answers.jsonl", [row | recorded]), *overrides)
        return project("export", run["path"], "--format", "chat", code=code)

    assert "data.fields.files=null" in export({"prediction": "a"}, code=2).stderr
    assert "Which?" in export({"prediction": "a"}, "data.fields.files=null").stdout
    assert json.loads(export({"messages": chat}).stdout) == {"messages": chat}
