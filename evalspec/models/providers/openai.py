"""OpenAI's own API, with the environment variables that its SDK reads. The SDK would take five times the CPU."""

import os
from contextlib import AsyncExitStack

from evalspec.models.provider import ModelSetup
from evalspec.models.providers.compatible import Compatible
from evalspec.support.secrets import read_address

_HEADER_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Openai(Compatible):
    def __init__(self, setup: ModelSetup) -> None:
        super().__init__(setup)
        # The environment's key, organisation, project and headers are not for a server that the spec names.
        self._uses_environment = not self.urls
        if self._uses_environment:
            self.urls = [read_address("OPENAI_BASE_URL") or "https://api.openai.com/v1"]
            self.url_setting = "OPENAI_BASE_URL"
            self.key_variable = self.key_variable or "OPENAI_API_KEY"

    def headers(self, key: str | None) -> dict[str, str]:
        headers = super().headers(key)
        if self._uses_environment:
            headers |= {name: os.environ[env] for name, env in _HEADER_VARIABLES.items() if os.environ.get(env)}
            for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
                name, colon, value = line.partition(":")
                if colon:
                    headers[name.strip()] = value.strip()
        return headers

    async def open(self, resources: AsyncExitStack) -> None:
        if any(url.startswith("https:") for url in self.urls):
            import httpx2

            # It trusts what the SDK trusts, which on macOS and Windows is the system's own store.
            self.connection.tls = httpx2.create_ssl_context()
        await super().open(resources)
