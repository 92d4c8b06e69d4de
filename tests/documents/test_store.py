import pytest

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.folder import DocumentFiles
from opt_prep.documents.table import open_documents

TEXTS = {"a.txt": "Tides rise.", "deep/b.txt": "Cafés open."}


@pytest.fixture(params=["folder", "table"])
def store(request, save):
    if request.param == "table":
        return open_documents(
            save("docs.csv", [{"id": name, "text": text} for name, text in TEXTS.items()]), ReadOptions()
        )
    for name, text in (TEXTS | {".hidden": "x"}).items():
        save(f"docs/{name}", text)
    return DocumentFiles("docs", ReadOptions())


def test_a_store_is_iterated_and_looked_up(store):
    assert list(store) == [(name, text.encode()) for name, text in TEXTS.items()]
    assert store.get("deep/b.txt") == "Cafés open.".encode()
    with pytest.raises(InputError, match=r"c\.txt"):
        store.get("c.txt")
