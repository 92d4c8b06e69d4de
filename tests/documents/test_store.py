import os
import pickle

import pytest

import opt_prep
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.store import DocumentStore

TEXTS = {"docs/a.txt": "Tides rise.", "docs/deep/b.txt": "Cafés open."}


@pytest.fixture(params=["docs", "docs.csv", "index"])
def store(request, save):
    save("docs.csv", [{"id": name, "text": text} for name, text in TEXTS.items()])
    for name, text in (TEXTS | {"docs/.hidden": "x"}).items():
        save(name, text)
    if request.param == "index":
        opt_prep.mine("docs", index="index", candidates="pairs.csv")
    return DocumentStore([request.param], ReadOptions())


def test_a_store_is_iterated_and_looked_up(store):
    assert {name: store.get(name).decode() for name in store.ids()} == TEXTS
    assert list(store.ids()) == list(TEXTS)
    with pytest.raises(InputError, match=r"c\.txt"):
        store.get("c.txt")


def test_a_store_travels_to_a_process_in_another_folder(store):
    sent = pickle.dumps(store)
    os.chdir("docs")
    assert pickle.loads(sent).get("docs/deep/b.txt") == "Cafés open.".encode()


def test_an_index_gives_each_version_with_its_language(save):
    for text in ("Tides rise.", "Tides fall again."):
        opt_prep.mine(save("a.txt", text), index="index", candidates="pairs.csv", lang="en")
    versions = DocumentStore(["index"], ReadOptions()).versions("a.txt")
    assert [(each.text, each.lang) for each in versions] == [
        (b"Tides fall again.", "en"),
        (b"Tides rise.", "en"),
    ]
