"""What each way to reach a model costs against the chat API, for few instant replies and for ten times as many."""

import asyncio
import json

from aiohttp import web
from served import answer_to, completion, cost, serving

FEW, MANY = 1_000, 10_000
FUNCTIONS = """\
import re

def plain(messages):
    number = int(re.findall(r"Crate (\\d+) ", messages[-1]["content"])[0])
    return "unknown" if number % 4 == 3 else str(number + 7)

async def awaited(messages):
    return plain(messages)
"""
USAGE = {"input_tokens": 30, "output_tokens": 5}


def whole_or_streamed(request: str, body: object, events: list[object]) -> web.Response:
    if '"stream"' not in request:
        return web.json_response(body)
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


async def chat(request: web.Request) -> web.Response:
    text = await request.text()
    deltas = [{"choices": [{"delta": {"content": piece}}]} for piece in answer_to(text)]
    last = completion(text) | {"choices": [{"finish_reason": "stop"}]}
    return whole_or_streamed(text, completion(text), [*deltas, last])


async def messages(request: web.Request) -> web.Response:
    text = await request.text()
    body = {"content": [{"type": "text", "text": answer_to(text)}], "stop_reason": "end_turn", "usage": USAGE}
    deltas = [{"type": "text_delta", "text": piece} for piece in answer_to(text)]
    events = [
        {"type": "message_start", "message": {"usage": USAGE}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    return whole_or_streamed(text, body, events)


async def responses(request: web.Request) -> web.Response:
    text = await request.text()
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer_to(text)}]}
    body = {"status": "completed", "output": [item], "usage": USAGE}
    deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in answer_to(text)]
    return whole_or_streamed(text, body, [*deltas, {"type": "response.completed", "response": body}])


async def application(request: web.Request) -> web.Response:
    return web.json_response({"answer": answer_to(await request.text())})


async def listed(request: web.Request) -> web.Response:
    return web.json_response({"data": [{"id": "m", "root": "/weights", "owned_by": "vllm"}]})


async def main() -> None:
    routes = [
        web.post("/v1/chat/completions", chat),
        web.post("/v1/messages", messages),
        web.post("/v1/responses", responses),
        web.post("/v1/ask", application),
        web.post("/v1/vllm/v1/chat/completions", chat),
        web.get("/v1/vllm/v1/models", listed),
    ]
    async with serving(*routes) as url:
        served, streamed = f"model.base_url={url}", "model.stream=true"
        http = ["model.provider=http", "model.request={q:'{{ question }}'}", "model.reply=answer"]
        ways = {
            "chat": [served],
            "chat, streamed": [served, streamed],
            "chat, at a server that reports its weights": [f"{served}/vllm/v1"],
            "messages": [served, "model.api=messages", "model.stream=false"],
            "messages, streamed": [served, "model.api=messages"],
            "responses": [served, "model.api=responses"],
            "responses, streamed": [served, "model.api=responses", streamed],
            "http": [f"{served}/ask", *http],
            "python:, a function": ["model=python:functions:plain"],
            "python:, an async function": ["model=python:functions:awaited"],
        }
        print(f"| model | CPU for {FEW:,} | CPU for {MANY:,} | against chat | memory |\n| --- |{' ---: |' * 4}")
        of_chat = 0.0
        for title, overrides in ways.items():
            arguments, files = ["bench.yaml", "concurrency=64", *overrides], {"functions.py": FUNCTIONS}
            few, many = await cost(FEW, arguments, files), await cost(MANY, arguments, files)
            of_chat = of_chat or many["CPU"]
            figures = (
                f"{few['CPU']:.1f} s | {many['CPU']:.1f} s | {many['CPU'] / of_chat:.2f}x | {many['memory']:.0f} MB"
            )
            print(f"| {title} | {figures} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
