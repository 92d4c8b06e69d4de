import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: the first example of a test may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_SLOW_FOLDERS = {"training", "runs", "mining", "matching", "base", "releases"}


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order. With the quick ones last, they finish together."""
    items.sort(key=lambda item: _SLOW_FOLDERS.isdisjoint(item.nodeid.split("/")))


@pytest.fixture(autouse=True)
def no_live_zenodo(monkeypatch):
    """Point downloads at a loopback port that is ours and refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPT_PREP_ZENODO_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", f"127.0.0.1,{os.environ.get('no_proxy', '')}")
        yield


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("OPT_PREP_DATA"):
        pytest.skip("OPT_PREP_DATA is not set, so the real corpora are not here")
    return Path(os.environ["OPT_PREP_DATA"])


@pytest.fixture
def cli():
    """Run `opt-prep` in this process. An unexpected exception fails the test."""
    from click.testing import CliRunner

    from opt_prep.commands.main import main

    return lambda *args, **kwargs: CliRunner().invoke(
        main, [*map(str, args)], catch_exceptions=False, **kwargs
    )
