from types import SimpleNamespace

import pytest

from tests.mining.support import NOTICE, write_documents
from tests.prose import Writer
from tests.runs.conftest import launch  # noqa: F401


@pytest.fixture
def essays(tmp_path, monkeypatch):
    """Thirty essays that all carry a notice, in the working directory. Two copy, one word for word."""
    monkeypatch.chdir(tmp_path)
    writer = Writer()
    own = [writer.sentences(30) for _ in range(30)]
    own[12][5:9] = own[3][20:24]
    own[25][10:15] = map(writer.reword, own[7][:5])
    texts = {
        f"{number:02}": f"{NOTICE.format(number)}\n\n{' '.join(each)}" for number, each in enumerate(own)
    }
    write_documents("essays", texts)
    pairs = [("essays/12.txt", "essays/03.txt"), ("essays/25.txt", "essays/07.txt")]
    return SimpleNamespace(texts=texts, pairs=pairs, copied=" ".join(own[12][5:9]), writer=writer)
