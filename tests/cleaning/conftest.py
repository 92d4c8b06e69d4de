import pytest

from tests.prose import Writer


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def writer():
    return Writer(vocabulary=60_000)
