import hashlib
import socket
import sys
from types import SimpleNamespace

import pytest
from hub import serve_hub

from evalspec.data import download
from evalspec.data.sources import fetch_beside, is_remote, locate
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

ROWS = b'{"question": "q", "answer": "a"}\n' * 4
DIGEST = hashlib.sha256(ROWS).hexdigest()
TOKEN = "hf_token_for_tests"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setattr(download, "RETRY_PAUSES", (0, 0))
    with serve_hub(monkeypatch, tmp_path) as hub:
        yield hub


def cached():
    return [path for path in download.cache_dir().rglob("*") if path.is_file()]


def refusal(*args):
    with pytest.raises(EvalspecError) as caught:
        locate(*args)
    return str(caught.value)


def test_only_urls_and_hub_addresses_are_remote():
    sources = ["https://h/a.csv", "HTTP://h/a.csv", "hf://o/n/a.csv", "http.csv", r"C:\a.csv"]
    assert [is_remote(source) for source in sources] == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("p*.jsonl", ["p1.jsonl", "p2.jsonl", "p10.jsonl", "p[1].jsonl"]),
        ("p[1].jsonl", ["p[1].jsonl"]),
        ("p[12].jsonl", ["p1.jsonl", "p2.jsonl"]),
        ("**/*3.jsonl", ["p3.jsonl"]),
        ("*", ["p1.jsonl", "p2.jsonl", "p10.jsonl", "p[1].jsonl"]),
        ("*/*.jsonl", ["p3.jsonl"]),
        ("**", ["p3.jsonl", "p1.jsonl", "p2.jsonl", "p10.jsonl", "p[1].jsonl"]),
        ("**/p1.jsonl", ["p1.jsonl"]),
        (".old/**", [".old/p3.jsonl"]),
    ],
)
def test_globs_match_alike_on_disk_and_on_the_hub(hub, tmp_path, pattern, names):
    folder = tmp_path / "sets [old]"
    (folder / "deep").mkdir(parents=True)
    (folder / ".old").mkdir()
    for name in ["p10.jsonl", "p2.jsonl", "p1.jsonl", "p[1].jsonl", "._p3.jsonl", "deep/p3.jsonl", ".old/p3.jsonl"]:
        (folder / name).write_bytes(name.removeprefix("deep/").encode())
        hub.add("o/n", f"data/{name}", (folder / name).read_bytes())
    for source in (str(folder / pattern), f"hf://datasets/o/n/data/{pattern}"):
        assert [path.read_bytes().decode() for path in locate(source)] == names


@pytest.mark.parametrize(("name", "cause"), [("*.csv", "no file matches"), ("a.csv", "no such file"), ("", "folder")])
def test_a_local_source_without_files_is_refused(tmp_path, name, cause):
    assert cause in refusal(str(tmp_path / name))


def test_a_local_digest_covers_all_matches(tmp_path):
    (tmp_path / "1.jsonl").write_bytes(ROWS[:33])
    (tmp_path / "2.jsonl").write_bytes(ROWS[33:])
    assert len(locate(str(tmp_path / "*.jsonl"), DIGEST.upper())) == 2
    message = refusal(str(tmp_path / "1.jsonl"), DIGEST)
    assert DIGEST in message and hashlib.sha256(ROWS[:33]).hexdigest() in message


@pytest.mark.parametrize(
    ("source", "revision"),
    [
        ("hf://datasets/o/n/d/题 #1.jsonl", "main"),
        ("hf://o/n/d/题 #1.jsonl", "main"),
        ("hf://datasets/o/n@v2/d/题 #1.jsonl", "v2"),
        ("hf://datasets/o/n@a%2Fb/d/*.jsonl", "a/b"),
        ("hf://datasets/o/n@refs/convert/parquet/**/*.jsonl", "refs/convert/parquet"),
    ],
)
def test_a_hub_file_is_downloaded_once(hub, source, revision):
    hub.add("o/n", "d/题 #1.jsonl", ROWS, revision)
    [path] = locate(source, DIGEST)
    hub.requests.clear()
    assert (locate(source, DIGEST), hub.requests) == ([path], [])
    assert (path.read_bytes(), path.suffix) == (ROWS, ".jsonl")


@pytest.mark.parametrize("name", ["a.csv.gz", "..%2F..%2F..%2Fa.csv.gz", "..%5C..%5Ca.csv.gz", "题" * 200 + ".csv.gz"])
def test_a_download_keeps_its_ending_and_stays_in_the_cache(hub, name):
    hub.publish(name.replace("%2F", "/").replace("%5C", "\\"), ROWS)
    [path] = locate(f"{hub.cdn_url}/{name}?download=a/b")
    assert path.name.endswith(".csv.gz")
    assert path.resolve().parents[2] == download.cache_dir().resolve()


@pytest.mark.parametrize("from_login", [False, True])
def test_the_token_goes_to_the_hub_alone(hub, monkeypatch, tmp_path, from_login):
    if from_login:
        (tmp_path / "hf").mkdir()
        (tmp_path / "hf" / "token").write_text(f"{TOKEN}\n", encoding="utf-8")
    else:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.add("o/n", "a.jsonl", ROWS)
    hub.gated["o/n"] = TOKEN
    locate("hf://o/n/a.jsonl")
    locate(hub.publish("b.jsonl", ROWS))
    assert [sent for _, sent in hub.requests] == [f"Bearer {TOKEN}", None, None]


def test_a_next_page_on_another_host_gets_no_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    for name in "abc":
        hub.add("o/n", f"{name}.jsonl", ROWS)
    hub.next_pages_at = hub.cdn_url
    assert "HTTP 404" in refusal("hf://o/n/*.jsonl")
    assert [sent for _, sent in hub.requests] == [f"Bearer {TOKEN}", None]


def test_a_pull_request_is_a_revision_of_a_whole_data_set(hub):
    hub.add("o/n", "test.jsonl", ROWS, "refs/pr/1")
    assert locate("hf://o/n@refs/pr/1", None, None, "test")[0].read_bytes() == ROWS


@pytest.mark.parametrize("saved", ["hf_题".encode(), b"hf_\xff"], ids=["not-ascii", "not-text"])
def test_a_damaged_login_is_refused_without_being_shown(hub, tmp_path, saved):
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf" / "token").write_bytes(saved)
    message = refusal("hf://o/n/a.jsonl")
    assert "hf auth login" in message and "hf_" not in message


@pytest.mark.parametrize(("token", "cause"), [("", "no token is set"), ("hf_another_token", "has no access")])
def test_a_gated_set_says_what_to_accept_and_set(hub, monkeypatch, token, cause):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.add("o/n", "a.jsonl", ROWS)
    hub.gated["o/n"] = TOKEN
    message = refusal("hf://o/n/*.jsonl")
    assert cause in message and f"terms at {hub.url}/datasets/o/n " in message and "HF_TOKEN" in message


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("hf://o/other/a.jsonl", "missing, private or gated"),
        ("hf://o/n@v9/a.jsonl", "no such revision"),
        ("hf://o/n/b.jsonl", "no such file"),
        ("hf://o/n/d/*.jsonl", "no such file or folder"),
        ("hf://o/n/*.csv", "no file matches"),
        ("hf://datasets/o/n", "Write hf://datasets/OWNER"),
        ("hf://o/n@refs/pr/1", "no such revision"),
        ("hf://o/n/d/", "Write hf://datasets/OWNER"),
        ("hf://o/n/../../x/a.jsonl", "Write hf://datasets/OWNER"),
        ("s3://bucket/a.jsonl", "unknown kind of address"),
        ("http://127.0.0.1:port/a.jsonl", "download failed"),
    ],
)
def test_a_wrong_address_names_the_cause(hub, source, cause):
    hub.add("o/n", "a.jsonl", ROWS)
    assert cause in refusal(source)


@pytest.mark.parametrize("faults", [["cut"], [503, 429]])
def test_passing_faults_are_retried(hub, faults):
    hub.faults += faults
    assert locate(hub.publish("a.jsonl", ROWS))[0].read_bytes() == ROWS


def test_a_rate_limit_is_waited_for_as_long_as_it_asks(hub, monkeypatch):
    pauses = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=pauses.append))
    hub.faults += [(429, {"RateLimit": '"resolvers";r=0;t=55'}), (429, {"Retry-After": "30"}), 429, 429]
    assert locate(hub.publish("a.jsonl", ROWS))[0].read_bytes() == ROWS
    assert pauses == [55, 30, 5, 15]
    hub.faults += [(429, {"Retry-After": "86400"})]
    assert "It limits requests" in refusal(hub.publish("b.jsonl", ROWS))


@pytest.mark.parametrize(
    ("content", "faults", "digest", "cause"),
    [
        (ROWS, ["cut"] * 3, None, "download failed"),
        (ROWS, [500] * 3, None, "HTTP 500"),
        (ROWS, [403], None, "HTTP 403"),
        (ROWS, [], "0" * 64, DIGEST),
        (ROWS * 10, [], None, "larger than the limit"),
        (ROWS * 10, ["unsized"], None, "larger than the limit"),
        (b"<!DOCTYPE html><p>Log in", [], None, "HTML page"),
    ],
    ids=["cut", "down", "forbidden", "digest", "large", "large-unsized", "page"],
)
def test_a_bad_download_is_not_kept(hub, monkeypatch, content, faults, digest, cause):
    monkeypatch.setattr(limits, "DOWNLOAD_BYTES", 1000)
    hub.faults += faults
    assert cause in refusal(hub.publish("a.jsonl", content), digest)
    assert cached() == []


def test_a_changed_copy_in_the_cache_is_named(hub):
    url = hub.publish("a.jsonl", ROWS)
    [path] = locate(url, DIGEST)
    path.write_bytes(ROWS * 2)
    assert f"Delete the cached {path}" in refusal(url, DIGEST)


def test_an_unreachable_host_suggests_a_local_file_and_shows_no_password(hub):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        message = refusal(f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/a.csv?token=abc123")
    assert "local file" in message and "hunter2" not in message and "abc123" not in message


def test_a_cache_that_cannot_be_written_names_the_variable(hub):
    download.cache_dir().write_bytes(b"")
    assert "EVALSPEC_CACHE" in refusal(hub.publish("a.jsonl", ROWS))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(hub, monkeypatch, capsys, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    locate(hub.publish("a.jsonl", ROWS))
    out, err = capsys.readouterr()
    assert (out, "a.jsonl" in err) == ("", is_terminal)


def test_attachments_come_from_the_folder_of_the_data(hub):
    hub.add("o/n", "2023/files/a #1.txt", b"note", "v2")
    hub.publish("2023/files/a #1.txt", b"note")
    for source in ("hf://o/n@v2/2023/rows*.parquet", f"{hub.cdn_url}/2023/rows.csv"):
        path = fetch_beside(source, "files/a #1.txt")
        hub.requests.clear()
        assert (path.read_bytes(), fetch_beside(source, "./files/a #1.txt"), hub.requests) == (b"note", path, [])
        assert fetch_beside(source, "missing.txt") is None


@pytest.mark.parametrize("name", ["../a.txt", "d/../../a.txt", "/a.txt", "..\\a.txt", "C:\\a.txt", "//h/a.txt", ""])
def test_an_attachment_outside_the_folder_is_refused(hub, name):
    with pytest.raises(EvalspecError, match="outside its folder"):
        fetch_beside("hf://o/n/2023/rows.parquet", name)
    assert hub.requests == []


def export(hub, *paths):
    """Files on the branch to which the hub converts a data set."""
    for path in paths:
        hub.add("o/n", path, path.encode(), "refs/convert/parquet")


@pytest.mark.parametrize(
    ("config", "split", "wanted"),
    [
        ("en", "test", ["en/test/0000.parquet", "en/test/0001.parquet", "en/test/0002.parquet"]),
        (None, "test", ["default/test/0000.parquet"]),
        (None, None, ["default/test/0000.parquet"]),
        ("en", "train", ["en/train-part0/0000.parquet", "en/train-part1/0000.parquet"]),
        ("a b[1]", None, ["a b[1]/dev/0000.parquet"]),
    ],
)
def test_a_config_and_split_give_their_shards_in_order_and_then_need_no_network(hub, config, split, wanted):
    export(hub, ".gitattributes", "default/test/0000.parquet", "en/test2/0000.parquet", "en-gb/test/0000.parquet")
    export(hub, "en/test/index.duckdb", "en/partial-big/0000.parquet", *reversed(wanted))
    for _ in range(2):
        hub.requests.clear()
        assert [path.read_text() for path in locate("hf://datasets/o/n", None, config, split)] == wanted
    assert hub.requests == []


@pytest.mark.parametrize(
    ("source", "config", "split", "told"),
    [
        ("hf://datasets/o/n", None, "test", "several configs. Set config to one of: de, en."),
        ("hf://datasets/o/n", "en", None, "several splits. Set split to one of: big, test."),
        ("hf://datasets/o/n", "EN", "test", 'no config "EN". Did you mean "en"?'),
        ("hf://datasets/o/n", "en", "tests", 'no split "tests". Did you mean "test"?'),
        ("hf://datasets/o/n", "en", "big", "only a part"),
        ("hf://datasets/o/n@v1", "en", "test", "no such revision"),
        ("hf://datasets/o/script", None, "test", "no Parquet export"),
        ("hf://datasets/o/gone", None, "test", "missing, private or gated"),
        ("hf://datasets/o/n/en.jsonl", None, "test", "write the path as hf://datasets/OWNER/NAME"),
        ("local.jsonl", "en", None, "a data set on the hub"),
    ],
)
def test_a_split_that_cannot_be_had_whole_is_refused(hub, source, config, split, told):
    export(hub, "en/test/0000.parquet", "en/partial-big/0000.parquet", "de/test/0000.parquet")
    hub.add("o/script", "script.py", b"")
    assert told in refusal(source, None, config, split)


def test_a_gated_export_needs_the_token(hub, monkeypatch):
    export(hub, "default/test/0000.parquet")
    hub.gated["o/n"] = TOKEN
    assert "gated" in refusal("hf://datasets/o/n")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert len(locate("hf://datasets/o/n")) == 1
