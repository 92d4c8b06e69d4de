import pytest

from tests.mining.cleaning.support import start_words_again
from tests.prose import Writer


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start_words_again()


@pytest.fixture
def writer():
    return Writer(vocabulary=60_000)
