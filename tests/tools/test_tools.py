"""Opening tools, and what they all share. The other test_tools files use the helpers here."""

import asyncio
import os
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalspec.settings.agent import AgentSettings
from evalspec.spec.layer import Layer, Place
from evalspec.support.errors import EvalspecError
from evalspec.tools import Toolbox
from evalspec.tools.base import Context
from evalspec.tools.documents.formats import excerpt


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


class Written(Layer):
    """Stands in for a spec."""

    def place(self, key):
        return Place(key, Path())

    def is_set(self, key):
        return self.get(tuple(key.split("."))) is not None


def toolbox(entries, **agent):
    block = msgspec.to_builtins({"tools": entries, **agent}, enc_hook=str)
    return Toolbox(msgspec.convert(block, AgentSettings), Written({"agent": block}, {}))


@asynccontextmanager
async def open_tools(entries, **agent):
    async with AsyncExitStack() as resources:
        yield await toolbox(entries, **agent).open(resources)


def call_all(entry, calls, files=(), **agent):
    """The results of calling one tool with each of the arguments, all at once."""

    async def main():
        async with open_tools([entry], **agent) as (tool,):
            return await asyncio.gather(
                *(tool.call(arguments, Context(files=list(map(str, files)))) for arguments in calls)
            )

    return asyncio.run(main())


def call(entry, files=(), **arguments):
    return call_all(entry, [arguments], files)[0]


def open_and_close(*entries):
    async def main():
        async with open_tools(entries) as tools:
            return tools

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["search"], "SERPER_API_KEY is not set"),
        ([{"search": {"engine": "searxng"}}], "search.url"),
        ([{"search": {"url": "127.0.0.1:8888"}}], "search.url"),
        ([{"search": {"engine": "corpus"}}], "needs its file"),
        ([{"search": {"engine": "serper", "path": "corpus.jsonl"}}], "only engine: corpus"),
        ([{"search": {"url": "http://127.0.0.1:8888", "path": "corpus.jsonl"}}], "has no url"),
        (["visit", {"visit": {"max_chars": 5}}], 'two tools are called "visit"'),
        ([{"visit": {"block_hosts": ["https://example.org/answers"]}}], "block_hosts.*is not a host"),
        ([{"visit": {"block_hosts": ["*.example.org"]}}], "is not a host"),
        ([{"visit": {"allow_hosts": ["example.org:http"]}}], "allow_hosts.*is not a host"),
        ([{"mcp": None}], "either command"),
    ],
)
def test_what_is_wrong_from_the_start_is_refused_on_opening(entries, message, monkeypatch):
    monkeypatch.delenv("SERPER_API_KEY", raising=False)
    with pytest.raises(EvalspecError, match=message):
        open_and_close(*entries)


@pytest.mark.parametrize(("tool", "module"), [("visit", "trafilatura"), ("read_file", "docx"), ("mcp", "mcp")])
def test_a_missing_extra_is_named(tool, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(EvalspecError, match='"agent" extra'):
        open_and_close({tool: None})


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, evalspec.tools; print({'aiohttp', 'mcp', 'trafilatura', 'tantivy', 'lxml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(("tool", "name"), [("visit", "url"), ("read_file", "files")])
def test_bad_arguments_go_back_to_the_model(tool, name):
    bad = [{name: value} for value in (None, "", " ", [], 7, ["a", 7], [["a"]], {"a": 1}, ["a"] * 11)]
    assert all(text.startswith(f'Error: "{name}"') for text in call_all(tool, [{}, *bad]))
    offsets = [{name: "a", "offset": offset} for offset in (-1, 1.5, "next", [1], True, 10**30, "²")]
    assert all(text.startswith('Error: "offset"') for text in call_all(tool, offsets))
    assert call_all(tool, [["a"]]) == ["Error: the arguments must be a JSON object."]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab\n"), max_size=6), st.integers(1, 9))
def test_following_the_offsets_gives_the_whole_text_once(rest, max_chars):
    pieces, parts, more = ["x", *rest], [], "0"
    while more:
        part, _, note = excerpt(pieces, int(more), max_chars).with_note().partition("\n\n[Cut here.")
        parts.append(part)
        more = "".join(filter(str.isdigit, note))
    assert "".join(parts) == "".join(pieces)
    assert max(map(len, parts)) <= max_chars
