"""Gathers requests into batches, submits each once, and follows it until its lines can be handed out."""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from evalspec.core.halt import Halted
from evalspec.core.records import HIDDEN
from evalspec.core.summary import Status
from evalspec.models.batches import BatchApi, Job, Line, Receipt, Receipts
from evalspec.models.faults import RETRIED, Fault, Kind
from evalspec.models.provider import Body, RunContext
from evalspec.models.providers.compatible import Compatible
from evalspec.support import limits
from evalspec.support.disk import file_error
from evalspec.support.errors import EvalspecError, log
from evalspec.support.secrets import redact

# A batch is sent once no request has come for this long. The wait grows, as OpenAI takes 2,000 batches an hour.
_QUIET_SECONDS = 0.2
_LONGEST_POLL_SECONDS = 60
_PROGRESS_SECONDS = 30
# Under a budget, the first batch is only this large, to learn what a request costs.
_TRIAL_REQUESTS = 32
_ENDED = ("completed", "failed", "expired", "cancelled")


class Outcome(NamedTuple):
    """What became of a request in one batch. With no `line` it was not run, through no fault of its own."""

    line: Line | None
    adjusted: tuple[str, ...] = ()


class _Request(NamedTuple):
    id: str
    line: bytes
    adjusted: tuple[str, ...]
    outcome: "asyncio.Future[Outcome | None]"  # None if the run is halted


@dataclass
class _SentBatch:
    """A batch that this process follows. It has `lines` once it has ended."""

    receipt: Receipt
    waiting: list[_Request] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)  # the ids that were ever among `waiting`
    lines: dict[str, Line] | None = None

    def take(self, waiting: _Request) -> None:
        self.taken.add(waiting.id)
        self.waiting.append(waiting)
        self.deliver()

    def deliver(self) -> None:
        if self.lines is None:
            return
        for waiting in self.waiting:
            if not waiting.outcome.done():
                waiting.outcome.set_result(Outcome(self.lines.pop(waiting.id, None), self.receipt.adjusted))
        self.waiting = []


class BatchQueue:
    """`direct` is the provider that would send the same requests one by one."""

    def __init__(self, direct: Compatible, run: RunContext) -> None:
        self._setup, self._run, self._url = direct.setup, run, direct.urls[0]
        self._endpoint = f"/v1{direct.api.path(self._url)}"
        self._api = BatchApi(direct.connection, self._url, run.outage)
        self._receipts = Receipts(run.folder)
        self._queue: deque[_Request] = deque()
        self._has_changed = asyncio.Event()
        self._untaken: dict[str, asyncio.Future[Outcome | None]] = {}
        self._sent: dict[str, _SentBatch] = {}  # by the name of the receipt
        self._tasks: set[asyncio.Task[None]] = set()
        # Set once the service has said that its queue is full. Batches then go one at a time.
        self._size_that_fits: int | None = None

    def open(self, resources: AsyncExitStack) -> None:
        resources.push_async_callback(self._close)
        self._start(self._gather())
        self._start(self._release_on_halt())

    def put(self, id: str, body: Body, adjusted: tuple[str, ...]) -> "asyncio.Future[Outcome | None]":
        """Queues the request, unless an outcome of it is still to be taken with `outcome_of`."""
        if id not in self._untaken:
            self._run.halt.check()
            line = msgspec.json.encode({"custom_id": id, "method": "POST", "url": self._endpoint, "body": body})
            self._untaken[id] = asyncio.get_running_loop().create_future()
            self._queue.append(_Request(id, line + b"\n", adjusted, self._untaken[id]))
            self._has_changed.set()
        return self._untaken[id]

    async def outcome_of(self, id: str, body: Body, adjusted: tuple[str, ...]) -> Outcome:
        """Waits until a batch that has this request has ended. Raises Halted if the run is halted first."""
        try:
            outcome = await self.put(id, body, adjusted)
        finally:
            self._untaken.pop(id, None)
        if outcome is None:
            raise Halted
        return outcome

    # Gathering requests

    async def _gather(self) -> None:
        while True:
            await self._has_changed.wait()
            self._has_changed.clear()
            await asyncio.sleep(min(_QUIET_SECONDS * (1 + len(self._sent) / 4), _LONGEST_POLL_SECONDS))
            expects_more = self._has_changed.is_set() or self._run.expects_more()
            if expects_more and len(self._queue) < limits.BATCH_REQUESTS:
                self._has_changed.set()
                continue
            # Requests that come during an upload wait for the next round, and its look at the receipts.
            unsent, self._queue = self._claim_submitted(self._queue), deque()
            while unsent and (size := self._allowed_size()):
                await self._submit(_next_batch(unsent, size))
            self._queue = unsent + self._queue

    def _claim_submitted(self, queue: deque[_Request]) -> deque[_Request]:
        """Has each request that an earlier command or another job submitted wait for that batch. Returns the rest."""
        newest = {id: receipt for receipt in self._receipts.oldest_first() for id in receipt.ids}
        unsent: deque[_Request] = deque()
        for waiting in queue:
            receipt = newest.get(waiting.id)
            sent = self._sent.get(receipt.name) if receipt else None
            if receipt and not sent:
                sent = self._sent[receipt.name] = _SentBatch(receipt)
                self._start(self._follow(sent))
            if sent and waiting.id not in sent.taken:
                sent.take(waiting)
            else:
                unsent.append(waiting)
        return unsent

    def _allowed_size(self) -> int:
        """How many requests the next batch may have now."""
        affordable = self._run.affordable()
        if affordable is None and self._size_that_fits is None:
            return limits.BATCH_REQUESTS
        if any(sent.waiting for sent in self._sent.values()):
            return 0
        size = min(self._size_that_fits or limits.BATCH_REQUESTS, limits.BATCH_REQUESTS)
        return size if affordable is None else min(size, affordable or _TRIAL_REQUESTS)

    async def _submit(self, batch: list[_Request]) -> None:
        self._run.halt.check()
        file_id = await self._api.upload(b"".join(waiting.line for waiting in batch))
        self._run.halt.check()
        receipt = self._receipts.new(file_id, [waiting.id for waiting in batch], batch[0].adjusted)
        sent = self._sent[receipt.name] = _SentBatch(receipt)
        for waiting in batch:
            sent.take(waiting)
        job = await self._api.create(receipt, self._endpoint)
        receipt.batch_id = job.id
        self._receipts.save(receipt)
        log.info(f"Submitted batch {job.id} with {len(batch):,} requests to {self._setup.name}. It may take 24 hours.")
        self._start(self._follow(sent, job))

    # Following a batch

    async def _follow(self, sent: _SentBatch, job: Job | None = None) -> None:
        """`job` is that of a batch which this command has just created."""
        sent.lines = await (self._lines_of(sent, job) if job else self._lines_of_earlier(sent))
        sent.deliver()
        self._has_changed.set()  # there may be room for another batch now

    async def _lines_of_earlier(self, sent: _SentBatch) -> dict[str, Line]:
        receipt = sent.receipt
        try:
            job = await (self._api.status(receipt.batch_id) if receipt.batch_id else self._api.find(receipt))
        except Fault as fault:
            if fault.status != 404 or not receipt.batch_id:
                raise
            raise EvalspecError(
                f"{self._receipts.path(receipt)}: the service does not know the batch {receipt.batch_id}. Use the key "
                "and the address that submitted it, or delete this file to submit its requests again."
            ) from None
        if job is None:
            return {}
        receipt.batch_id = job.id
        log.info(f"Collecting batch {job.id}, which was submitted earlier.")
        return await self._lines_of(sent, job, is_earlier=True)

    async def _lines_of(self, sent: _SentBatch, job: Job, *, is_earlier: bool = False) -> dict[str, Line]:
        """Once it has ended. A request that gets no line goes into the next batch."""
        # Whoever repeats the command after a batch failed or was cancelled wants its requests to be sent again.
        send_again = is_earlier and job.status in ("failed", "cancelling", "cancelled")
        job = await self._wait_until_ended(job)
        if job.status == "failed":
            if not send_again:
                self._shrink_or_raise(sent, job)
            return {}
        try:
            outcomes = await self._api.results(job)
        except Fault as fault:
            if fault.status != 404:
                raise
            if not is_earlier:  # It has only just ended, so its results may yet appear.
                raise Fault(Kind.PASSING, f"the results of batch {job.id} are not there") from None
            log.warning(f"The service has deleted the results of batch {job.id}, so its requests are sent again.")
            return {}
        log.info(_progress(job))
        if self._size_that_fits:
            self._size_that_fits *= 2  # the queue may have been full of other work
        ran = {id: line for id, line in outcomes.items() if line.response}
        # A failure was not paid for. If it stayed on the receipt, it would stop every later command as well.
        self._receipts.remove(sent.receipt, {id for id, line in ran.items() if line.has_failed})
        # What an expired batch left does not count as a failed try, provided that the batch ran some of its lines.
        if send_again or (job.status == "expired" and ran):
            return ran
        return {id: outcomes.get(id) or Line(id, error={"code": f"batch_{job.status}"}) for id in sent.receipt.ids}

    async def _wait_until_ended(self, job: Job) -> Job:
        started, shown, shown_at = time.monotonic(), "", 0.0
        while job.status not in _ENDED:
            if (progress := _progress(job)) != shown and time.monotonic() - shown_at >= _PROGRESS_SECONDS:
                log.info(progress)
                shown, shown_at = progress, time.monotonic()
            await asyncio.sleep(min(_QUIET_SECONDS + (time.monotonic() - started) / 10, _LONGEST_POLL_SECONDS))
            job = await self._api.status(job.id)
        return job

    def _shrink_or_raise(self, sent: _SentBatch, job: Job) -> None:
        """Raises EvalspecError, unless the service's queue was full and a smaller or later batch may fit."""
        errors = (job.errors or {}).get("data") or []
        size = len(sent.receipt.ids)
        is_alone = not any(other.waiting for other in self._sent.values() if other is not sent)
        if any(error.get("code") == "token_limit_exceeded" for error in errors) and (size > 1 or not is_alone):
            self._size_that_fits = size // 2 if is_alone else size
            log.info(f"The service's queue has no room for batch {job.id}. Smaller ones follow, one at a time.")
            return
        cause = str(errors[0].get("message") or errors[0].get("code")).rstrip(".") if errors else "no reason given"
        if self._setup.is_private and errors:  # its words may quote a question
            cause = errors[0].get("code") or HIDDEN
        raise EvalspecError(
            redact(f'{self._setup.key} "{self._setup.name}": the service refused batch {job.id}: {cause}. ')
            + f"Correct what this names and repeat the command, or remove {self._setup.key}.batch."
        )

    # Starting and ending

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(self._halting_on_error(work))
        self._tasks.add(task)
        task.add_done_callback(lambda _: work.close())  # in case it is cancelled before it starts

    async def _halting_on_error(self, work: Coroutine[Any, Any, None]) -> None:
        """Nothing else would wake the requests that wait for this work."""
        title = f'{self._setup.key} "{self._setup.name}"'
        try:
            await work
        except Halted:
            return
        except EvalspecError as error:
            self._run.halt.fail(error)
        except OSError as error:
            self._run.halt.fail(file_error(error.filename or self._run.folder, error, "set another output"))
        except Exception as error:
            problem = redact(f"The Batch API of {title} at {self._url} failed: {error}.")
            if isinstance(error, Fault) and error.kind in RETRIED:
                self._run.halt.stop(Status.INCOMPLETE, f"{problem} Repeat the command to continue.")
            else:
                fix = (
                    f"Check the key and the address, or remove {self._setup.key}.batch if the service has no such API."
                )
                self._run.halt.fail(EvalspecError(f"{problem} {fix}"))

    async def _release_on_halt(self) -> None:
        await self._run.halt.event.wait()
        for outcome in self._untaken.values():
            if not outcome.done():
                outcome.set_result(None)

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        for sent in self._sent.values():
            # After a failure, such as a full disk, what was handed over may not have been stored.
            if sent.lines is not None and not self._run.halt.status:
                with suppress(OSError):  # a receipt that stays costs nothing
                    self._receipts.remove(sent.receipt, sent.taken)
            elif sent.lines is None and sent.receipt.batch_id and not self._run.halt.error:
                log.info(f"Batch {sent.receipt.batch_id} goes on at the service. Continue the run to collect it.")


def _next_batch(queue: deque[_Request], size: int) -> list[_Request]:
    batch = [queue.popleft()]
    length = len(batch[0].line)
    while queue and len(batch) < size and queue[0].adjusted == batch[0].adjusted:
        length += len(queue[0].line)
        if length > limits.BATCH_BYTES:
            break
        batch.append(queue.popleft())
    return batch


def _progress(job: Job) -> str:
    counts = job.request_counts
    done = f", {counts.completed + counts.failed:,} of {counts.total:,} requests" if counts and counts.total else ""
    return f"Batch {job.id}: {job.status.replace('_', ' ')}{done}."
