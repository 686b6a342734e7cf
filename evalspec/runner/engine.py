"""Runs any number of plans in one process, which then share their servers' limits and their models' folders."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple, Self

from evalspec.core.halt import Halted
from evalspec.core.summary import Summary
from evalspec.models.pool import Pool
from evalspec.runner.budget import Spending, budgets_of
from evalspec.runner.execution import Execution, Order
from evalspec.runner.flags import Flags
from evalspec.runner.plan import Plan
from evalspec.runner.progress import Progress, shown
from evalspec.runner.reuse import Sources, model_refusals, outdated_refusals, sources_of
from evalspec.runner.rounds import model_folder_for
from evalspec.runner.signals import stop_on_signals
from evalspec.store import folder
from evalspec.store.ledger import OpenLedger, writing
from evalspec.store.lock import Busy
from evalspec.store.run import StoredRun
from evalspec.support.disk import file_error
from evalspec.support.errors import EvalspecError, log
from evalspec.support.event_loop import run_in_new_loop

_LOCK_POLL_SECONDS = 0.1
# Kept open for the next plan of the same model, which would otherwise read all its records again.
_MOST_IDLE_LEDGERS = 8


class Endpoint(NamedTuple):
    """The servers behind a model, and the limits on them. As in a single run, judges have limits of their own."""

    urls: tuple[str, ...]
    is_under_test: bool
    concurrency: int
    rpm: float | None


def endpoints(plan: Plan) -> dict[str, Endpoint]:
    """By role."""
    return {
        role: Endpoint(
            tuple(server.url for server in model.pool.servers), model.key == "model", model.concurrency, model.pool.rpm
        )
        for role, model in plan.models.items()
    }


class _Folder(NamedTuple):
    path: Path
    shard: str | None
    partition: str


class Engine:
    """With `wait`, a plan queues behind another process in its folder, and raises Halted if it is stopped there."""

    def __init__(self, flags: Flags, spending: Spending, *, wait: bool = False) -> None:
        self._flags, self._spending, self._wait = flags, spending, wait
        self._opening = asyncio.Lock()
        self._pools: dict[Endpoint, Pool] = {}
        self._ledgers: dict[_Folder, tuple[OpenLedger, ExitStack]] = {}  # the longest unused first
        self._users: Counter[_Folder] = Counter()
        self._progress: list[Progress] = []
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._resources.callback(self._close_idle_ledgers)
        await self._resources.enter_async_context(shown(self._progress))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def execute(self, order: Order, sources: Sources) -> Summary:
        """Raises EvalspecError for a fatal fault."""
        plan = order.plan
        for role, endpoint in endpoints(plan).items():
            model = plan.models[role]
            model.use_pool(self._pools.setdefault(endpoint, model.pool))
        try:
            folder.create(plan.path.parent)
            async with self._ledger_of(plan) as ledger:
                if problems := await outdated_refusals(plan, ledger, self._flags):
                    raise EvalspecError(*problems)
                execution = await asyncio.to_thread(Execution, order, ledger, sources, self._flags, self._spending)
                self._progress.append(execution.progress)
                try:
                    return await execution.carry_out()
                finally:
                    self._progress.remove(execution.progress)
        except OSError as error:
            raise _folder_error(plan, error) from None

    @asynccontextmanager
    async def _ledger_of(self, plan: Plan) -> AsyncIterator[OpenLedger]:
        shard = plan.settings.shard
        key = _Folder(plan.real_path.parent.resolve(), shard, plan.partition if shard else "")
        is_waiting = False
        while key not in self._ledgers:
            try:
                await self._open_ledger(key)
            except Busy as busy:
                if self._close_idle_ledgers():  # the lock may be our own, or another process may be waiting for ours
                    continue
                if not (self._wait or busy.is_other_shard):
                    raise
                if not is_waiting:
                    log.info(f"Waiting for another job that writes to {plan.path.parent}.")
                    is_waiting = True
                await plan.halt.sleep(_LOCK_POLL_SECONDS)
        self._ledgers[key] = self._ledgers.pop(key)
        self._users[key] += 1
        try:
            yield self._ledgers[key][0]
        finally:
            self._users[key] -= 1
            self._close_idle_ledgers(keep=_MOST_IDLE_LEDGERS)

    async def _open_ledger(self, key: _Folder) -> None:
        async with self._opening:
            if key not in self._ledgers:
                stack = ExitStack()
                self._ledgers[key] = await asyncio.to_thread(stack.enter_context, writing(*key)), stack

    def _close_idle_ledgers(self, keep: int = 0) -> bool:
        """True if there was any to close."""
        idle = [key for key in self._ledgers if not self._users[key]]
        closing = idle[: max(0, len(idle) - keep)]
        for key in closing:
            self._ledgers.pop(key)[1].close()
        return bool(closing)


async def execute(plan: Plan, flags: Flags, against: StoredRun | None = None) -> Summary:
    """A command's only plan."""
    sources = await sources_of(plan, flags)
    if problems := await model_refusals(plan, sources, flags):
        raise EvalspecError(*problems)
    try:
        if flags.fresh:
            folder.refuse_other_shards(plan.path.parent, plan.settings.shard)
            folder.move_aside(plan.path.parent)
        plan = plan.in_folder(model_folder_for(plan, flags))
    except OSError as error:
        raise _folder_error(plan, error) from None
    async with Engine(flags, Spending(flags.started)) as engine:
        return await engine.execute(Order(plan, budgets_of(plan.spec), against), sources)


def execute_now(plan: Plan, flags: Flags, against: StoredRun | None = None) -> Summary:
    """`execute` in an event loop of its own, which Ctrl-C and SIGTERM stop gracefully."""

    async def main() -> Summary:
        with stop_on_signals(plan.halt):
            return await execute(plan, flags, against)

    try:
        return run_in_new_loop(main())
    except Halted:
        raise KeyboardInterrupt from None


def _folder_error(plan: Plan, error: OSError) -> EvalspecError:
    return file_error(error.filename or plan.path, error, "set another output")
