"""The memory that requests take while they wait for a batch, against the same requests sent one by one."""

import asyncio
import json
import sys
import time

from aiohttp import web
from served import completion, cost, serving

FEW, MANY = 2_000, 20_000
MOST_MEMORY = 150


class Service:
    """A Batch API whose batches have ended when they are first polled."""

    def __init__(self) -> None:
        self.files: list[bytes] = []

    async def reply(self, request: web.Request) -> web.Response:
        return web.json_response(completion(await request.text()))

    async def upload(self, request: web.Request) -> web.Response:
        with (await request.post())["file"].file as file:
            self.files.append(file.read())
        return web.json_response({"id": str(len(self.files) - 1)})

    async def create(self, request: web.Request) -> web.Response:
        file = (await request.json())["input_file_id"]
        return web.json_response({"id": file, "status": "validating", "created_at": int(time.time())})

    async def poll(self, request: web.Request) -> web.Response:
        file = request.match_info["id"]
        return web.json_response({"id": file, "status": "completed", "output_file_id": file})

    async def download(self, request: web.Request) -> web.Response:
        def outcome(line: str) -> str:
            response = {"status_code": 200, "body": completion(line)}
            return json.dumps({"custom_id": json.loads(line)["custom_id"], "response": response}) + "\n"

        return web.Response(text="".join(map(outcome, self.files[int(request.match_info["id"])].decode().splitlines())))


async def main() -> None:
    service = Service()
    routes = [
        web.post("/v1/chat/completions", service.reply),
        web.post("/v1/files", service.upload),
        web.post("/v1/batches", service.create),
        web.get("/v1/batches/{id}", service.poll),
        web.get("/v1/files/{id}/content", service.download),
    ]
    print("| requests | sent | CPU | memory |\n| ---: | --- | ---: | ---: |")
    async with serving(*routes) as url:
        for count, is_batched in [(MANY, False), (FEW, True), (MANY, True)]:
            figures = await cost(count, ["bench.yaml", f"model.base_url={url}", f"model.batch={is_batched}"])
            way = "in a batch" if is_batched else "one by one"
            print(f"| {count:,} | {way} | {figures['CPU']:.1f} s | {figures['memory']:.0f} MB |", flush=True)
    if [file.count(b"\n") for file in service.files] != [FEW, MANY]:
        sys.exit("The requests did not all wait for one batch.")
    verdict = "met" if figures["memory"] <= MOST_MEMORY else "MISSED"
    print(f"\n{MANY:,} requests that wait for a batch, in at most {MOST_MEMORY} MB: {verdict}.")


if __name__ == "__main__":
    asyncio.run(main())
