import pytest

from opt_prep.base import arrays
from opt_prep.base.settings import Settings
from opt_prep.text.scanner import Scanner


@pytest.fixture(scope="session")
def scan():
    def scan(texts, drop_stop_words=True, stem=True, **settings):
        scanner = Scanner(Settings(**settings), drop_stop_words=drop_stop_words, stem=stem)
        return scanner.scan(arrays.strings(texts), "source")

    return scan


@pytest.fixture(scope="session")
def split(scan):
    return lambda text, **settings: scan([text], **settings).texts().to_pylist()


@pytest.fixture(scope="session")
def word_ids(scan):
    return lambda text, **settings: scan([text], **settings).words.ids.tolist()
