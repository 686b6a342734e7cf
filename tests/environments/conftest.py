import pytest
from web import Web
from worlds import Tally, Worlds


@pytest.fixture
def worlds():
    """Its `make` is a class of the test's own, which the test may change."""
    served = Worlds(type("OwnTally", (Tally,), {}))
    with Web({"/mcp": served}) as web:
        served.url = f"{web.url}/mcp"
        yield served
