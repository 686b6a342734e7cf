"""Remote data that changes, and revisions that do not."""

import hashlib
import json
import os
import socket
from urllib.parse import urlsplit

import pytest
from hub import serve_hub
from project import add, model

from evalspec.data import cache, download
from evalspec.data.sources import fetch_beside, locate
from evalspec.data.splits import layout_of
from evalspec.support.errors import EvalspecError

OLD, NEW = b'{"question": "q", "answer": "old"}\n', b'{"question": "q", "answer": "new"}\n'
COMMIT = "0123456789" * 4


@pytest.fixture
def hub(monkeypatch, tmp_path, project):
    monkeypatch.setattr(download, "RETRY_PAUSES", (0, 0))
    with serve_hub(monkeypatch, tmp_path) as hub:
        project.env |= {name: os.environ[name] for name in ("HF_ENDPOINT", "HF_HOME", "EVALSPEC_CACHE")}
        yield hub


def next_command(*source):
    cache.check_again()
    return [path.read_bytes() for path in locate(*source)]


def test_a_run_grades_by_the_data_as_it_now_is(project, serve, hub):
    def publish(answer):
        return hub.publish("a.jsonl", json.dumps({"question": "What is 1 plus 1?", "answer": answer}).encode())

    run = ["run", project.write("spec.yaml", f"template: match\ndata: {publish(3)}\n"), *model(serve(add))]
    assert project.json(*run)["metrics"]["accuracy"] == 0
    publish(2)
    assert project.json(*run)["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("tagged", [False, True])
def test_a_changed_file_is_fetched_again(hub, tagged):
    hub.tagged = tagged
    locate(hub.publish("a.jsonl", OLD))
    assert next_command(hub.publish("a.jsonl", NEW)) == [NEW]


def test_an_unchanged_file_is_not_fetched_again(hub):
    hub.tagged = True
    [path] = locate(url := hub.publish("a.jsonl", OLD))
    before = path.stat().st_ino
    assert (next_command(url), path.stat().st_ino) == ([OLD], before)


def test_one_command_sees_one_version(hub):
    locate(hub.publish("a.jsonl", OLD))
    assert locate(hub.publish("a.jsonl", NEW))[0].read_bytes() == OLD


@pytest.mark.parametrize(
    ("source", "first", "second", "revision"),
    [
        (["hf://o/n/*.jsonl"], "a.jsonl", "b.jsonl", "main"),
        (["hf://o/n", None, None, "test"], "x/test/0000.parquet", "x/test/0001.parquet", "refs/convert/parquet"),
    ],
    ids=["glob", "split"],
)
def test_a_file_that_was_added_on_the_hub_is_found(hub, source, first, second, revision):
    hub.add("o/n", first, OLD, revision)
    locate(*source)
    hub.add("o/n", second, NEW, revision)
    assert next_command(*source) == [OLD, NEW]


def test_a_changed_attachment_is_fetched_again(hub):
    hub.publish("note.txt", b"old")
    fetch_beside(f"{hub.cdn_url}/a.jsonl", "note.txt")
    hub.publish("note.txt", b"new")
    cache.check_again()
    assert fetch_beside(f"{hub.cdn_url}/a.jsonl", "note.txt").read_bytes() == b"new"


def test_the_cache_serves_when_the_server_is_gone(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(download, "RETRY_PAUSES", ())
    with serve_hub(monkeypatch, tmp_path) as hub:
        hub.add("o/n", "a.jsonl", OLD)
        locate("hf://o/n/*.jsonl")
        hub.faults += [503]
        assert next_command("hf://o/n/*.jsonl") == [OLD]
    assert next_command("hf://o/n/*.jsonl") == [OLD]
    assert "cached copy is used" in caplog.text


def test_a_hub_that_hangs_gives_the_cached_copy_or_an_error(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path) as hub:
        hub.add("o/n", "a.jsonl", OLD)
        locate("hf://o/n/*.jsonl")
    monkeypatch.setattr(download, "SILENT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", urlsplit(hub.url).port)):
        assert next_command("hf://o/n/*.jsonl") == [OLD]
        with pytest.raises(EvalspecError, match="timed out"):
            next_command("hf://o/n/*.csv")


@pytest.mark.parametrize(("faults", "cause"), [([404], "HTTP 404"), (["cut"] * 3, "download failed")])
def test_a_copy_that_the_server_has_disowned_is_not_used(hub, faults, cause):
    locate(url := hub.publish("a.jsonl", OLD))
    hub.faults += faults
    with pytest.raises(EvalspecError, match=cause):
        next_command(url)


@pytest.mark.parametrize(
    "source", [[f"hf://o/n@{COMMIT}/*.jsonl"], ["hf://o/n/*.jsonl", hashlib.sha256(OLD).hexdigest()]]
)
def test_pinned_data_needs_no_network(hub, source):
    for revision in ("main", COMMIT):
        hub.add("o/n", "a.jsonl", OLD, revision)
    locate(*source)
    hub.requests.clear()
    assert (next_command(*source), hub.requests) == ([OLD], [])


def test_the_token_of_a_login_profile_opens_a_gated_set(project, hub, tmp_path):
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/stored_tokens").write_text("[oauth-work]\nhf_token = hf_of_a_profile\n", encoding="utf-8")
    project.env["HF_PROFILE"] = "work"
    hub.add("o/n", "a.jsonl", OLD + OLD)
    hub.gated["o/n"] = "hf_of_a_profile"
    spec = project.write("spec.yaml", "template: match\ndata: hf://o/n/a.jsonl\n")
    assert "2 samples" in project("validate", spec).stdout


def test_a_new_digest_fetches_the_new_version(hub):
    locate(hub.publish("a.jsonl", OLD), hashlib.sha256(OLD).hexdigest())
    assert next_command(hub.publish("a.jsonl", NEW), hashlib.sha256(NEW).hexdigest()) == [NEW]


def test_a_revision_is_pinned_together_with_a_split(project, hub):
    card = "---\nconfigs:\n- config_name: en\n  data_files: [{split: test, path: 'rows/*.jsonl'}]\n---\n"
    hub.add("o/n", "README.md", card.encode(), COMMIT)
    hub.add("o/n", "rows/a.jsonl", OLD + OLD, COMMIT)
    hub.add("o/n", "test.jsonl", NEW, COMMIT)
    spec = project.write("spec.yaml", f"template: match\ndata: {{path: 'hf://datasets/o/n@{COMMIT}', split: test}}\n")
    assert "2 samples" in project("validate", spec).stdout


@pytest.mark.parametrize(
    ("paths", "config", "split", "others"),
    [
        (["data/test-00000-of-00001.parquet"], "default", "test", ["data/train-00000-of-00001.parquet"]),
        (["en/hard-00000-of-00001.parquet"], "en", "hard", ["de/hard-00000-of-00001.parquet"]),
        (["en/test/0000.parquet", "en/test/0001.parquet"], "en", "test", ["en/train/0000.parquet"]),
        (["my_dev.csv"], "default", "validation", ["contest.csv", "train1.csv"]),
        (["test/train_times.jsonl"], "default", "test", ["train/a.jsonl"]),
        (["rows.jsonl"], "default", "train", ["README.md", "dataset_infos.json", ".hidden/a.json"]),
    ],
)
def test_without_configs_the_names_give_the_splits(paths, config, split, others):
    assert layout_of([*others, *paths], "---\nlicense: mit\n---\n")[config][split] == paths


@pytest.mark.parametrize(
    ("entry", "split"),
    [("data_files: a/*.csv", "train"), ("data_files: {hard: [a/test.csv]}", "hard"), ("data_dir: a", "test")],
)
def test_a_cards_config_names_its_files(entry, split):
    card = f"---\nconfigs:\n- {{config_name: one, default: true, {entry}}}\n---\n"
    assert layout_of(["a/test.csv", "b/test.csv"], card)["default"] == {split: ["a/test.csv"]}
