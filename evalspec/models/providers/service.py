"""A service that a prefix of the model's name stands for, as in anthropic:NAME."""

from evalspec.models.provider import ModelSetup
from evalspec.models.providers.compatible import Compatible
from evalspec.support import services
from evalspec.support.secrets import read_address


class Service(Compatible):
    def __init__(self, setup: ModelSetup) -> None:
        super().__init__(setup)
        prefix = services.prefix_of(setup.name) or "anthropic"  # which api: messages implies
        service = services.service(prefix)
        self.served_name = setup.name.removeprefix(f"{prefix}:")
        self.key_variable = self.key_variable or service.api_key_env
        self.url_setting = service.url_env
        if url := _address(service):
            self.urls = [url if url.endswith(service.path) else url + service.path]


def _address(service: services.Service) -> str | None:
    given = read_address(service.url_env)
    if not given:
        return service.url
    if "://" in given or not service.url:
        return given
    # OLLAMA_HOST is often a bare host, with or without a port.
    scheme, _, default_host = service.url.partition("://")
    _, colon, port = default_host.partition(":")
    return f"{scheme}://{given}" if ":" in given else f"{scheme}://{given}{colon}{port}"
