"""Any server that speaks one of OpenAI's APIs, or Anthropic's."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from msgspec.structs import replace

from evalspec.core.finish_reasons import CUT_SHORT, MALFORMED_CALL
from evalspec.core.records import Origin, Reply, Request, text_of
from evalspec.models import ollama, openrouter
from evalspec.models.apis import APIS
from evalspec.models.apis.chat import is_from_ollama
from evalspec.models.connection import Connection, check_urls, read_model_key
from evalspec.models.faults import Fault, Kind, MalformedCall, Repeating
from evalspec.models.provider import Body, ModelSetup, Provider
from evalspec.models.sampling import RequestSettings
from evalspec.models.shortening import check_whole
from evalspec.models.usage import usage_of
from evalspec.support.errors import EvalspecError
from evalspec.support.services import prefix_of

# DashScope marks with this a reply that it cut short after 300 s, and gives no finish reason.
_PARTIAL_HEADER = "x-dashscope-partialresponse"
# What a preset's model is called where it has moved to. It keeps its own name, by which stored replies are found.
_NAMES_AT_HOSTS: dict[tuple[str, ...], str] = {
    ("qwen2.5-72b-instruct", "https://api.deepinfra.com/v1/openai"): "Qwen/Qwen2.5-72B-Instruct"
}
# OpenAI and vLLM refuse more.
_MOST_STOPS = 4
# Anthropic's SDK streams any request that allows more, since the reply could take over ten minutes.
_MOST_UNSTREAMED_TOKENS = 21_333


class Compatible(Provider):
    def __init__(self, setup: ModelSetup) -> None:
        super().__init__(setup)
        self.api = APIS[setup.settings.api]
        self.served_name = _NAMES_AT_HOSTS.get((setup.name, *setup.urls), setup.name)
        self.takes_images = self.takes_tools = setup.settings.api != "completions"
        self.connection = Connection(setup)
        self._is_openrouter = openrouter.serves(setup)
        self._is_ollama = not setup.urls and prefix_of(setup.name) == "ollama"
        self._contexts = ollama.Contexts(self.connection, setup.name.removeprefix("ollama:"))

    def disclosure(self) -> str:
        key = f" and the key in {self.key_variable}" if self.key_variable else ""
        headers = "".join(f", with the header {name}" for name in self.setup.settings.headers or ())
        return f"send prompts{key} to {', '.join(self.urls) or self.url_setting}{headers}"

    def prepare(self) -> None:
        if not self.urls:
            raise EvalspecError(f'{self.setup.place}: "{self.setup.name}" needs a server. Set {self.url_setting}.')
        key = read_model_key(self.key_variable, self.setup) if self.key_variable else None
        check_urls(self.urls, key, self.url_setting, self.setup.place)
        self.connection.authorize(self.urls, key, self.headers(key))

    def headers(self, key: str | None) -> dict[str, str]:
        """Those of every request. The spec's `headers` go over them."""
        return self.api.headers(key) | (openrouter.HEADERS if self._is_openrouter else {})

    async def open(self, resources: AsyncExitStack) -> None:
        await self.connection.open(resources)

    async def send(self, request: Request, settings: RequestSettings, url: str) -> Reply:
        stream = self.api.stream() if self._streams(settings) else None
        body, stops = self.write(request, settings, self.api.stream_settings if stream else {})
        try:
            response = await self.connection.post(url, self.api.path(url), body, stream)
        except Fault as fault:
            return reply_behind(fault, body)
        reply = self.read(response.body, body)
        context = await self._contexts.at(url) if self._is_ollama or is_from_ollama(response.body) else None
        check_whole(request.messages, reply.usage, context)
        is_past_context = context and reply.usage.input + reply.usage.output > context
        if reply.ending == "answer" and (is_past_context or response.headers.get(_PARTIAL_HEADER) == "true"):
            reply = replace(reply, ending=CUT_SHORT)
        return cut_at(stops, reply) if stops else reply

    def _streams(self, settings: RequestSettings) -> bool:
        model = self.setup.settings
        if model.stream is not None:
            return model.stream
        return model.api == "messages" and (settings.values.get("max_tokens") or 0) > _MOST_UNSTREAMED_TOKENS

    async def post(self, url: str, path: str, body: Body) -> Body:
        found = (await self.connection.post(url, path, {"model": self.served_name, **body})).body
        if not isinstance(found, dict):
            raise Fault(Kind.PASSING, f"HTTP 200, but no JSON object: {str(found)[:200]}", 200)
        return found

    def write(self, request: Request, settings: RequestSettings, more: Mapping[str, Any]) -> tuple[Body, list[str]]:
        """The body of a request with `more` keys, and the stop strings that it lacks, for `cut_at`."""
        values = {"model": self.served_name, **more, **settings.values, **(request.extra or {})}
        body = self.api.write(request.messages, values, request.tools)
        if self._is_openrouter:
            body = openrouter.with_all_settings_required(body)
        withheld = {name: body.pop(name) for name in settings.left_out if name in body}
        if isinstance(stops := body.get("stop"), list) and len(stops) > _MOST_STOPS:
            return body | {"stop": stops[:_MOST_STOPS]}, stops[_MOST_STOPS:]
        return body, withheld.get("stop", [])

    def read(self, body: Body, sent: Body) -> Reply:
        """The reply in the body of a response. Raises Fault if it holds none."""
        try:
            message, ending, unknown_reason = self.api.read(body)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = str(error) if type(error) is ValueError else repr(error)
            raise Fault(Kind.PASSING, f"HTTP 200, but no usable reply ({cause}): {str(body)[:200]}", 200) from None
        if ending == MALFORMED_CALL and not sent.get("tools"):
            raise Fault(Kind.PASSING, "HTTP 200, but the model wrote a malformed call, though it has no tools", 200)
        origin = Origin(
            model=str(body.get("model") or ""), unknown_finish=unknown_reason, host=openrouter.host_of(body)
        )
        return Reply(message, ending, usage_of(body.get("usage"), sent, message), origin, 0)


def reply_behind(fault: Fault, sent: Body) -> Reply:
    """The reply, where a server reports the model's own failure as an error. Raises any other fault again."""
    if isinstance(fault, Repeating):
        ending = CUT_SHORT
    elif isinstance(fault, MalformedCall) and sent.get("tools"):
        ending = MALFORMED_CALL
    else:
        raise fault
    message = {"role": "assistant", "content": ""}
    return Reply(message, ending, usage_of(None, sent, message), Origin(), 0)


def cut_at(stops: list[str], reply: Reply) -> Reply:
    """The reply as it would have been, had the model taken the stop strings."""
    text = text_of(reply.message)
    starts = [text.index(stop) for stop in stops if stop in text]
    if not starts:
        return reply
    ending = "answer" if reply.ending in ("truncated", CUT_SHORT) else reply.ending
    return replace(reply, message=reply.message | {"content": text[: min(starts)]}, ending=ending)
