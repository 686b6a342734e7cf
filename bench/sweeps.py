"""How busy a sweep keeps its server, and how its cost grows with the number of jobs that share a model's folder."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web
from works import Work, reply_to, write_data

JOBS, QUESTIONS, CONCURRENCY = 8, 60, 20
GROWTH_QUESTIONS, SHARDED_QUESTIONS = 300, 5_000


class Server:
    """With `uneven`, most replies take a third of a second and one in twenty takes ten times as long."""

    def __init__(self, *, uneven: bool) -> None:
        self.uneven = uneven
        self.requests = self.in_flight = self.peak = 0
        self.first = self.last = 0.0

    async def handle(self, request: web.Request) -> web.Response:
        number = int(re.findall(r"Crate (\d+) ", await request.text())[0])
        self.first = self.first or time.perf_counter()
        self.requests, self.in_flight = self.requests + 1, self.in_flight + 1
        self.peak = max(self.peak, self.in_flight)
        if self.uneven:
            await asyncio.sleep(3 if number % 20 == 0 else random.Random(number).uniform(0.1, 0.5))
        self.in_flight, self.last = self.in_flight - 1, time.perf_counter()
        message = {"role": "assistant", "content": reply_to(number)}
        return web.json_response({"choices": [{"finish_reason": "stop", "message": message}]})


async def measure(questions: int, arguments: list[str], *, uneven: bool) -> tuple[Server, float, float]:
    """The server's counts, and the command's seconds of CPU and peak megabytes."""
    server, app = Server(uneven=uneven), web.Application()
    app.router.add_post("/{path:.*}", server.handle)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder / "data.jsonl", Work("", questions, (), ()))
        (folder / "bench.yaml").write_text("template: match\ndata: data.jsonl\nmodel: m\n", encoding="utf-8")
        members = [{"spec": "bench.yaml", "name": f"part{n}", "system": f"Part {n}."} for n in range(JOBS)]
        (folder / "suite.yaml").write_text(f"suite: {json.dumps(members)}\n", encoding="utf-8")
        common = [f"model.base_url=http://127.0.0.1:{runner.addresses[0][1]}/v1", f"concurrency={CONCURRENCY}"]
        command = [sys.executable, "-m", "evalspec", "run", *arguments, *common]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            _, status, usage = await asyncio.to_thread(os.wait4, process.pid, 0)
    await runner.cleanup()
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return server, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def systems(count: int) -> str:
    return "system=" + ",".join(f"v{number}" for number in range(count))


async def main() -> None:
    print(f"### {JOBS} jobs of {QUESTIONS} questions with uneven replies, {CONCURRENCY} in flight\n")
    print("| command | span | most in flight |\n| --- | ---: | ---: |")
    whole = 0.0
    for title, questions, arguments in [
        ("one run of them all", JOBS * QUESTIONS, ["bench.yaml"]),
        ("a sweep over models", QUESTIONS, ["bench.yaml", "-m", f"model=range({JOBS})"]),
        ("a sweep within one model's folder", QUESTIONS, ["bench.yaml", "-m", systems(JOBS)]),
        ("a suite", QUESTIONS, ["suite.yaml"]),
    ]:
        server, _, _ = await measure(questions, arguments, uneven=True)
        if server.requests != JOBS * QUESTIONS:
            sys.exit(f"{title} made {server.requests} requests.")
        span = server.last - server.first
        whole = whole or span
        print(f"| {title} | {span:.1f} s ({span / whole:.2f}x) | {server.peak} |", flush=True)

    print(f"\n### Jobs of {GROWTH_QUESTIONS} questions in one model's folder, instant replies\n")
    print("| jobs | CPU | memory |\n| ---: | ---: | ---: |")
    for jobs in (10, 100):
        _, seconds, megabytes = await measure(GROWTH_QUESTIONS, ["bench.yaml", "-m", systems(jobs)], uneven=False)
        print(f"| {jobs} | {seconds:.1f} s | {megabytes:.0f} MB |", flush=True)

    print(f"\n### {SHARDED_QUESTIONS:,} questions in shards, instant replies\n")
    print("| shards | CPU | memory |\n| ---: | ---: | ---: |")
    for count in (10, 100):
        shards = "shard=" + ",".join(f"{number + 1}/{count}" for number in range(count))
        server, seconds, megabytes = await measure(SHARDED_QUESTIONS, ["bench.yaml", "-m", shards], uneven=False)
        if server.requests != SHARDED_QUESTIONS:
            sys.exit(f"{count} shards made {server.requests} requests.")
        print(f"| {count} | {seconds:.1f} s | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
