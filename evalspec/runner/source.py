"""Who is behind a model's name now, and whether a stored reply came from the same one."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from enum import Enum, auto
from typing import TYPE_CHECKING, cast

import msgspec

from evalspec.core.records import Origin, Reply, Request
from evalspec.models import defaults, weights
from evalspec.models.faults import Fault
from evalspec.models.model import PING, PING_SECONDS, Model
from evalspec.models.providers import make_provider, provider_of
from evalspec.models.weights import Lookout, Report
from evalspec.spec.files import presets
from evalspec.spec.yamlfile import read_layer, read_text
from evalspec.support.errors import RolloutError
from evalspec.support.secrets import redact
from evalspec.support.services import prefix_of

if TYPE_CHECKING:  # they are slow to import, and not every run has a server
    from evalspec.models.providers.compatible import Compatible
    from evalspec.models.providers.local import Local

MAY_HAVE_CHANGED = "came from an application, which may have changed since"


class Kind(Enum):
    HOSTED = auto()
    FILE = auto()
    SERVER = auto()
    APPLICATION = auto()


def kind_of(model: Model) -> Kind:
    settings = model.settings
    provider = provider_of(settings)
    if provider in ("python", "http"):
        return Kind.APPLICATION
    if provider == "local":
        return Kind.FILE
    if not settings.base_url:
        return Kind.SERVER if prefix_of(settings.name) == "ollama" else Kind.HOSTED
    is_shipped = settings.urls[0].startswith("https:") and (settings.name, settings.base_url) in _shipped()
    return Kind.HOSTED if is_shipped else Kind.SERVER


class Source:
    """`is_trusted` if the user has given their word, with a label or --reuse. `tools` are the URLs of its tools."""

    def __init__(self, model: Model, tools: tuple[str, ...], *, reuse: bool) -> None:
        self.model, self.kind, self._tools = model, kind_of(model), tools
        self.is_trusted = reuse or bool(model.settings.label)
        self.title = f'{model.key} "{model.settings.name}"'
        self.reports = {server.shown: Report() for server in model.pool.servers}
        # For the servers whose weights may change during the run. A label does not lift this, as it names one model.
        self.lookouts: dict[str, Lookout] = {}
        if self.kind is Kind.SERVER and not model.provider.is_batch and not reuse:
            self.lookouts = dict(zip(self.reports, _lookouts(cast("Compatible", model.provider)), strict=False))
        self.stored_urls: list[str] = []  # from which the run's stored replies came
        self._doubts: dict[Origin, str | None] = {}
        self._stamped: dict[Origin, Origin] = {}

    async def look(self) -> None:
        """Finds out what the weights are, which costs nothing."""
        if self.kind is Kind.FILE and (file := cast("Local", self.model.provider).file):
            self.reports = dict.fromkeys(self.reports, Report(weights.of_file(file)))
        elif self.kind is Kind.SERVER:
            async with self._direct() as direct:
                looks = [lookout.look() for lookout in _lookouts(direct)]
                self.reports = dict(zip(self.reports, await asyncio.gather(*looks), strict=True))

    async def change_at(self, url: str) -> str | None:
        """For after a reply from this server, and before it is stored: the problem, if it may be of other weights."""
        if url not in self.lookouts:
            return None
        now = await self.lookouts[url].glance()
        earlier = [self.reports[url].weights]
        was_silent = not earlier[0]  # as is a server that was still starting
        if was_silent and not self.is_trusted:
            earlier = [origin.weights or () for origin in self._doubts if redact(origin.url) == redact(url)]
        if then := next((then for then in earlier if weights.differ(then, now.weights)), None):
            return redact(
                f"{self.title}: its replies so far came from {', '.join(then)}, and {url} now reports "
                f"{', '.join(now.weights)}. Serve the earlier weights and repeat the command, or give the new ones "
                f"a {self.model.key}.label of their own. If it is the same model, add --reuse."
            )
        if was_silent and now.weights:
            self.reports[url], self._stamped = now, {}
        elif was_silent:
            self.lookouts.pop(url, None)
        return None

    def stamp(self, reply: Reply) -> Reply:
        """The new reply, with all that a later command needs to know of who gave it."""
        given = reply.origin
        if not (origin := self._stamped.get(given)):
            is_known_by_weights = self.kind in (Kind.FILE, Kind.SERVER)
            known = defaults.NEUTRAL if self.kind is Kind.FILE else self.reports.get(given.url, Report()).sampling
            origin = self._stamped[given] = msgspec.structs.replace(
                given,
                weights=self.reports.get(given.url, Report()).weights if is_known_by_weights else None,
                pool=tuple(self.reports) if len(self.reports) > 1 else (),
                tools=self._tools,
                defaults=given.defaults + defaults.applied(known, self.model.sampling.sent),
            )
        return msgspec.structs.replace(reply, origin=origin)

    def doubt(self, origin: Origin) -> str | None:
        """Why a stored reply may be another model's."""
        if origin not in self._doubts:
            self._doubts[origin] = self._doubt(origin)
        return self._doubts[origin]

    def _doubt(self, origin: Origin) -> str | None:
        url = redact(origin.url)
        reports = {redact(own): report for own, report in self.reports.items()}
        if self.is_trusted or not url:
            return None
        if tools := sorted(set(map(redact, origin.tools)) - set(self._tools)):
            return f"rest on the tool at {tools[0]}, which this run does not use"
        if self.kind is Kind.HOSTED and (origin.weights is None or url in reports):
            return None
        if self.kind is Kind.APPLICATION:
            if self.model.key == "model" or not self.model.provider.runs_user_code:
                return MAY_HAVE_CHANGED
            return None if url in reports else "came from other code"

        then = origin.weights or ()
        if url in reports and not weights.differ(then, reports[url].weights):
            return None
        if url not in reports and any(weights.are_same(then, report.weights) for report in reports.values()):
            return None
        if self.kind is Kind.FILE:
            return "came from another file of that name"
        if url in reports:
            return f"came from {', '.join(then)}, and {url} now reports {', '.join(reports[url].weights)}"
        # A reply with no record of weights has none of its pool either, but was stored with those of the other servers.
        pool = origin.pool if origin.weights is not None else self.stored_urls
        if not reports.keys().isdisjoint(map(redact, pool)):
            return None
        return f"came from {url}, and nothing shows that {', '.join(reports)} has the same weights"

    def wrong_name(self) -> str | None:
        """A server with one model answers to any name."""
        name = self.model.settings.name.removeprefix("ollama:")
        for url, report in self.reports.items():
            if report.only_model and not any(weights.is_part_of(name, listed) for listed in report.only_model):
                return f'{url} serves only "{report.only_model[0]}", which would answer in its name'
        return None

    async def mixed_pool(self) -> str | None:
        """Paths differ between the machines of a pool, so they are compared by the name in their replies."""
        if self.kind is not Kind.SERVER:
            return None
        async with self._direct() as direct:
            names = await asyncio.gather(*(self._replying_name(direct, url) for url in direct.urls))
        digests = [next(filter(_is_digest, report.weights), "") for report in self.reports.values()]
        for reported in (names, digests):
            if len(set(reported) - {""}) > 1:
                listed = ", ".join(f'"{own}" at {url}' for url, own in zip(self.reports, reported, strict=True) if own)
                return f"the servers of its pool have different models: {listed}"
        return None

    async def _replying_name(self, direct: "Compatible", url: str) -> str:
        request = Request([{"role": "user", "content": PING}], "")
        with contextlib.suppress(Fault, RolloutError, TimeoutError):  # the run does without a server that is down
            async with asyncio.timeout(PING_SECONDS):
                return (await direct.send(request, self.model.sampling.for_ping, url)).origin.model
        return ""

    @contextlib.asynccontextmanager
    async def _direct(self) -> AsyncIterator["Compatible"]:
        """A provider of its own, since the run's may belong to another event loop, or send only batches."""
        direct = cast("Compatible", make_provider(self.model.provider.setup.with_settings(batch=False)))
        direct.prepare()
        async with contextlib.AsyncExitStack() as resources:
            await direct.open(resources)
            yield direct


def _lookouts(provider: "Compatible") -> list[Lookout]:
    return [Lookout(provider.connection, url, provider.served_name) for url in provider.urls]


def _is_digest(fact: str) -> bool:
    return fact.startswith("digest=")


@functools.cache
def _shipped() -> list[tuple[object, object]]:
    """The name and the address in each shipped preset."""
    layers = (read_layer(read_text(file), file, []) for file in presets("model", []).values())
    return [(layer.get(("name",)), layer.get(("base_url",))) for layer in layers]
