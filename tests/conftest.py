import socket
from types import SimpleNamespace

import pytest
from endpoint import Endpoint
from project import Project, add
from servers import Server


@pytest.fixture
def project(tmp_path, request):
    made = Project(tmp_path, downloads=bool(request.node.get_closest_marker("embedded")))
    yield made
    for process in made.processes:
        if process.returncode is None:
            process.kill()
            process.communicate()


@pytest.fixture
def serve():
    """Starts endpoints that last until the test ends."""
    started = []

    def start(reply, port=0):
        started.append(Endpoint(reply, port).start())
        return started[-1]

    yield start
    for endpoint in started:
        endpoint.stop()


@pytest.fixture
def closed():
    """A site that refuses connections. Its port stays bound, so that no other test's server can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{held.getsockname()[1]}"
        yield SimpleNamespace(host=host, url=f"http://{host}")


@pytest.fixture
def batches():
    """Starts Batch APIs on loopback."""
    from batch_service import BatchService  # it imports the SDK, which takes a second

    services = []

    def start(reply=add):
        services.append(BatchService(reply).start())
        return services[-1]

    yield start
    for service in services:
        service.stop()


@pytest.fixture
def server():
    """Starts endpoints that tell of their weights."""
    started = []

    def start(pages=(), reply=add):
        started.append(Server(reply, dict(pages)).start())
        return started[-1]

    yield start
    for each in started:
        each.stop()
