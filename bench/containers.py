"""Compare a command in the open shell with one exec of the engine, and run many rollouts in containers."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from aiohttp import web
from run import hardware

from evalspec.core.records import Sample
from evalspec.environments.container import ContainerEnvironment
from evalspec.settings.agent import BashSettings
from evalspec.spec.load import load_spec
from evalspec.tools.base import Context

SHELL_TARGET, MEMORY_TARGET = 0.2, 300
COMMANDS = 10  # in each rollout
COMMAND = "ls / >>/tmp/listed"


def spec_for(engine: str, image: str) -> dict[str, object]:
    environment = {"engine": engine, "image": image, "solution": COMMAND, "verify": "[ -s /tmp/listed ]"}
    return {"template": "reward", "data": "rows.jsonl", "environment": environment}


async def seconds_a_command(engine: str, image: str) -> tuple[float, float]:
    """Through the tool, and through an exec. They take turns, so that a busy spell does not fall on one of them."""
    environment = ContainerEnvironment(load_spec(spec_for(engine, image)), BashSettings())
    ours, execs = [], []
    async with AsyncExitStack() as resources:
        await environment.open(resources, [])
        (bash,) = (await environment.start(Sample("0", "", None, {}), resources)).functions
        start = [engine, "run", "--detach", "--rm", "--network=none", "--stop-timeout=0", image, "sleep", "600"]
        other = subprocess.check_output(start, text=True).strip()
        resources.callback(subprocess.run, [engine, "rm", "--force", other], capture_output=True)
        for _ in range(30):
            began = time.perf_counter()
            assert await bash.call({"command": COMMAND}, Context()) == "[exit code 0]"
            between = time.perf_counter()
            subprocess.run([engine, "exec", other, "bash", "-c", COMMAND], check=True)
            ours.append(between - began)
            execs.append(time.perf_counter() - between)
    return median(ours), median(execs)


async def run_rollouts(engine: str, image: str, count: int) -> tuple[float, float]:
    """The whole command's seconds, and the megabytes of its largest process."""

    async def reply(request: web.Request) -> web.Response:
        done = sum(message["role"] == "assistant" for message in (await request.json())["messages"])
        function = {"name": "bash", "arguments": json.dumps({"command": COMMAND})}
        calls = [{"id": f"c{done}", "type": "function", "function": function}] if done < COMMANDS else None
        message = {"role": "assistant", "content": "Done.", "tool_calls": calls}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    application = web.Application()
    application.router.add_post("/v1/chat/completions", reply)
    server = web.AppRunner(application)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{server.addresses[0][1]}/v1"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows.jsonl").write_text("".join(json.dumps({"input": f"Task {n}"}) + "\n" for n in range(count)))
        Path(folder, "bench.yaml").write_text(json.dumps(spec_for(engine, image)))
        command = [sys.executable, "-m", "evalspec", "run", "bench.yaml", "model=m", f"model.base_url={url}", "--json"]
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
            _, status, usage = await asyncio.to_thread(os.wait4, process.pid, 0)
            seconds = time.perf_counter() - began
            assert process.stdout
            if status or json.load(process.stdout)["headline"]["value"] != 1:
                sys.exit("evalspec did not do the work.")
    await server.cleanup()
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="an image on this machine that has bash, ls and sleep")
    parser.add_argument("--engine", default="podman", help="default: podman")
    parser.add_argument("--rollouts", type=int, default=40, metavar="N", help="default: 40")
    arguments = parser.parse_args()
    ours, one_exec = asyncio.run(seconds_a_command(arguments.engine, arguments.image))
    seconds, memory = asyncio.run(run_rollouts(arguments.engine, arguments.image, arguments.rollouts))
    verdicts = {True: "Met", False: "**Missed**"}
    print(f"Hardware: {hardware()}. Targets: at most {SHELL_TARGET}x an exec, and {MEMORY_TARGET} MB.")
    print(
        f"- {verdicts[ours <= SHELL_TARGET * one_exec]} ({ours / one_exec:.3f}x). "
        f"A command: {ours * 1000:.1f} ms, and {one_exec * 1000:.0f} ms with an exec."
    )
    print(
        f"- {verdicts[memory < MEMORY_TARGET]} ({memory:.0f} MB). {arguments.rollouts} rollouts of {COMMANDS} "
        f"commands: {seconds:.0f} s, or {seconds / arguments.rollouts / one_exec:.1f} execs each."
    )


if __name__ == "__main__":
    main()
