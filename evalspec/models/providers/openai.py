"""OpenAI's own API, through its SDK and with its usual environment variables."""

import os
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from evalspec.models.faults import Fault, Kind
from evalspec.models.providers import urls_of
from evalspec.models.providers.access import check_url, key_in, proxy_for, secrets_of
from evalspec.models.transport import CONNECT_SECONDS, Response, Transport, read_limited


class Provider(Transport):
    def __init__(self, block: dict[str, Any], key: str, place: str, folder: Path) -> None:
        super().__init__()
        self._is_openai = "base_url" not in block
        self.urls = urls_of(block) or [(os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1").rstrip("/")]
        variable = block.get("api_key_env") or ("OPENAI_API_KEY" if self._is_openai else None)
        self._key = key_in(variable, block, key, place) if variable else None
        for url in self.urls:
            check_url(url, self._key, "OPENAI_BASE_URL" if self._is_openai else f"{key}.base_url", place)
        self.secrets = secrets_of(self.urls, self._key)

    async def _open(self, resources: AsyncExitStack) -> None:
        import httpx2
        import openai

        self._clients = {}
        for url in self.urls:
            base, _, query = url.partition("?")  # the SDK would append the path to the query
            # Given a transport, httpx leaves the proxy variables alone, so both providers read them alike.
            route = httpx2.AsyncHTTPTransport(proxy=proxy_for(url), limits=httpx2.Limits(keepalive_expiry=4))
            client = openai.AsyncOpenAI(
                api_key=self._key or "none",  # given no key, the SDK would send OPENAI_API_KEY to any host
                base_url=base,
                default_query=dict(parse_qsl(query)),
                max_retries=0,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                http_client=httpx2.AsyncClient(transport=route),
            )
            if not self._is_openai:  # the environment's organisation, project and headers are for OpenAI alone
                client.organization = client.project = None
                client._custom_headers = {}
            self._clients[url] = await resources.enter_async_context(client)

    async def post(self, url: str, path: str, body: dict[str, Any]) -> Response:
        import httpx2
        import openai

        try:
            content = msgspec.json.encode(body)
            response: Any = await self._clients[url].post(path, content=content, cast_to=httpx2.Response, stream=True)
            try:
                return Response(response.status_code, response.headers, await read_limited(response.aiter_bytes()))
            finally:
                await response.aclose()
        except openai.APIStatusError as error:
            return Response(error.status_code, error.response.headers, error.response.content)
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise Fault(Kind.UNREACHABLE, f"cannot connect ({cause})") from None
            raise Fault(Kind.PASSING, f"the connection broke ({type(cause).__name__}: {cause})") from None
