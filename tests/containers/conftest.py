import subprocess

import pytest
from podman import Podman, is_installed


@pytest.fixture(scope="session")
def engine():
    if not is_installed():
        pytest.skip("podman is absent: apt install podman runc busybox-static git")
    made = Podman()
    try:
        try:
            made.make_image()
        except subprocess.CalledProcessError as error:
            pytest.skip(f"podman cannot run a container here: {error.stderr}")
        yield made
    finally:
        made.remove()


@pytest.fixture
def podman(engine, project):
    """The project's commands get a cache of their own, and `podman.option` names this engine to them."""
    project.env["EVALSPEC_CACHE"] = str(project.path / "cache")
    engine.option = f"environment.engine={engine.command}"
    engine.take_calls()
    return engine
