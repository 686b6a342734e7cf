"""Run episodes with an MCP environment and a simulated user, and compare with a plain client that does the same."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web
from endpoint import prose
from programs import timed
from run import hardware

CONCURRENCY = 16
RESULT = prose(1000)
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("reset", "look_up", "verify")]


class World:
    """The agent, the user and the environment. In each round the user asks, and the agent makes a call and replies."""

    def __init__(self, rounds: int) -> None:
        self.rounds, self.sessions = rounds, count()
        self.calls: Counter[str] = Counter()  # by session
        self.requests = 0

    async def chat(self, request: web.Request) -> web.Response:
        body = await request.json()
        messages, self.requests = body["messages"], self.requests + 1
        message: dict[str, Any] = {"role": "assistant", "content": "It is on its way."}
        if body["model"] == "user":
            is_done = sum(each["role"] == "assistant" for each in messages) == self.rounds
            message["content"] = "###STOP###" if is_done else "Where is my next order?"
        elif messages[-1]["role"] == "user":
            function = {"name": "look_up", "arguments": json.dumps({"order": len(messages)})}
            message |= {"content": None, "tool_calls": [{"id": "c", "type": "function", "function": function}]}
        usage = {"prompt_tokens": 100 * len(messages), "completion_tokens": 10}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    async def mcp(self, request: web.Request) -> web.Response:
        body = await request.json()
        if "id" not in body:
            return web.Response(status=202)
        session = request.headers.get("Mcp-Session-Id") or str(next(self.sessions))
        result: dict[str, Any] = {"tools": TOOLS}
        if body["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "world", "version": "1"}}
            result = {"protocolVersion": body["params"]["protocolVersion"], **about}
        elif body["method"] == "tools/call":
            name = body["params"]["name"]
            self.calls[session] += name == "look_up"
            text = str(int(self.calls[session] == self.rounds)) if name == "verify" else RESULT
            result = {"content": [{"type": "text", "text": text}]}
        reply = {"jsonrpc": "2.0", "id": body["id"], "result": result}
        return web.json_response(reply, headers={"Mcp-Session-Id": session})


async def plain_client(url: str, episodes: int) -> None:
    """On aiohttp and the MCP library. It stores nothing."""
    import mcp

    async def ask(model: str, messages: list[Any]) -> Any:
        async with http.post(f"{url}/v1/chat/completions", json={"model": model, "messages": messages}) as response:
            messages.append((await response.json())["choices"][0]["message"])
        return messages[-1]

    async def episode() -> float:
        async with room, mcp.Client(f"{url}/mcp", mode="legacy") as world:

            async def call(name: str, arguments: dict[str, Any]) -> str:
                return (await world.call_tool(name, arguments)).content[0].text

            agent, user = [{"role": "system", "content": await call("reset", {})}], []
            while (said := (await ask("user", user))["content"]) != "###STOP###":
                agent.append({"role": "user", "content": said})
                while calls := (await ask("agent", agent)).get("tool_calls"):
                    result = await call("look_up", json.loads(calls[0]["function"]["arguments"]))
                    agent.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": result})
                user.append({"role": "user", "content": agent[-1]["content"]})
            return float(await call("verify", {"messages": agent}))

    room = asyncio.Semaphore(CONCURRENCY)
    async with aiohttp.ClientSession() as http:
        rewards = await asyncio.gather(*(episode() for _ in range(episodes)))
    print(json.dumps({"headline": {"value": sum(rewards) / episodes}}))


def commands(folder: Path, url: str, episodes: int) -> dict[str, list[str]]:
    rows = (json.dumps({"input": f"You are customer {number}."}) + "\n" for number in range(episodes))
    (folder / "rows.jsonl").write_text("".join(rows), encoding="utf-8")
    spec = {
        "template": "reward",
        "data": "rows.jsonl",
        "concurrency": CONCURRENCY,
        "model": {"name": "agent", "base_url": f"{url}/v1"},
        "user": {"model": {"name": "user", "base_url": f"{url}/v1"}},
        "agent": {"max_turns": 10_000, "max_context_tokens": 10**7},
        "environment": {"mcp": {"url": f"{url}/mcp"}},
    }
    (folder / "bench.yaml").write_text(json.dumps(spec), encoding="utf-8")
    return {
        "evalspec": [sys.executable, "-m", "evalspec", "run", "bench.yaml", "--json"],
        "a plain client": [sys.executable, str(Path(__file__).resolve()), "--plain", url, str(episodes)],
    }


async def measure(episodes: int, rounds: int) -> None:
    world, application = World(rounds), web.Application(client_max_size=1 << 30)
    application.add_routes([web.post("/v1/chat/completions", world.chat), web.post("/mcp", world.mcp)])
    server = web.AppRunner(application, access_log=None)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for name, command in commands(Path(folder), f"http://127.0.0.1:{server.addresses[0][1]}", episodes).items():
            world.requests = 0
            seconds.append((await asyncio.to_thread(timed, partial(run, name, command, folder)))[1])
            if world.requests < episodes * (3 * rounds + 1):
                sys.exit(f"{name} did not do the work: it made {world.requests} requests.")
    await server.cleanup()
    own, floor = seconds
    print(f"- {episodes} episodes of {2 * rounds} turns: {own / floor:.2f}x. CPU: {own:.2f} s, and {floor:.2f} s.")


def run(name: str, command: list[str], folder: str) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    if done.returncode or json.loads(done.stdout)["headline"]["value"] != 1:
        sys.exit(f"{done.stderr}\n{name} did not do the work.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plain", nargs=2, help=argparse.SUPPRESS)
    if plain := parser.parse_args().plain:
        asyncio.run(plain_client(plain[0], int(plain[1])))
        return
    print(f"Hardware: {hardware()}. evalspec against a plain client.")
    for episodes, rounds in [(100, 5), (5, 15), (5, 150)]:
        asyncio.run(measure(episodes, rounds))


if __name__ == "__main__":
    main()
