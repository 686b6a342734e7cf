"""OpenAI's Batch API, and the receipts on disk that keep a batch from being submitted twice."""

import asyncio
import io
import math
import os
import time
from collections.abc import Awaitable, Callable, Collection
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec

from evalspec.models.connection import Connection
from evalspec.models.faults import RETRIED, Fault, Kind
from evalspec.models.provider import RECEIPTS
from evalspec.support import jsonio
from evalspec.support.backoff import Backoff
from evalspec.support.disk import replace_file
from evalspec.support.errors import EvalspecError

Result = TypeVar("Result")

_FIRST_PAUSES = (0.25, 0.5, 1, 2, 4, 8, 16)
_LONGEST_PAUSE = 30
# A batch that was being created when the connection or the process ended may take this long to be listed.
_SECONDS_TO_APPEAR = 2
# How far the service's clock may be behind ours.
_CLOCK_SECONDS = 24 * 3600


class Receipt(msgspec.Struct):
    """A batch, and those of its requests whose outcomes are not yet in the run's records.

    It is on disk before the batch is created, so `batch_id` is empty where that may or may not have happened.
    """

    name: str
    at: float
    file_id: str
    ids: list[str]
    adjusted: tuple[str, ...]  # how its requests differ from the spec's
    batch_id: str = ""


class Receipts:
    """A file for each batch, since shards and the jobs of a sweep share the model's folder."""

    def __init__(self, model_folder: Path) -> None:
        self.folder = model_folder / RECEIPTS

    def oldest_first(self) -> list[Receipt]:
        receipts = filter(None, map(self._read, self.folder.glob("*.json")))
        return sorted(receipts, key=lambda receipt: receipt.at)

    def new(self, file_id: str, ids: list[str], adjusted: tuple[str, ...]) -> Receipt:
        """It takes the requests over from any earlier batch."""
        earlier = self.oldest_first()
        receipt = Receipt(os.urandom(8).hex(), time.time(), file_id, ids, adjusted)
        self.save(receipt)
        for other in earlier:
            self.remove(other, set(ids))
        return receipt

    def save(self, receipt: Receipt) -> None:
        self.folder.mkdir(exist_ok=True)
        replace_file(self.path(receipt), [msgspec.json.encode(receipt)])

    def remove(self, receipt: Receipt, ids: Collection[str]) -> None:
        """Take requests off a receipt, which is deleted with the last one."""
        stored = self._read(self.path(receipt))
        if not stored:
            return
        left = [id for id in stored.ids if id not in ids]
        if not left:
            self.path(receipt).unlink(missing_ok=True)
        elif left != stored.ids:
            self.save(msgspec.structs.replace(stored, ids=left))

    def path(self, receipt: Receipt) -> Path:
        return self.folder / f"{receipt.name}.json"

    def _read(self, path: Path) -> Receipt | None:
        try:
            return msgspec.json.decode(path.read_bytes(), type=Receipt)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise EvalspecError(f"{path}: it is damaged ({error}). Delete it to submit its requests again.") from None


class _Response(msgspec.Struct):
    status_code: int
    body: msgspec.Raw = msgspec.Raw(b"null")


class Line(msgspec.Struct):
    """The outcome of one request: a `response` of any status, or an `error` if it was never run."""

    custom_id: str
    response: _Response | None = None
    error: dict[str, Any] | None = None

    @property
    def has_failed(self) -> bool:
        return self.response is None or self.response.status_code != 200


def _read_line(text: bytes) -> Line | None:
    """None if it is torn. Its request then counts as not run, and goes into the next batch."""
    try:
        # Through jsonio first, which takes half an emoji.
        return msgspec.json.decode(msgspec.json.encode(jsonio.loads(text)), type=Line)
    except (ValueError, msgspec.DecodeError):
        return None


class Counts(msgspec.Struct):
    total: int = 0
    completed: int = 0
    failed: int = 0


class Job(msgspec.Struct):
    """A batch, as the service describes it."""

    id: str
    status: str
    input_file_id: str | None = None
    created_at: float = math.inf
    output_file_id: str | None = None
    error_file_id: str | None = None
    request_counts: Counts | None = None
    errors: dict[str, Any] | None = None


class _Page(msgspec.Struct):
    data: list[Job]
    has_more: bool | None = None


class _File(msgspec.Struct):
    id: str


class BatchApi:
    """Each method tries again for `outage` seconds after a passing fault, and otherwise raises Fault."""

    def __init__(self, connection: Connection, url: str, outage: float) -> None:
        self._connection, self._url, self._outage = connection, url, outage

    async def upload(self, content: bytes) -> str:
        """The id of a new file of requests."""

        async def upload_once() -> _File:
            form = aiohttp.FormData({"purpose": "batch"})
            form.add_field("file", io.BytesIO(content), filename="evalspec.jsonl")
            return await self._read(_File, "POST", "/files", data=form)

        return (await self._retried(upload_once)).id

    async def create(self, receipt: Receipt, endpoint: str) -> Job:
        is_first_try = True
        body = {
            "input_file_id": receipt.file_id,
            "endpoint": endpoint,
            "completion_window": "24h",
            "metadata": {"evalspec": receipt.name},
        }

        async def create_once() -> Job:
            nonlocal is_first_try
            if not is_first_try and (created := await self._find(receipt)):
                return created
            is_first_try = False
            return await self._read(Job, "POST", "/batches", json=body)

        return await self._retried(create_once)

    async def find(self, receipt: Receipt) -> Job | None:
        """The batch of a receipt that lacks its id, or None if it was never created."""
        return await self._retried(lambda: self._find(receipt))

    async def status(self, batch_id: str) -> Job:
        return await self._retried(lambda: self._read(Job, "GET", f"/batches/{batch_id}"))

    async def results(self, job: Job) -> dict[str, Line]:
        """By id. The files are gone after 30 days."""
        files = filter(None, (job.error_file_id, job.output_file_id))
        return {line.custom_id: line for file_id in files for line in await self._lines(file_id)}

    async def _lines(self, file_id: str) -> list[Line]:
        content = await self._retried(lambda: self._connection.call("GET", self._url, f"/files/{file_id}/content"))
        lines = list(filter(None, map(_read_line, io.BytesIO(content))))
        # A gateway's page in place of the file is no reason to pay for all its requests again.
        if not lines and content.strip() and not content.lstrip().startswith((b'{"id"', b'{"custom_id"')):
            raise Fault(Kind.PASSING, f"its file {file_id} cannot be read, since it holds no results")
        return lines

    async def _find(self, receipt: Receipt) -> Job | None:
        for wait in (0, _SECONDS_TO_APPEAR):
            await asyncio.sleep(wait)
            query = {"limit": "100"}
            while (page := await self._read(_Page, "GET", "/batches", params=query)).data:  # the newest first
                if found := next((job for job in page.data if job.input_file_id == receipt.file_id), None):
                    return found
                if page.has_more is False or page.data[-1].created_at < receipt.at - _CLOCK_SECONDS:
                    break
                query["after"] = page.data[-1].id
        return None

    async def _read(self, kind: type[Result], method: str, path: str, **content: Any) -> Result:
        body = self._connection.parse(200, {}, await self._connection.call(method, self._url, path, **content))
        try:
            return msgspec.convert(body, kind, strict=False)
        except msgspec.ValidationError as error:
            raise Fault(Kind.PASSING, f"its reply to {method} {path} cannot be read ({error})") from None

    async def _retried(self, call: Callable[[], Awaitable[Result]]) -> Result:
        backoff = Backoff(chain(_FIRST_PAUSES, repeat(_LONGEST_PAUSE)), self._outage)
        while True:
            try:
                return await call()
            except Fault as fault:
                await asyncio.sleep(backoff.pause_after(fault, may_pass=fault.kind in RETRIED, asked=fault.wait))
