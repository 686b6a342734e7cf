"""Any OpenAI-compatible server, through aiohttp, which costs a fraction of the SDK's CPU."""

import urllib.request
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from evalspec.errors import EvalspecError
from evalspec.models.faults import Fault, Kind
from evalspec.models.providers import urls_of
from evalspec.models.transport import CONNECT_SECONDS, Response, Transport, read_limited
from evalspec.secrets import read_key, redact

_encode = msgspec.json.Encoder().encode


class Http(Transport):
    def __init__(self, key: str | None = None, *, use_proxy: bool = True) -> None:
        super().__init__()
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._use_proxy = use_proxy
        self._routes: dict[str, tuple[URL, str | None]] = {}

    async def _open(self, resources: AsyncExitStack) -> None:
        self._session = await resources.enter_async_context(
            aiohttp.ClientSession(
                # Servers drop idle connections after about 5 s, and a request that meets the drop would be lost.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=self._headers,
            )
        )

    async def post(self, url: str, path: str, body: dict[str, Any]) -> Response:
        target, proxy = self._routes.get(url) or self._route(url, path)
        try:
            async with self._session.post(target, data=_encode(body), proxy=proxy, allow_redirects=False) as response:
                content = response.content
                data = content.read_nowait() if content.is_eof() else await read_limited(content.iter_any())
                return Response(response.status, response.headers, data)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise Fault(Kind.UNREACHABLE, f"cannot connect ({error})") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(Kind.PASSING, f"the connection broke ({type(error).__name__}: {error})") from None

    def _route(self, url: str, path: str) -> tuple[URL, str | None]:
        """Worked out once, since aiohttp's trust_env reads the environment in a thread for every request."""
        base = URL(url)
        proxies = urllib.request.getproxies() if self._use_proxy else {}
        proxy = proxies.get(base.scheme) or proxies.get("all")
        if proxy and urllib.request.proxy_bypass(f"{base.host}:{base.port}"):
            proxy = None
        target = base.with_path(base.path.rstrip("/") + path, keep_query=True)
        self._routes[url] = target, proxy if not proxy or "://" in proxy else f"http://{proxy}"
        return self._routes[url]


class Provider(Http):
    def __init__(self, block: dict[str, Any], key: str, place: str, folder: Path) -> None:
        variable = block.get("api_key_env")
        other = f" Or name another model with {key}=NAME." if key != "model" else ""
        try:
            super().__init__(read_key(variable, f'{place}: {key} "{block["name"]}"') if variable else None)
        except EvalspecError as error:
            raise EvalspecError(f"{error}{other and '.' + other}") from None
        self.urls = urls_of(block)
        if not self.urls:
            raise EvalspecError(f"{place}: the compatible provider needs a server. Set {key}.base_url.")
        for url in self.urls:
            try:
                if URL(url).user and variable:
                    raise ValueError("it holds a password, and a key is set too")
            except ValueError as error:
                raise EvalspecError(
                    f"{place}: {redact(url)} cannot be used ({error}). Correct {key}.base_url."
                ) from None
