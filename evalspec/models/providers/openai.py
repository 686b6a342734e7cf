"""OpenAI's own API, through its SDK and with its usual environment variables."""

import os
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import msgspec

from evalspec.errors import EvalspecError
from evalspec.models.faults import Fault, Kind
from evalspec.models.providers import urls_of
from evalspec.models.transport import CONNECT_SECONDS, Response, Transport, read_limited
from evalspec.secrets import read_key


class Provider(Transport):
    def __init__(self, block: dict[str, Any], key: str, place: str, folder: Path) -> None:
        super().__init__()
        self._is_openai = "base_url" not in block
        self.urls = urls_of(block) or [(os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1").rstrip("/")]
        variable = block.get("api_key_env") or ("OPENAI_API_KEY" if self._is_openai else None)
        try:
            # Given no key, the SDK would send OPENAI_API_KEY to any host.
            self._key = read_key(variable, f'{place}: {key} "{block["name"]}"') if variable else "none"
        except EvalspecError as error:
            raise EvalspecError(f"{error}. For another provider or your own server, set {key}.base_url=URL.") from None

    async def _open(self, resources: AsyncExitStack) -> None:
        import httpx2
        import openai

        self._clients = {}
        for url in self.urls:
            timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
            client = openai.AsyncOpenAI(api_key=self._key, base_url=url, max_retries=0, timeout=timeout)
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
