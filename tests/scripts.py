"""Scripted misbehaviour for an Endpoint, and the two ways to reach one."""

import asyncio
import json
from collections import Counter

import pytest
from aiohttp import web
from endpoint import error
from project import add, model, number_in

KEY = "sk-test-0123456789abcdefghij"

both_providers = pytest.mark.parametrize("provider", ["compatible", "openai"])


def reach(project, endpoint, provider="compatible"):
    """The overrides that send the model's requests, with KEY, to the endpoint."""
    if provider == "openai":
        project.env |= {"OPENAI_BASE_URL": endpoint.url, "OPENAI_API_KEY": KEY}
        return ["model=m"]
    project.env["MY_KEY"] = KEY
    return [*model(endpoint), "model.api_key_env=MY_KEY"]


def pool(endpoints, key="model"):
    return [f"{key}=m", f"{key}.base_url={json.dumps([endpoint.url for endpoint in endpoints])}"]


def asked(*endpoints):
    """How often each of `sums` was asked."""
    return Counter(number_in(request) for endpoint in endpoints for request in endpoint.requests)


def stored(project, stem="answers"):
    paths = (project.path / "runs").rglob(f"{stem}.jsonl")
    return [json.loads(line) for path in paths for line in path.read_text(encoding="utf-8").splitlines()]


def after(seconds, reply=add):
    async def delayed(request):
        await asyncio.sleep(seconds)
        return reply(request)

    return delayed


def until(released):
    """Holds every reply back while the list is empty."""

    async def held(request):
        while not released:
            await asyncio.sleep(0.01)
        return add(request)

    return held


def drop(request):
    request.http.transport.abort()
    return web.Response()


async def hang(request):
    await asyncio.sleep(600)


async def _begin(request, length):
    response = web.StreamResponse(headers={"Content-Length": str(length)})
    await response.prepare(request.http)
    await response.write(b'{"choices": ')
    return response


async def trickle(request):
    response = await _begin(request, 100_000)
    while True:
        await asyncio.sleep(0.05)
        await response.write(b" ")


async def break_off(request):
    response = await _begin(request, 100)
    request.http.transport.abort()
    return response


PASSING_FAULTS = [
    *(lambda _, status=status: error(status, "try again") for status in (408, 409, 429, 500, 502, 503, 504, 529)),
    lambda _: web.Response(text="<html>Welcome</html>"),
    lambda _: web.Response(text='{"choices": [{"mess'),
    lambda _: web.Response(body=b"\xff\xfe"),
    lambda _: web.Response(status=204),
    lambda _: {"error": {"message": "upstream failed", "code": 502}},
    lambda _: {"choices": []},
    lambda _: {"choices": [{"finish_reason": "insufficient_system_resource", "message": {"content": "1"}}]},
    lambda _: [1],
    drop,
    break_off,
    hang,
    trickle,
]
