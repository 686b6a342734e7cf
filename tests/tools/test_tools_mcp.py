import asyncio
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from test_tools import no_proxy, open_and_close, open_tools  # noqa: F401

from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.tools.base import Context

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
KEY = "mcp-key-for-tests"


@asynccontextmanager
async def calling(settings):
    async with open_tools([{"mcp": settings | {"shared": True}}]) as tools:
        by_name = {tool.name: tool for tool in tools}
        yield lambda tool, **arguments: by_name[tool].call(arguments, Context())


@pytest.fixture
def http(monkeypatch):
    monkeypatch.setenv("VAULT", KEY)
    with subprocess.Popen([*COMMAND, "--http", KEY], stdout=subprocess.PIPE, text=True) as process:
        yield {"url": process.stdout.readline().strip(), "api_key_env": "VAULT"}
        process.kill()


@pytest.fixture(params=["stdio", "http"])
def server(request):
    return request.getfixturevalue("http") if request.param == "http" else {"command": COMMAND}


def test_results_and_tool_errors_reach_the_model_but_a_dead_server_does_not(server):
    async def main():
        async with calling(server) as call:
            assert await call("vault_code", vault="north") == "7319"
            echoes = await asyncio.gather(*(call("text_repeat", text=str(n)) for n in range(64)))
            assert echoes == [str(n) for n in range(64)]
            assert await call("text_repeat", text="\ud83d") == "\ufffd"
            assert (await call("text_repeat", text="a", times=2_000_000)).endswith("100000 of 2000000 characters.]")
            assert "image content" in await call("picture")
            assert (await call("vault_code", vault="west")).startswith("Error:")
            assert (await call("vault_code", door=1)).startswith("Error:")

            in_flight = await asyncio.gather(call("wait", seconds=60), call("crash"), return_exceptions=True)
            assert [type(error) for error in in_flight] == [RolloutError, RolloutError]
            with pytest.raises(RolloutError, match="is down" if "url" in server else "is down.*out of luck"):
                await call("vault_code", vault="north")

    asyncio.run(main())


def test_a_slow_call_is_the_models_problem_while_the_server_responds():
    async def main():
        async with calling({"command": COMMAND, "timeout": 0.2}) as call:
            return await call("wait", seconds=60)

    assert asyncio.run(main()) == "Error: no result in 0.2 seconds."


def test_a_server_gets_only_its_own_variables_and_their_keys_stay_hidden(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-server")

    async def main():
        async with calling({"command": COMMAND, "env": {"LEVEL": "3", "ITS_TOKEN": KEY}}) as call:
            values = [await call("variable", name=name) for name in ("LEVEL", "ITS_TOKEN", "OPENAI_API_KEY")]
            raise LookupError(values)

    # The error also shows that the SDK's task groups do not wrap what passes through.
    with pytest.raises(LookupError) as caught:
        asyncio.run(main())
    assert caught.value.args == (["3", "***", "unset"],)


def test_a_refused_key_is_reported_on_opening(http, monkeypatch):
    monkeypatch.setenv("VAULT", "another-key")
    with pytest.raises(EvalspecError, match="HTTP 401"):
        open_and_close({"mcp": http})


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program-for-evalspec"], "cannot connect to no-such-program"),
        ([sys.executable, "-c", "import absent_module"], "No module named 'absent_module'"),
        ([sys.executable, "-c", "import sys; print('hello', flush=True); sys.stdin.read()"], "no answer in 2 seconds"),
    ],
    ids=["missing", "crashes", "silent"],
)
def test_a_command_that_does_not_start_is_reported_on_opening(command, message, monkeypatch):
    monkeypatch.setattr("evalspec.tools.mcp_connection.SECONDS_TO_START", 0)
    with pytest.raises(EvalspecError, match=message):
        open_and_close({"mcp": {"command": command, "timeout": 2 if "hello" in command[-1] else 60}})


INTERRUPTED = """
import asyncio, signal, sys
from test_tools import open_tools
from evalspec.tools.base import Context

async def main():
    interrupted = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
    mcp = {"command": sys.argv[1:], "shared": True}
    async with open_tools(["read_file", {"mcp": mcp}]) as (read_file, vault_code, *_):
        await read_file.call({"files": "mcp_server.py"}, Context(files=sys.argv[2:]))
        print("ready", flush=True)
        await interrupted.wait()
        print(await vault_code.call({"vault": "south"}, Context()))
        print((await read_file.call({"files": "mcp_server.py"}, Context(files=sys.argv[2:])))[:15])

asyncio.run(main())
"""


@pytest.mark.skipif(os.name != "posix", reason="signals a process group, as a terminal does")
def test_ctrl_c_does_not_reach_the_tools_processes():
    command = [sys.executable, "-c", INTERRUPTED, *COMMAND]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, cwd=Path(__file__).parent
    ) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.read() == "2046\n# mcp_server.py\n"
