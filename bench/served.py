"""Runs the command against a server in this process, and checks that it graded every question."""

import asyncio
import math
import re
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from measure import Figures, _timed
from works import Work, expected_accuracy, reply_to, write_data


def answer_to(text: str) -> str:
    return reply_to(int(re.findall(r"Crate (\d+) ", text)[0]))


def completion(text: str) -> dict[str, object]:
    """The chat API's reply to the request with this text."""
    message = {"role": "assistant", "content": answer_to(text)}
    usage = {"prompt_tokens": 30, "completion_tokens": 5}
    return {"model": "m", "choices": [{"index": 0, "finish_reason": "stop", "message": message}], "usage": usage}


@asynccontextmanager
async def serving(*routes: web.RouteDef) -> AsyncIterator[str]:
    """The base URL."""
    app = web.Application(client_max_size=1 << 30)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def cost(questions: int, arguments: list[str], files: dict[str, str] | None = None) -> Figures:
    """Of `evalspec run`, in a new folder with bench.yaml and these files. Of several jobs, the last is checked."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder / "data.jsonl", Work("", questions, (), ()))
        for file, text in {"bench.yaml": "template: match\ndata: data.jsonl\nmodel: m\n", **(files or {})}.items():
            (folder / file).write_text(text, encoding="utf-8")
        command = [sys.executable, "-m", "evalspec", "run", *arguments, "--json"]
        figures, summary = await asyncio.to_thread(_timed, " ".join(arguments), command, folder, {})
    is_right = math.isclose(summary["metrics"]["accuracy"], expected_accuracy(questions))
    if summary["counts"]["graded"] != questions or not is_right:
        sys.exit(f"{' '.join(arguments)} did not do the work.")
    return figures
